"""What the group-adaptive fit knows of each row, with a Gaussian response standardised."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxite.core.linear.standardize import standardize
from jaxite.core.objectives.family import Family
from jaxite.core.resampling.folds import deal_folds
from jaxite.core.runtime.numerics import safe_divide


class Rows(NamedTuple):
    y: Array
    weights: Array
    counts: Array
    """What the marginal likelihood counts each row as."""
    offset: Array
    folds: Array
    y_mean: Array
    y_scale: Array


@partial(jax.jit, static_argnames=("dtype", "n_folds"))
def prepare_rows(
    y: Array,
    weights: Any,
    counts: Any,
    offset: Any,
    folds: Any,
    seed: Any,
    dtype: Any,
    family: Family,
    n_folds: int,
) -> Rows:
    y, ones = y.astype(dtype), jnp.ones(len(y), dtype)
    weights = jnp.full_like(ones, 1 if weights is None else weights)
    counts = jnp.full_like(ones, weights > 0 if counts is None else counts)
    offset = jnp.full_like(ones, 0 if offset is None else offset)
    if folds is None:
        order = jnp.lexsort(y.reshape(len(y), -1).T)
        folds = deal_folds(weights, order, jnp.zeros(len(y), jnp.int32), n_folds, seed)
    mean, scale = 0 * ones[0], ones[0]
    if family.quadratic:
        scaled, means, inverse = standardize((y - offset)[:, None], weights)
        y = jnp.where(jnp.isnan(y), jnp.nan, scaled[:, 0])
        offset, mean, scale = 0 * ones, means[0], safe_divide(1, inverse[0])
    return Rows(y, weights, counts, offset, folds.astype(jnp.int32), mean, scale)
