"""Weighted standardisation, of columns that may have missing values."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float

from jaxite.core.runtime.deferred import Matrix, by_rows, by_tile
from jaxite.core.runtime.numerics import dot, inverse_sd, rounding_error, safe_divide


def _standardized(columns: Array, example: Array, mean: ArrayLike, scale: ArrayLike) -> Array:
    return jnp.where(jnp.isnan(columns), 0, columns - example - mean) * scale


def standardize(
    columns: Matrix, weights: Float[Array, " n"]
) -> tuple[Any, Float[Array, " p"], Float[Array, " p"]]:
    """Return columns of weighted mean zero and variance one, their means, and one over their SDs.

    A missing value is filled with the mean. Constant columns become zero.
    """

    def largest(rows: Array, weights: Array) -> Array:
        return jnp.max(jnp.where(~jnp.isnan(rows) & (weights > 0)[:, None], rows, -jnp.inf), axis=0)

    def sums(rows: Array, weights: Array) -> Array:
        return dot(weights, jnp.hstack([_standardized(rows, example, 0, 1), ~jnp.isnan(rows)]))

    def squares(rows: Array, weights: Array) -> Array:
        return dot(weights, jnp.square(_standardized(rows, example, mean, 1)))

    # Subtracting one of its own values first makes a constant column exactly zero.
    example = by_tile(largest, columns, weights).max(axis=0)
    example = lax.stop_gradient(jnp.where(jnp.isinf(example), 0, example))
    mean = safe_divide(*jnp.split(by_tile(sums, columns, weights).sum(axis=0), 2))
    variance = by_tile(squares, columns, weights).sum(axis=0) / jnp.sum(weights)
    varies = variance > jnp.square(rounding_error(example))
    scale = inverse_sd(jnp.where(varies | jnp.isnan(variance), variance, 0), 0)
    standardized = by_rows(_standardized, columns, example=example, mean=mean, scale=scale)
    return standardized, example + mean, scale
