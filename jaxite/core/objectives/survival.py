"""Cox's partial likelihood, with strata and either rule for ties, in time linear in the rows."""

from functools import partial
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jaxite.core.objectives.family import Family
from jaxite.core.runtime.choices import chosen
from jaxite.core.runtime.numerics import placed, safe_divide, safe_sqrt


class RiskSets(NamedTuple):
    """Each stratum's rows from the latest time to the earliest, so a risk set is a leading run."""

    order: Int[Array, " n"]
    rank: Int[Array, " n"]
    """The inverse of `order`."""
    event: Float[Array, " n"]
    first: Int[Array, " n"]
    """Where each row's run of tied times starts."""
    last: Int[Array, " n"]
    opens: Bool[Array, " n"] | None
    """Marks the first row of each stratum, if there are strata."""

    def running(self, values: Float[Array, "n m"], reverse: bool = False) -> Array:
        """Add up within strata. Differences of one long sum would lose the small ones."""
        if self.opens is None:
            return lax.cumsum(values, reverse=reverse)

        def join(earlier: tuple[Array, Array], later: tuple[Array, Array]) -> tuple[Array, Array]:
            return jnp.where(later[1], later[0], earlier[0] + later[0]), earlier[1] | later[1]

        starts = jnp.roll(self.opens, -1) if reverse else self.opens
        return lax.associative_scan(join, (values, starts[:, None]), reverse=reverse)[0]

    def previous(self, running: Float[Array, "n m"]) -> Array:
        shifted = jnp.pad(running[:-1], ((1, 0), (0, 0)))
        return shifted if self.opens is None else jnp.where(self.opens[:, None], 0, shifted)

    def among_ties(self, values: Float[Array, "n m"]) -> Array:
        return jax.ops.segment_sum(values, self.first, len(values))[self.first]


class _Ties(NamedTuple):
    """In the order of `RiskSets`."""

    deaths: Float[Array, "n 1"]
    counted: Float[Array, "n 1"]
    """The weight of each death's risk set."""
    gone: Float[Array, "n 1"] | None
    """By Efron's rule, the share of the deaths at its time that have left that set."""

    @staticmethod
    def of(sets: RiskSets, weights: Array, efron: bool) -> _Ties:
        deaths = (weights[sets.order] * sets.event)[:, None]
        if not efron:
            return _Ties(deaths, deaths, None)
        dies = (deaths > 0).astype(deaths.dtype)
        count, earlier = sets.among_ties(dies), jnp.cumsum(deaths > 0, axis=0) - (deaths > 0)
        gone = safe_divide(dies * (earlier - earlier[sets.first]), count)
        return _Ties(deaths, dies * safe_divide(sets.among_ties(deaths), count), gone)


class _Risk(NamedTuple):
    """In the order of `RiskSets`, with a column for each predictor."""

    ties: _Ties
    log_hazards: Array
    """The predictors less their largest, which is `shift`."""
    shift: Array
    risks: Array
    running: Array
    at_risk: Array

    @staticmethod
    def of(predictors: Float[Array, "n m"], sets: RiskSets, weights: Array, efron: bool) -> _Risk:
        ties = _Ties.of(sets, weights, efron)
        weights, predictors = weights[sets.order, None], predictors[sets.order]
        shift = lax.stop_gradient(jnp.max(jnp.where(weights > 0, predictors, -jnp.inf), axis=0))
        shifted = jnp.where((weights > 0) | (predictors < shift), predictors - shift, 0)
        risks = weights * jnp.exp(shifted)
        running = sets.running(risks)
        at_risk = running[sets.last]
        if ties.gone is not None:
            at_risk -= ties.gone * sets.among_ties(risks * sets.event[:, None])
        return _Risk(ties, shifted, shift, risks, running, at_risk)

    def cumulative_hazard(self, sets: RiskSets) -> Array:
        return sets.running(safe_divide(self.ties.counted, self.at_risk), reverse=True)[sets.first]

    def expected(self, sets: RiskSets) -> Array:
        """Return each row's expected number of events."""
        hazard, ties = self.cumulative_hazard(sets), self.ties
        if ties.gone is not None:
            spared = sets.among_ties(safe_divide(ties.gone * ties.counted, self.at_risk))
            hazard -= sets.event[:, None] * spared
        return self.risks * hazard


