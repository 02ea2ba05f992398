"""Fitted effects, as functions of covariates and time in the data's own units.

Each gives every other arm minus control. They take JAX or NumPy arrays, and answer in kind.
"""

from collections.abc import Callable
from dataclasses import field, replace
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxite.core.causal.course import trend_weights, visit_weights
from jaxite.core.causal.ite.further import Further
from jaxite.core.causal.ite.uncertainty import Uncertainty
from jaxite.core.linear.splines import SPLINE_TERMS, SplineBasis
from jaxite.core.runtime.numerics import dot, namespace
from jaxite.core.runtime.pytrees import pytree, static
from jaxite.core.selection.trends import trends_at


@pytree
class Effect:
    ratio: ClassVar[str | None] = None
    """If the coefficients are log ratios, of what."""
    fill: Float[Array, " p"]
    """The covariates' means, which stand in for missing values."""
    times: Float[Array, " times"]
    """The visits: what to average over where no time is given."""
    course: Float[Array, "times contrasts"] | None = field(default=None, kw_only=True)
    """What is added for everyone at each of those times."""
    bound: Float[Array, ""] | None = field(default=None, kw_only=True)
    """The largest size that an effect can have: one for a difference of risks."""
    uncertainty: Uncertainty | None = field(default=None, kw_only=True)
    primary: Float[Array, ""] | None = field(default=None, kw_only=True)
    """The time of the primary visit, which then stands in for the average."""

    def predict(
        self,
        covariates: Float[ArrayLike, "subjects p"],
        time: Float[ArrayLike, " n"] | None = None,
        subject: Int[ArrayLike, " n"] | None = None,
    ) -> Float[Array, "n contrasts"]:
        """Return the effect at each time, or else at the primary visit or averaged over visits.

        `subject` says which row of `covariates` each time belongs to; by default they pair up.
        """
        if time is None:
            return self.overall(self.by_visit(covariates))
        xp = namespace(self, covariates, time)
        values, time = self._filled(xp.asarray(covariates)), xp.asarray(time)
        effects = self.at(values, time, slice(None) if subject is None else subject)
        if self.course is not None:
            effects = effects + dot(visit_weights(self.times, time), self.course)
        return effects if self.bound is None else xp.clip(effects, -self.bound, self.bound)

    def overall(self, by_visit: Float[Any, "... times contrasts"]) -> Float[Any, "... contrasts"]:
        if self.primary is None:
            return by_visit.mean(axis=-2)
        return (by_visit * (self.times == self.primary)[:, None]).sum(axis=-2)

    def _filled(self, values: Any) -> Any:
        xp = namespace(values)
        if xp is np and not np.isnan(values).any():
            return values
        return xp.where(xp.isnan(values), self.fill[: values.shape[1]], values)

    def variance(self, covariates: Any, time: Any) -> Float[np.ndarray, "n contrasts"]:
        """Return the mean square of the effect's error, on the host. NaN asks for no one time."""
        assert self.uncertainty is not None
        time = time if self.primary is None else np.where(np.isnan(time), self.primary, time)
        timed, values = ~np.isnan(time), self._filled(covariates)
        usual = np.where(timed, time, self.times.mean())
        trends = trends_at(self.times, usual)
        trends = np.where(timed[:, None], trends, np.eye(1, trends.shape[1]))
        return self.uncertainty.variance(
            values, self.times, time, self.gradient(values, usual, trends)
        )

    def gradient(
        self, covariates: Any, time: Any, trends: Any
    ) -> Float[np.ndarray, "n trends arms"]:
        """Return how fast each arm's mean moves with each trend of its linear predictor."""
        assert self.uncertainty is not None
        return trends[..., None] * np.ones(self.uncertainty.loadings.shape[2])

    def trimmed(self) -> Effect:
        """Drop the room for terms that were not found, on the host."""
        return replace(self, uncertainty=self.uncertainty and self.uncertainty.trimmed())

    @property
    def linear_part(self) -> Effect:
        """The part that the coefficients describe."""
        return self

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
class IndexEffect(LinearEffect):
    """A spline in each of a few weighted sums of the covariates. Their lines are in `linear`."""

    directions: Float[Array, "indices p"] = field(kw_only=True)
    """The weights of the centred covariates. An index that is not used has zeros."""
    curves: SplineBasis = field(kw_only=True)
    curve_coef: Float[Array, "indices*splines contrasts"] = field(kw_only=True)

    def curved(self, covariates: Any) -> Float[Any, "n indices*splines"]:
        width = covariates.shape[1]
        return self.curves.columns(dot(covariates - self.fill[:width], self.directions.T[:width]))

    def at(self, covariates: Any, time: Any, subject: Any) -> Any:
        curves = dot(self.curved(covariates), self.curve_coef)
        return LinearEffect.at(self, covariates, time, subject) + curves[subject]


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
