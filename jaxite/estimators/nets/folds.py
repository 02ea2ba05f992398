"""Cross-validation folds for the rows of a matrix."""

from numbers import Integral
from typing import Any

import numpy as np

from jaxite.core.resampling.folds import deal_folds
from jaxite.errors import InputError
from jaxite.inputs.arguments import check_count
from jaxite.inputs.matrix import read_codes
from jaxite.inputs.responses import Response

MOST_FOLDS = 1000
TIE_BREAKERS = 4


def row_folds(
    X: np.ndarray, response: Response, present: np.ndarray, folds: Any, seed: int
) -> np.ndarray:
    """Number each row's fold from zero, given a count or a label for each row."""
    if isinstance(folds, Integral):
        check_count("folds", folds, 2, MOST_FOLDS)
        check_count("seed", seed, 0, 2**32 - 1)
        # Dealing in order of the response balances it, and does not depend on the order of rows.
        rows = np.flatnonzero(present)
        keys = [*X[rows, :TIE_BREAKERS].T, *np.atleast_2d(response.values[rows].T)]
        rows = rows[np.lexsort(keys)]
        count = min(int(folds), len(rows))
        places = np.arange(-(-len(rows) // count) * count).reshape(-1, count)
        # The first and last rounds stay in turn, so that a rare class at either end is spread out.
        places[1:-2] = np.random.default_rng(seed).permuted(places[1:-2], axis=1)
        order: Any = np.argsort(places.ravel()[: len(rows)])
        dealt = deal_folds(present[rows], order, 0 * order, count, seed=None, n_groups=1)  # pyright: ignore[reportArgumentType]
        codes = np.zeros(len(present), np.int32)
        codes[rows] = np.random.default_rng(seed).permutation(count)[dealt]
    else:
        codes = read_codes("folds", folds, len(present))[0]
    check_count("The number of folds", len(np.unique(codes[present])), 2, MOST_FOLDS)
    for kind, members in response.needed.items():
        if np.ptp(codes[present & members]) == 0:
            raise InputError(
                f"Cross-validation needs rows {kind} in at least two folds, but all "
                f"{np.sum(present & members)} rows {kind} (of {present.sum()} rows) are in one."
            )
    return codes
