"""Two spline bases: a small one for main effects, and a richer one that an effect can keep."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from jaxite.core.linear.standardize import standardize
from jaxite.core.runtime.deferred import Matrix, by_rows, by_tile
from jaxite.core.runtime.numerics import dot, epsilon, namespace, safe_divide, safe_sqrt
from jaxite.core.runtime.pytrees import pytree

KNOT_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
SPLINE_TERMS = len(KNOT_QUANTILES)
# Knots are saved, so none is one subject's value: an inner one is the mean of this share of
# subjects, and the outer ones are rounded outward to this part of a standard deviation.
KNOT_BAND, KNOT_ROUNDING = 0.1, 0.25


def _logarithm(columns: Array, low: Array, high: Array) -> Array:
    """Return the non-linear part of the shifted logarithm that puts the mean midway in the range.

    For a symmetric column that is a square. It continues as a line beyond the extremes.
    """
    skew, inside = safe_divide(high + low, -low * high), jnp.clip(columns, low, high)
    slight = jnp.abs(skew) < epsilon(skew) ** 0.25
    safe = jnp.where(slight, 1, skew)
    exact = (safe * inside - jnp.log1p(jnp.where(slight, 0, skew) * inside)) / safe**2
    series = inside**2 * (1 / 2 - skew * inside / 3 + (skew * inside) ** 2 / 4)
    return jnp.where(slight, series, exact) + (columns - inside) * inside / (1 + skew * inside)


def _natural_cubic(columns: Array, low: Array, high: Array, lower: Array, upper: Array) -> Array:
    """Return a natural cubic spline with these four knots."""

    def cubic(knot: Array) -> Array:
        cubes = jnp.maximum(columns - knot, 0) ** 3 - jnp.maximum(columns - high, 0) ** 3
        return safe_divide(cubes, high - knot)

    return 2 * cubic(low) - cubic(lower) - cubic(upper)


def _small_terms(columns: Array, knots: Array, lines: Array, along: Array, scales: Array) -> Array:
    first = _logarithm(columns, *knots[:2]) - lines[0, 0] - lines[0, 1] * columns
    second = _natural_cubic(columns, *knots) - lines[1, 0] - lines[1, 1] * columns
    return jnp.hstack([first * scales[0], (second - along * first) * scales[1]])


def small_splines(columns: Matrix, weights: Float[Array, " n"]) -> Any:
    """Return two spline terms for each standardised column, orthonormal to it and to each other.

    They are linear beyond the extremes, and zero where a column has too few values. The
    inner knots are a semi-deviation either side of the mean: unlike quantiles, those need no sort
    and move smoothly with the weights.
    """
    weights = weights / jnp.sum(weights)

    def extents(rows: Array, weights: Array) -> Array:
        sides = jnp.maximum(jnp.hstack([-rows, rows]), 0)
        farthest = jnp.where((weights > 0)[:, None], sides, 0).max(axis=0)
        return jnp.stack([farthest, dot(weights, sides**2)])

    def moments(rows: Array, weights: Array) -> Array:
        log, cubic = _logarithm(rows, *knots[:2]), _natural_cubic(rows, *knots)
        terms = [log, log * rows, cubic, cubic * rows, log**2, cubic**2, log * cubic]
        return dot(weights, jnp.hstack(terms)).reshape(len(terms), -1)

    found = by_tile(extents, columns, weights)
    distances = jnp.append(found[:, 0].max(axis=0), safe_sqrt(found[:, 1].sum(axis=0)))
    knots = jnp.array([-1, 1, -1, 1], weights.dtype)[:, None] * distances.reshape(4, -1)
    found = by_tile(moments, columns, weights).sum(axis=0)
    lines, sizes = found[:4].reshape(2, 2, -1), found[4:6]
    first, second = sizes - jnp.sum(lines**2, axis=1)
    shared = found[6] - jnp.sum(lines[0] * lines[1], axis=0)
    noise = max(epsilon(found) ** 0.7, 1000 * epsilon(found))
    first = jnp.where(first > noise * sizes[0], first, 0)
    along = safe_divide(shared, first)
    second = second - along * shared
    second = jnp.where(second > noise * (sizes[1] + along**2 * sizes[0]), second, 0)
    scales = safe_divide(1, safe_sqrt(jnp.stack([first, second])))
    return by_rows(_small_terms, columns, knots=knots, lines=lines, along=along, scales=scales)


def _orthonormal(terms: list[Array], weights: Array) -> list[Array]:
    """Run Gram-Schmidt on each column's terms. A dependent one becomes zero."""
    new: list[Array] = []
    for term in terms:
        size = dot(weights, jnp.square(term))
        for earlier in new:
            term = term - earlier * dot(weights, term * earlier)
        left = dot(weights, jnp.square(term))
        left = jnp.where(left > epsilon(left) ** 0.7 * size, left, 0)
        new.append(term * safe_divide(1, safe_sqrt(left)))
    return new


