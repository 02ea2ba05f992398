"""Sequencing counts: telling them from other features, and putting samples on one scale."""

import numpy as np

from jaxite.errors import InputError, examples

NORMALIZATIONS = ("log-cpm",)
# Genotypes and scores are whole numbers too, but they are small, or few, or not skewed.
FEWEST_COLUMNS, LEAST_LARGEST, LEAST_SKEW = 20, 100, 10
INSPECTED_ROWS = 10


def look_like_counts(values: np.ndarray, columns: np.ndarray) -> bool:
    some = values[:INSPECTED_ROWS, columns]
    some = some[~np.isnan(some)]
    if len(columns) < FEWEST_COLUMNS or not some.size or some.min() < 0:
        return False
    # Tools that share out ambiguous reads give fractions, but not to most genes.
    whole = np.mean(some == some.round()) > 0.5
    return bool(whole and some.max() >= max(LEAST_LARGEST, LEAST_SKEW * np.median(some)))


def log_counts_per_million(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return a copy with `log2(1 + count per million of its row's total)` in these columns."""
    counts = values[:, columns]
    if (counts < 0).any():
        raise InputError(
            f"normalize='log-cpm' needs counts, but X has values such as {np.nanmin(counts):g}. "
            "Leave it out if they are on a log scale already."
        )
    totals = np.nansum(counts, axis=1, keepdims=True)
    if not totals.all():
        raise InputError(
            f"The samples at the places {examples(np.flatnonzero(totals == 0))}, from zero, have "
            "no counts at all. Drop them."
        )
    values = values.copy("K")
    values[:, columns] = np.log2(1 + 1e6 * counts / totals)
    return values
