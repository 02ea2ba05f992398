"""Telling copies of a row, as a bootstrap makes, from real replicates."""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
import pandas as pd


def _number_rows(matrix: Iterable[np.ndarray]) -> np.ndarray:
    """Give equal rows equal numbers, without a sorted copy of a large matrix."""
    return pd.factorize(
        np.array([blake2b((row + 0.0).tobytes()).digest() for row in matrix], object)
    )[0]


def merge_copies(
    X: np.ndarray, outcome: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return weights with each row's copies added to it, and what evidence each row counts as.

    Copies would look like replicates with no noise, and would straddle folds. But if equal rows of
    `X` ever differ in outcome, the design is discrete and its repeats are real: then rows stay as
    they are, and whole-number weights are frequencies.
    """
    rows = np.flatnonzero(weights > 0)
    alike = rows[pd.DataFrame(X[rows, :8]).duplicated(keep=False).to_numpy()]
    if not len(alike):
        return weights, 1.0 * (weights > 0)
    design = _number_rows(X[row] for row in alike)
    first = alike[np.unique(design, return_index=True)[1]][design]
    if (outcome[alike] != outcome[first]).any():
        return weights, 1.0 * (weights > 0) if (weights % 1).any() else weights
    owner = np.arange(len(weights))
    owner[alike] = first
    merged = np.bincount(owner, weights, len(weights))
    return merged, 1.0 * (merged > 0)
