"""Censored times: predicted from how long they lasted, and stood for by those who were seen.

Within each arm, the event and the censoring each have a Cox model on a few columns. They give
`Q(t)`, the outcome expected of someone with no event by `t`, and `G(t)`, the probability of being
uncensored then. With `Q` held constant between the steps `b`,

    completed outcome = Q(0) + sum over the steps passed of (change in Q) / G(b)
                        + (outcome - Q) / G, if the outcome was seen

has the mean that the outcome would have with no censoring, when either model is right. With no
covariates, that mean is exactly Kaplan and Meier's.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

from jaxite.core.causal.follow_up import FollowUp
from jaxite.core.causal.missing.attendance import (
    Attendance,
    bounded_exp,
    grams,
    likely_predictors,
    newton_within_arms,
)
from jaxite.core.runtime.deferred import Matrix
from jaxite.core.runtime.numerics import dot, safe_divide, weighted_quantiles

STEPS = 32
# A prediction counts as a log hazard only this far from no event at all, and from a sure one.
LEAST_SHARE = 0.005


class Followed(NamedTuple):
    """Who is still followed at each subject's time, for one way of ending: event or censoring."""

    attendance: Attendance
    ended: Float[Array, " subjects"]
    order: Int[Array, " subjects"]
    first: Int[Array, " subjects"]
    """In that order, where each subject's ties start."""
    after: Int[Array, " subjects"]
    """And where they have ended."""

    def _running(self, values: Array, reverse: bool) -> Float[Array, "subjects+1 arms m"]:
        counted = self.attendance.in_arm * self.attendance.counts[:, None]
        parts = (counted[..., None] * values[:, None])[self.order]
        ends = (0, 1) if reverse else (1, 0)
        return jnp.pad(lax.cumsum(parts, reverse=reverse), (ends, (0, 0), (0, 0)))

    def _own(self, by_arm: Float[Array, "subjects arms m"]) -> Float[Array, "subjects m"]:
        return jnp.sum(by_arm * self.attendance.in_arm[..., None], axis=1)

    def at_risk(self, values: Float[Array, "subjects m"]) -> Float[Array, "subjects m"]:
        return self._own(self._running(values, reverse=True)[self.first])

    def passed(self, jumps: Float[Array, " subjects"], places: Array) -> Float[Array, " subjects"]:
        """Add up the jumps in each subject's arm, before their own place in the order."""
        return self._own(self._running(jumps[:, None], reverse=False)[places])[:, 0]

    def passed_by(self, jumps: Array, places: Int[Array, " m"]) -> Float[Array, "subjects m"]:
        return self.attendance.own(self._running(jumps[:, None], reverse=False)[places, :, 0].T)

    def jumps(self, relative: Float[Array, " subjects"]) -> Float[Array, " subjects"]:
        """Return each one's part in the baseline hazard, so that it gives the product limit."""
        size, total = self.at_risk(jnp.stack([jnp.ones_like(relative), relative], axis=1)).T
        tied = self.passed(self.ended, self.after) - self.passed(self.ended, self.first)
        share = jnp.clip(safe_divide(tied, size), 1e-12, 1 - 1e-6)
        return safe_divide(self.ended, total) * -jnp.log1p(-share) / share

    def relative_hazards(self, columns: Float[Array, "subjects m"]) -> tuple[Array, Array]:
        """Fit a Cox ridge in each arm, with Breslow's ties. Also return a status."""
        attendance = self.attendance
        with_one = jnp.column_stack([jnp.ones_like(self.ended), columns])

        def derivatives(predictor: Array) -> tuple[Array, Array]:
            hazard = bounded_exp(predictor)
            sums = self.at_risk(hazard[:, None] * with_one)
            means = safe_divide(sums[:, 1:], sums[:, :1])
            expected = hazard * self.passed(safe_divide(self.ended, sums[:, 0]), self.after)
            curvature = grams(columns, expected, attendance) - grams(means, self.ended, attendance)
            return self.ended - expected, curvature

        predictor, status = newton_within_arms(derivatives, columns, attendance, None)
        return bounded_exp(predictor), status


