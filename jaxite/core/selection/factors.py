"""The functions of one covariate of which every term is a product.

`Factors` take JAX or NumPy arrays, and answer in kind.
"""

from dataclasses import replace
from enum import IntEnum
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jaxite.core.runtime.deferred import Matrix, by_tile, columns_at, sum_over_tiles
from jaxite.core.runtime.numerics import dot, epsilon, inverse_sd, namespace, safe_divide
from jaxite.core.runtime.pytrees import pytree, static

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
    LOG = 6


@pytree
class Factors:
    """Each is `shape(z) - mean`, for a standardised covariate `z`. Fields have one shape."""

    covariate: Int[Array, "..."]
    shape: Int[Array, "..."]
    knot: Float[Array, "..."]
    low: Float[Array, "..."]
    high: Float[Array, "..."]
    """Beyond these two, a square or a cube continues as a line. So does a log below its range."""
    mean: Float[Array, "..."]
    has_logs: bool = static(default=False)

    @property
    def degree(self) -> Int[Any, "..."]:
        """The power of the covariate's unit that each has."""
        return namespace(self).asarray([0, 1, 2, 3, 1, 0, 0])[self.shape]

    def take(self, places: Any) -> Factors:
        return jax.tree.map(lambda field: field[places], self)

    def at(self, z: Float[Any, "... n"]) -> Float[Any, "... n"]:
        """Evaluate each on its own covariate. Subjects come last, so that loops run along them."""
        xp, own = namespace(self, z), self.take((..., None))
        inside = xp.clip(z, own.low, own.high)
        values = xp.ones_like(z)
        for shape, value in [
            (Shape.LINE, z),
            (Shape.SQUARE, inside * (2 * z - inside)),
            (Shape.CUBE, inside**2 * (3 * z - 2 * inside)),
            (Shape.HINGE, xp.maximum(z - own.knot, 0)),
            (Shape.STEP, z > own.knot),
        ]:
            values = xp.where(own.shape == int(shape), value, values)
        if self.has_logs:
            above = z - own.knot
            inside = xp.maximum(above, RANGE_ROUNDING / 2)
            values = xp.where(
                own.shape == int(Shape.LOG), xp.log(inside) + above / inside - 1, values
            )
        return values - own.mean

    def products(self, covariates: Float[Any, "n p"]) -> Float[Any, "terms n"]:
        """Multiply each row of a table of terms by factors."""
        values = self.at(covariates.T[self.covariate])
        return values[:, 0] * values[:, 1] * values[:, 2]


@pytree
class Dictionary:
    """All the factors of a study: one, then a line for each covariate, then the curves."""

    factors: Factors
    usable: Bool[Array, " factors"]
    curves: Factors
    """The last of the `factors`, as a table of shapes by covariates."""
    slope: Float[Array, "shapes c"]
    """Of each curve's regression on its own covariate."""

    def beyond_lines(self, covariates: Float[Array, "n p"]) -> Float[Array, "curves n"]:
        """Return what each curve adds to its covariate's line."""
        z = covariates.T[self.curves.covariate[0]]
        return (self.curves.at(z) - self.slope[..., None] * z).reshape(-1, len(covariates))


def knot_depth(subjects: Any) -> Any:
    """Return how often to halve a covariate: for 3 knots, 7 from 72 subjects, 15, or 31."""
    return 2 + (subjects >= 72) + (subjects >= 288) + (subjects >= 1152)


def _extremes(rows: Array, weights: Array) -> Array:
    sides = jnp.where((weights > 0)[:, None], jnp.stack([-rows, rows]), 0)
    return sides.max(axis=1)


def _moments_by_part(columns: Matrix, weights: Array, knots: Array, depth: Array) -> Array:
    """Return the count, weight and two moments in each part, as parts by columns by those four.

    The knots are a binary tree, in the order of a heap.
    """
    column = jnp.arange(columns.shape[1])

    def totals(rows: Array, weights: Array) -> Array:
        def descend(_: int, node: Array) -> Array:
            return 2 * node + 1 + (rows > knots[node, column])

        node = lax.fori_loop(0, depth, descend, jnp.zeros(rows.shape, jnp.int32))
        weights = jnp.broadcast_to(weights[:, None], rows.shape)
        rows = jnp.where(weights > 0, rows, 0)
        values = jnp.stack([jnp.sign(weights), weights, weights * rows, weights * rows**2], axis=2)
        return (
            jnp.zeros((2 * len(knots) + 1, *values.shape[1:]), rows.dtype)
            .at[node, column]
            .add(values)
        )

    return sum_over_tiles(totals, columns, weights)


