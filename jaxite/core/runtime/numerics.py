"""Array helpers that every part of the core shares."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxite.core.runtime.status import Status

# A last step this small, in a parameter of order one, is far inside its sampling error.
SETTLED = 1e-3


def namespace(*trees: Any) -> Any:
    """Return NumPy unless a leaf is a JAX array, so that small jobs on the host compile nothing."""
    return jnp if any(isinstance(leaf, Array) for leaf in jax.tree.leaves(trees)) else np


def dot(left: ArrayLike, right: ArrayLike) -> Array:
    """Multiply matrices in full precision, where a GPU would round to TF32."""
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        return left @ right  # pyright: ignore[reportReturnType]
    return jnp.matmul(left, right, precision=lax.Precision.HIGHEST)


def crossed(left: Array, right: Array) -> Array:
    """Return each column of `left` times every column of `right`."""
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), left.shape[1] * right.shape[1])


def placed(values: Any, places: Any) -> Any:
    """Put each value at its place, given a permutation."""
    if namespace(values, places) is jnp:
        return jnp.zeros_like(values).at[places].set(values, unique_indices=True)
    return values[np.argsort(places)]


def floats(*arrays: ArrayLike | None) -> Any:
    """Return the floating dtype that these inputs share."""
    return jnp.result_type(float, *(array for array in arrays if array is not None))


def epsilon(array: Array) -> float:
    """Return the relative rounding error of this array's dtype."""
    return float(jnp.finfo(array.dtype).eps)


def rounding_error(size: Any) -> Any:
    """Return how far arithmetic may scatter values that should be equal, as 0.3 and 0.1 + 0.2."""
    return (4 if size.dtype == jnp.float32 else 64) * epsilon(size) * abs(size)


def safe_divide(numerator: ArrayLike, denominator: ArrayLike) -> Array:
    """Divide, giving zero and finite derivatives where the denominator is zero."""
    nonzero = jnp.not_equal(denominator, 0)
    return jnp.where(nonzero, jnp.divide(numerator, jnp.where(nonzero, denominator, 1)), 0)


def safe_sqrt(square: ArrayLike) -> Array:
    """Take a square root whose value and derivative are zero at or below zero."""
    flat = jnp.less_equal(square, 0)
    return jnp.where(flat, 0, jnp.sqrt(jnp.where(flat, 1, square)))


def geometric(top: Array, ratio: ArrayLike, count: int) -> Array:
    """Return `count` values from `top` down to `top * ratio`, evenly spaced on the log scale."""
    return top * jnp.asarray(ratio, top.dtype) ** jnp.linspace(0, 1, count, dtype=top.dtype)


def weighted_quantiles(values: Array, weights: Array, levels: ArrayLike) -> Array:
    """Return the least values that have these shares of the weight at or below them."""
    order = jnp.argsort(lax.stop_gradient(values))
    totals = jnp.cumsum(lax.stop_gradient(weights)[order])
    # The margin keeps rounding from deciding between two values, at any scale of weights.
    wanted = jnp.asarray(levels, totals.dtype) * totals[-1] * (1 - epsilon(totals) ** 0.75)
    return values[order[jnp.searchsorted(totals, wanted)]]


def inverse_sd(mean_square: Array, mean: ArrayLike) -> Array:
    """Return one over the standard deviation, or zero where only rounding error varies."""
    variance = mean_square - jnp.square(mean)
    constant = variance <= max(1000 * epsilon(mean_square), 1e-10) * mean_square
    return safe_divide(1, safe_sqrt(jnp.where(constant, 0, variance)))


def gram_rows(grams: Array) -> Array:
    """Return a square matrix of rows that has this Gram matrix; or one for each of a stack."""
    size, norms = grams.shape[-1], safe_sqrt(jnp.diagonal(grams, axis1=-2, axis2=-1))[..., None, :]
    correlations = safe_divide(grams, norms * norms.mT)
    # Rounding-sized padding lets dependent and empty columns through the factorisation.
    padded = jnp.where(jnp.eye(size, dtype=bool), 1 + 64 * size * epsilon(grams), correlations)
    return lax.linalg.cholesky(padded).mT * norms


def until_settled[T](
    step: Callable[[Array], tuple[Array, T]], start: Array, most: int
) -> tuple[Array, T, Array]:
    """Iterate to a fixed point; return it, what the last step gave beside it, and a status.

    It stops early once only rounding is left, and fails if its last step still mattered. Spare
    steps are skipped inside a loop of fixed length, so it differentiates as it stands.
    """

    def advance(state: tuple[Array, T, Array]) -> tuple[Array, T, Array]:
        point, extra = step(state[0])
        change = jnp.max(jnp.abs(point - state[0]) / (1 + jnp.abs(point)))
        return point, extra, lax.stop_gradient(change)

    def unless_settled(state: tuple[Array, T, Array], _: None) -> tuple[Any, None]:
        return lax.cond(state[2] <= epsilon(start) ** 0.6, lambda same: same, advance, state), None

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(step, start)[1])
    first = start, blank, jnp.ones((), start.dtype)
    point, extra, change = lax.scan(unless_settled, first, length=most)[0]
    status = jnp.where(jnp.isnan(change), Status.NOT_FINITE, (change > SETTLED) * Status.STEP_LIMIT)
    return point, extra, status.astype(jnp.int32)


def conjugate_gradients(
    multiply: Callable[[Array], Array], target: Array, max_steps: ArrayLike
) -> tuple[Array, Array]:
    """Solve a positive semi-definite system from zero; also return the relative residual."""
    goal = (10 * epsilon(target)) ** 2 * dot(target, target)

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        count, point, residual, direction, size, best, best_size = state
        image = multiply(direction)
        length = safe_divide(size, dot(direction, image))
        point, residual = point + length * direction, residual - length * image
        new_size = dot(residual, residual)
        direction = residual + safe_divide(new_size, size) * direction
        # On a singular system, rounding makes late iterates drift away again.
        best = jnp.where(new_size < best_size, point, best)
        return count + 1, point, residual, direction, new_size, best, jnp.fmin(new_size, best_size)

    def unfinished(state: tuple[Array, ...]) -> Array:
        return (state[0] < max_steps) & (state[4] > goal)

    zero, size = jnp.zeros_like(target), dot(target, target)
    start = jnp.int32(0), zero, target, target, size, zero, size
    *_, best, best_size = lax.while_loop(unfinished, step, start)
    return best, safe_sqrt(safe_divide(best_size, size))