class Cox(Family):
    """The negative log partial likelihood, with Breslow's rule for ties.

    `y` has a column of times, one of events, and perhaps one that numbers the strata.
    """

    line_search: ClassVar[bool] = False
    sums_over_rows: ClassVar[bool] = False
    efron: ClassVar[bool] = False

    def prepare(self, y: Float[Array, "n columns"]) -> RiskSets:
        if y.shape[1:] not in ((2,), (3,)):
            raise ValueError(
                f"y must have a time and an event in each row, but its shape is {y.shape}."
            )
        order, places = jnp.lexsort([-y[:, 0], *y.T[2:]]), jnp.arange(len(y))
        y = y[order]
        changes = (y != jnp.roll(y, 1, axis=0)).at[0].set(True)
        new = changes[:, ::2].any(axis=1)
        first = lax.cummax(jnp.where(new, places, 0))
        last = lax.cummin(jnp.where(jnp.roll(new, -1), places, len(y)), reverse=True)
        invalid = jnp.isnan(y).any(axis=1) | (jnp.abs(y[:, 1] - 0.5) > 0.5)
        event, opens = (
            jnp.where(invalid, jnp.nan, y[:, 1]),
            changes[:, 2] if y.shape[1] > 2 else None,
        )
        return RiskSets(order, placed(places, order), event, first, last, opens)

    def intercept(self, y: RiskSets, weights: Array, offset: Array) -> Array:
        return jnp.zeros((), weights.dtype)

    def total(
        self, predictors: Float[Array, "n m"], y: RiskSets, weights: Array
    ) -> Float[Array, " m"]:
        risk = _Risk.of(predictors, y, weights, self.efron)
        deaths, counted, _ = risk.ties
        at_risk = jnp.where((deaths == 0) & (risk.at_risk <= 0), 1, risk.at_risk)
        return jnp.sum(counted * jnp.log(at_risk) - deaths * risk.log_hazards, axis=0)

    def held_out(self, predictors: Array, y: RiskSets, weights: Array, inside: Array) -> Array:
        """A small fold has no risk sets to speak of, so score what it adds to the training set."""
        deviance = partial(self._half_deviance, predictors, y)
        return deviance(weights) - deviance(weights - inside)

    def _half_deviance(self, predictors: Float[Array, "n m"], y: RiskSets, weights: Array) -> Array:
        """Return `total` less the least value that any predictor could give it."""
        deaths, counted, gone = _Ties.of(y, weights, self.efron)
        tied = y.among_ties(deaths) * (1 if gone is None else 1 - gone)
        least = jnp.sum(counted * jnp.log(jnp.where(tied > 0, tied, 1)))
        return self.total(predictors, y, weights) - least

    def slopes(
        self, predictors: Float[Array, "n m"], y: RiskSets, weights: Array
    ) -> Float[Array, "n m"]:
        """Return minus the weighted martingale residuals."""
        risk = _Risk.of(predictors, y, weights, self.efron)
        return (risk.expected(y) - risk.ties.deaths)[y.rank]

    def hessian_factor(
        self, columns: Float[Array, "p n"], predictor: Array, y: RiskSets, weights: Array
    ) -> Float[Array, "p n"]:
        """Return `A` such that the full Hessian in the columns' coefficients is `A A'`.

        The Hessian adds up the columns' covariance in each risk set. By Welford's update, each row
        adds one outer product to every set that it joins: of its distance from the mean before it.
        Under Efron's rule that is only close, which is enough to steer the steps.
        """
        risk = _Risk.of(predictor[:, None], y, weights, self.efron)
        rows = columns.T[y.order]
        earlier, before = y.previous(y.running(risk.risks * rows)), y.previous(risk.running)
        share = risk.expected(y) * safe_divide(before, risk.running)
        return ((rows - safe_divide(earlier, before)) * safe_sqrt(share)).T


class EfronCox(Cox):
    """With Efron's rule: of d deaths at one time, the k-th finds (k - 1) / d of them gone."""

    efron: ClassVar[bool] = True


TIES = {"breslow": Cox(), "efron": EfronCox()}


@partial(jax.jit, static_argnames="ties")
def log_baseline_hazard(
    predictor: Array, y: Float[Array, "n columns"], weights: Array, ties: str = "breslow"
) -> Float[Array, " n"]:
    """Compute Breslow's estimate of the cumulative hazard, for a predictor of zero.

    At a time, it is the sum over the events so far of each one's weight divided by the total of
    `weights * exp(predictor)` among those then at risk.

    Args:
        predictor: Each row's log hazard ratio.
        y: A column of times, one of events, and perhaps one that numbers the strata.
        weights: How many times each row counts.
        ties: `"efron"` gives Efron's estimate.

    Returns:
        Its logarithm at each row's time; minus infinity before the first event.

    Example:
        >>> y = jnp.array([[1.0, 1.0], [2.0, 1.0]])
        >>> hazard = jnp.exp(log_baseline_hazard(jnp.zeros(2), y, jnp.ones(2)))
        >>> [round(value, 3) for value in hazard.tolist()]
        [0.5, 1.5]
    """
    family = chosen("ties", ties, TIES, Cox)
    sets = family.prepare(y)
    risk = _Risk.of(predictor[:, None], sets, weights, family.efron)
    return (jnp.log(risk.cumulative_hazard(sets)) - risk.shift)[sets.rank, 0]
