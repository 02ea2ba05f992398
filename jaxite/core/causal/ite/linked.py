"""Effects on the outcome's own scale, from a model of the log odds, log rate or log hazard."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from jax import Array
from jaxtyping import Float

from jaxite.core.causal.arms import with_control
from jaxite.core.causal.follow_up import measure_of
from jaxite.core.causal.ite.effects import Effect
from jaxite.core.causal.ite.further import Further
from jaxite.core.runtime.numerics import namespace
from jaxite.core.runtime.pytrees import pytree, static
from jaxite.core.selection.trends import trends_at


@pytree
class LinkedEffect(Effect):
    control: Effect
    log_ratio: Effect
    """Each other arm's linear predictor, less control's."""

    def predictors(self, covariates: Any, time: Any, subject: Any = None) -> Float[Any, "n arms"]:
        gain = with_control(self.log_ratio.predict(covariates, time, subject))
        return self.control.predict(covariates, time, subject) + gain

    def means(self, covariates: Any, time: Any, subject: Any = None) -> Float[Any, "n arms"]:
        raise NotImplementedError

    def at(self, covariates: Any, time: Any, subject: Any) -> Any:
        means = self.means(covariates, time, subject)
        return means[:, 1:] - means[:, :1]

    def trimmed(self) -> Effect:
        control, ratio = self.control.trimmed(), self.log_ratio.trimmed()
        return Effect.trimmed(replace(self, control=control, log_ratio=ratio))

    @property
    def linear_part(self) -> Effect:
        return self.log_ratio

    @property
    def further_terms(self) -> Further | None:
        return self.log_ratio.further_terms

    def table(self, timed: bool) -> Array | None:
        return self.log_ratio.table(timed)

    def terms(self, covariates: list[str], time: str | None, visits: list[str]) -> dict[int, str]:
        return self.log_ratio.terms(covariates, time, visits)


@pytree
class LogisticEffect(LinkedEffect):
    ratio: ClassVar[str | None] = "odds"

    def means(self, covariates: Any, time: Any, subject: Any = None) -> Any:
        predictors = self.predictors(covariates, time, subject)
        return (1 + namespace(predictors).tanh(predictors / 2)) / 2

    def gradient(self, covariates: Any, time: Any, trends: Any) -> np.ndarray:
        risks = self.means(covariates, time)
        return trends[..., None] * (risks * (1 - risks))[:, None]


@pytree
class RateEffect(LinkedEffect):
    ratio: ClassVar[str | None] = "rate"
    ceiling: Float[Array, ""]
    """The greatest log rate that it predicts."""

    def means(self, covariates: Any, time: Any, subject: Any = None) -> Any:
        predictors = self.predictors(covariates, time, subject)
        xp = namespace(predictors)
        return xp.exp(xp.minimum(predictors, self.ceiling))

    def gradient(self, covariates: Any, time: Any, trends: Any) -> np.ndarray:
        return trends[..., None] * self.means(covariates, time)[:, None]


@pytree
class HazardEffect(LinkedEffect):
    """The time of its two parts is the period of follow-up."""

    ratio: ClassVar[str | None] = "hazard"
    lengths: Float[Array, " periods"]
    measure: str = static()

    def _log_hazards(self, covariates: Any) -> Float[Any, "n periods arms"]:
        logs = self.control.by_visit(covariates) + with_control(self.log_ratio.by_visit(covariates))
        xp = namespace(logs)
        return xp.minimum(logs, 20 - xp.log(self.lengths.sum()))

    def _measure(self, logs: Any) -> Any:
        return measure_of(namespace(logs).exp(logs), self.lengths, self.measure)

    def means(self, covariates: Any, time: Any, subject: Any = None) -> Any:
        means = self._measure(self._log_hazards(covariates))
        return means if subject is None else means[subject]

    def gradient(self, covariates: Any, time: Any, trends: Any) -> np.ndarray:
        logs, periods = self._log_hazards(covariates), self.log_ratio.times
        nudges = 1e-4 * trends_at(periods, periods).T[..., None]
        changes = [self._measure(logs + each) - self._measure(logs - each) for each in nudges]
        return np.stack(changes, axis=1) / 2e-4
