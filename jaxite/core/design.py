"""From data and weights to the solver's loss, for all rows or for all but one fold."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxite.core.families import family_named
from jaxite.core.folded import FoldedGrams, FoldedRows, Lane, Tiles, make_tiles
from jaxite.core.losses import Loss
from jaxite.core.numerics import (
    divide,
    dot,
    epsilon,
    floats,
    inverse_spread,
    pin,
    pytree,
    root,
)
from jaxite.core.solver.model import largest_dense


@pytree
class Design:
    """A linear model's data, split into folds. With an intercept, that is column zero.

    A *lane* is the training set that leaves out one fold; lane `n_folds` leaves out nothing.
    """

    data: FoldedGrams | FoldedRows
    center: Float[Array, " p"]
    """What was subtracted from each column."""
    shift: Float[Array, ""]
    """What was subtracted from the response."""
    null: Float[Array, " p"]
    """The coefficients of the intercept alone, ignoring any offset."""
    fold_weights: Float[Array, " folds"]
    lanes: Lane

    @property
    def n_folds(self) -> int:
        return len(self.fold_weights)

    @property
    def largest_support(self) -> int | None:
        """A working set with room for any lasso on these rows."""
        return None if isinstance(self.data, FoldedGrams) else largest_dense(len(self.data.y))

    @jax.jit
    def lane(self, lane: ArrayLike) -> Lane:
        return Lane(*(part[lane] for part in self.lanes))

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
    weights, folds = pin(weights), pin(folds)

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

        def add_tile(grams: Array, tile: Tiles) -> tuple[Array, None]:
            block = jnp.column_stack([centered(X[tile.rows]), y[tile.rows]])
            gram = grams[tile.fold] + dot(block.T * tile.weights, block)
            return lax.dynamic_update_index_in_dim(grams, gram, tile.fold, 0), None

        empty = jnp.zeros((n_folds, n_columns + 1, n_columns + 1), dtype)
        grams = lax.scan(add_tile, empty, make_tiles(folds, n_folds, weights))[0]
        data = FoldedGrams(grams, dot((weights > 0).astype(dtype), member))
        sums, squares = grams[:, 0, :-1], jnp.diagonal(grams, axis1=1, axis2=2)[:, :-1]
    else:
        columns = pin(centered(X).T)
        tiles = make_tiles(folds, n_folds, weights) if n_folds > 1 else None
        data = FoldedRows(columns, y, weights, offset, folds, tiles, kind)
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
    lanes = Lane(shares, scales, scales * root(mean_squares))
    return Design(data, center, shift, null, fold_weights, lanes)
