"""An effect's further terms: curves, steps, products, and modifiers that change with time.

These take JAX or NumPy arrays, and answer in kind.
"""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

from jaxite.core.linear.splines import SplineBasis
from jaxite.core.runtime.numerics import dot, namespace
from jaxite.core.runtime.pytrees import pytree
from jaxite.core.selection.factors import Factors, Shape

TERMS_AT_ONCE = 8
MOST_TRENDS = 3


def index_name(covariates: list[str]) -> str:
    return "index" + "'" * any(term.partition("[")[0] == "index" for term in covariates)


@pytree
class Frame:
    """The way from covariates in the data's units to those of a search."""

    means: Float[Array, " p"]
    inverse_sds: Float[Array, " p"]
    index: Float[Array, " p"]
    """The weights of the standardised covariates in the index."""
    basis: SplineBasis | None
    time_scale: Float[Array, ""]

    def read(self, covariates: Float[Any, "n width"]) -> Float[Any, "n columns"]:
        """Return the standardised covariates, with any padding, then the index and any splines."""
        xp, width = namespace(self, covariates), covariates.shape[1]
        scaled = (covariates - self.means[:width]) * self.inverse_sds[:width]
        scaled = xp.pad(scaled, ((0, 0), (0, len(self.means) - width)))
        splines = [] if self.basis is None else [self.basis.columns(covariates)]
        return xp.column_stack([scaled, dot(scaled, self.index), *splines])


@pytree
class Further:
    """Each term is a product of three factors and a trend. Spare ones are zero and last.

    The factors and trends are centred, so that the effect's first terms keep their meaning.
    """

    frame: Frame
    factors: Factors
    trend: Int[Array, " terms"]
    coef: Float[Array, "terms contrasts"]
    """Of the factors of standardised covariates."""

    def take(self, places: Any) -> Further:
        trend, coef = self.trend[places], self.coef[places]
        return replace(self, factors=self.factors.take(places), trend=trend, coef=coef)

    def trimmed(self) -> Further | None:
        """Drop the spare terms, on the host."""
        return self.take(self.coef.any(axis=1)) if self.coef.any() else None

    def by_trend(self, covariates: Float[Any, "n p"]) -> Float[Any, "n trends contrasts"]:
        """Add up the terms of each trend. Only those that are there cost anything."""
        xp, columns = namespace(self, covariates), self.frame.read(covariates)
        shape = len(covariates), MOST_TRENDS, self.coef.shape[1]

        def add(total: Any, places: Any) -> Any:
            some = self.take(xp.minimum(places, len(self.trend) - 1))
            counted = (some.trend[:, None] == xp.arange(MOST_TRENDS)) & (places < count)[:, None]
            coef = (counted[..., None] * some.coef[:, None]).reshape(len(places), -1)
            return total + dot(some.factors.products(columns).T, coef).reshape(shape)

        def unless_spare(total: Array, places: Array) -> tuple[Array, None]:
            return lax.cond(places[0] < count, add, lambda same, _: same, total, places), None

        count = xp.max(self.coef.any(axis=1) * xp.arange(1, len(self.trend) + 1))
        chunks = np.arange(0, len(self.trend), TERMS_AT_ONCE)[:, None] + np.arange(TERMS_AT_ONCE)
        total = xp.zeros(shape, columns.dtype)
        if xp is jnp:
            self = jax.tree.map(jnp.asarray, self)
            return lax.scan(unless_spare, total, jnp.asarray(chunks))[0]
        for places in chunks[chunks[:, 0] < count]:
            total = add(total, places)
        return total

    def in_data_units(self) -> Float[Any, "... terms contrasts"]:
        """Return the coefficients, on the host. It may be a stack of fits."""
        scales = self._of_factors(self.frame.inverse_sds, 1) ** self.factors.degree
        per_time = np.asarray(self.frame.time_scale)[..., None] ** -self.trend
        return self.coef * (scales.prod(axis=-1) * per_time)[..., None]

    def knots(self) -> Float[np.ndarray, "... terms 3"]:
        """Return them in the data's units, on the host."""
        scale = self._of_factors(self.frame.inverse_sds, 1)
        return self._of_factors(self.frame.means, 0) + self.factors.knot / np.where(scale, scale, 1)

    def rounded_knots(self) -> Float[np.ndarray, "terms 3"]:
        """Each is given to a hundredth of a standard deviation, or finer."""
        scales = self._of_factors(self.frame.inverse_sds, 1)
        places = 2 + np.ceil(np.log10(np.where(scales, scales, 1))).astype(int)
        return np.vectorize(round)(self.knots(), places) + 0.0

    def _of_factors(self, values: Any, of_index: float) -> Any:
        values = np.concatenate([values, np.full_like(values[..., :1], of_index)], axis=-1)
        places = np.minimum(self.factors.covariate, values.shape[-1] - 1)
        return np.take_along_axis(values[..., None, :], np.asarray(places), axis=-1)

    def names(self, covariates: list[str], time: str | None) -> list[str]:
        """Name trimmed terms, such as `age^2`, `age>65`, `(age-65)+` and `age:sex:week`."""
        names = dict(enumerate(covariates)) | {len(self.frame.means): index_name(covariates)}
        knots = self.rounded_knots()

        def factor(term: int, place: int) -> str:
            name = names[int(self.factors.covariate[term, place])]
            knot = knots[term, place]
            return {
                Shape.LINE: name,
                Shape.SQUARE: f"{name}^2",
                Shape.CUBE: f"{name}^3",
                Shape.HINGE: f"({name}{-knot:+.15g})+",
                Shape.STEP: f"{name}>{knot:.15g}",
                Shape.LOG: f"log({name}{-knot:+.15g})",
            }[Shape(int(self.factors.shape[term, place]))]

        def term(number: int) -> str:
            order = np.argsort(self.factors.covariate[number])
            factors = [factor(number, j) for j in order if self.factors.shape[number, j]]
            return ":".join(factors + [[], [f"{time}"], [f"{time}^2"]][self.trend[number]])

        return [term(number) for number in range(len(self.trend))]
