"""The built-in families, and their names."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammaln, logit

from jaxite.core.objectives.family import Family
from jaxite.core.objectives.multinomial import Multinomial
from jaxite.core.objectives.survival import Cox, EfronCox
from jaxite.core.runtime.choices import chosen
from jaxite.core.runtime.numerics import dot


class Exponential(Family):
    """An exponential family under its canonical link. Its loss is half the deviance."""

    line_search: ClassVar[bool] = False
    support: ClassVar[tuple[float, float]] = (-jnp.inf, jnp.inf)
    # Whether the response is events over an exposure, on the log scale.
    of_rates: ClassVar[bool] = False

    def mean(self, predictor: Array) -> Array:
        raise NotImplementedError

    def slope(self, predictor: Array, y: Array) -> Array:
        return self.mean(predictor) - y

    def tamed(self, predictors: Array, y: Array, weights: Array) -> Array:
        return predictors  # None of these losses overflows.

    def prepare(self, y: Array) -> Array:
        if y.ndim != 1:
            raise ValueError(f"y must be a vector, but its shape is {y.shape}.")
        low, high = self.support
        return jnp.where((y < low) | (y > high), jnp.nan, y)


class Gaussian(Exponential):
    """The loss `(y - predictor)² / 2`."""

    quadratic: ClassVar[bool] = True

    def loss(self, predictor: Array, y: Array) -> Array:
        return jnp.square(y - predictor) / 2

    def mean(self, predictor: Array) -> Array:
        return predictor

    def intercept(self, y: Array, weights: Array, offset: Array) -> Array:
        return dot(weights, y - offset)


class Logistic(Exponential):
    """The loss `log(1 + exp(predictor)) - y predictor`, for `y` between 0 and 1."""

    support: ClassVar[tuple[float, float]] = (0, 1)

    def loss(self, predictor: Array, y: Array) -> Array:
        return jax.nn.softplus(predictor) - y * predictor

    def mean(self, predictor: Array) -> Array:
        return jax.nn.sigmoid(predictor)

    def curvature(self, predictor: Array, y: Array) -> Array:
        return jax.nn.sigmoid(predictor) * jax.nn.sigmoid(-predictor)

    def intercept(self, y: Array, weights: Array, offset: Array) -> Array:
        return logit(jnp.clip(dot(weights, y), 1e-6, 1 - 1e-6)) - dot(weights, offset)


class Poisson(Exponential):
    """The loss `exp(predictor) - y predictor`, less its least value."""

    support: ClassVar[tuple[float, float]] = (0, jnp.inf)
    of_rates: ClassVar[bool] = True

    def loss(self, predictor: Array, y: Array) -> Array:
        return self.mean(predictor) - y * (1 + predictor - jnp.log(jnp.where(y == 0, 1, y)))

    def mean(self, predictor: Array) -> Array:
        # An overflow in a row of weight zero would turn the whole sum into NaN.
        return jnp.exp(jnp.minimum(predictor, jnp.log(jnp.finfo(predictor.dtype).max) / 2))

    def curvature(self, predictor: Array, y: Array) -> Array:
        return self.mean(predictor)

    def intercept(self, y: Array, weights: Array, offset: Array) -> Array:
        return jnp.log(jnp.maximum(dot(weights, y), 1e-12)) - jax.nn.logsumexp(offset, b=weights)

    def saturated(self, y: Array, weights: Array) -> Array:
        return dot(weights, gammaln(y + 1) + y * (1 - jnp.log(jnp.where(y == 0, 1, y))))


FAMILIES: dict[str, Family] = {
    "gaussian": Gaussian(),
    "logistic": Logistic(),
    "binomial": Logistic(),
    "poisson": Poisson(),
    "cox": Cox(),
    "cox-efron": EfronCox(),
    "multinomial": Multinomial(),
}


def as_family(family: str | Family) -> Family:
    return chosen("family", family, FAMILIES, Family)
