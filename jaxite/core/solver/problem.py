"""A path of penalised problems, its stopping rule, and its solution."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from jaxite.core.objectives.losses import Loss
from jaxite.core.objectives.penalties import Penalty
from jaxite.core.runtime.numerics import epsilon, safe_divide
from jaxite.core.runtime.pytrees import pytree

# Penalties below this share of the largest tighten the tolerance in proportion.
TIGHTEN_BELOW = 0.01


class Solution(NamedTuple):
    """Coefficients with how their solve ended. A path has one leading entry per penalty.

    Attributes:
        coef: The minimiser, or the last point if the solve failed.
        status: A `Status` code; zero means converged.
        steps: How many outer steps it took.
        residual: The largest violation of the optimality conditions.

    Example:
        >>> from jaxite import core
        >>> X = jnp.array([[-1.0], [1.0], [-1.0], [1.0]])
        >>> y = 2 * X[:, 0]
        >>> loss = core.make_design(X, y).training(1)
        >>> core.solve_path(loss, core.ElasticNet(), jnp.array([2.0, 1.0])).status.tolist()
        [0, 0]
    """

    coef: Float[Array, "*path p"]
    status: Int[Array, "*path"]
    steps: Int[Array, "*path"]
    residual: Float[Array, "*path"]


def strengths_at(scales: Array, factors: Array, fixed: Array) -> Array:
    """Return `fixed + scales * factors`. A factor of infinity or zero holds at any scale."""
    held = jnp.isinf(factors) | jnp.isinf(fixed) | (jnp.isinf(scales) & (factors > 0))
    scales, factors, fixed = (jnp.where(jnp.isinf(x), 0, x) for x in (scales, factors, fixed))
    return jnp.where(held, jnp.inf, fixed + scales * factors)


@pytree
class Problem:
    """Minimise `loss(coef) + penalty.value(coef, fixed + scale * factors)` for each scale."""

    loss: Loss
    penalty: Penalty
    scales: Float[Array, " path"]
    factors: Float[Array, " p"]
    fixed: Float[Array, " p"]

    def strengths(self, scales: Float[Array, " m"]) -> Float[Array, "m p"]:
        return strengths_at(scales[:, None], self.factors, self.fixed)


@pytree
class StoppingRule:
    """How small each coefficient's optimality residual must be."""

    norms: Float[Array, " p"]
    """The columns' norms, which make the rule hold whatever their units."""
    ceiling: Float[Array, " p"]
    """The tolerance times the gradient at the start: the largest useful lasso penalty."""
    response_norm: Float[Array, ""]
    tol: Float[Array, " path"]
    max_steps: Int[Array, ""]

    @staticmethod
    def of(problem: Problem, gradient: Array, tol: Array, max_steps: Array) -> StoppingRule:
        norms = problem.penalty.block_max(problem.loss.norms)
        tuned = (problem.factors > 0) & jnp.isfinite(problem.factors + problem.fixed)
        slope = jnp.where(tuned, jnp.abs(gradient), 0)
        largest_scale = jnp.max(safe_divide(slope, problem.factors))
        largest = jnp.minimum(slope.max(), jnp.where(largest_scale > 0, largest_scale, jnp.inf))
        ceiling = jnp.minimum(largest, norms * jnp.max(safe_divide(slope, norms)))
        return StoppingRule(norms, ceiling, problem.loss.response_norm(), tol, max_steps)

    def rounding(self, coefs: Float[Array, "m p"]) -> Float[Array, "m p"]:
        """Return the error of a computed gradient, below which no residual can be trusted."""
        terms = jnp.sum(jnp.abs(coefs) * self.norms, axis=1, keepdims=True) + self.response_norm
        return (4 if coefs.dtype == jnp.float32 else 64) * epsilon(coefs) * terms * self.norms

    def limits(self, entries: Array, coefs: Array, strengths: Array) -> Float[Array, "m p"]:
        counted = (strengths > 0) & (self.norms > 0)
        relative = jnp.where(counted, strengths / self.norms, jnp.inf)
        lightest = jnp.min(relative, axis=1, keepdims=True)
        # With no finite penalty there is no scale to be accurate on, so solve to rounding error.
        by_penalty = jnp.where(jnp.isinf(lightest), 0, lightest) * self.norms / TIGHTEN_BELOW
        wanted = self.tol[entries, None] * jnp.minimum(self.ceiling, by_penalty)
        return jnp.maximum(wanted, self.rounding(coefs))
