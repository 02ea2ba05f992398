"""From data and weights to the solver's loss, for all rows or for all but one fold.

Folds share their work: they use one centred design, or add up one Gram matrix each.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxite.core.families import Family, family_named
from jaxite.core.losses import GramLoss, Loss, RowLoss
from jaxite.core.numerics import divide, dot, epsilon, floats, inverse_spread, pytree, root, static
from jaxite.core.solver.model import largest_dense

TILE_ROWS = 1024


class _Tiles(NamedTuple):
    """Rows regrouped into equal tiles of one fold each, so that shapes do not depend on folds."""

    rows: Int[Array, "tiles size"]
    weights: Float[Array, "tiles size"]
    fold: Int[Array, " tiles"]


def _tiles(folds: Array, n_folds: int, weights: Array) -> _Tiles:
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
    return _Tiles(jnp.maximum(rows, 0), jnp.where(rows < 0, 0, weights[rows]), fold)


class _Lane(NamedTuple):
    shares: Float[Array, "*lanes folds"]
    """What each fold's weights are multiplied by: zero for the fold left out."""
    scale: Float[Array, "*lanes p"]
    """The solver's coefficients times these are the columns' own; zero for a constant column."""
    norms: Float[Array, "*lanes p"]


@jax.jit
def _row_weights(weights: Array, folds: Array, shares: Array) -> Array:
    return weights * shares[folds]


@pytree
class _Grams:
    """Each fold's weighted cross-products of the columns, with the response last."""

    grams: Float[Array, "folds p+1 p+1"]
    rows: Float[Array, " folds"]

    @jax.jit
    def training(self, lane: _Lane) -> GramLoss:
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
class _Rows:
    columns: Float[Array, "p n"]
    y: Float[Array, " n"]
    weights: Float[Array, " n"]
    offset: Float[Array, " n"]
    folds: Int[Array, " n"]
    tiles: _Tiles | None
    family: Family = static()

    def training(self, lane: _Lane) -> RowLoss:
        # The design stays outside `jit`, which would copy it.
        weights = _row_weights(self.weights, self.folds, lane.shares)
        return RowLoss(
            self.columns, self.y, weights, self.offset, lane.scale, lane.norms, self.family
        )

    def held_out(self, fold: Array, coefs: Array) -> Array:
        def tile_loss(rows: Array, weights: Array) -> Array:
            predictors = self.offset[rows] + dot(coefs, self.columns[:, rows])
            return dot(self.family.loss(predictors, self.y[rows]), weights)

        def add(total: Array, tile: _Tiles) -> tuple[Array, None]:
            more = partial(tile_loss, tile.rows, tile.weights)
            return lax.cond(tile.fold == fold, lambda: total + more(), lambda: total), None

        return lax.scan(add, jnp.zeros_like(coefs[:, 0]), self.tiles)[0]


@pytree
class Design:
    """A linear model's data, split into folds. With an intercept, that is column zero.

    A *lane* is the training set that leaves out one fold; lane `n_folds` leaves out nothing.
    """

    data: _Grams | _Rows
    center: Float[Array, " p"]
    """What was subtracted from each column."""
    shift: Float[Array, ""]
    """What was subtracted from the response."""
    null: Float[Array, " p"]
    """The coefficients of the intercept alone, ignoring any offset."""
    fold_weights: Float[Array, " folds"]
    lanes: _Lane

    @property
    def n_folds(self) -> int:
        return len(self.fold_weights)

    @property
    def largest_support(self) -> int | None:
        """A working set with room for any lasso on these rows."""
        return None if isinstance(self.data, _Grams) else largest_dense(len(self.data.y))

    @jax.jit
    def lane(self, lane: ArrayLike) -> _Lane:
        return _Lane(*(part[lane] for part in self.lanes))

    def training(self, lane: ArrayLike) -> Loss:
        """Return the weighted mean loss of a lane, in the solver's coefficients."""
        return self.data.training(self.lane(lane))

    @jax.jit
    def held_out(self, fold: ArrayLike, coefs: Float[Array, "m p"]) -> Float[Array, " m"]:
        """Return the weighted sum of a fold's losses, for coefficients solved in its lane."""
        return self.data.held_out(jnp.asarray(fold), coefs * self.lanes.scale[fold])


def _center(X: Array, weights: Array) -> Array:
    """Return about the columns' means, and exactly the value of a constant column."""
    mean, example = dot(weights, X), X[jnp.argmax(weights)]
    same = jnp.abs(mean - example) <= epsilon(X) ** 0.5 * jnp.abs(example)
    return lax.stop_gradient(jnp.where(same, example, mean))


