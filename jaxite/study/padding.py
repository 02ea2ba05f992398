"""Rounding shapes up, so that data of similar size share compiled code."""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxite.core import Layout, StudyArrays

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


def pad_matrix(X: np.ndarray) -> np.ndarray:
    """Add rows and columns of zeros, unless `X` is so large that its copy would cost more."""
    rows, columns = X.shape
    if X.size > LARGEST_PADDED:
        return X
    # With many columns the work grows as the cube of the rows, so those get finer steps.
    if columns <= 64:
        shape = _round_up(rows - 1, 64, 1024), _round_up(columns - 1, 32, 64)
    else:
        shape = 16 * -(-_round_up(rows - 1, 16, 0) // 16), columns
    return np.pad(X, [(0, shape[0] - rows), (0, shape[1] - columns)])


def pad(arrays: StudyArrays) -> tuple[StudyArrays, np.ndarray]:
    """Return padded arrays, with weights that leave out the padding. Real entries come first."""
    layout, (n_subjects, n_terms) = arrays.layout, arrays.covariates.shape
    rows = _round_up(len(arrays.outcome), 256, 8192)
    subjects = _round_up(n_subjects, 64, 1024)
    blocks = subjects if layout.cluster is None else _round_up(layout.n_blocks, 64, 1024)
    n_cards = len(arrays.card_order)
    units, cards = _round_up(arrays.n_units, 64, 1024), _round_up(n_cards, 64, 1024)
    terms = _round_up(n_terms, 16, 64)

    padded = replace(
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
        ),
        covariates=np.pad(arrays.covariates, ((0, subjects - n_subjects), (0, terms - n_terms))),
        continuous=extend(arrays.continuous, _round_up(len(arrays.continuous), 16, 64), terms - 1),
        arm=extend(arrays.arm, blocks),
        propensity=extend(arrays.propensity, blocks, 0.5),
        stratum=extend(arrays.stratum, blocks),
        unit=extend(arrays.unit, blocks, units - 1),
        card=extend(arrays.card, blocks, cards - 1),
        card_order=np.append(arrays.card_order, np.arange(n_cards, cards, dtype=np.int32)),
        card_group=extend(arrays.card_group, cards),
        n_units=units,
    )
    return padded, extend(np.ones(arrays.n_units), units)
