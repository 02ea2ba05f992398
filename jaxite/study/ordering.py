"""An order of the sampling units that depends on their data, and not on their ids or rows."""

import numpy as np

MOST_TIE_BREAKERS = 20


def _largest(values: np.ndarray, unit: np.ndarray, n_units: int) -> np.ndarray:
    largest = np.full(n_units, -np.inf)
    np.fmax.at(largest, unit, values)
    return largest


def order_units(
    n_units: int,
    row_unit: np.ndarray,
    outcome: np.ndarray,
    time: np.ndarray | None,
    subject_unit: np.ndarray,
    covariates: np.ndarray,
) -> np.ndarray:
    """Sort units by their extreme outcomes, then by covariates, then by their whole history.

    Only comparisons enter, so other units of measurement give the same order. Dealing folds in
    this order also balances the outcome across them.
    """
    keys = [_largest(outcome, row_unit, n_units), _largest(-outcome, row_unit, n_units)]
    keys += [_largest(column, subject_unit, n_units) for column in covariates.T[:MOST_TIE_BREAKERS]]
    rank = 1.0 + np.unique(outcome, return_inverse=True)[1]
    visit = 0 if time is None else np.unique(time, return_inverse=True)[1]
    keys += [np.bincount(row_unit, rank * weight, n_units) for weight in (1, 2.0 ** (visit % 16))]
    return np.lexsort(keys[::-1]).astype(np.int32)
