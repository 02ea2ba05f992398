"""What a search explains, and the least-squares problem that stands for its loss in each round."""

from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float

from jaxite.core.mixed.layout import Layout
from jaxite.core.mixed.structures import CovarianceStructure
from jaxite.core.objectives.families import Exponential, Poisson
from jaxite.core.runtime.numerics import dot, safe_divide

# Where a probability is near zero or one, a Newton step overshoots. So a row counts for as much as
# keeps its working residual within these log odds, which leaves the solution where it is.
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
        mean += half * (1 if isinstance(self.family, Poisson) else 1 - 2 * mean)
        return self.family.intercept(mean[None], jnp.ones_like(mean)[None], offset[None])


class Working(NamedTuple):
    residuals: Float[Array, " rows"]
    layout: Layout
    """Its `importance` is the rows' weights."""
    center: Float[Array, " rows"]
    """The predictor at which the loss was made quadratic."""
    least_dispersion: Array | None
    """None where the noise has no scale of its own."""


def _frailty(response: Response, rates: Array) -> tuple[Array, Array]:
    """Return each row's weight if subjects' totals are negative binomial, and the mean weight."""
    layout, weights = response.layout, response.layout.to_subjects(response.weights)
    by_row = response.importance[:, None] * jnp.stack([response.y, rates], axis=1)
    seen, due = jnp.where(weights > 0, layout.sum_by_subject(by_row).T, 0)

    def improve(_: int, variance: Array) -> Array:
        own = weights / (1 + variance * due) ** 2
        return jnp.maximum(safe_divide(dot(own, (seen - due) ** 2 - due), dot(own, due**2)), 0)

    shares = 1 / (1 + due * lax.fori_loop(0, FRAILTY_STEPS, improve, jnp.zeros((), due.dtype)))
    return shares[layout.subject], dot(weights * due, shares**2) / dot(weights * due, shares)


def working(response: Response, predictor: Array, last_center: Array) -> Working:
    y, layout, family = response.y, response.layout, response.family
    counted, center = layout.to_rows(response.weights) > 0, predictor
    if family.quadratic:
        return Working(jnp.where(counted, y - predictor, 0), layout, center, None)
    least, shares = jnp.ones((), y.dtype), 1
    if isinstance(family, Poisson):
        # A step on a log scale overshoots a high rate, so the center follows only the log of it.
        step = jnp.where(counted, predictor - last_center, 0)
        size = jnp.maximum(jnp.abs(step), 1)
        center = last_center + step / size * (1 + jnp.log(size))
        curvature = family.curvature(center, y)
        if response.overdispersed:
            shares, least = _frailty(response, curvature)
    else:
        floor = jnp.maximum(jnp.abs(family.slope(center, y)) / LONGEST_STEP, LEAST_CURVATURE)
        curvature = jnp.maximum(family.curvature(center, y), floor)
    residuals = center - predictor - family.slope(center, y) / curvature
    layout = replace(layout, importance=response.importance * shares * curvature)
    return Working(jnp.where(counted, residuals, 0), layout, center, least)
