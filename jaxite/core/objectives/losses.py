"""Smooth losses: of a linear model by rows or through its Gram matrix, or any function.

A loss is callable on one coefficient vector, so it also plugs into optax and jaxopt.
`evaluate` takes a stack of vectors, which costs little more than one.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.tree_util import Partial
from jaxtyping import Float

from jaxite.core.objectives.family import Family
from jaxite.core.runtime.hardware import pin
from jaxite.core.runtime.numerics import dot, epsilon, safe_divide, safe_sqrt
from jaxite.core.runtime.pytrees import pytree


@pytree
class GramLoss:
    """Least squares by its moments: `coef' gram coef / 2 - cross' coef + square / 2`.

    Call it on a vector of coefficients, or pass it to `solve_path`. `make_design` builds one.

    Attributes:
        gram, cross, square: The weighted means of `x x'`, `x y` and `y²` over rows.
        rows: How many rows with weight the moments sum.
        norms: The square root of the Gram matrix's diagonal.

    Example:
        >>> loss = GramLoss(jnp.eye(1), jnp.array([2.0]), square=4.0, rows=4, norms=jnp.ones(1))
        >>> float(loss(jnp.ones(1)))
        0.5
    """

    gram: Float[Array, "p p"]
    cross: Float[Array, " p"]
    square: Float[Array, ""]
    rows: Float[Array, ""]
    norms: Float[Array, " p"]

    quadratic, line_search = True, False

    def __call__(self, coef: Float[Array, " p"]) -> Float[Array, ""]:
        return self.evaluate(coef[None])[0][0]

    def evaluate(self, coefs: Float[Array, "m p"]) -> tuple[Array, Array]:
        """Return the value and the gradient at each row of `coefs`."""
        gradients = dot(coefs, self.gram) - self.cross
        return (jnp.sum(coefs * (gradients - self.cross), axis=1) + self.square) / 2, gradients

    def hessian(self, coef: Array) -> Float[Array, "p p"]:
        return self.gram

    def response_norm(self) -> Float[Array, ""]:
        return safe_sqrt(self.square)


@pytree
class RowLoss:
    """A family's weighted loss at the predictor `offset + (scale * coef) @ columns`.

    Call it on a vector of coefficients, or pass it to `solve_path`. `make_design` builds one.

    Attributes:
        columns: The transposed design, so that a working set is a gather of whole rows.
        y: The response, as the family prepared it.
        weights, offset: By row. The loss is a weighted sum, so weights of total one give a mean.
        scale: By column. It lets folds standardise differently while they share one design.
        norms: The scaled columns' weighted norms.
        family: The `Family`.

    Example:
        >>> from jaxite import core
        >>> X, y = jnp.array([[-1.0], [1.0]]), jnp.array([0.0, 1.0])
        >>> loss = core.make_design(X, y, family="logistic").training(1)
        >>> type(loss).__name__, round(float(loss(jnp.zeros(2))), 3)  # log(2)
        ('RowLoss', 0.693)
    """

    columns: Float[Array, "p n"]
    y: Any
    weights: Float[Array, " n"]
    offset: Float[Array, " n"]
    scale: Float[Array, " p"]
    norms: Float[Array, " p"]
    family: Family

    @property
    def quadratic(self) -> bool:
        return self.family.quadratic

    @property
    def line_search(self) -> bool:
        return self.family.line_search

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

    def take(self, index: Array) -> RowLoss:
        columns, scale, norms = self.columns[index], self.scale[index], self.norms[index]
        return replace(self, columns=columns, scale=scale, norms=norms)

    def response_norm(self) -> Float[Array, ""]:
        rows = len(self.weights)
        y = jnp.square(self.y).reshape(rows, -1).sum(axis=1) if self.family.sums_over_rows else 1
        return safe_sqrt(dot(y + jnp.square(self.offset), self.weights))


@pytree
class FunctionLoss:
    """Any smooth convex function of the coefficients, with a dense Hessian by differentiation."""

    function: Partial
    norms: Float[Array, " p"]
    size: Float[Array, ""]

    quadratic = line_search = False
    rows = jnp.inf

    @staticmethod
    def of(function: Callable[[Array], Array], start: Array) -> FunctionLoss:
        """The curvature and the value at `start` set the units of the stopping rule."""
        if not isinstance(function, Partial):  # Derivatives must reach what it closes over.
            closed, held = jax.closure_convert(function, start)
            function = Partial(lambda held, coef: closed(coef, *held), held)
        value, slope = jax.value_and_grad(function)(start)
        # Where it is straight, the parabola that touches it and bottoms at zero stands in.
        parabola = safe_divide(slope**2, 2 * abs(value))
        norms = safe_sqrt(jnp.maximum(jnp.diagonal(jax.hessian(function)(start)), parabola))
        units = jnp.where(norms > 0, norms, 1), jnp.sqrt(2 * abs(value))
        return FunctionLoss(function, *lax.stop_gradient(units))

    def __call__(self, coef: Float[Array, " p"]) -> Float[Array, ""]:
        return self.function(coef)

    def evaluate(self, coefs: Float[Array, "m p"]) -> tuple[Array, Array]:
        return jax.vmap(jax.value_and_grad(self.function))(coefs)

    def hessian(self, coef: Array) -> Float[Array, "p p"]:
        """A little ridge keeps a step finite where the function is flat."""
        ridge = epsilon(coef) ** (1 / 3) * jnp.square(self.norms)
        return jax.hessian(self.function)(coef) + jnp.diag(ridge)

    def response_norm(self) -> Float[Array, ""]:
        return self.size


Loss = GramLoss | RowLoss | FunctionLoss
