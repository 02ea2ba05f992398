"""Missed visits: predicted from the earlier ones, and stood for by those who stayed.

Within each arm, a visit's residual is regressed on a short history, and the chance of staying
until that visit is a logistic regression on the same. With `e` the regression's error and `w` one
over the chance of being seen, or zero for a missed visit,

    completed residual = regression(completed history) + w e

has the mean that the residual would have if nobody had left, when either regression is right.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import logit
from jaxtyping import Bool, Float, Int

from jaxite.core.deferred import Matrix, by_rows, by_tile, whole
from jaxite.core.numerics import crossed, divide, dot, root, until_settled

DROPOUTS = ("auto", "weight", "ignore")
MOST_COVARIATES = 8
NEWTON_STEPS = 30
# An error is inflated for its own leverage, up to this.
LARGEST_LEVERAGE = 0.9


class Linearization(NamedTuple):
    """How each subject moves the others' completed residuals, through the fitted coefficients.

    Subject `i` moves the residual of `j`, in the same arm, at visit `v` by
    `sum(tile(influence[i], 2) * sensitivity[j] * reach[arm, :, v])`. Standard errors need this
    wherever the weights alone do not make those who stayed look like everyone.
    """

    influence: Float[Array, "subjects coefficients"]
    sensitivity: Float[Array, "subjects 2*coefficients"]
    reach: Float[Array, "arms 2*coefficients visits"]


class Completed(NamedTuple):
    residuals: Float[Array, "subjects visits"]
    weights: Float[Array, "subjects visits"]
    """One over the chance of being seen, and zero where a visit was missed."""
    linearization: Linearization
    status: Int[Array, ""]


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
        return self.own(divide(self.totals(among * values), self.totals(among)))


def _take(rows: Array, places: Array) -> Array:
    return rows[:, places]


def predictors_of_leaving(covariates: Matrix, attendance: Attendance) -> Float[Array, "subjects m"]:
    """Return the few standardised covariates that predict a missed visit in some arm.

    Only along these do those who stay differ from the rest, so only here could the outcome
    model's errors bias the result.
    """
    if not covariates.shape[1]:
        return whole(covariates)
    at_risk, counted = attendance.at_risk, attendance.in_arm * attendance.counts[:, None]
    share = attendance.means(attendance.seen, at_risk)
    surprise = jnp.sum(at_risk * (attendance.seen - share), axis=1, keepdims=True)
    variance = jnp.sum(at_risk * share * (1 - share), axis=1, keepdims=True)
    weights = jnp.hstack([counted * surprise, counted * variance])
    slope, sums = jnp.split(
        by_tile(lambda rows, own: dot(own.T, rows), covariates, weights).sum(axis=0), 2
    )
    squares = by_tile(lambda rows, own: dot(own.T, rows**2), covariates, counted * variance)
    squares = squares.sum(axis=0)
    information = squares - divide(sums**2, jnp.sum(counted * variance, axis=0)[:, None])
    varies = information > 1e-4 * squares
    evidence = jnp.max(jnp.where(varies, divide(slope**2, information), 0), axis=0)
    largest, places = lax.top_k(lax.stop_gradient(evidence), min(MOST_COVARIATES, len(evidence)))
    # This is about the most that chance gives among so many.
    chance = 2 * jnp.log(jnp.maximum(jnp.sum(varies.any(axis=0)), 1).astype(evidence.dtype))
    return whole(by_rows(_take, covariates, places=places)) * (largest > chance)


def _histories(n_visits: int) -> Float[np.ndarray, "visits 3 visits"]:
    """Sum up the past by the last visit, the one before, and the mean of the rest."""
    lag = np.subtract.outer(np.arange(n_visits), np.arange(n_visits))
    parts = np.stack([lag == 1, lag == 2, lag > 2], axis=1)
    return parts / np.maximum(parts.sum(axis=2, keepdims=True), 1)


def _inverse_grams(columns: Array, weights: Array, attendance: Attendance) -> Array:
    """Return each arm's. All but the intercept have a ridge worth one subject."""
    size, dtype = columns.shape[1], columns.dtype
    by_arm = attendance.in_arm * (attendance.counts * weights)[:, None]
    grams = dot(crossed(by_arm, columns).T, columns).reshape(-1, size, size)
    ridge = jnp.diag(jnp.ones(size, dtype).at[0].set(1e-6))
    factor = lax.linalg.cholesky(grams + ridge)
    identity = jnp.broadcast_to(jnp.eye(size, dtype=dtype), grams.shape)
    half = lax.linalg.triangular_solve(factor, identity, left_side=True, lower=True)
    return dot(half.mT, half)


def _chance_of_staying(
    columns: Array, stays: Array, at_risk: Array, attendance: Attendance
) -> tuple[Array, Array]:
    stayed, left = attendance.totals(at_risk[:, None] * jnp.stack([stays, 1 - stays], axis=1)).T
    modelled = ((stayed > 0) & (left > 0))[:, None]
    start = jnp.zeros((len(left), columns.shape[1]), columns.dtype)
    start = start.at[:, 0].set(logit((stayed + 0.5) / (stayed + left + 1)))

    def chances(coef: Array) -> Array:
        return jax.nn.sigmoid(jnp.sum(columns * attendance.own(coef), axis=1))

    def newton(coef: Array) -> tuple[Array, None]:
        chance = chances(coef)
        slope = attendance.totals((at_risk * (stays - chance))[:, None] * columns)
        inverse = _inverse_grams(columns, at_risk * chance * (1 - chance), attendance)
        step = modelled * dot(inverse, (slope - coef.at[:, 0].set(0))[..., None])[..., 0]
        # A step this short in the log odds always gains, and it nears a full one at the optimum.
        moves = at_risk * (attendance.counts > 0) * jnp.sum(columns * attendance.own(step), axis=1)
        longest = lax.stop_gradient(jnp.max(jnp.abs(moves)[:, None] * attendance.in_arm, axis=0))
        return coef + step * jnp.where(longest > 0, divide(jnp.log1p(longest), longest), 1)[
            :, None
        ], None

    coef, _, status = until_settled(newton, start, NEWTON_STEPS)
    return jnp.where(
        attendance.own(modelled.astype(coef.dtype))[:, 0] > 0, chances(coef), 1
    ), status


