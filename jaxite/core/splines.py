"""Weighted standardisation, and spline terms that let a main effect bend."""

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from jaxite.core.numerics import divide, dot, epsilon, inverse_spread, root


def standardize(
    columns: Float[Array, "n p"], weights: Float[Array, " n"]
) -> tuple[Float[Array, "n p"], Float[Array, " p"], Float[Array, " p"]]:
    """Return columns of weighted mean zero and variance one, their means and inverse spreads.

    A missing value is filled with the mean. Constant columns become zero.
    """
    seen = ~jnp.isnan(columns)
    # Subtracting one of its own values first makes a constant column exactly zero.
    example = jnp.max(jnp.where(seen & (weights > 0)[:, None], columns, -jnp.inf), axis=0)
    example = lax.stop_gradient(jnp.where(jnp.isinf(example), 0, example))
    shifted = jnp.where(seen, columns, example) - example
    mean = divide(dot(weights, shifted), dot(weights, seen.astype(columns.dtype)))
    centered = jnp.where(seen, shifted - mean, 0)
    scale = inverse_spread(dot(weights, jnp.square(centered)) / jnp.sum(weights), 0)
    return centered * scale, example + mean, scale


def _logarithm(columns: Array, low: Array, high: Array) -> Array:
    """Return the curved part of the shifted logarithm that puts the mean midway in the range.

    For a symmetric column that is a square. It continues as a line beyond the extremes.
    """
    skew, inside = divide(high + low, -low * high), jnp.clip(columns, low, high)
    slight = jnp.abs(skew) < epsilon(skew) ** 0.25
    safe = jnp.where(slight, 1, skew)
    exact = (safe * inside - jnp.log1p(jnp.where(slight, 0, skew) * inside)) / safe**2
    series = inside**2 * (1 / 2 - skew * inside / 3 + (skew * inside) ** 2 / 4)
    return jnp.where(slight, series, exact) + (columns - inside) * inside / (1 + skew * inside)


def _bowl(columns: Array, weights: Array, low: Array, high: Array) -> Array:
    """Return a natural cubic spline, with knots a semi-deviation either side of the mean.

    Unlike quantiles, those need no sort and move smoothly with the weights.
    """
    lower = -root(dot(weights, jnp.square(jnp.minimum(columns, 0))))
    upper = root(dot(weights, jnp.square(jnp.maximum(columns, 0))))

    def cubic(knot: Array) -> Array:
        cubes = jnp.maximum(columns - knot, 0) ** 3 - jnp.maximum(columns - high, 0) ** 3
        return divide(cubes, high - knot)

    return 2 * cubic(low) - cubic(lower) - cubic(upper)


def bends(columns: Float[Array, "n p"], weights: Float[Array, " n"]) -> Float[Array, "n 2*p"]:
    """Return two curved terms for each standardised column, orthonormal to it and to each other.

    They are linear beyond the extremes, and zero where a column has too few values to bend.
    """
    weights = weights / jnp.sum(weights)
    present = jnp.where((weights > 0)[:, None], columns, 0)
    low, high = present.min(axis=0), present.max(axis=0)
    terms = [jnp.ones_like(columns), columns]
    for term in _logarithm(columns, low, high), _bowl(columns, weights, low, high):
        size = dot(weights, jnp.square(term))
        for earlier in terms:
            term = term - earlier * dot(weights, term * earlier)
        left = dot(weights, jnp.square(term))
        terms.append(term * divide(1, root(jnp.where(left > epsilon(left) ** 0.7 * size, left, 0))))
    return jnp.concatenate(terms[2:], axis=1)
