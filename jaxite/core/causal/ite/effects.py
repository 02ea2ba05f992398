"""Fitted effects, as functions of covariates and time in the data's own units.

Each gives every other arm minus control. They take JAX or NumPy arrays, and answer in kind.
"""

from collections.abc import Callable
from dataclasses import field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxite.core.causal.arms import with_control
from jaxite.core.causal.course import trend_weights, visit_weights
from jaxite.core.causal.ite.further import Further
from jaxite.core.causal.ite.uncertainty import Uncertainty
from jaxite.core.linear.splines import SPLINE_TERMS, SplineBasis
from jaxite.core.runtime.numerics import dot, namespace
from jaxite.core.runtime.pytrees import pytree, static
from jaxite.core.selection.trends import trends_at


@pytree
class Effect:
    fill: Float[Array, " p"]
    """The covariates' means, which stand in for missing values."""
    times: Float[Array, " times"]
    """The visits: what to average over where no time is given."""
    course: Float[Array, "times contrasts"] | None = field(default=None, kw_only=True)
    """What is added for everyone at each of those times."""
    bound: Float[Array, ""] | None = field(default=None, kw_only=True)
    """The largest size that an effect can have: one for a difference of risks."""
    uncertainty: Uncertainty | None = field(default=None, kw_only=True)

    def predict(
        self,
        covariates: Float[ArrayLike, "subjects p"],
        time: Float[ArrayLike, " n"] | None = None,
        subject: Int[ArrayLike, " n"] | None = None,
    ) -> Float[Array, "n contrasts"]:
        """Return the effect at each time, or averaged over visits.

        `subject` says which row of `covariates` each time belongs to; by default they pair up.
        """
        if time is None:
            return self.by_visit(covariates).mean(axis=1)
        xp = namespace(self, covariates, time)
        values, time = self._filled(xp.asarray(covariates)), xp.asarray(time)
        effects = self.at(values, time, slice(None) if subject is None else subject)
        if self.course is not None:
            effects = effects + dot(visit_weights(self.times, time), self.course)
        return effects if self.bound is None else xp.clip(effects, -self.bound, self.bound)

    def _filled(self, values: Any) -> Any:
        xp = namespace(values)
        if xp is np and not np.isnan(values).any():
            return values
        return xp.where(xp.isnan(values), self.fill[: values.shape[1]], values)

    def variance(self, covariates: Any, time: Any) -> Float[np.ndarray, "n contrasts"]:
        """Return the mean square of the effect's error, on the host. NaN asks for no one time."""
        assert self.uncertainty is not None
        values, usual = self._filled(covariates), np.where(np.isnan(time), self.times.mean(), time)
        return self.uncertainty.variance(values, self.times, time, self.link_slopes(values, usual))

    def link_slopes(self, covariates: Any, time: Any) -> Float[np.ndarray, "n arms"]:
        """Return how fast each arm's mean moves with its linear predictor."""
        assert self.uncertainty is not None
        return np.ones((len(time), self.uncertainty.loadings.shape[2]))

    def trimmed(self) -> Effect:
        """Drop the room for terms that were not found, on the host."""
        return replace(self, uncertainty=self.uncertainty and self.uncertainty.trimmed())

    @property
    def further_terms(self) -> Further | None:
        """The terms beyond those of `table`."""
        return None

    def by_visit(
        self, covariates: Float[ArrayLike, "subjects p"]
    ) -> Float[Array, "subjects times contrasts"]:
        xp, shape = namespace(self, covariates), (np.shape(covariates)[0], len(self.times))
        subject = xp.repeat(xp.arange(shape[0]), shape[1])
        effects = self.predict(covariates, xp.tile(self.times, shape[0]), subject)
        return effects.reshape(*shape, effects.shape[1])

    def shifted(self, shift: Float[Array, "times contrasts"]) -> Effect:
        """Add this much for everyone at each visit."""
        return replace(self, course=shift if self.course is None else self.course + shift)

    def at(self, covariates: Any, time: Any, subject: Any) -> Any:
        """Predict from complete covariates, without the course or the bound."""
        raise NotImplementedError

    def table(self, timed: bool) -> Float[Array, "terms contrasts"] | None:
        """Return the coefficients, if there are any to read; that of time only if `timed`."""
        return None

    def terms(self, covariates: list[str], time: str | None, visits: list[str]) -> dict[int, str]:
        """Name the rows of `table`. Those of columns beyond the `covariates` are padding."""
        return {}