def _linearize(
    influence: Float[Array, "visits subjects d"],
    sensitivity: Float[Array, "visits 2 subjects d"],
    carried: Float[Array, "visits arms visits"],
) -> Linearization:
    """A visit's coefficients act twice: on that visit, and through the history on later ones."""
    (n_visits, n_subjects, size), carried = influence.shape, carried.swapaxes(0, 1)
    direct = jnp.broadcast_to(jnp.eye(n_visits, dtype=carried.dtype), carried.shape)
    later = lax.linalg.triangular_solve(direct - carried, carried, left_side=True, lower=True)
    return Linearization(
        influence=influence.swapaxes(0, 1).reshape(n_subjects, -1),
        sensitivity=sensitivity.transpose(2, 1, 0, 3).reshape(n_subjects, -1),
        reach=jnp.repeat(jnp.concatenate([direct, later.mT], axis=1), size, axis=1),
    )


def complete(
    residuals: Float[Array, "subjects visits"],
    predicted: Float[Array, "subjects visits"],
    covariates: Float[Array, "subjects m"],
    lateness: Float[Array, "subjects visits"],
    attendance: Attendance,
    modelled: bool = True,
) -> Completed:
    """Complete the residuals from what was `predicted` under each subject's own arm.

    They are also moved to their visits' own times, as one arm may have more `lateness`.
    Unless it is `modelled`, a visit is taken as missed by chance within its arm.
    """
    seen, dtype = attendance.seen.astype(residuals.dtype), residuals.dtype
    ones, n_visits = jnp.ones_like(seen[:, :1]), seen.shape[1]
    counted = attendance.counts[:, None] * seen
    scale = modelled * divide(1, root(jnp.sum(counted * residuals**2) / jnp.sum(counted)))
    histories = scale * jnp.asarray(_histories(n_visits), dtype)
    lateness *= divide(1, root(attendance.means(lateness**2, seen)))
    # With the last residual, the last prediction makes up the last outcome.
    prognosis = scale * (predicted - attendance.means(predicted, jnp.ones_like(seen)))
    prognosis = prognosis[:, np.maximum(np.arange(n_visits) - 1, 0)]
    # The cap on a weight, a third of the root of the arm's size, fades in large studies.
    sizes = attendance.own(attendance.totals(ones))[:, 0]
    least_chance = divide(3, root(sizes))

    def visit(state: tuple[Array, ...], now: tuple[Array, ...]) -> tuple[tuple, tuple]:
        # The past is `filled` for those still there, and `weighted` so that they stand for all.
        filled, weighted, chance = state
        number, history, prognosis, late, residual, seen, stays, at_risk = now
        on_time, weighted_columns = (
            jnp.column_stack(
                [ones, dot(past, history.T), prognosis, modelled * covariates, 0 * late]
            )
            for past in (filled, weighted)
        )
        columns = on_time.at[:, -1].set(late)
        staying, status = _chance_of_staying(on_time, stays, at_risk, attendance)
        chance = chance * staying
        # Someone who misses this visit but comes back still counts for themselves at later ones.
        weights = jnp.stack([seen, stays], axis=1) / jnp.maximum(chance, least_chance)[:, None]
        weights = divide(weights, attendance.means(weights, ones)).T

        inverse = _inverse_grams(columns, seen, attendance)
        products = attendance.totals((seen * residual)[:, None] * columns)
        coef = dot(inverse, products[..., None])[..., 0]
        own = attendance.own(coef)
        expected, weighted_expected = (
            jnp.sum(each * own, axis=1) for each in (on_time, weighted_columns)
        )
        error = seen * (residual - expected - own[:, -1] * late)
        pull = jnp.sum(dot(columns, inverse) * attendance.in_arm.T[..., None], axis=0)
        leverage = jnp.minimum(jnp.sum(pull * columns, axis=1), LARGEST_LEVERAGE)
        # What stands for others, or moves a coefficient, must be as large as a new subject's error.
        inflated = error / jnp.sqrt(1 - leverage)
        completed, passed_on = weighted_expected + error + (weights - 1) * inflated

        state = filled.at[:, number].set(expected + error), weighted.at[:, number].set(passed_on)
        sensitivity = weighted_columns - weights[..., None] * jnp.stack([columns, on_time])
        carried = dot(coef[:, 1 : 1 + len(history)], history)
        results = completed, weights[0], pull * inflated[:, None], sensitivity, carried, status
        return (*state, chance), results

    tables = prognosis, lateness, residuals, seen, attendance.staying, attendance.at_risk
    _, (completed, weights, *parts, status) = lax.scan(
        visit,
        (0 * seen, 0 * seen, ones[:, 0]),
        (jnp.arange(n_visits), histories, *(table.T for table in tables)),
    )
    return Completed(completed.T, weights.T, _linearize(*parts), jnp.max(status))
