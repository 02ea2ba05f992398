"""Counts over unequal exposures: a short one says little of a subject's rate, and weighs less.

A residual's weight is its precision over the precision expected in that arm at those covariates.
So it averages one for every kind of subject, and all still count equally in the estimand.
"""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from jaxite.core.causal.missing.attendance import (
    Attendance,
    bounded_exp,
    grams,
    likely_predictors,
    newton_within_arms,
)
from jaxite.core.runtime.deferred import Matrix
from jaxite.core.runtime.numerics import dot, safe_divide


def precision_of_rates(
    rates: Float[Array, " rows"], residuals: Array, exposure: Array, counts: Array
) -> Float[Array, " rows"]:
    """A rate's variance has a Poisson part, which exposure lessens, and one that it does not."""
    events = dot(counts, exposure * rates)
    extra = jnp.maximum(dot(counts, (exposure * residuals) ** 2) - events, 0)
    ratio = safe_divide(extra * dot(counts, exposure), events * dot(counts, exposure**2))
    return exposure / (1 + ratio * exposure)


def expected_precision(
    precision: Float[Array, "subjects visits"], covariates: Matrix, attendance: Attendance
) -> tuple[Float[Array, "subjects visits"], Int[Array, ""]]:
    """Fit a log-linear ridge in each arm, by the equations that make the weights balance."""
    seen = attendance.seen.astype(precision.dtype)
    usual, came = attendance.means(precision, seen), seen.max(axis=1)
    relative = safe_divide(safe_divide(precision, usual).sum(axis=1), seen.sum(axis=1))
    surprise = came * (relative - 1)
    variance = came * attendance.means(surprise[:, None] ** 2, came[:, None])[:, 0]
    chosen = likely_predictors(covariates, attendance, surprise, variance)
    columns = jnp.column_stack([jnp.ones_like(came), chosen])

    def derivatives(predictor: Array) -> tuple[Array, Array]:
        weights = relative / bounded_exp(predictor)
        return weights - came, grams(columns, weights, attendance)

    start = jnp.zeros(attendance.in_arm.shape[1], columns.dtype)
    predictor, status = newton_within_arms(derivatives, columns, attendance, start)
    return usual * bounded_exp(predictor)[:, None], status