@pytree
class LinearEffect(Effect):
    """Linear in time and the covariates, plus any spline, covariate-by-time or further terms."""

    intercept: Float[Array, " contrasts"]
    time: Float[Array, " contrasts"]
    linear: Float[Array, "p contrasts"]
    basis: SplineBasis | None
    splines: Float[Array, "splines contrasts"]
    slopes: Float[Array, "slopes contrasts"]
    further: Further | None = None

    def at(self, covariates: Any, time: Any, subject: Any) -> Any:
        width = covariates.shape[1]
        level, slope = self.intercept + dot(covariates, self.linear[:width]), self.time
        if self.basis is not None:
            level = level + dot(self.basis.columns(covariates), self.splines)
        if len(self.slopes):
            slope = (slope + dot(covariates, self.slopes[:width]))[subject]
        effects = level[subject] + time[:, None] * slope
        if self.further is not None:
            by_trend = self.further.by_trend(covariates)[subject, : len(self.times)]
            effects = effects + (trends_at(self.times, time)[..., None] * by_trend).sum(axis=1)
        return effects

    def trimmed(self) -> Effect:
        return Effect.trimmed(replace(self, further=self.further and self.further.trimmed()))

    @property
    def further_terms(self) -> Further | None:
        return self.further

    def shifted(self, shift: Array) -> Effect:
        """The intercept and the slope in time stay those of the best line through the visits."""
        slope = dot(trend_weights(self.times), shift)
        level = shift.mean(axis=0) - self.times.mean() * slope
        line = replace(self, intercept=self.intercept + level, time=self.time + slope)
        return Effect.shifted(line, shift - level - self.times[:, None] * slope)

    def table(self, timed: bool) -> Array:
        time = self.time[None][: int(timed)]
        parts = self.intercept[None], time, self.linear, self.splines, self.slopes
        return namespace(self).concatenate(parts)

    def terms(self, covariates: list[str], time: str | None, visits: list[str]) -> dict[int, str]:
        padded = [*covariates, *[None] * (len(self.linear) - len(covariates))]
        names = ["intercept", *[time] * (time is not None), *padded]
        for name in [] if self.basis is None else [padded[place] for place in self.basis.places]:
            names += [name and f"{name}[spline {k + 1}]" for k in range(SPLINE_TERMS)]
        names += [name and f"{name}:{time}" for name in padded[: len(self.slopes)]]
        return {row: name for row, name in enumerate(names) if name is not None}


@pytree
class LogisticEffect(Effect):
    """Risk differences from a model of the log odds."""

    control: Effect
    log_odds_ratio: Effect

    def at(self, covariates: Any, time: Any, subject: Any) -> Any:
        base = self.control.predict(covariates, time, subject)
        gain = self.log_odds_ratio.predict(covariates, time, subject)
        tanh = namespace(base).tanh
        return (tanh((base + gain) / 2) - tanh(base / 2)) / 2

    def link_slopes(self, covariates: Any, time: Any) -> np.ndarray:
        gain = with_control(self.log_odds_ratio.predict(covariates, time))
        return (1 - np.tanh((self.control.predict(covariates, time) + gain) / 2) ** 2) / 4

    def trimmed(self) -> Effect:
        control, ratio = self.control.trimmed(), self.log_odds_ratio.trimmed()
        return Effect.trimmed(replace(self, control=control, log_odds_ratio=ratio))

    @property
    def further_terms(self) -> Further | None:
        return self.log_odds_ratio.further_terms

    def table(self, timed: bool) -> Array | None:
        return self.log_odds_ratio.table(timed)

    def terms(self, covariates: list[str], time: str | None, visits: list[str]) -> dict[int, str]:
        return self.log_odds_ratio.terms(covariates, time, visits)


@pytree
class VisitEffect(Effect):
    """Linear in the covariates at each visit. It is interpolated between them, and flat beyond."""

    coef: Float[Array, "visits 1+p"]

    def at(self, covariates: Any, time: Any, subject: Any) -> Any:
        xp = namespace(self, covariates, time)
        by_visit = self.coef[:, 0] + dot(covariates, self.coef[:, 1 : 1 + covariates.shape[1]].T)
        shares = visit_weights(self.times, xp.clip(time, self.times[0], self.times[-1]))
        return xp.sum(by_visit[subject] * shares, axis=1, keepdims=True)

    def table(self, timed: bool) -> Array:
        return self.coef.reshape(-1, 1)

    def terms(self, covariates: list[str], time: str | None, visits: list[str]) -> dict[int, str]:
        return {
            number * self.coef.shape[1] + place: f"{term}:{time}[{visit}]"
            for place, term in enumerate(["intercept", *covariates])
            for number, visit in enumerate(visits)
        }


@pytree
class FunctionEffect(Effect):
    """The user's own function, with its trained parameters."""

    params: Any
    function: Callable[[Any, Array, Array], Array] = static()

    def at(self, covariates: Any, time: Any, subject: Any) -> Any:
        def of_row(row: Array, time: Array) -> Array:
            return jnp.atleast_1d(self.function(self.params, row, time))

        effects = jax.vmap(of_row)(covariates[subject], time)
        return namespace(self, covariates, time).asarray(effects)
