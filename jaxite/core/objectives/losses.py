"""Smooth losses of linear models: by rows, or through the Gram matrix.

A loss is callable on one coefficient vector, so it also plugs into optax and jaxopt.
`evaluate` takes a stack of vectors, which costs little more than one.
"""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jaxite.core.objectives.families import Family
from jaxite.core.objectives.survival import Cox
from jaxite.core.runtime.numerics import dot, pin, pytree, safe_sqrt, static


@pytree
class GramLoss:
    """Least squares by its moments: `coef' gram coef / 2 - cross' coef + square / 2`."""

    gram: Float[Array, "p p"]
    cross: Float[Array, " p"]
    square: Float[Array, ""]
    rows: Float[Array, ""]
    """How many rows with weight the moments sum."""
    norms: Float[Array, " p"]
    """The square root of the Gram matrix's diagonal."""

    quadratic = True

    def __call__(self, coef: Float[Array, " p"]) -> Float[Array, ""]:
        return self.evaluate(coef[None])[0][0]

    def evaluate(self, coefs: Float[Array, "m p"]) -> tuple[Array, Array]:
        """Return the value and the gradient at each row of `coefs`."""
        gradients = dot(coefs, self.gram) - self.cross
        return (jnp.sum(coefs * (gradients - self.cross), axis=1) + self.square) / 2, gradients

    def response_norm(self) -> Float[Array, ""]:
        return safe_sqrt(self.square)


@pytree
class RowLoss:
    """A family's weighted loss at the predictor `offset + (scale * coef) @ columns`.

    `columns` is the transposed design, so that a working set is a gather of whole rows.
    `scale` lets folds standardise differently while they share one design.
    """

    columns: Float[Array, "p n"]
    y: Any
    """The response, as the family prepared it."""
    weights: Float[Array, " n"]
    offset: Float[Array, " n"]
    scale: Float[Array, " p"]
    norms: Float[Array, " p"]
    """The scaled columns' weighted norms."""
    family: Family = static()

    @property
    def quadratic(self) -> bool:
        return self.family.quadratic

    @property
    def rows(self) -> Array:
        return jnp.sum(self.weights > 0)

    def __call__(self, coef: Float[Array, " p"]) -> Float[Array, ""]:
        return self.family.total(self.predictor(coef)[:, None], self.y, self.weights)[0]

    def predictors(self, coefs: Float[Array, "m p"]) -> Float[Array, "n m"]:
        if len(coefs) == 1:  # For a lone vector, XLA would copy the transposed design.
            return self.predictor(coefs[0])[:, None]
        # A product with a transpose folded into it is twice as slow on a CPU.
        return self.offset[:, None] + dot(self.columns.T, pin((coefs * self.scale).T))

    def gradients_at(self, predictors: Float[Array, "n m"]) -> Float[Array, "m p"]:
        slopes = self.family.slopes(predictors, self.y, self.weights)
        return pin(dot(self.columns, slopes)).T * self.scale

    def evaluate(self, coefs: Float[Array, "m p"]) -> tuple[Array, Array]:
        """Return the value and the gradient at each row of `coefs`."""
        predictors = self.predictors(coefs)
        values = self.family.total(predictors, self.y, self.weights)
        return values, self.gradients_at(predictors)

    def predictor(self, coef: Float[Array, " p"]) -> Float[Array, " n"]:
        return self.offset + dot(coef * self.scale, self.columns)

    def hessian_factor(self, coef: Float[Array, " p"]) -> Float[Array, "p n"]:
        """Return `A` such that the Hessian is `A A'`."""
        columns = self.columns * self.scale[:, None]
        return self.family.hessian_factor(columns, self.predictor(coef), self.y, self.weights)

    def take(self, index: Array) -> "RowLoss":
        return replace(
            self, columns=self.columns[index], scale=self.scale[index], norms=self.norms[index]
        )

    def response_norm(self) -> Float[Array, ""]:
        y = 1 if isinstance(self.family, Cox) else self.y
        return safe_sqrt(dot(jnp.square(y) + jnp.square(self.offset), self.weights))


Loss = GramLoss | RowLoss
