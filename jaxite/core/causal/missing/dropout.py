"""Missed visits: predicted from the earlier ones, and stood for by those who stayed.

Within each arm, a visit's residual is regressed on a short history, and the probability of staying
until that visit is a logistic regression on the same. With `e` the regression's error and `w` one
over the probability of being seen, or zero for a missed visit,

    completed residual = regression(completed history) + w e

has the mean that the residual would have if nobody had left, when either regression is right.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

from jaxite.core.causal.missing.attendance import (
    Attendance,
    grams,
    inverse_with_ridge,
    probability_of_staying,
)
from jaxite.core.runtime.numerics import dot, safe_divide, safe_sqrt

DROPOUTS = ("auto", "weight", "ignore")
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
    """One over the probability of being seen, and zero where a visit was missed."""
    linearization: Linearization
    status: Int[Array, ""]


def _histories(n_visits: int) -> Float[np.ndarray, "visits 3 visits"]:
    """Sum up the past by the last visit, the one before, and the mean of the rest."""
    lag = np.subtract.outer(np.arange(n_visits), np.arange(n_visits))
    parts = np.stack([lag == 1, lag == 2, lag > 2], axis=1)
    return parts / np.maximum(parts.sum(axis=2, keepdims=True), 1)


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
    scale = modelled * safe_divide(1, safe_sqrt(jnp.sum(counted * residuals**2) / jnp.sum(counted)))
    histories = scale * jnp.asarray(_histories(n_visits), dtype)
    lateness *= safe_divide(1, safe_sqrt(attendance.means(lateness**2, seen)))
    # With the last residual, the last prediction makes up the last outcome.
    prognosis = scale * (predicted - attendance.means(predicted, jnp.ones_like(seen)))
    prognosis = prognosis[:, np.maximum(np.arange(n_visits) - 1, 0)]
    # The cap on a weight, a third of the root of the arm's size, fades in large studies.
    sizes = attendance.own(attendance.totals(ones))[:, 0]
    least_retention = safe_divide(3, safe_sqrt(sizes))

    def visit(state: tuple[Array, ...], now: tuple[Array, ...]) -> tuple[tuple, tuple]:
        # The past is `filled` for those still there, and `weighted` so that they stand for all.
        filled, weighted, retention = state
        number, history, prognosis, late, residual, seen, stays, at_risk = now

        def columns_from(past: Array) -> Array:
            summary = dot(past, history.T)
            return jnp.column_stack([ones, summary, prognosis, modelled * covariates, 0 * late])

        on_time, weighted_columns = columns_from(filled), columns_from(weighted)
        columns = on_time.at[:, -1].set(late)
        staying, status = probability_of_staying(on_time, stays, at_risk, attendance)
        retention = retention * staying
        # Someone who misses this visit but comes back still counts for themselves at later ones.
        capped = jnp.maximum(retention, least_retention)
        weights = jnp.stack([seen, stays], axis=1) / capped[:, None]
        weights = safe_divide(weights, attendance.means(weights, ones)).T

        inverse = inverse_with_ridge(grams(columns, seen, attendance))
        products = attendance.totals((seen * residual)[:, None] * columns)
        coef = dot(inverse, products[..., None])[..., 0]
        own = attendance.own(coef)
        expected = jnp.sum(on_time * own, axis=1)
        weighted_expected = jnp.sum(weighted_columns * own, axis=1)
        error = seen * (residual - expected - own[:, -1] * late)
        influence = jnp.sum(dot(columns, inverse) * attendance.in_arm.T[..., None], axis=0)
        leverage = jnp.minimum(jnp.sum(influence * columns, axis=1), LARGEST_LEVERAGE)
        # What stands for others, or moves a coefficient, must be as large as a new subject's error.
        inflated = error / jnp.sqrt(1 - leverage)
        completed, passed_on = weighted_expected + error + (weights - 1) * inflated

        state = filled.at[:, number].set(expected + error), weighted.at[:, number].set(passed_on)
        sensitivity = weighted_columns - weights[..., None] * jnp.stack([columns, on_time])
        carried = dot(coef[:, 1 : 1 + len(history)], history)
        results = completed, weights[0], influence * inflated[:, None], sensitivity, carried, status
        return (*state, retention), results

    tables = prognosis, lateness, residuals, seen, attendance.staying, attendance.at_risk
    entries = jnp.arange(n_visits), histories, *(table.T for table in tables)
    start = 0 * seen, 0 * seen, ones[:, 0]
    _, (completed, weights, *parts, status) = lax.scan(visit, start, entries)
    return Completed(completed.T, weights.T, _linearize(*parts), jnp.max(status))
