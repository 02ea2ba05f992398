"""Fitted effects, as functions of covariates and time in the data's own units.

Each gives every other arm minus control. They take JAX or NumPy arrays, and answer in kind.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxite.core.numerics import dot, namespace, pytree, static
from jaxite.core.splines import Curves


@pytree
class Effect:
    fill: Float[Array, " p"]
    """The covariates' means, which stand in for missing values."""
    times: Float[Array, " times"]
    """What to average over where no time is given."""

    def predict(
        self,
        covariates: Float[ArrayLike, "subjects p"],
        time: Float[ArrayLike, " n"] | None = None,
        subject: Int[ArrayLike, " n"] | None = None,
    ) -> Float[Array, "n contrasts"]:
        """Return the effect at each time, or averaged over visits.

        `subject` says which row of `covariates` each time belongs to; by default they pair up.
        """
        xp = namespace(self, covariates, time)
        values = xp.asarray(covariates)
        if xp is jnp or xp.isnan(values).any():
            values = xp.where(xp.isnan(values), self.fill[: values.shape[1]], values)
        if time is not None:
            return self.at(values, xp.asarray(time), slice(None) if subject is None else subject)
        each = (self.at(values, xp.full(len(values), time), slice(None)) for time in self.times)
        return xp.mean(xp.stack(list(each)), axis=0)

    def at(self, covariates: Any, time: Any, subject: Any) -> Any:
        """Predict from complete covariates."""
        raise NotImplementedError

    def table(self) -> Float[Array, "terms contrasts"] | None:
        """Return the coefficients, if there are any to read."""
        return None


@pytree
class LinearEffect(Effect):
    """Linear in time and the covariates, plus any curves and any covariate-by-time terms."""

    intercept: Float[Array, " contrasts"]
    time: Float[Array, " contrasts"]
    linear: Float[Array, "p contrasts"]
    curves: Curves | None
    curved: Float[Array, "curved contrasts"]
    slopes: Float[Array, "slopes contrasts"]

    def at(self, covariates: Any, time: Any, subject: Any) -> Any:
        width = covariates.shape[1]
        level, slope = self.intercept + dot(covariates, self.linear[:width]), self.time
        if self.curves is not None:
            level = level + dot(self.curves.columns(covariates), self.curved)
        if len(self.slopes):
            slope = (slope + dot(covariates, self.slopes[:width]))[subject]
        return level[subject] + time[:, None] * slope

    def table(self) -> Array:
        parts = self.intercept[None], self.time[None], self.linear, self.curved, self.slopes
        return namespace(self).concatenate(parts)


@pytree
class LogisticEffect(Effect):
    """Risk differences from a model of the log odds."""

    control: LinearEffect
    log_odds_ratio: LinearEffect

    def at(self, covariates: Any, time: Any, subject: Any) -> Any:
        base, gain = (
            part.at(covariates, time, subject) for part in (self.control, self.log_odds_ratio)
        )
        tanh = namespace(base).tanh
        return (tanh((base + gain) / 2) - tanh(base / 2)) / 2

    def table(self) -> Array:
        return self.log_odds_ratio.table()


@pytree
class VisitEffect(Effect):
    """Linear in the covariates at each visit. It is interpolated between them, and flat beyond."""

    coef: Float[Array, "visits 1+p"]

    def at(self, covariates: Any, time: Any, subject: Any) -> Any:
        xp = namespace(self, covariates, time)
        by_visit = self.coef[:, 0] + dot(covariates, self.coef[:, 1 : 1 + covariates.shape[1]].T)
        shares = [xp.interp(time, self.times, unit) for unit in xp.eye(len(self.times))]
        return xp.sum(by_visit[subject] * xp.stack(shares, axis=1), axis=1, keepdims=True)

    def table(self) -> Array:
        return self.coef.reshape(-1, 1)


@pytree
class FunctionEffect(Effect):
    """The user's own function, with its trained parameters."""

    params: Any
    function: Callable[[Any, Array, Array], Array] = static()

    def at(self, covariates: Any, time: Any, subject: Any) -> Any:
        def of_row(row: Array, time: Array) -> Array:
            return jnp.atleast_1d(self.function(self.params, row, time))

        return namespace(self, covariates, time).asarray(
            jax.vmap(of_row)(covariates[subject], time)
        )