def _followed(time: Array, event: Array, known: Array, attendance: Attendance) -> list[Followed]:
    """Return those of the event and of the censoring. At a tie, the event comes first."""
    order = jnp.lexsort([1 - event, lax.stop_gradient(time)])
    changes = (jnp.diff(time[order]) != 0) | (jnp.diff(event[order]) != 0)
    tie = jnp.cumsum(jnp.append(False, changes))
    own = jnp.zeros_like(tie).at[order].set(tie)
    sizes = jnp.bincount(tie, length=len(tie))
    after = jnp.cumsum(sizes)[own]
    places = order, after - sizes[own], after
    return [Followed(attendance, ended, *places) for ended in (event, 1 - known)]


def _expected(
    cumulative: Float[Array, "subjects steps+1"], typical: Float[Array, " steps"], spared: Array
) -> Float[Array, "subjects steps"]:
    """Work back from the horizon. `typical` is the outcome of an event after each step."""

    def earlier(later: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        value = now[1] + jnp.exp(-now[0]) * (later - now[1])
        return value, value

    last = jnp.full(len(cumulative), spared, cumulative.dtype)
    return lax.scan(earlier, last, (jnp.diff(cumulative).T, typical), reverse=True)[1].T


class Uncensored(NamedTuple):
    outcomes: Float[Array, " subjects"]
    weights: Float[Array, " subjects"]
    """One over the probability of being seen, and zero for someone who was censored."""
    status: Int[Array, ""]


def uncensor(
    follow_up: FollowUp,
    predicted: Float[Array, " subjects"],
    covariates: Matrix,
    attendance: Attendance,
    modelled: bool = True,
) -> Uncensored:
    """`follow_up` is by subject. Unless it is `modelled`, censoring depends on the arm alone."""
    time, event, outcome = follow_up.time, follow_up.event, follow_up.outcome
    known = jnp.maximum(event, time >= follow_up.horizon)
    events, censoring = _followed(time, event, known, attendance)
    ones, counts = jnp.ones_like(time), attendance.counts

    crude = censoring.jumps(ones)
    at_risk = censoring.at_risk(ones[:, None])[:, 0]
    due = censoring.passed(safe_divide(1 - known, at_risk), censoring.after)
    chosen = likely_predictors(covariates, attendance, 1 - known - due, due)
    share = jnp.clip(follow_up.share_lost(predicted), LEAST_SHARE, 1 - LEAST_SHARE)
    columns = modelled * jnp.column_stack([jnp.log(-jnp.log1p(-share)), chosen])
    columns -= attendance.means(columns, ones[:, None])

    def fit(ended: Array) -> tuple[Array, Array, Array]:
        sets = events._replace(ended=ended)
        relative, status = sets.relative_hazards(columns)
        return relative, sets.jumps(relative), status

    relative, jumps, status = lax.map(fit, jnp.stack([event, 1 - known]))

    # `Q` is taken at the median censoring between two steps, so that its error averages out.
    grid = weighted_quantiles(time, counts * (1 - known), np.arange(1, 2 * STEPS) / (2 * STEPS))
    places = jnp.searchsorted(time[events.order], grid, side="right")
    middles, steps = grid[::2], grid[1::2]
    passed = jnp.sum(time[:, None] > middles, axis=1, keepdims=True)
    after = event[:, None] * (passed == 1 + np.arange(STEPS))
    typical = safe_divide(dot(counts * outcome, after), dot(counts, after))
    cumulative = events.passed_by(jumps[0], jnp.append(places[::2], len(time)))
    expected = _expected(relative[0, :, None] * cumulative, typical, follow_up.without_event)

    # As for dropout, the cap on a weight fades in large studies. Here it is on the arm's own.
    size = attendance.own(attendance.totals(ones[:, None]))

    def weights(by_model: Array, by_arm: Array) -> Array:
        cap = jnp.minimum(by_arm + jnp.log(jnp.maximum(size / 9, 1)) / 2, jnp.log1p(size))
        return jnp.exp(jnp.minimum(relative[1, :, None] * by_model, cap))

    both = jumps[1], crude
    at_steps = weights(*(censoring.passed_by(each, places[1::2]) for each in both))
    before_end = (censoring.passed(each, censoring.first)[:, None] for each in both)
    at_end = known * weights(*before_end)[:, 0]
    changes = (time[:, None] > steps) * jnp.diff(expected)
    surprise = outcome - expected[:, 0] - changes.sum(axis=1)
    completed = expected[:, 0] + jnp.sum(changes * at_steps, axis=1) + at_end * surprise
    return Uncensored(completed, at_end, status.max())
