"""Response families, as functions of the linear predictor under the canonical link."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import jax
import jax.numpy as jnp
from jax import Array


class Family(Protocol):
    """The slope of `loss` in the predictor is `mean - y`, and its curvature is `variance`."""

    quadratic: ClassVar[bool]

    def loss(self, predictor: Array, y: Array) -> Array: ...
    def mean(self, predictor: Array) -> Array: ...
    def variance(self, predictor: Array) -> Array: ...
    def link(self, mean: Array) -> Array: ...


@dataclass(frozen=True)
class Gaussian:
    """The loss `(y - predictor)² / 2`."""

    quadratic: ClassVar[bool] = True

    def loss(self, predictor: Array, y: Array) -> Array:
        return jnp.square(y - predictor) / 2

    def mean(self, predictor: Array) -> Array:
        return predictor

    def variance(self, predictor: Array) -> Array:
        return jnp.ones_like(predictor)

    def link(self, mean: Array) -> Array:
        return mean


@dataclass(frozen=True)
class Logistic:
    """The loss `log(1 + exp(predictor)) - y predictor`, for `y` between 0 and 1."""

    quadratic: ClassVar[bool] = False

    def loss(self, predictor: Array, y: Array) -> Array:
        return jax.nn.softplus(predictor) - y * predictor

    def mean(self, predictor: Array) -> Array:
        return jax.nn.sigmoid(predictor)

    def variance(self, predictor: Array) -> Array:
        return jax.nn.sigmoid(predictor) * jax.nn.sigmoid(-predictor)

    def link(self, mean: Array) -> Array:
        inside = jnp.clip(mean, 1e-6, 1 - 1e-6)
        return jnp.log(inside) - jnp.log1p(-inside)


FAMILIES: dict[str, Family] = {
    "gaussian": Gaussian(),
    "logistic": Logistic(),
    "binomial": Logistic(),
}


def family_named(name: str) -> Family:
    if name not in FAMILIES:
        raise ValueError(f"family must be one of {', '.join(map(repr, FAMILIES))}, not {name!r}.")
    return FAMILIES[name]
