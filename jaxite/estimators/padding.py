"""Rounding shapes up, so that data of similar size share compiled code."""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxite.core import Layout, StudyArrays
from jaxite.core.runtime.execution import shareable_empty

LARGEST_PADDED = 10_000_000


def _round_up(size: int, smallest: int, coarse_until: int) -> int:
    """Return a larger size: a power of two while padding is cheap, then in steps of an eighth."""
    power = max(1 << size.bit_length(), smallest)
    return power if power <= coarse_until else (size // (power // 16) + 1) * (power // 16)


def extend(values: Any, length: int, fill: float = 0) -> Any:
    """Pad the first axis, if there is an array."""
    if values is None:
        return None
    return np.pad(
        values, [(0, length - len(values))] + [(0, 0)] * (values.ndim - 1), constant_values=fill
    )


def pad_matrix(X: np.ndarray, largest: int = LARGEST_PADDED) -> np.ndarray:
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


def pad(arrays: StudyArrays, terms: bool = True) -> StudyArrays:
    """Add entries after the real ones, to be given weight zero.

    `terms` says whether to add covariates too. A very large study is not copied.
    """
    layout, (n_subjects, n_terms) = arrays.layout, arrays.covariates.shape
    if arrays.covariates.size > LARGEST_PADDED and n_subjects > n_terms:
        return arrays
    # A spare subject, block and unit take the spare rows, so each of those has room for one more.
    rows = _round_up(len(arrays.outcome), 256, 8192)
    subjects, blocks, units, cards = (
        _round_up(size, 64, 1024)
        for size in (n_subjects, layout.n_blocks, arrays.n_units, len(arrays.card_order))
    )
    width, continuous = n_terms, arrays.continuous
    if terms:
        width = _round_up(n_terms, 16, 64)
        continuous = extend(continuous, _round_up(max(len(continuous) - 1, 0), 4, 64), width - 1)

    covariates = shareable_empty((subjects, width), arrays.covariates.dtype)
    covariates.fill(0)
    covariates[:n_subjects, :n_terms] = arrays.covariates

    def in_order(order: Any, size: int) -> Any:
        return np.append(order, np.arange(len(order), size, dtype=np.int32))

    return replace(
        arrays,
        outcome=extend(arrays.outcome, rows),
        time=extend(arrays.time, rows),
        layout=Layout(
            extend(layout.subject, rows, subjects - 1),
            extend(layout.previous, rows),
            extend(layout.gap, rows),
            extend(layout.cluster, subjects, blocks - 1),
            subjects,
            blocks,
            extend(layout.visit, rows, layout.n_visits),
            layout.visit_times,
        ),
        covariates=covariates,
        continuous=continuous,
        arm=extend(arrays.arm, blocks),
        propensity=extend(arrays.propensity, blocks, 1 / arrays.n_arms),
        stratum=extend(arrays.stratum, blocks, blocks - 1),
        unit=extend(arrays.unit, blocks, units - 1),
        unit_order=in_order(arrays.unit_order, units),
        unit_arm=extend(arrays.unit_arm, units),
        card=extend(arrays.card, blocks, cards - 1),
        card_order=in_order(arrays.card_order, cards),
        card_arm=extend(arrays.card_arm, cards),
    )
