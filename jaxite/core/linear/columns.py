"""Centring a data matrix and turning it on its side, with as few copies as can be."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from jaxite.core.runtime.hardware import shareable_empty
from jaxite.core.runtime.numerics import dot, epsilon

# A tile of about this many values stays in the cache.
TILE_VALUES = 2**18


def _center(X: Any, weights: Any, xp: Any = jnp) -> Any:
    """Return about the columns' means, and exactly the value of a constant column."""
    mean, example = weights @ X / weights.sum(), X[xp.argmax(weights)]
    same = xp.abs(mean - example) <= epsilon(X) ** 0.5 * xp.abs(example)
    return xp.where(same, example, mean)


def centered(rows: Array, center: Array, intercept: bool) -> Array:
    return jnp.pad(rows - center, ((0, 0), (int(intercept), 0)), constant_values=1)


@partial(jax.jit, static_argnames="intercept")
def transposed(X: Array, center: Array, intercept: bool) -> Array:
    return centered(X, center, intercept).T


@partial(jax.jit, static_argnames=("dtype", "intercept"))
def columns_on_device(
    X: Array, weights: Array | None, dtype: Any, intercept: bool
) -> tuple[Array, Array]:
    X = X.astype(dtype)
    center = center_or_zero(X, weights, intercept)
    return transposed(X, center, intercept), center


def center_or_zero(X: Array, weights: Array | None, intercept: bool) -> Array:
    if not intercept:
        return jnp.zeros_like(X[0])
    weights = jnp.full(len(X), 1 if weights is None else weights, X.dtype)
    # The intercept absorbs any centre, so no derivative passes through it.
    return lax.stop_gradient(_center(X, weights))


def grams_from_host(
    n_folds: int, X: np.ndarray, y: np.ndarray, weights: np.ndarray, folds: np.ndarray
) -> tuple[Array, Array]:
    """Return what `grams_by_fold` would, and the centre. NumPy's product uses the symmetry."""
    center, width = _center(X, weights, np), X.shape[1] + 2
    grams, equal = shareable_empty((n_folds, width, width), X.dtype), np.ptp(weights) == 0
    size = max(TILE_VALUES // width, 4 * width)
    for fold, gram in enumerate(grams):
        gram[:], members = 0, np.flatnonzero(folds == fold)
        for start in range(0, len(members), size):
            rows = members[start : start + size]
            rows = slice(rows[0], rows[-1] + 1) if n_folds == 1 else rows
            tile = np.empty_like(X, shape=(len(y[rows]), width))
            tile[:, 0], tile[:, -1] = 1, y[rows]
            np.subtract(X[rows], center, out=tile[:, 1:-1])
            if not equal:
                tile *= np.sqrt(weights[rows, None])
            gram += tile.T @ tile
    grams *= weights[0] if equal else 1
    return jax.device_put(grams, may_alias=True), jax.device_put(center)


def columns_from_host(X: np.ndarray, weights: np.ndarray) -> tuple[Array, Array]:
    """Write the centred columns straight into JAX's memory, so that only one copy is made."""
    center = _center(X, weights, np)
    columns = shareable_empty((X.shape[1] + 1, len(X)), X.dtype)
    columns[0] = 1
    np.subtract(X.T, center[:, None], out=columns[1:])
    return jax.device_put(columns, may_alias=True), jax.device_put(center)


def sums_of_squares(columns: Float[Array, "p n"], weights: Float[Array, "n folds"]) -> Array:
    """Work in batches, so that the squared design is never held whole."""
    size = min(len(columns), 1 + TILE_VALUES // len(weights))

    def add(batch: Array, sums: Array) -> Array:
        start = jnp.minimum(batch * size, len(columns) - size)
        squares = jnp.square(lax.dynamic_slice_in_dim(columns, start, size))
        return lax.dynamic_update_slice_in_dim(sums, dot(squares, weights), start, 0)

    empty = jnp.zeros((len(columns), weights.shape[1]), weights.dtype)
    return lax.fori_loop(0, -(-len(columns) // size), add, empty)
