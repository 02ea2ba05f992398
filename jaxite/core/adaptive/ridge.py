"""A ridge model's posterior mode, and the Laplace approximation around it.

Its state `z` solves `z + L' slopes = 0`, without the `z` in unpenalised terms. In the dual form `z`
has an entry for each row, and in the primal form one for each column.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float

from jaxite.core.linear.columns import center_or_zero
from jaxite.core.objectives.family import Family
from jaxite.core.runtime.numerics import dot, epsilon, safe_divide
from jaxite.core.runtime.pytrees import pytree

MOST_NEWTON_STEPS = 60
# No Newton step moves a predictor by more than this.
LONGEST_MOVE = 10.0


@pytree
class Dual:
    """The predictor is `kernel @ a + unpenalized @ g`, with `z = (g, a)`."""

    kernel: Float[Array, "n n"]
    unpenalized: Float[Array, "n u"]

    @property
    def free(self) -> Bool[Array, " size"]:
        return jnp.arange(sum(self.unpenalized.shape)) < self.unpenalized.shape[1]

    def centered(self, weights: Float[Array, " n"]) -> Dual:
        """Return the space of centred features. The intercept, which is first, absorbs the rest."""

        def less_means(matrix: Array) -> Array:
            return matrix - dot(lax.stop_gradient(weights / jnp.sum(weights)), matrix)

        terms = self.unpenalized[:, 1:]
        terms = terms - center_or_zero(terms, weights, True)
        kernel = less_means(less_means(self.kernel).T)
        return Dual(kernel, jnp.column_stack([self.unpenalized[:, 0], terms]))

    def directions(self) -> Float[Array, "n size"]:
        """Return how the predictor moves with each entry of `z`."""
        return jnp.column_stack([self.unpenalized, self.kernel])

    def predictor(self, z: Array) -> Array:
        return dot(self.directions(), z)

    def transposed(self, slopes: Float[Array, "n ..."]) -> Float[Array, "size ..."]:
        return jnp.concatenate([dot(self.unpenalized.T, slopes), slopes])

    def inner(self, first: Array, second: Array) -> Array:
        """Return the prior's inner product, whose square is twice the ridge penalty."""
        split = self.unpenalized.shape[1]
        return dot(first[split:], dot(self.kernel, second[split:]))


@pytree
class Primal:
    """The coefficients are `variances * z`, where an unpenalised column's variance is one."""

    columns: Float[Array, "p n"]
    scale: Float[Array, " p"]
    variances: Float[Array, " p"]
    free: Bool[Array, " p"]

    def directions(self) -> Float[Array, "n size"]:
        return self.columns.T * (self.scale * self.variances)

    def predictor(self, z: Array) -> Array:
        return dot(self.scale * self.variances * z, self.columns)

    def transposed(self, slopes: Float[Array, "n ..."]) -> Float[Array, "size ..."]:
        return (dot(self.columns, slopes).T * self.scale).T

    def inner(self, first: Array, second: Array) -> Array:
        return dot(jnp.where(self.free, 0, self.variances * first), second)


class Laplace(NamedTuple):
    log_likelihood: Float[Array, ""]
    """The log marginal likelihood; NaN if the mode was not found."""
    noise_variance: Float[Array, ""]
    mode: Float[Array, " size"]