def _prefers_grams(n_rows: int, n_columns: int, n_folds: int) -> bool:
    fits_in_memory = n_folds * n_columns**2 <= max(n_rows * n_columns, 2**22)
    return n_columns <= max(384, min(n_rows // 4, 2048)) and fits_in_memory


@partial(jax.jit, static_argnames=("family", "n_folds", "intercept", "standardize"))
def make_design(
    X: Float[ArrayLike, "n p"],
    y: Float[ArrayLike, " n"],
    *,
    family: str = "gaussian",
    weights: Float[ArrayLike, " n"] | None = None,
    offset: Float[ArrayLike, " n"] | None = None,
    folds: Int[ArrayLike, " n"] | None = None,
    n_folds: int = 1,
    intercept: bool = True,
    standardize: bool = False,
) -> Design:
    """Prepare the losses of a linear model. `folds` numbers each row's fold from zero.

    `standardize` gives each column a weighted variance of one in every lane; with no intercept,
    a weighted mean square of one.
    """
    dtype, kind = floats(X, y), family_named(family)
    X, y = jnp.asarray(X, dtype), jnp.asarray(y, dtype)
    if X.ndim != 2 or y.shape != X.shape[:1]:
        raise ValueError(f"X must be n by p and y of length n; got {X.shape} and {y.shape}.")
    weights = jnp.full_like(y, 1 if weights is None else weights)
    weights = jnp.where(weights < 0, jnp.nan, weights) / jnp.sum(weights)
    offset = jnp.full_like(y, 0 if offset is None else offset)
    folds = jnp.full_like(y, 0 if folds is None else folds, jnp.int32)

    # XLA would otherwise spend seconds working through constants at compile time.
    weights, folds = lax.optimization_barrier((weights, folds))

    center = _center(X, weights) if intercept else jnp.zeros_like(X[0])
    shift = jnp.zeros((), dtype)
    if kind.quadratic:
        if intercept:
            shift = _center((y - offset)[:, None], weights)[0]
        y, offset = y - offset - shift, jnp.zeros_like(y)

    def centered(rows: Array) -> Array:
        return jnp.pad(rows - center, ((0, 0), (int(intercept), 0)), constant_values=1)

    member = (folds[:, None] == jnp.arange(n_folds)).astype(dtype)
    n_columns = X.shape[1] + intercept
    if kind.quadratic and _prefers_grams(len(y), n_columns, n_folds):

        def add_tile(grams: Array, tile: _Tiles) -> tuple[Array, None]:
            block = jnp.column_stack([centered(X[tile.rows]), y[tile.rows]])
            gram = grams[tile.fold] + dot(block.T * tile.weights, block)
            return lax.dynamic_update_index_in_dim(grams, gram, tile.fold, 0), None

        empty = jnp.zeros((n_folds, n_columns + 1, n_columns + 1), dtype)
        grams = lax.scan(add_tile, empty, _tiles(folds, n_folds, weights))[0]
        data = _Grams(grams, dot((weights > 0).astype(dtype), member))
        sums, squares = grams[:, 0, :-1], jnp.diagonal(grams, axis1=1, axis2=2)[:, :-1]
    else:
        columns = lax.optimization_barrier(centered(X).T)
        tiles = _tiles(folds, n_folds, weights) if n_folds > 1 else None
        data = _Rows(columns, y, weights, offset, folds, tiles, kind)
        by_fold = member * weights[:, None]
        sums = dot(columns, by_fold).T
        # In batches, so that the squared design is never held whole.
        squares = lax.map(
            lambda column: dot(jnp.square(column), by_fold), columns, batch_size=1 + 2**18 // len(y)
        ).T

    fold_weights = dot(weights, member)
    kept = 1 - jnp.eye(n_folds + 1, n_folds, dtype=dtype)
    shares = divide(kept, dot(kept, fold_weights)[:, None])
    is_intercept = (jnp.arange(n_columns) == 0) & intercept
    means = jnp.where(is_intercept, 0, dot(shares, sums)) if intercept else 0
    mean_squares = dot(shares, squares)
    scales = inverse_spread(mean_squares, means)
    if not standardize:
        scales = (scales != 0).astype(dtype)
    null = jnp.where(is_intercept, kind.link(dot(weights, y)), 0)
    center = jnp.pad(center, (int(intercept), 0))
    lanes = _Lane(shares, scales, scales * root(mean_squares))
    return Design(data, center, shift, null, fold_weights, lanes)
