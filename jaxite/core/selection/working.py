"""What a search explains, and the least-squares problem that stands for its loss in each round."""

from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float

from jaxite.core.mixed.layout import Layout
from jaxite.core.mixed.structures import CovarianceStructure
from jaxite.core.objectives.families import Exponential
from jaxite.core.runtime.numerics import dot, safe_divide

# For an event that was hardly expected, a Newton step overshoots. So a row counts for as much as
# keeps its working residual within this, on the log scale. That leaves the solution where it is.
LONGEST_STEP, LEAST_CURVATURE = 4.0, 1e-4
FRAILTY_STEPS = 4


class Response(NamedTuple):
    y: Float[Array, " rows"]
    offset: ArrayLike
    layout: Layout
    """For a rate, the rows' `importance` is their exposure."""
    weights: Float[Array, " blocks"]
    trends: Float[Array, "rows trends"]
    course: Float[Array, "rows q"]
    """Columns that are never penalised. They add up to one."""
    family: Exponential
    structure: CovarianceStructure
    overdispersed: bool = False
    """Whether subjects' rates may differ by more than the covariates explain."""

    @property
    def importance(self) -> Float[Array, " rows"]:
        return jnp.ones_like(self.y) if self.layout.importance is None else self.layout.importance

    def level(self) -> Float[Array, ""]:
        """Return about the best constant predictor. Half an event keeps it finite."""
        weights = self.layout.to_rows(self.weights)
        shares = weights * self.importance / dot(weights, self.importance)
        mean, offset = (
            dot(shares, jnp.where(weights > 0, each, 0)) for each in (self.y, self.offset)
        )
        half = 0.5 / dot(weights, self.importance)
        mean += half * (1 if self.family.of_rates else 1 - 2 * mean)
        return self.family.intercept(mean[None], jnp.ones_like(mean)[None], offset[None])


class Working(NamedTuple):
    residuals: Float[Array, " rows"]
    layout: Layout
    """Its `importance` is the rows' weights."""
    center: Float[Array, " rows"]
    """The predictor at which the loss was made quadratic."""
    least_dispersion: Array | None
    """None where the noise has no scale of its own."""


def _frailty(response: Response, rates: Array) -> Float[Array, " rows"]:
    """Return what each row counts for, if subjects' totals are negative binomial."""
    layout, weights = response.layout, response.layout.to_subjects(response.weights)
    by_row = response.importance[:, None] * jnp.stack([response.y, rates], axis=1)
    seen, due = jnp.where(weights > 0, layout.sum_by_subject(by_row).T, 0)

    def improve(_: int, variance: Array) -> Array:
        own = weights / (1 + variance * due) ** 2
        return jnp.maximum(safe_divide(dot(own, (seen - due) ** 2 - due), dot(own, due**2)), 0)

    variance = lax.fori_loop(0, FRAILTY_STEPS, improve, jnp.zeros((), due.dtype))
    return 1 / (1 + variance * due)[layout.subject]


def working(response: Response, predictor: Array, last_center: Array) -> Working:
    y, layout, family = response.y, response.layout, response.family
    weights, center = layout.to_rows(response.weights), predictor
    is_rate = family.of_rates
    if family.quadratic:
        return Working(jnp.where(weights > 0, y - predictor, 0), layout, center, None)
    if is_rate:
        # A rate that was overshot falls back slowly, so the center follows only the log of a step.
        step = jnp.where(weights > 0, predictor - last_center, 0)
        size = jnp.maximum(jnp.abs(step), 1)
        center = last_center + step / size * (1 + jnp.log(size))
    slope, variance = family.slope(center, y), family.curvature(center, y)
    curvature = jnp.maximum(variance, jnp.abs(slope) / LONGEST_STEP)
    curvature = curvature if is_rate else jnp.maximum(curvature, LEAST_CURVATURE)
    shares = _frailty(response, variance) if response.overdispersed else 1
    importance, least = response.importance * shares * curvature, jnp.ones((), y.dtype)
    if is_rate:  # This is what pure Poisson noise would give.
        least = dot(weights, response.importance * shares**2 * variance) / dot(weights, importance)
    residuals = jnp.where(weights > 0, center - predictor - slope / curvature, 0)
    return Working(residuals, replace(layout, importance=importance), center, least)
