"""Smooth losses of linear models: by rows, or through the Gram matrix.

A loss is callable on one coefficient vector, so it also plugs into optax and jaxopt.
`evaluate` takes a stack of vectors, which costs little more than one.
"""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float

from jaxite.core.families import Family
from jaxite.core.numerics import conjugate_gradients, dot, epsilon, pin, pytree, root, static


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
        return root(self.square)


@pytree
class RowLoss:
    """The sum over rows of `weights * family.loss(offset + (scale * coef) @ columns, y)`.

    `columns` is the transposed design, so that a working set is a gather of whole rows.
    `scale` lets folds standardise differently while they share one design.
    """

    columns: Float[Array, "p n"]
    y: Float[Array, " n"]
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
        return dot(self.weights, self.family.loss(self.predictor(coef), self.y))

    def predictors(self, coefs: Float[Array, "m p"]) -> Float[Array, "n m"]:
        if len(coefs) == 1:  # For a lone vector, XLA would copy the transposed design.
            return self.predictor(coefs[0])[:, None]
        # A product with a transpose folded into it is twice as slow on a CPU.
        return self.offset[:, None] + dot(self.columns.T, pin((coefs * self.scale).T))

    def gradients_at(self, predictors: Float[Array, "n m"]) -> Float[Array, "m p"]:
        slopes = self.weights[:, None] * (self.family.mean(predictors) - self.y[:, None])
        return pin(dot(self.columns, slopes)).T * self.scale

    def evaluate(self, coefs: Float[Array, "m p"]) -> tuple[Array, Array]:
        """Return the value and the gradient at each row of `coefs`."""
        predictors = self.predictors(coefs)
        values = dot(self.weights, self.family.loss(predictors, self.y[:, None]))
        return values, self.gradients_at(predictors)

    def predictor(self, coef: Float[Array, " p"]) -> Float[Array, " n"]:
        return self.offset + dot(coef * self.scale, self.columns)

    def hessian_factor(self, coef: Float[Array, " p"]) -> Float[Array, "p n"]:
        """Return `A` such that the Hessian is `A A'`."""
        variance = jnp.maximum(self.family.variance(self.predictor(coef)), epsilon(coef))
        return self.columns * self.scale[:, None] * jnp.sqrt(self.weights * variance)

    def take(self, index: Array) -> "RowLoss":
        return replace(
            self, columns=self.columns[index], scale=self.scale[index], norms=self.norms[index]
        )

    def response_norm(self) -> Float[Array, ""]:
        return root(dot(jnp.square(self.y) + jnp.square(self.offset), self.weights))

    def separates(self, coef: Float[Array, " p"], free: Bool[Array, " p"]) -> Bool[Array, ""]:
        """Say whether the `free` coefficients of this logistic fit are running to infinity.

        The proof is a part of `coef` that moves no row which still has a residual, and moves
        every other row toward its own class. Extreme probabilities alone prove nothing.
        """
        misfit = jnp.abs(self.family.mean(self.predictor(coef)) - self.y)
        present = self.weights > 0
        saturated = present & (misfit < epsilon(coef) ** (1 / 3))
        norms = self.norms
        unit = jnp.where(free & (norms > 0), self.scale / jnp.where(norms > 0, norms, 1), 0)

        def normal(direction: Array) -> Array:
            moved = dot(direction * unit, self.columns)
            return unit * dot(self.columns, jnp.where(saturated, 0, self.weights * moved))

        def proof() -> Array:
            seen, _ = conjugate_gradients(normal, normal(coef * norms), 10 + 2 * jnp.sum(free))
            toward_class = dot((coef * norms - seen) * unit, self.columns) * (2 * self.y - 1)
            toward_class = jnp.where(present, toward_class, 0)
            return (toward_class.max() > 1) & (toward_class.min() > -1e-2)

        return lax.cond(saturated.any(), proof, lambda: jnp.asarray(False))


Loss = GramLoss | RowLoss
