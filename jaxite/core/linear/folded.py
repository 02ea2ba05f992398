"""Two ways to hold a model's data so that folds share it: one Gram matrix each, or the rows."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from jaxite.core.objectives.family import Family
from jaxite.core.objectives.losses import GramLoss, RowLoss
from jaxite.core.runtime.deferred import TILE_ROWS
from jaxite.core.runtime.numerics import dot
from jaxite.core.runtime.pytrees import pytree


class Tiles(NamedTuple):
    """Rows regrouped into equal tiles of one fold each, so that shapes do not depend on folds."""

    rows: Int[Array, "tiles size"]
    weights: Float[Array, "tiles size"]
    fold: Int[Array, " tiles"]


def make_tiles(folds: Array, n_folds: int, weights: Array, each: int = 2) -> Tiles:
    """A fold of the usual size gets `each` tiles, or more if it is large."""
    n_rows = len(folds)
    size = min(TILE_ROWS, n_rows if n_folds == 1 else n_rows // (each * n_folds) + 1)
    tile = jnp.arange((n_rows + n_folds * (size - 1)) // size)
    counts = jnp.bincount(folds, length=n_folds)
    tiles_per_fold = -(-counts // size)
    tile_ends, row_ends = jnp.cumsum(jnp.stack([tiles_per_fold, counts]), axis=1)
    fold = jnp.minimum(jnp.sum(tile_ends <= tile[:, None], axis=1), n_folds - 1)
    first = (row_ends - counts)[fold] + (tile - (tile_ends - tiles_per_fold)[fold]) * size
    places = first[:, None] + jnp.arange(size)
    rows = jnp.minimum(places, n_rows - 1)
    rows = rows if n_folds == 1 else jnp.argsort(folds)[rows]
    return Tiles(rows, jnp.where(places < row_ends[fold, None], weights[rows], 0), fold)


def grams_by_fold(tile_of: Callable[[Array], Array], tiles: Tiles, n_folds: int) -> Array:
    """Add up each fold's weighted cross-products, with one tile of rows in memory."""

    @jax.checkpoint  # Otherwise a gradient would keep every tile.
    def gram_of(tile: Tiles) -> Array:
        rows = tile_of(tile.rows)
        return dot(rows.T * tile.weights, rows)

    def add(grams: Array, tile: Tiles) -> tuple[Array, None]:
        gram = grams[tile.fold] + gram_of(tile)
        return lax.dynamic_update_index_in_dim(grams, gram, tile.fold, 0), None

    width = jax.eval_shape(tile_of, tiles.rows[0]).shape[1]
    return lax.scan(add, jnp.zeros((n_folds, width, width), tiles.weights.dtype), tiles)[0]


class TrainingSet(NamedTuple):
    """All folds but one, or all of them."""

    shares: Float[Array, "*sets folds"]
    """What each fold's weights are multiplied by: zero for the fold left out."""
    scale: Float[Array, "*sets p"]
    """The solver's coefficients times these are the columns' own; zero for a constant column."""
    norms: Float[Array, "*sets p"]


@jax.jit
def _row_weights(weights: Array, folds: Array, shares: Array) -> Array:
    return weights * shares[folds]


@pytree
class FoldedGrams:
    """Each fold's weighted cross-products of the columns, with the response last."""

    grams: Float[Array, "folds p+1 p+1"]
    rows: Float[Array, " folds"]

    @jax.jit
    def training(self, kept: TrainingSet) -> GramLoss:
        if len(self.grams) <= 10:  # One fused pass is several times as fast as a product.
            gram = reduce(jnp.add, map(jnp.multiply, kept.shares, self.grams, strict=True))
        else:
            gram = jnp.tensordot(kept.shares, self.grams, 1, precision=lax.Precision.HIGHEST)
        scaled = gram[:-1, :-1] * kept.scale * kept.scale[:, None]
        cross = gram[-1, :-1] * kept.scale
        rows = jnp.sum(jnp.where(kept.shares > 0, self.rows, 0))
        return GramLoss(scaled, cross, gram[-1, -1], rows, kept.norms)

    def held_out(self, fold: Array, coefs: Array) -> Array:
        residuals = jnp.pad(coefs, ((0, 0), (0, 1)), constant_values=-1)
        return jnp.sum(residuals * dot(residuals, self.grams[fold]), axis=1) / 2


@pytree
class FoldedRows:
    columns: Float[Array, "p n"]
    y: Any
    weights: Float[Array, " n"]
    offset: Float[Array, " n"]
    folds: Int[Array, " n"]
    tiles: Tiles | None
    """With much data, these let a fold be scored without the others."""
    family: Family

    def training(self, kept: TrainingSet) -> RowLoss:
        # The design stays outside `jit`, which would copy it.
        weights = _row_weights(self.weights, self.folds, kept.shares)
        return RowLoss(
            self.columns, self.y, weights, self.offset, kept.scale, kept.norms, self.family
        )

    def held_out(self, fold: Array, coefs: Array) -> Array:
        family = self.family
        if self.tiles is None or not family.sums_over_rows:
            predictors = self.offset[:, None] + dot(coefs, self.columns).T
            inside = jnp.where(self.folds == fold, self.weights, 0)
            return family.held_out(predictors, self.y, self.weights, inside)

        def tile_loss(rows: Array, weights: Array) -> Array:
            predictors = self.offset[rows] + dot(coefs, self.columns[:, rows])
            y = self.y[rows]
            return dot(family.loss(family.tamed(predictors, y, weights), y), weights)

        def add(total: Array, tile: Tiles) -> tuple[Array, None]:
            more = partial(tile_loss, tile.rows, tile.weights)
            counts = (tile.fold == fold) & tile.weights.any()
            return lax.cond(counts, lambda: total + more(), lambda: total), None

        return lax.scan(add, jnp.zeros_like(coefs[:, 0]), self.tiles)[0]
