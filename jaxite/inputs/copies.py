"""Telling copies of a row, as a bootstrap makes, from real replicates."""

from hashlib import blake2b

import numpy as np
import pandas as pd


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
    # Hashes number the distinct rows without a sorted copy of a large matrix.
    hashes = [blake2b(np.nan_to_num(X[row] + 0.0, nan=np.inf).tobytes()).digest() for row in alike]
    design = pd.factorize(np.array(hashes, object))[0]
    first = alike[np.unique(design, return_index=True)[1]][design]
    if (outcome[alike] != outcome[first]).any():
        return weights, 1.0 * (weights > 0) if (weights % 1).any() else weights
    owner = np.arange(len(weights))
    owner[alike] = first
    merged = np.bincount(owner, weights, len(weights))
    return merged, 1.0 * (merged > 0)
