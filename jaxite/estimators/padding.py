"""The one boundary at which shapes are rounded up, so that similar data share compiled code.

Spare entries come last, and have weight zero.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxite.core import ITEFit, StudyArrays
from jaxite.core.causal.scores import uncensored_outcome
from jaxite.core.runtime.hardware import shareable_empty

LARGEST_PADDED = 10_000_000
_block_weights = jax.jit(StudyArrays.block_weights)


def _round_up(size: int, smallest: int, coarse_until: int) -> int:
    """Return a larger size: a power of two while padding is cheap, then in steps of an eighth."""
    power = max(1 << size.bit_length(), smallest)
    return power if power <= coarse_until else (size // (power // 16) + 1) * (power // 16)


def _extend(values: Any, length: int, fill: float = 0, axis: int = 0) -> Any:
    if values is None:
        return None
    widths = [(0, 0)] * np.ndim(values)
    widths[axis] = 0, length - np.shape(values)[axis]
    return np.pad(values, widths, constant_values=fill)


def _pad_matrix(X: np.ndarray, largest: int) -> np.ndarray:
    """Add rows and columns of zeros, unless `X` is so large that its copy would cost more."""
    rows, columns = X.shape
    if X.size > largest:
        return X
    # With many columns the work grows as the cube of the rows, so those get finer steps.
    if columns <= 64:
        shape = _round_up(rows - 1, 64, 1024), _round_up(columns - 1, 32, 64)
    else:
        shape = 16 * -(-_round_up(rows - 1, 16, 0) // 16), columns
    return np.pad(np.ascontiguousarray(X), [(0, shape[0] - rows), (0, shape[1] - columns)])


def pad_regression(
    X: np.ndarray, by_row: dict[str, Any], by_column: dict[str, Any], largest: int = LARGEST_PADDED
) -> dict[str, Any]:
    """Return `X` and the other arguments. A spare column is constant, and in a group of spares."""
    X, fills = _pad_matrix(X, largest), {"penalty_factors": 1, "groups": -1}
    rows = {name: _extend(values, len(X)) for name, values in by_row.items()}
    columns = {name: _extend(values, X.shape[1], fills[name]) for name, values in by_column.items()}
    return {"X": X} | rows | columns


def _pad_study(arrays: StudyArrays, terms: bool) -> StudyArrays:
    """A very large study is not copied."""
    layout, (n_subjects, n_terms) = arrays.layout, arrays.covariates.shape
    if arrays.covariates.size > LARGEST_PADDED and n_subjects > n_terms:
        return arrays
    # A spare subject, block and unit take the spare rows, so each of those has room for one more.
    rows = _round_up(len(arrays.outcome), 256, 8192)
    subjects = _round_up(n_subjects, 64, 1024)
    blocks = _round_up(layout.n_blocks, 64, 1024)
    units = _round_up(arrays.n_units, 64, 1024)
    tuned = _round_up(len(arrays.tuning_order), 64, 1024)
    width, continuous = n_terms, arrays.continuous
    if terms:
        width = _round_up(n_terms, 16, 64)
        continuous = _extend(continuous, _round_up(max(len(continuous) - 1, 0), 4, 64), width - 1)

    covariates = shareable_empty((subjects, width), arrays.covariates.dtype)
    covariates.fill(0)
    covariates[:n_subjects, :n_terms] = arrays.covariates

    follow_up = arrays.follow_up

    def in_order(order: Any, size: int) -> Any:
        return np.append(order, np.arange(len(order), size, dtype=np.int32))

    return replace(
        arrays,
        outcome=_extend(arrays.outcome, rows),
        time=_extend(arrays.time, rows),
        layout=replace(
            layout,
            subject=_extend(layout.subject, rows, subjects - 1),
            previous=_extend(layout.previous, rows),
            gap=_extend(layout.gap, rows),
            cluster=_extend(layout.cluster, subjects, blocks - 1),
            n_subjects=subjects,
            n_blocks=blocks,
            visit=_extend(layout.visit, rows, layout.n_visits),
        ),
        covariates=covariates,
        continuous=continuous,
        arm=_extend(arrays.arm, blocks),
        propensity=_extend(arrays.propensity, blocks, 1 / arrays.n_arms),
        stratum=_extend(arrays.stratum, blocks, blocks - 1),
        unit=_extend(arrays.unit, blocks, units - 1),
        unit_order=in_order(arrays.unit_order, units),
        unit_arm=_extend(arrays.unit_arm, units),
        tuning_unit=_extend(arrays.tuning_unit, blocks, tuned - 1),
        tuning_order=in_order(arrays.tuning_order, tuned),
        tuning_arm=_extend(arrays.tuning_arm, tuned),
        exposure=_extend(arrays.exposure, rows, 1),
        follow_up=follow_up
        and replace(
            follow_up, time=_extend(follow_up.time, rows), event=_extend(follow_up.event, rows)
        ),
        survey_weights=_extend(arrays.survey_weights, subjects, 1),
    )


def _sizes(arrays: StudyArrays) -> dict[str, int]:
    rows, layout = len(arrays.outcome), arrays.layout
    return dict(rows=rows, subjects=layout.n_subjects, blocks=layout.n_blocks, units=arrays.n_units)


class PaddedStudy:
    """The core sees `arrays`. What goes to it is padded here, and what comes back is trimmed."""

    def __init__(self, real: StudyArrays, terms: bool = True) -> None:
        """`terms` says whether to add covariates too."""
        self.real: Any = real
        self.arrays = _pad_study(real, terms)
        self.weights = self.pad("units", np.ones(real.n_units))

    def pad(self, kind: str, values: Any, axis: int = 0) -> Any:
        return _extend(values, _sizes(self.arrays)[kind], axis=axis)

    def pad_propensity(self, values: Any) -> Any:
        return _extend(values, len(self.arrays.arm), 1 / self.real.n_arms, axis=-2)

    def trim(self, kind: str, values: Any, axis: int = 0) -> Any:
        if values is None:
            return None
        return np.asarray(values)[(*[slice(None)] * axis, slice(_sizes(self.real)[kind]))]

    def counts(self, weights: np.ndarray) -> np.ndarray:
        """Return each real block's weight, with any survey's, given those of the padded units."""
        return self.trim("blocks", _block_weights(self.arrays, weights))

    def outcome(self, counts: np.ndarray) -> np.ndarray:
        """Return the real rows' outcomes, as a learner that has these `counts` may fit them."""
        if self.real.follow_up is None:
            return self.real.outcome
        return self.trim("rows", uncensored_outcome(self.arrays, self.pad("blocks", counts)))

    def trim_fit(self, fit: ITEFit) -> Any:
        """Its coefficients stay padded, for `Effect.terms` to name. It may be a stack of fits."""
        trim = partial(self.trim, axis=np.ndim(fit.status))
        return fit._replace(
            fitted=trim("rows", fit.fitted),
            effects=trim("rows", fit.effects),
            dropout_weights=trim("rows", fit.dropout_weights),
            averages=trim("subjects", fit.averages),
            predicted=trim("subjects", fit.predicted),
            propensity=trim("blocks", fit.propensity),
            clipped=trim("blocks", fit.clipped),
        )

    def trim_scores(self, scores: Any) -> Any:
        """Take a stack of `Scores`, as splits give."""
        trimmed = jax.tree.map(partial(self.trim, "subjects", axis=1), scores._replace(status=None))
        if scores.linearization is not None:
            reach = np.asarray(scores.linearization.reach)
            trimmed = trimmed._replace(linearization=trimmed.linearization._replace(reach=reach))
        return trimmed._replace(status=np.asarray(scores.status))