def _knots(columns: Matrix, weights: Array, depth: int) -> tuple[Array, Array, Array]:
    """Split each column at its mean, then each part at its own, and so on.

    Unlike quantiles, these need no sort, follow a long tail, and move smoothly with the weights.
    Return the knots, which of them serve, and the weight and two moments above each.
    """
    count = 2**depth - 1

    def deepen(knots: Array, level: Array) -> tuple[Array, Array]:
        parts = _moments_by_part(columns, weights, knots, level)
        members, weight, moment, _ = jnp.moveaxis(parts[:count], 2, 0)
        # The margin keeps a value that is exactly the mean below its knot.
        means = safe_divide(moment, weight) + epsilon(knots) ** 0.5
        return jnp.where(members > 0, means, knots), parts

    start = jnp.zeros((count, columns.shape[1]), weights.dtype)
    knots, parts = lax.scan(deepen, start, jnp.arange(depth + 1))
    parts, level = parts.sum(axis=0), np.log2(np.arange(1, count + 1)).astype(int)
    middles = (np.arange(1, count + 1) + 0.5) * 2.0 ** (depth - level)
    is_above = (np.arange(count + 1, 2 * count + 2) >= middles[:, None]).astype(knots.dtype)
    above = dot(is_above, parts[count:].reshape(count + 1, -1)).reshape(count, -1, 4)
    members = parts[..., 0]
    sides = jnp.minimum(above[..., 0], members[0] - above[..., 0])
    splits = (members[1::2] > 0) & (members[2::2] > 0)
    usable = splits & (jnp.minimum(members[:count], sides) >= FEWEST_AT_KNOT)
    return knots, usable, jnp.moveaxis(above[..., 1:], 2, 0)


def _curves(columns: Matrix, weights: Array, logs: bool) -> tuple[Factors, Array, Array]:
    """Return a table of shapes by columns, which of them serve, and their slopes."""
    ends = jnp.ceil(by_tile(_extremes, columns, weights).max(axis=0) / RANGE_ROUNDING + 0.5)
    low, high = -RANGE_ROUNDING * ends[0], RANGE_ROUNDING * ends[1]
    # The depth that is compiled is for every row, and the one that is used for those that count.
    knots, at_knot, (share, first, second) = _knots(columns, weights, knot_depth(len(weights)))
    level = np.log2(np.arange(1, len(knots) + 1)).astype(int)[:, None]
    spare, hinges = knot_depth(jnp.sum(weights > 0)) - level, len(knots) // 2

    def powers(rows: Array, weights: Array) -> Array:
        rows = jnp.where(weights[:, None] > 0, rows, 0)
        return dot(weights, jnp.hstack([rows**n for n in (2, 3, 4, 6)])).reshape(4, -1)

    # Each shape's mean, its mean product with the column, and its mean square.
    of_powers = sum_over_tiles(powers, columns, weights)[np.array([[0, 1], [1, 2], [2, 3]])]
    mean, slope = first - knots * share, second - knots * first
    of_hinges = jnp.stack([mean, slope, slope - knots * mean])[:, :hinges]
    moments = of_powers, of_hinges, jnp.stack([share, first, share])

    def logarithms(rows: Array, weights: Array) -> Array:
        rows = jnp.where(weights[:, None] > 0, rows, 0)
        log = jnp.log(rows - low)
        return dot(weights, jnp.stack([log, log * rows, log**2]))[:, None]

    of_logs = [sum_over_tiles(logarithms, columns, weights)] if logs else []
    mean, slope, square = jnp.concatenate([*moments, *of_logs], axis=1)

    always = jnp.ones((2, len(low)), bool)
    usable = jnp.vstack(
        [always, (at_knot & (spare > 1))[:hinges], at_knot & (spare > 0), always[: int(logs)]]
    )
    usable &= inverse_sd(square, jnp.sqrt(1e-30 + mean**2 + slope**2)) > 0
    shapes = np.repeat(list(Shape)[2:], [1, 1, hinges, len(knots), int(logs)])[:, None]
    knots = jnp.vstack([0 * always, knots[:hinges], knots, *[low] * logs])
    fields = jnp.broadcast_arrays(jnp.arange(len(low)), shapes, knots, low, high, mean)
    return Factors(*fields, has_logs=logs), usable, slope


def make_dictionary(
    covariates: Matrix, curved: Int[Array, " c"], weights: Array, logs: bool = False
) -> Dictionary:
    """The standardised `covariates` at the places `curved` get every shape; a log only if asked."""
    curves, usable, slope = _curves(
        columns_at(covariates, curved), weights / jnp.sum(weights), logs
    )
    curves = replace(curves, covariate=curved[curves.covariate])
    width = covariates.shape[1]
    varies = by_tile(_extremes, covariates, weights).max(axis=(0, 1)) > 0
    zero = jnp.zeros(1 + width, weights.dtype)
    lines = Factors(
        jnp.arange(-1, width).clip(0), jnp.arange(1 + width).clip(0, 1), *[zero] * 4, has_logs=logs
    )
    factors = jax.tree.map(jnp.append, lines, curves)
    return Dictionary(factors, jnp.hstack([True, varies, usable.ravel()]), curves, slope)
