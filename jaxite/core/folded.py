"""Two ways to hold a model's data so that folds share it: one Gram matrix each, or the rows."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from jaxite.core.families import Family
from jaxite.core.losses import GramLoss, RowLoss
from jaxite.core.numerics import dot, pytree, static

TILE_ROWS = 1024


class Tiles(NamedTuple):
    """Rows regrouped into equal tiles of one fold each, so that shapes do not depend on folds."""

    rows: Int[Array, "tiles size"]
    weights: Float[Array, "tiles size"]
    fold: Int[Array, " tiles"]


def make_tiles(folds: Array, n_folds: int, weights: Array) -> Tiles:
    n_rows = len(folds)
    size = min(TILE_ROWS, -(-n_rows // n_folds) if n_folds == 1 else n_rows // (2 * n_folds) + 1)
    count = (n_rows + n_folds * (size - 1)) // size
    member = folds[:, None] == jnp.arange(n_folds)
    tiles_per_fold = -(-jnp.sum(member, axis=0) // size)
    ends = jnp.cumsum(tiles_per_fold)
    places = (ends - tiles_per_fold) * size + jnp.cumsum(member, axis=0, dtype=jnp.int32) - 1
    place = jnp.take_along_axis(places, folds[:, None], axis=1)[:, 0]
    rows = jnp.full(count * size, -1).at[place].set(jnp.arange(n_rows)).reshape(count, size)
    fold = jnp.minimum(jnp.sum(ends <= jnp.arange(count)[:, None], axis=1), n_folds - 1)
    return Tiles(jnp.maximum(rows, 0), jnp.where(rows < 0, 0, weights[rows]), fold)


class Lane(NamedTuple):
    shares: Float[Array, "*lanes folds"]
    """What each fold's weights are multiplied by: zero for the fold left out."""
    scale: Float[Array, "*lanes p"]
    """The solver's coefficients times these are the columns' own; zero for a constant column."""
    norms: Float[Array, "*lanes p"]


@jax.jit
def _row_weights(weights: Array, folds: Array, shares: Array) -> Array:
    return weights * shares[folds]


@pytree
class FoldedGrams:
    """Each fold's weighted cross-products of the columns, with the response last."""

    grams: Float[Array, "folds p+1 p+1"]
    rows: Float[Array, " folds"]

    @jax.jit
    def training(self, lane: Lane) -> GramLoss:
        gram = jnp.tensordot(lane.shares, self.grams, 1, precision=lax.Precision.HIGHEST)
        scaled, cross = (
            gram[:-1, :-1] * lane.scale * lane.scale[:, None],
            gram[-1, :-1] * lane.scale,
        )
        rows = jnp.sum(jnp.where(lane.shares > 0, self.rows, 0))
        return GramLoss(scaled, cross, gram[-1, -1], rows, lane.norms)

    def held_out(self, fold: Array, coefs: Array) -> Array:
        residuals = jnp.pad(coefs, ((0, 0), (0, 1)), constant_values=-1)
        return jnp.sum(residuals * dot(residuals, self.grams[fold]), axis=1) / 2


@pytree
class FoldedRows:
    columns: Float[Array, "p n"]
    y: Float[Array, " n"]
    weights: Float[Array, " n"]
    offset: Float[Array, " n"]
    folds: Int[Array, " n"]
    tiles: Tiles | None
    family: Family = static()

    def training(self, lane: Lane) -> RowLoss:
        # The design stays outside `jit`, which would copy it.
        weights = _row_weights(self.weights, self.folds, lane.shares)
        return RowLoss(
            self.columns, self.y, weights, self.offset, lane.scale, lane.norms, self.family
        )

    def held_out(self, fold: Array, coefs: Array) -> Array:
        def tile_loss(rows: Array, weights: Array) -> Array:
            predictors = self.offset[rows] + dot(coefs, self.columns[:, rows])
            return dot(self.family.loss(predictors, self.y[rows]), weights)

        def add(total: Array, tile: Tiles) -> tuple[Array, None]:
            more = partial(tile_loss, tile.rows, tile.weights)
            return lax.cond(tile.fold == fold, lambda: total + more(), lambda: total), None

        return lax.scan(add, jnp.zeros_like(coefs[:, 0]), self.tiles)[0]
