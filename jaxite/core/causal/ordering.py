"""An order of the sampling units that depends on their data, and not on their ids or rows."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxite.core.runtime.execution import held_fixed
from jaxite.core.runtime.numerics import namespace

MOST_TIE_BREAKERS = 20


def _largest(values: Any, unit: np.ndarray, n_units: int) -> Any:
    if isinstance(values, Array):
        return jax.ops.segment_max(jnp.fmax(values, -jnp.inf), unit, n_units)
    largest = np.full(n_units, -np.inf)
    np.fmax.at(largest, unit, values)
    return largest


def order_units(
    outcome: Any,
    time: np.ndarray | None,
    covariates: Any,
    row_unit: np.ndarray,
    subject_unit: np.ndarray,
) -> Any:
    """Sort units by their extreme outcomes, then by covariates, then by their whole history.

    Only comparisons enter, so other units of measurement give the same order. Dealing folds in
    this order also balances the outcome across them.
    """
    xp, n_units = namespace(outcome, covariates), int(subject_unit.max()) + 1
    outcome, covariates = held_fixed((outcome, covariates))
    keys = [_largest(outcome, row_unit, n_units), _largest(-outcome, row_unit, n_units)]
    if xp is np and len(np.unique(keys[0])) == n_units:  # There is no tie to break.
        return np.argsort(keys[0]).astype(np.int32)
    keys += [_largest(column, subject_unit, n_units) for column in covariates.T[:MOST_TIE_BREAKERS]]
    # JAX must be told the lengths that NumPy finds for itself.
    size, length = ({}, {}) if xp is np else ({"size": len(outcome)}, {"length": n_units})
    rank = 1.0 + xp.unique(outcome, return_inverse=True, **size)[1]
    visit = 0 if time is None else np.unique(time, return_inverse=True)[1]
    for weight in 1, 2.0 ** (visit % 16):
        keys.append(xp.bincount(row_unit, rank * weight, n_units, **length))
    return xp.lexsort(keys[::-1]).astype(np.int32)
