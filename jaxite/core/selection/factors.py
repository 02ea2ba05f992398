"""The functions of one covariate of which every term is a product.

`Factors` take JAX or NumPy arrays, and answer in kind.
"""

from dataclasses import replace
from enum import IntEnum
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from jaxite.core.runtime.deferred import Matrix, by_tile, sum_over_tiles
from jaxite.core.runtime.numerics import dot, epsilon, inverse_sd, namespace, safe_divide
from jaxite.core.runtime.pytrees import pytree

# A knot has this many subjects on either side, and is the mean of as many, so it is nobody's value.
FEWEST_AT_KNOT = 5
# For the same reason, a range is rounded outward to this part of a standard deviation.
RANGE_ROUNDING = 0.25


class Shape(IntEnum):
    ONE = 0
    LINE = 1
    SQUARE = 2
    CUBE = 3
    HINGE = 4
    STEP = 5


@pytree
class Factors:
    """Each is `shape(z) - mean`, for a standardised covariate `z`. Fields have one shape."""

    covariate: Int[Array, "..."]
    shape: Int[Array, "..."]
    knot: Float[Array, "..."]
    low: Float[Array, "..."]
    high: Float[Array, "..."]
    """Beyond these two, a square or a cube continues as a line."""
    mean: Float[Array, "..."]

    @property
    def degree(self) -> Int[Any, "..."]:
        """The power of the covariate's unit that each has."""
        return namespace(self).asarray([0, 1, 2, 3, 1, 0])[self.shape]

    def take(self, places: Any) -> "Factors":
        return jax.tree.map(lambda field: field[places], self)

    def at(self, covariates: Float[Any, "n p"]) -> Float[Any, "n ..."]:
        xp, z = namespace(self, covariates), covariates[:, self.covariate]
        inside = xp.clip(z, self.low, self.high)
        values = xp.ones_like(z)
        for shape, value in [
            (Shape.LINE, z),
            (Shape.SQUARE, inside * (2 * z - inside)),
            (Shape.CUBE, inside**2 * (3 * z - 2 * inside)),
            (Shape.HINGE, xp.maximum(z - self.knot, 0)),
            (Shape.STEP, z > self.knot),
        ]:
            values = xp.where(self.shape == int(shape), value, values)
        return values - self.mean

    def products(self, covariates: Float[Any, "n p"]) -> Float[Any, "n terms"]:
        """Multiply each row of a table of terms by factors."""
        values = [self.take((slice(None), place)).at(covariates) for place in range(3)]
        return values[0] * values[1] * values[2]


@pytree
class Dictionary:
    """All the factors of a study: one, then a line for each covariate, then the others."""

    factors: Factors
    usable: Bool[Array, " factors"]
    slope: Float[Array, " factors"]
    """Of each curve's regression on its own covariate."""


def knot_depth(subjects: Any) -> Any:
    """Return how often to halve a covariate: for 3 knots, 7 from 72 subjects, 15, or 31."""
    return 2 + (subjects >= 72) + (subjects >= 288) + (subjects >= 1152)


def _extremes(rows: Array, weights: Array) -> Array:
    sides = jnp.where((weights > 0)[:, None], jnp.stack([-rows, rows]), 0)
    return sides.max(axis=1)


def _knots(
    columns: Matrix, weights: Array, low: Array, high: Array, depth: int
) -> tuple[Float[Array, "knots c"], Bool[Array, "knots c"]]:
    """Split each column at its mean, then each part at its own, and so on; say which knots serve.

    Unlike quantiles, these need no sort, follow a long tail, and move smoothly with the weights.
    """
    edges, knots, usable = jnp.stack([low, high]), [], []

    def totals(rows: Array, weights: Array) -> Array:
        above = (rows[:, None] > edges).astype(rows.dtype).reshape(len(rows), -1)
        by_weight = dot(jnp.stack([weights, weights > 0]), above)
        moment = dot(weights, above * jnp.tile(rows, len(edges)))
        return jnp.vstack([moment, by_weight]).reshape(3, *edges.shape)

    for level in range(depth + 1):
        above = sum_over_tiles(totals, columns, weights)
        moment, weight, count = above[:, :-1] - above[:, 1:]
        if level:
            sides = jnp.minimum(above[2, 1::2], above[2, 0] - above[2, 1::2])
            splits = (count[::2] > 0) & (count[1::2] > 0)
            enough = jnp.minimum(count[::2] + count[1::2], sides) >= FEWEST_AT_KNOT
            usable.append(splits & enough)
        if level < depth:
            # The margin keeps a value that is exactly the mean below its knot.
            means = safe_divide(moment, weight) + epsilon(edges) ** 0.5
            knots.append(jnp.where(count > 0, means, edges[:-1]))
            pairs = jnp.stack([edges[:-1], knots[-1]], axis=1).reshape(-1, len(low))
            edges = jnp.vstack([pairs, high])
    return jnp.concatenate(knots), jnp.concatenate(usable)


def make_dictionary(
    covariates: Matrix, columns: Matrix, curved: Int[Array, " c"], weights: Array
) -> Dictionary:
    """`columns` are the standardised `covariates` at the places `curved`, which get every shape."""
    weights = weights / jnp.sum(weights)
    ends = jnp.ceil(by_tile(_extremes, columns, weights).max(axis=0) / RANGE_ROUNDING + 0.5)
    low, high = -RANGE_ROUNDING * ends[0], RANGE_ROUNDING * ends[1]
    # The depth that is compiled is for every row, and the one that is used for those that count.
    depth = knot_depth(len(weights))
    knots, at_knot = _knots(columns, weights, low, high, depth)
    level = np.log2(np.arange(1, len(knots) + 1)).astype(int)[:, None]
    spare = knot_depth(jnp.sum(weights > 0)) - level
    hinges = len(knots) // 2
    shapes = np.repeat(list(Shape)[2:], [1, 1, hinges, len(knots)])[:, None]
    powers = jnp.ones((2, len(curved)), bool)
    usable = jnp.vstack([powers, (at_knot & (spare > 1))[:hinges], at_knot & (spare > 0)])
    knots = jnp.vstack([0 * powers, knots[:hinges], knots])
    fields = jnp.broadcast_arrays(jnp.arange(len(curved)), shapes, knots, low, high, 0 * low)
    curves = Factors(*(field.ravel() for field in fields))

    def moments(rows: Array, weights: Array) -> Array:
        values = curves.at(rows)
        parts = values, values * rows[:, curves.covariate], values**2
        return jnp.stack([dot(weights, part) for part in parts])

    mean, slope, square = sum_over_tiles(moments, columns, weights)
    usable = usable.ravel() & (inverse_sd(square, jnp.sqrt(1e-30 + mean**2 + slope**2)) > 0)
    curves = replace(curves, covariate=curved[curves.covariate], mean=mean)

    width = covariates.shape[1]
    varies = by_tile(_extremes, covariates, weights).max(axis=(0, 1)) > 0
    zero = jnp.zeros(1 + width, weights.dtype)
    lines = Factors(np.arange(-1, width).clip(0), np.arange(1 + width).clip(0, 1), *[zero] * 4)
    factors = jax.tree.map(lambda *parts: jnp.concatenate(parts), lines, curves)
    return Dictionary(factors, jnp.hstack([True, varies, usable]), jnp.append(zero, slope))
