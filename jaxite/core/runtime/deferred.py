"""Tall matrices that are made a tile of rows at a time, so that they are never held whole.

Every function here also takes plain arrays, and then does the plain thing.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.tree_util import Partial

from jaxite.core.runtime.numerics import dot
from jaxite.core.runtime.pytrees import pytree, static

TILE_ROWS = 1024
# Up to this many values, making a matrix once is worth its memory.
MOST_HELD = 2**21


@pytree
class Deferred:
    """Its rows are `function` of the same rows of `parts`."""

    function: Partial
    parts: tuple[Any, ...]
    shape: tuple[int, int] = static()
    dtype: Any = static()

    @staticmethod
    def of(function: Partial, *parts: Any) -> Deferred:
        unsized = Deferred(function, parts, (0, 0), None)
        tile = jax.eval_shape(Deferred.__getitem__, unsized, jnp.arange(1))
        return Deferred(function, parts, (len(parts[0]), tile.shape[1]), tile.dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Array) -> Array:
        return self.function(*(part[rows] for part in self.parts))


Matrix = Array | Deferred


def defer_if_large(matrix: Matrix, width: int = 0) -> Matrix:
    """`width` is that of what will be made from it, if that is wider."""
    rows, columns = matrix.shape
    tall = rows * max(columns, width) > MOST_HELD and rows > 4 * max(TILE_ROWS, columns)
    return (
        Deferred.of(Partial(jnp.asarray), matrix) if tall and isinstance(matrix, Array) else matrix
    )


def materialize(matrix: Any) -> Any:
    return matrix[jnp.arange(len(matrix))] if isinstance(matrix, Deferred) else matrix


def by_rows(function: Callable[..., Array], *parts: Any, **shared: Any) -> Any:
    """Apply a function that treats each row alone. It is deferred if any part is."""
    if any(isinstance(part, Deferred) for part in parts):
        return Deferred.of(Partial(function, **shared), *parts)
    return function(*parts, **shared)


def _beside(*parts: Array) -> Array:
    return jnp.column_stack(parts)


def _take_columns(rows: Array, places: Array) -> Array:
    return rows[:, places]


def columns_at(matrix: Matrix, places: Array) -> Any:
    return by_rows(_take_columns, matrix, places=places)


def beside(*parts: Matrix) -> Any:
    return by_rows(_beside, *parts)


def _pick(parts: Sequence[Matrix], rows: Array) -> Array:
    picked, start = parts[0][jnp.minimum(rows, len(parts[0]) - 1)], len(parts[0])
    for part in parts[1:]:
        own = part[jnp.clip(rows - start, 0, len(part) - 1)]
        picked = jnp.where((rows >= start)[:, None], own, picked)
        start += len(part)
    return picked


def above(parts: Sequence[Any]) -> Any:
    if any(isinstance(part, Deferred) for part in parts):
        return Deferred.of(Partial(_pick, parts), jnp.arange(sum(map(len, parts))))
    return jnp.concatenate(parts)


def _map_tiles(function: Callable[[Array, Array], Array], matrix: Deferred) -> Array:
    """Call it with each tile and its rows' numbers, which run past the end in the last."""

    @jax.checkpoint  # Otherwise a gradient would keep every tile.
    def of_tile(start: Array) -> Array:
        rows = start + jnp.arange(TILE_ROWS)
        return function(matrix[jnp.minimum(rows, len(matrix) - 1)], rows)

    return lax.map(of_tile, jnp.arange(0, len(matrix), TILE_ROWS))


def by_tile(summarize: Callable[[Array, Array], Array], matrix: Matrix, weights: Array) -> Array:
    """Stack `summarize(rows, their weights)` over tiles, for the caller to combine."""
    if not isinstance(matrix, Deferred):
        return summarize(matrix, weights)[None]

    def of_tile(tile: Array, rows: Array) -> Array:
        return summarize(tile, jnp.take(weights, rows, 0, fill_value=0))

    return _map_tiles(of_tile, matrix)


def sum_over_tiles(summarize: Callable[[Array, Array], Any], matrix: Matrix, weights: Array) -> Any:
    """Add up `summarize(rows, their weights)` over tiles, holding one result at a time."""
    if not isinstance(matrix, Deferred):
        return summarize(matrix, weights)

    @jax.checkpoint
    def of_tile(start: Array) -> Any:
        rows = start + jnp.arange(TILE_ROWS)
        tile = matrix[jnp.minimum(rows, len(matrix) - 1)]
        return summarize(tile, jnp.take(weights, rows, 0, fill_value=0))

    def add(total: Any, start: Array) -> tuple[Any, None]:
        return jax.tree.map(jnp.add, total, of_tile(start)), None

    starts = jnp.arange(0, len(matrix), TILE_ROWS)
    return lax.scan(add, jax.tree.map(jnp.zeros_like, jax.eval_shape(of_tile, starts[0])), starts)[
        0
    ]


def product(matrix: Matrix, right: Array) -> Array:
    if not isinstance(matrix, Deferred):
        return dot(matrix, right)
    tiles = _map_tiles(lambda tile, _: dot(tile, right), matrix)
    return tiles.reshape(-1, *right.shape[1:])[: len(matrix)]
