"""Telling copies of a row, as a bootstrap makes, from real replicates."""

from hashlib import blake2b

import numpy as np
import pandas as pd


def first_copies(X: np.ndarray, outcome: np.ndarray, present: np.ndarray) -> np.ndarray | None:
    """Return the place of each row's first copy, which for most rows is its own.

    If equal rows of `X` ever differ in outcome, the design is discrete and its repeats are real:
    then return None.
    """
    rows, owner = np.flatnonzero(present), np.arange(len(present))
    alike = rows[pd.DataFrame(X[rows, :8]).duplicated(keep=False).to_numpy()]
    # Hashes number the distinct rows without a sorted copy of a large matrix.
    hashes = [blake2b(np.nan_to_num(X[row] + 0.0, nan=np.inf).tobytes()).digest() for row in alike]
    design = pd.factorize(np.array(hashes, object))[0]
    owner[alike] = alike[np.unique(design, return_index=True)[1]][design]
    return None if (outcome[alike] != outcome[owner[alike]]).any() else owner


def merge_copies(
    X: np.ndarray, outcome: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return weights with each row's copies added to it, and what evidence each row counts as.

    Copies would look like replicates with no noise, and would straddle folds. The rows of a
    discrete design stay as they are, and its whole-number weights are frequencies.
    """
    if (owner := first_copies(X, outcome, weights > 0)) is None:
        return weights, 1.0 * (weights > 0) if (weights % 1).any() else weights
    merged = np.bincount(owner, weights, len(weights))
    return merged, 1.0 * (merged > 0)
