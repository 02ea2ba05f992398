"""Who came to each visit, and the small regressions within arms that say who is seen."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import logit
from jaxtyping import Bool, Float, Int

from jaxite.core.runtime.deferred import Matrix, by_tile, columns_at, materialize
from jaxite.core.runtime.numerics import crossed, dot, safe_divide, until_settled

MOST_COVARIATES = 8
NEWTON_STEPS = 30


class Attendance(NamedTuple):
    seen: Bool[Array, "subjects visits"]
    in_arm: Float[Array, "subjects arms"]
    counts: Float[Array, " subjects"]
    """The sampling weights."""

    @property
    def staying(self) -> Float[Array, "subjects visits"]:
        """One until the subject's last visit. Someone who comes back has not left."""
        return lax.cummax(self.seen.astype(self.counts.dtype), axis=1, reverse=True)

    @property
    def at_risk(self) -> Float[Array, "subjects visits"]:
        return jnp.pad(self.staying[:, :-1], ((0, 0), (1, 0)), constant_values=1)

    def totals(self, values: Float[Array, "subjects m"]) -> Float[Array, "arms m"]:
        return dot(self.in_arm.T * self.counts, values)

    def own(self, by_arm: Float[Array, "arms m"]) -> Float[Array, "subjects m"]:
        return dot(self.in_arm, by_arm)

    def means(self, values: Array, among: Array) -> Float[Array, "subjects m"]:
        """Give each subject the mean in their arm, with `among` as further weights."""
        return self.own(safe_divide(self.totals(among * values), self.totals(among)))


def likely_predictors(
    covariates: Matrix, attendance: Attendance, surprise: Array, variance: Array
) -> Float[Array, "subjects m"]:
    """Return the few standardised covariates that predict being seen, in some arm.

    Only along these do those who were seen differ from the rest, so only here could the outcome
    model's errors bias the result. Each subject's `surprise` has this `variance` by chance.
    """
    if not covariates.shape[1]:
        return materialize(covariates)
    counted = attendance.in_arm * attendance.counts[:, None]
    surprise, variance = surprise[:, None], variance[:, None]
    weights = jnp.hstack([counted * surprise, counted * variance])
    totals = by_tile(lambda rows, own: dot(own.T, rows), covariates, weights).sum(axis=0)
    slope, sums = jnp.split(totals, 2)
    squares = by_tile(lambda rows, own: dot(own.T, rows**2), covariates, counted * variance)
    squares = squares.sum(axis=0)
    information = squares - safe_divide(sums**2, jnp.sum(counted * variance, axis=0)[:, None])
    varies = information > 1e-4 * squares
    evidence = jnp.max(jnp.where(varies, safe_divide(slope**2, information), 0), axis=0)
    largest, places = lax.top_k(lax.stop_gradient(evidence), min(MOST_COVARIATES, len(evidence)))
    # This is about the most that chance gives among so many.
    threshold = 2 * jnp.log(jnp.maximum(jnp.sum(varies.any(axis=0)), 1).astype(evidence.dtype))
    return materialize(columns_at(covariates, places)) * (largest > threshold)


def predictors_of_leaving(covariates: Matrix, attendance: Attendance) -> Float[Array, "subjects m"]:
    at_risk = attendance.at_risk
    share = attendance.means(attendance.seen, at_risk)
    surprise, variance = at_risk * (attendance.seen - share), at_risk * share * (1 - share)
    return likely_predictors(covariates, attendance, surprise.sum(axis=1), variance.sum(axis=1))


def grams(columns: Array, weights: Array, attendance: Attendance) -> Float[Array, "arms m m"]:
    by_arm = attendance.in_arm * (attendance.counts * weights)[:, None]
    return dot(crossed(by_arm, columns).T, columns).reshape(-1, *[columns.shape[1]] * 2)


def inverse_with_ridge(grams: Float[Array, "arms m m"], free: int = 1) -> Float[Array, "arms m m"]:
    """All but the `free` first columns have a ridge worth one subject."""
    size, dtype = grams.shape[1], grams.dtype
    factor = lax.linalg.cholesky(grams + jnp.diag(jnp.ones(size, dtype).at[:free].set(1e-6)))
    identity = jnp.broadcast_to(jnp.eye(size, dtype=dtype), grams.shape)
    half = lax.linalg.triangular_solve(factor, identity, left_side=True, lower=True)
    return dot(half.mT, half)


def within_arms(coef: Float[Array, "arms m"], columns: Array, attendance: Attendance) -> Array:
    """Return each subject's linear predictor, by their own arm's coefficients."""
    return jnp.sum(columns * attendance.own(coef), axis=1)


def newton_within_arms(
    derivatives: Callable[[Array], tuple[Array, Array]],
    columns: Float[Array, "subjects m"],
    attendance: Attendance,
    intercepts: Float[Array, " arms"] | None,
) -> tuple[Float[Array, " subjects"], Int[Array, ""]]:
    """Fit a ridge on a log scale in each arm, and return the linear predictors and a status.

    From the predictors, `derivatives` gives the log likelihood's residuals by subject and its
    curvature by arm. Any `intercepts` start the first column, which then has no ridge.
    """
    free = int(intercepts is not None)

    def newton(coef: Array) -> tuple[Array, None]:
        residuals, curvature = derivatives(within_arms(coef, columns, attendance))
        slope = attendance.totals(residuals[:, None] * columns) - coef.at[:, :free].set(0)
        step = dot(inverse_with_ridge(curvature, free), slope[..., None])[..., 0]
        # A step this short always gains, and it nears a full one at the optimum.
        moves = jnp.abs(within_arms(step, columns, attendance)) * (attendance.counts > 0)
        longest = lax.stop_gradient(jnp.max(moves[:, None] * attendance.in_arm, axis=0))
        share = jnp.where(longest > 0, safe_divide(jnp.log1p(longest), longest), 1)
        return coef + share[:, None] * step, None

    start = jnp.zeros((attendance.in_arm.shape[1], columns.shape[1]), columns.dtype)
    start = start if intercepts is None else start.at[:, 0].set(intercepts)
    coef, _, status = until_settled(newton, start, NEWTON_STEPS)
    return within_arms(coef, columns, attendance), status


def bounded_exp(predictor: Array) -> Array:
    return jnp.exp(jnp.clip(predictor, -20, 20))


def probability_of_staying(
    columns: Array, stays: Array, at_risk: Array, attendance: Attendance
) -> tuple[Array, Array]:
    """Fit a logistic ridge in each arm. Where all of an arm stay, or all leave, it gives one."""
    stayed, left = attendance.totals(at_risk[:, None] * jnp.stack([stays, 1 - stays], axis=1)).T
    modelled = attendance.own(((stayed > 0) & (left > 0)).astype(columns.dtype)[:, None])[:, 0]
    counted = attendance._replace(counts=attendance.counts * at_risk * modelled)

    def derivatives(predictor: Array) -> tuple[Array, Array]:
        staying = jax.nn.sigmoid(predictor)
        return stays - staying, grams(columns, staying * (1 - staying), counted)

    start = logit((stayed + 0.5) / (stayed + left + 1))
    predictor, status = newton_within_arms(derivatives, columns, counted, start)
    return jnp.where(modelled > 0, jax.nn.sigmoid(predictor), 1), status