@pytree
class SplineBasis:
    """Natural cubic splines of some covariates, less their linear parts and made orthonormal.

    With a line, each covariate's terms span its cubic B-splines that are linear beyond its range.
    """

    places: Int[Array, " continuous"]
    low: Float[Array, " continuous"]
    inverse_range: Float[Array, " continuous"]
    knots: Float[Array, "knots continuous"]
    """All but the last, on a scale from zero at the first to one at the last."""
    mixing: Float[Array, "continuous raw terms"]

    @staticmethod
    def of(
        covariates: Float[Array, "n p"], places: Array, weights: Float[Array, " n"]
    ) -> SplineBasis:
        values, weights = covariates[:, places], weights / jnp.sum(weights)
        order = jnp.argsort(values, axis=0)
        below = jnp.cumsum(weights[order], axis=0)
        starts = jnp.asarray(KNOT_QUANTILES, values.dtype)[:, None, None] - KNOT_BAND / 2
        shares = jnp.clip(below - starts, 0, KNOT_BAND)
        shares -= jnp.clip(below - weights[order] - starts, 0, KNOT_BAND)
        standardized, mean, scale = standardize(values, weights)
        ordered = jnp.take_along_axis(standardized, order, 0)
        counted = jnp.where((weights > 0)[:, None], standardized, 0) / KNOT_ROUNDING
        ends = jnp.floor(counted.min(axis=0) - 0.5), jnp.ceil(counted.max(axis=0) + 0.5)
        low, high = (mean + safe_divide(KNOT_ROUNDING * end, scale) for end in ends)
        inner = mean + safe_divide(jnp.sum(shares * ordered, axis=1) / KNOT_BAND, scale)
        inverse_range = safe_divide(1, high - low)
        knots = (jnp.vstack([low, inner]) - low) * inverse_range
        basis = SplineBasis(places, low, inverse_range, knots, mixing=low[:, None, None])
        # Rows of an identity, with no weight, record what Gram-Schmidt does to the terms.
        raw = basis._raw(covariates)
        identity = jnp.eye(len(raw), dtype=low.dtype)
        marks = jnp.broadcast_to(identity[:, :, None], (*identity.shape, len(low)))
        terms = list(jnp.concatenate([jnp.stack(raw), marks], axis=1))
        terms = _orthonormal(terms, jnp.pad(weights, (0, len(raw))))[2:]
        return replace(basis, mixing=jnp.stack(terms)[:, len(values) :].T)

    def _raw(self, covariates: Any) -> list[Any]:
        xp = namespace(self, covariates)
        # Padding may name a column that new data lack. Its terms are zero.
        values = covariates[:, xp.minimum(self.places, covariates.shape[1] - 1)]
        position = (values - self.low) * self.inverse_range
        inside = xp.minimum(position, 1)
        cubics = [
            xp.maximum(inside - knot, 0) ** 3 / xp.where(knot < 1, 1 - knot, 1)
            + 3 * (1 - knot) * (position - inside)
            for knot in self.knots
        ]
        return [xp.ones_like(position), position, *(cubic - cubics[-1] for cubic in cubics[:-1])]

    def columns(self, covariates: Float[Any, "n p"]) -> Float[Any, "n continuous*terms"]:
        """Return the terms, a covariate at a time. It takes NumPy arrays too."""
        raw = namespace(self, covariates).stack(self._raw(covariates), axis=2).transpose(1, 0, 2)
        terms = dot(raw, self.mixing).transpose(1, 0, 2)
        return terms.reshape(len(covariates), len(self.places) * SPLINE_TERMS)
