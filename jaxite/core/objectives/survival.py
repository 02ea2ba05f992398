"""Cox's partial likelihood with Breslow's rule for ties, in time linear in the rows."""

from functools import partial
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from jaxite.core.objectives.family import Family
from jaxite.core.runtime.numerics import dot, placed, safe_divide, safe_sqrt


class RiskSets(NamedTuple):
    """Rows from the latest time to the earliest, so that each risk set is a leading run."""

    order: Int[Array, " n"]
    rank: Int[Array, " n"]
    """The inverse of `order`."""
    event: Float[Array, " n"]
    first: Int[Array, " n"]
    """Where each row's run of tied times starts."""
    last: Int[Array, " n"]


class _Risk(NamedTuple):
    """In the order of `RiskSets`, with a column for each predictor."""

    deaths: Array
    log_hazards: Array
    """The predictors less their largest, which is `shift`."""
    shift: Array
    risks: Array
    running: Array
    at_risk: Array

    @staticmethod
    def of(predictors: Float[Array, "n m"], sets: RiskSets, weights: Array) -> _Risk:
        weights, predictors = weights[sets.order, None], predictors[sets.order]
        shift = lax.stop_gradient(jnp.max(jnp.where(weights > 0, predictors, -jnp.inf), axis=0))
        shifted = jnp.where((weights > 0) | (predictors < shift), predictors - shift, 0)
        risks = weights * jnp.exp(shifted)
        running = jnp.cumsum(risks, axis=0)
        deaths = weights * sets.event[:, None]
        return _Risk(deaths, shifted, shift, risks, running, at_risk=running[sets.last])

    def cumulative_hazard(self, sets: RiskSets) -> Array:
        return lax.cumsum(safe_divide(self.deaths, self.at_risk), reverse=True)[sets.first]


class Cox(Family):
    """The negative log partial likelihood. `y` has a column of times and one of events."""

    line_search: ClassVar[bool] = False
    sums_over_rows: ClassVar[bool] = False

    def prepare(self, y: Float[Array, "n 2"]) -> RiskSets:
        if y.shape[1:] != (2,):
            raise ValueError(
                f"y must have a time and an event in each row, but its shape is {y.shape}."
            )
        order = jnp.argsort(-y[:, 0])
        key = -y[order, 0]
        rank = placed(jnp.arange(len(y)), order)
        event = jnp.where(jnp.isnan(key) | (jnp.abs(y[order, 1] - 0.5) > 0.5), jnp.nan, y[order, 1])
        first, last = jnp.searchsorted(key, key), jnp.searchsorted(key, key, "right") - 1
        return RiskSets(order, rank, event, first, last)

    def intercept(self, y: RiskSets, weights: Array, offset: Array) -> Array:
        return jnp.zeros((), weights.dtype)

    def total(
        self, predictors: Float[Array, "n m"], y: RiskSets, weights: Array
    ) -> Float[Array, " m"]:
        risk = _Risk.of(predictors, y, weights)
        at_risk = jnp.where((risk.deaths == 0) & (risk.at_risk == 0), 1, risk.at_risk)
        return dot(risk.deaths[:, 0], jnp.log(at_risk) - risk.log_hazards)

    def held_out(self, predictors: Array, y: RiskSets, weights: Array, inside: Array) -> Array:
        """A small fold has no risk sets to speak of, so score what it adds to the training set."""
        deviance = partial(self._half_deviance, predictors, y)
        return deviance(weights) - deviance(weights - inside)

    def _half_deviance(self, predictors: Float[Array, "n m"], y: RiskSets, weights: Array) -> Array:
        """Return `total` less the least value that any predictor could give it."""
        tied = jax.ops.segment_sum(weights[y.order] * y.event, y.first, len(weights))
        return self.total(predictors, y, weights) - dot(tied, jnp.log(jnp.where(tied > 0, tied, 1)))

    def slopes(
        self, predictors: Float[Array, "n m"], y: RiskSets, weights: Array
    ) -> Float[Array, "n m"]:
        """Return minus the weighted martingale residuals."""
        risk = _Risk.of(predictors, y, weights)
        return (risk.risks * risk.cumulative_hazard(y) - risk.deaths)[y.rank]

    def hessian_factor(
        self, columns: Float[Array, "p n"], predictor: Array, y: RiskSets, weights: Array
    ) -> Float[Array, "p n"]:
        """Return `A` such that the full Hessian in the columns' coefficients is `A A'`.

        The Hessian adds up the columns' covariance in each risk set. By Welford's update, each row
        adds one outer product to every set that it joins: of its distance from the mean before it.
        """
        risk = _Risk.of(predictor[:, None], y, weights)
        rows = columns.T[y.order]
        earlier = jnp.pad(jnp.cumsum(risk.risks * rows, axis=0)[:-1], ((1, 0), (0, 0)))
        before = jnp.pad(risk.running[:-1], ((1, 0), (0, 0)))
        share = risk.risks * risk.cumulative_hazard(y) * safe_divide(before, risk.running)
        return ((rows - safe_divide(earlier, before)) * safe_sqrt(share)).T


@jax.jit
def log_baseline_hazard(
    predictor: Array, y: Float[Array, "n 2"], weights: Array
) -> Float[Array, " n"]:
    """Compute Breslow's estimate of the cumulative hazard, for a predictor of zero.

    At a time, it is the sum over the events so far of each one's weight divided by the total of
    `weights * exp(predictor)` among those then at risk.

    Args:
        predictor: Each row's log hazard ratio.
        y: A column of times and one of events.
        weights: How many times each row counts.

    Returns:
        Its logarithm at each row's time; minus infinity before the first event.

    Example:
        >>> y = jnp.array([[1.0, 1.0], [2.0, 1.0]])
        >>> hazard = jnp.exp(log_baseline_hazard(jnp.zeros(2), y, jnp.ones(2)))
        >>> [round(value, 3) for value in hazard.tolist()]
        [0.5, 1.5]
    """
    sets = Cox().prepare(y)
    risk = _Risk.of(predictor[:, None], sets, weights)
    return (jnp.log(risk.cumulative_hazard(sets)) - risk.shift)[sets.rank, 0]