@pytree
class Ridge:
    space: Dual | Primal
    y: Any
    weights: Float[Array, " n"]
    offset: Float[Array, " n"]
    rows: Float[Array, ""]
    """The total weight of the observations, which these rows may stand for."""
    family: Family

    def slopes(self, predictor: Array) -> Array:
        return self.family.slopes(predictor[:, None], self.y, self.weights)[:, 0]

    def equations(self, z: Array) -> Array:
        slopes = self.slopes(self.offset + self.space.predictor(z))
        return jnp.where(self.space.free, 0, z) + self.space.transposed(slopes)

    def jacobian(self, z: Array, space: Dual | Primal | None = None) -> Array:
        """The curvature is that at `z`, along the directions of another `space` if one is given."""
        space = space or self.space
        _, curvature = jax.linearize(self.slopes, self.offset + self.space.predictor(z))
        hessian = space.transposed(jax.vmap(curvature, 1, 1)(space.directions()))
        # A trace of ridge lets constant and repeated unpenalised columns through.
        own = jnp.diagonal(hessian)
        trace = jnp.where(own == 0, 1, 64 * epsilon(z) * (own + self.rows * 1e-6))
        return hessian + jnp.diag(jnp.where(self.space.free, trace, 1))

    def objective(self, z: Array) -> Array:
        predictor = self.offset + self.space.predictor(z)
        loss = self.family.total(predictor[:, None], self.y, self.weights)[0]
        return loss + self.space.inner(z, z) / 2

    def origin(self) -> Array:
        """Return the state of the intercept alone, which is the first entry."""
        level = self.family.intercept(self.y, self.weights / jnp.sum(self.weights), self.offset)
        return jnp.where((jnp.arange(len(self.space.free)) == 0) & self.space.free, level, 0)

    def mode(self, start: Array) -> Array:
        if self.family.quadratic:
            zero = jnp.zeros_like(start)
            return -jnp.linalg.solve(self.jacobian(zero), self.equations(zero))
        return _newton(self, start)

    def laplace(self, start: Array, noise_variance: Any = None) -> Laplace:
        return self.laplace_at(self.mode(start), noise_variance)

    def laplace_at(self, z: Array, noise_variance: Any, uncentered: Dual | None = None) -> Laplace:
        """Centring moves neither the mode nor REML, but other volumes need the kernel as given."""
        restricted = self.family.quadratic and noise_variance is None
        jacobian = self.jacobian(z, None if restricted else uncentered)
        free, fit = self.space.free, self.objective(z)
        if not restricted:
            jacobian = jnp.where(free | free[:, None], jnp.eye(len(z), dtype=z.dtype), jacobian)
        volume = jnp.linalg.slogdet(jacobian)[1] / 2
        if not self.family.quadratic:
            value = fit + volume + self.family.saturated(self.y, self.weights)
            return Laplace(-value, jnp.ones_like(value), z)
        count, variance = self.rows, 1.0 if noise_variance is None else noise_variance
        if restricted:
            count = jnp.maximum(count - jnp.sum(free & (jnp.diagonal(jacobian) != 1)), 1)
            # The floor keeps an exact fit finite.
            variance = 2 * fit / count + epsilon(z) ** 2
        value = count * jnp.log(2 * jnp.pi * variance) / 2 + fit / variance + volume
        return Laplace(-value, jnp.asarray(variance, z.dtype), z)


@jax.custom_jvp
def _newton(ridge: Ridge, start: Array) -> Array:
    space, close = ridge.space, epsilon(start) ** (1 / 3)
    fractions = 0.5 ** jnp.arange(8, dtype=start.dtype)

    def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        count, z, _ = state
        direction = -jnp.linalg.solve(ridge.jacobian(z), ridge.equations(z))
        move = space.predictor(direction)
        reach = jnp.max(jnp.where(ridge.weights == 0, 0, jnp.abs(move)))
        lengths = fractions * safe_divide(jnp.minimum(reach, LONGEST_MOVE), reach)
        predictors = (ridge.offset + space.predictor(z))[:, None] + move[:, None] * lengths
        values = ridge.family.total(predictors, ridge.y, ridge.weights)
        slope, curvature = space.inner(z, direction), space.inner(direction, direction)
        values += lengths * (slope + lengths * curvature / 2)
        # A short step is safe, and its gain too small to compare.
        length = jnp.where(reach < 0.1, 1, lengths[jnp.argmin(values)])
        return count + 1, z + length * direction, reach

    def unfinished(state: tuple[Array, Array, Array]) -> Array:
        return (state[0] < MOST_NEWTON_STEPS) & (state[2] > close)

    origin = ridge.origin()
    start = jnp.where(ridge.objective(start) < ridge.objective(origin), start, origin)
    first = jnp.int32(0), start, jnp.asarray(jnp.inf, start.dtype)
    _, z, reach = lax.while_loop(unfinished, step, first)
    return jnp.where(reach <= close, z, jnp.nan)


@_newton.defjvp
def _newton_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    ridge, z = primals[0], _newton(*primals)
    _, shift = jax.jvp(lambda ridge: ridge.equations(z), (ridge,), (tangents[0],))
    return z, -jnp.linalg.solve(ridge.jacobian(z), shift)
