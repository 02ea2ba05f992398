"""Response families, as functions of the linear predictor under the canonical link."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammaln, logit
from jaxtyping import Float

from jaxite.core.objectives.survival import Cox
from jaxite.core.runtime.numerics import dot, epsilon


class RowFamily(ABC):
    """A loss that sums over rows. Its slope is `mean - y`, and its curvature `variance`."""

    quadratic: ClassVar[bool] = False
    support: ClassVar[tuple[float, float]] = (-jnp.inf, jnp.inf)

    @abstractmethod
    def loss(self, predictor: Array, y: Array) -> Array:
        """Return half of each row's deviance."""

    @abstractmethod
    def mean(self, predictor: Array) -> Array: ...

    @abstractmethod
    def variance(self, predictor: Array) -> Array: ...

    @abstractmethod
    def intercept(self, y: Array, weights: Array, offset: Array) -> Array:
        """Return about the best lone intercept, for weights that add to one."""

    def escape(self, y: Array) -> Array:
        """Return the direction in which a row's predictor can run off with no loss, or zero."""
        return jnp.zeros_like(y)

    def saturated(self, y: Array, weights: Array) -> Array:
        """Return what `total` lacks of the negative log likelihood."""
        return jnp.zeros((), y.dtype)

    def prepare(self, y: Array) -> Any:
        if y.ndim != 1:
            raise ValueError(f"y must be a vector, but its shape is {y.shape}.")
        low, high = self.support
        return jnp.where((y < low) | (y > high), jnp.nan, y)

    def total(
        self, predictors: Float[Array, "n m"], y: Array, weights: Array
    ) -> Float[Array, " m"]:
        return dot(weights, self.loss(predictors, y[:, None]))

    def slopes(
        self, predictors: Float[Array, "n m"], y: Array, weights: Array
    ) -> Float[Array, "n m"]:
        return weights[:, None] * (self.mean(predictors) - y[:, None])

    def hessian_factor(
        self, columns: Float[Array, "p n"], predictor: Array, y: Array, weights: Array
    ) -> Float[Array, "p n"]:
        """Return `A` such that the Hessian in the columns' coefficients is `A A'`."""
        return columns * jnp.sqrt(
            weights * jnp.maximum(self.variance(predictor), epsilon(predictor))
        )


@dataclass(frozen=True)
class Gaussian(RowFamily):
    """The loss `(y - predictor)² / 2`."""

    quadratic: ClassVar[bool] = True

    def loss(self, predictor: Array, y: Array) -> Array:
        return jnp.square(y - predictor) / 2

    def mean(self, predictor: Array) -> Array:
        return predictor

    def variance(self, predictor: Array) -> Array:
        return jnp.ones_like(predictor)

    def intercept(self, y: Array, weights: Array, offset: Array) -> Array:
        return dot(weights, y - offset)


@dataclass(frozen=True)
class Logistic(RowFamily):
    """The loss `log(1 + exp(predictor)) - y predictor`, for `y` between 0 and 1."""

    support: ClassVar[tuple[float, float]] = (0, 1)

    def loss(self, predictor: Array, y: Array) -> Array:
        return jax.nn.softplus(predictor) - y * predictor

    def mean(self, predictor: Array) -> Array:
        return jax.nn.sigmoid(predictor)

    def variance(self, predictor: Array) -> Array:
        return jax.nn.sigmoid(predictor) * jax.nn.sigmoid(-predictor)

    def intercept(self, y: Array, weights: Array, offset: Array) -> Array:
        return logit(jnp.clip(dot(weights, y), 1e-6, 1 - 1e-6)) - dot(weights, offset)

    def escape(self, y: Array) -> Array:
        return (y == 1).astype(y.dtype) - (y == 0)


@dataclass(frozen=True)
class Poisson(RowFamily):
    """The loss `exp(predictor) - y predictor`, less its least value."""

    support: ClassVar[tuple[float, float]] = (0, jnp.inf)

    def loss(self, predictor: Array, y: Array) -> Array:
        return self.mean(predictor) - y * (1 + predictor - jnp.log(jnp.where(y == 0, 1, y)))

    def mean(self, predictor: Array) -> Array:
        # An overflow in a row of weight zero would turn the whole sum into NaN.
        return jnp.exp(jnp.minimum(predictor, jnp.log(jnp.finfo(predictor.dtype).max) / 2))

    def variance(self, predictor: Array) -> Array:
        return self.mean(predictor)

    def intercept(self, y: Array, weights: Array, offset: Array) -> Array:
        return jnp.log(jnp.maximum(dot(weights, y), 1e-12)) - jax.nn.logsumexp(offset, b=weights)

    def escape(self, y: Array) -> Array:
        return -(y == 0).astype(y.dtype)

    def saturated(self, y: Array, weights: Array) -> Array:
        return dot(weights, gammaln(y + 1) + y * (1 - jnp.log(jnp.where(y == 0, 1, y))))


Family = RowFamily | Cox
FAMILIES: dict[str, Family] = {
    "gaussian": Gaussian(),
    "logistic": Logistic(),
    "binomial": Logistic(),
    "poisson": Poisson(),
    "cox": Cox(),
}


def family_named(name: str) -> Family:
    if name not in FAMILIES:
        raise ValueError(f"family must be one of {', '.join(map(repr, FAMILIES))}, not {name!r}.")
    return FAMILIES[name]
