"""Rounding a study's shapes up, so that studies of similar size share compiled code."""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxite.core import Layout, StudyArrays


def _round_up(size: int, smallest: int, coarse_until: int) -> int:
    """Return a larger size: a power of two while padding is cheap, then in steps of an eighth."""
    power = max(1 << size.bit_length(), smallest)
    return power if power <= coarse_until else (size // (power // 16) + 1) * (power // 16)


def _extend(values: Any, length: int, fill: float = 0) -> Any:
    return (
        None if values is None else np.pad(values, (0, length - len(values)), constant_values=fill)
    )


def pad(arrays: StudyArrays) -> tuple[StudyArrays, np.ndarray]:
    """Return padded arrays, with weights that leave out the padding. Real entries come first."""
    layout, (n_subjects, n_terms) = arrays.layout, arrays.covariates.shape
    rows = _round_up(len(arrays.outcome), 256, 8192)
    subjects = _round_up(n_subjects, 64, 1024)
    blocks = subjects if layout.cluster is None else _round_up(layout.n_blocks, 64, 1024)
    units = blocks if arrays.n_units == layout.n_blocks else _round_up(arrays.n_units, 64, 1024)
    terms = _round_up(n_terms, 16, 64)

    padded = replace(
        arrays,
        outcome=_extend(arrays.outcome, rows),
        time=_extend(arrays.time, rows),
        layout=Layout(
            _extend(layout.subject, rows, subjects - 1),
            _extend(layout.previous, rows),
            _extend(layout.gap, rows),
            _extend(layout.cluster, subjects, blocks - 1),
            subjects,
            blocks,
        ),
        covariates=np.pad(arrays.covariates, ((0, subjects - n_subjects), (0, terms - n_terms))),
        continuous=_extend(arrays.continuous, _round_up(len(arrays.continuous), 16, 64), terms - 1),
        arm=_extend(arrays.arm, blocks),
        propensity=_extend(arrays.propensity, blocks, 0.5),
        stratum=_extend(arrays.stratum, blocks),
        unit=_extend(arrays.unit, blocks, units - 1),
        unit_order=np.append(arrays.unit_order, np.arange(arrays.n_units, units, dtype=np.int32)),
        unit_group=_extend(arrays.unit_group, units),
    )
    return padded, _extend(np.ones(arrays.n_units), units)
