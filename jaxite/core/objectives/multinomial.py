"""Three or more classes, as one linear model in which each sample has a row for each class.

The rows of the first class come first, and so do its columns. A class's columns hold the features
in its own rows and zeros in the others, so the design is `kron(eye(classes), X)`.
"""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jaxite.core.objectives.family import Family
from jaxite.core.runtime.numerics import dot, safe_sqrt


class Multinomial(Family):
    """The loss `log(sum(exp(predictors))) - predictor[class]`, shared among a sample's rows.

    Each row of `y` marks its sample's class with a one. A sample's rows have the same weight.
    """

    line_search: ClassVar[bool] = False
    sums_over_rows: ClassVar[bool] = False

    def prepare(self, y: Float[Array, "rows classes"]) -> Float[Array, "classes n"]:
        if y.ndim != 2 or len(y) % y.shape[1]:
            raise ValueError(
                f"y must have a column for each class, and each sample's row once for each class, "
                f"but its shape is {y.shape}."
            )
        return y[: len(y) // y.shape[1]].T

    def blocks(self, y: Array) -> int:
        return len(y)

    def intercept(self, y: Array, weights: Array, offset: Array) -> Array:
        return jnp.zeros((), weights.dtype)

    def total(self, predictors: Float[Array, "rows m"], y: Array, weights: Array) -> Array:
        logs = jax.nn.log_softmax(predictors.reshape(*y.shape, -1), axis=0)
        return -dot(weights * y.ravel(), logs.reshape(predictors.shape))

    def slopes(self, predictors: Float[Array, "rows m"], y: Array, weights: Array) -> Array:
        residuals = jax.nn.softmax(predictors.reshape(*y.shape, -1), axis=0) - y[..., None]
        return weights[:, None] * residuals.reshape(predictors.shape)

    def hessian_factor(
        self, columns: Float[Array, "p rows"], predictor: Array, y: Array, weights: Array
    ) -> Float[Array, "p rows"]:
        """The Hessian adds up the columns' covariance over each sample's classes."""
        chances = jax.nn.softmax(predictor.reshape(y.shape), axis=0)
        by_class = columns.reshape(-1, *y.shape)
        centred = by_class - jnp.sum(by_class * chances, axis=1, keepdims=True)
        return centred.reshape(columns.shape) * safe_sqrt(weights * chances.ravel())
