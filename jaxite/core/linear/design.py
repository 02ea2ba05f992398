"""From data and weights to the solver's loss, for all rows or for all but one fold."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxite.core.linear import columns
from jaxite.core.linear.folded import (
    FoldedGrams,
    FoldedRows,
    TrainingSet,
    grams_by_fold,
    make_tiles,
)
from jaxite.core.objectives.families import as_family
from jaxite.core.objectives.family import Family
from jaxite.core.objectives.losses import Loss
from jaxite.core.runtime.deferred import TILE_ROWS, Deferred, materialize
from jaxite.core.runtime.forking import refuse_if_forked
from jaxite.core.runtime.hardware import pin, shares_host_memory
from jaxite.core.runtime.numerics import (
    dot,
    floats,
    inverse_sd,
    rounding_error,
    safe_divide,
    safe_sqrt,
)
from jaxite.core.runtime.probe import is_traced
from jaxite.core.runtime.pytrees import pytree, static
from jaxite.core.solver.model import largest_dense

# With few rows, scoring a fold on its own is worth its code and memory for this many values.
FEWEST_TILED, MOST_TILED = 2**19, 2**24


@pytree
class Design:
    """A linear model's data, split into folds: what `make_design` and `gls_design` return.

    With an intercept, that is column zero. A training set goes by the number of the fold that it
    leaves out; `n_folds` leaves out none.

    Attributes:
        data: Each fold's Gram matrix, or the centred columns.
        center, shift: What was subtracted from each column of the data, and from the response.
        null: About the coefficients of the intercept alone.
        fold_weights: Each fold's share of the weight.
        training_sets: Each one's weights on the folds, and its columns' scales and norms.
        intercept: Whether there is one.

    Example:
        >>> X = jnp.array([[-1.0], [1.0], [-1.0], [1.0]])
        >>> y = 2 * X[:, 0]
        >>> design = make_design(X, y)
        >>> coef, intercept = design.in_data_units(jnp.array([0.5, 2.0]))
        >>> coef.tolist(), float(intercept)
        ([2.0], 0.5)
    """

    data: FoldedGrams | FoldedRows
    center: Float[Array, " p"]
    shift: Float[Array, ""]
    null: Float[Array, " p"]
    fold_weights: Float[Array, " folds"]
    training_sets: TrainingSet
    intercept: bool = static()

    @property
    def n_folds(self) -> int:
        return len(self.fold_weights)

    @property
    def largest_support(self) -> int | None:
        """A working set with room for any lasso on these rows."""
        return None if isinstance(self.data, FoldedGrams) else largest_dense(len(self.data.y))

    @jax.jit
    def training_set(self, fold: ArrayLike) -> TrainingSet:
        return TrainingSet(*(part[fold] for part in self.training_sets))

    def training(self, fold: ArrayLike) -> Loss:
        """Return the weighted mean loss of all other folds, in the solver's coefficients."""
        return self.data.training(self.training_set(fold))

    @jax.jit
    def held_out(self, fold: ArrayLike, coefs: Float[Array, "m p"]) -> Float[Array, " m"]:
        """Return the weighted sum of a fold's losses, for coefficients solved without it."""
        fold = jnp.minimum(fold, self.n_folds - 1)
        return self.data.held_out(fold, coefs * self.training_sets.scale[fold])

    def in_data_units(self, coefs: Float[Array, "*m p"]) -> tuple[Array, Array]:
        """Return the coefficients and the intercept of a fit on all folds."""
        own = coefs * self.training_sets.scale[-1]
        if not self.intercept:
            return own, jnp.zeros_like(own[..., 0])
        return own[..., 1:], self.shift + own[..., 0] - dot(own[..., 1:], self.center)

    def columns_of(self, X: Float[ArrayLike, "n p"]) -> Float[Array, "p n"]:
        """Return the centred columns as rows, given the matrix that the design was made from."""
        if isinstance(self.data, FoldedRows):
            return self.data.columns
        return columns.transposed(X, self.center, self.intercept)


def _prefers_grams(n_rows: int, n_columns: int, n_folds: int) -> bool:
    fits_in_memory = n_folds * n_columns**2 <= max(n_rows * n_columns, 2**24)
    return n_columns <= max(384, min(n_rows // 4, 2048)) and fits_in_memory


class _Form(NamedTuple):
    n_folds: int
    intercept: bool
    standardize: bool
    grams: bool
    dtype: Any


@partial(jax.jit, static_argnames="form")
def _by_row(
    y: Any, weights: Any, offset: Any, folds: Any, family: Family, form: _Form
) -> tuple[Any, ...]:
    """Return the same four as the losses take them, and what was subtracted from `y`."""
    n_folds, intercept, _, _, dtype = form
    ones = jnp.ones(len(y), dtype)
    weights = jnp.full_like(ones, 1 if weights is None else weights)
    weights = jnp.where(weights < 0, jnp.nan, weights) / jnp.sum(weights)
    offset = jnp.full_like(ones, 0 if offset is None else offset)
    folds = jnp.full_like(ones, 0 if folds is None else folds, jnp.int32)
    weights = jnp.where((folds < 0) | (folds >= n_folds), jnp.nan, weights)
    # XLA would otherwise spend seconds working through constants at compile time.
    weights, folds = pin(weights), pin(folds)
    y, shift = family.prepare(y.astype(dtype)), jnp.zeros((), dtype)
    if family.quadratic:
        shift = columns.center_or_zero((y - offset)[:, None], weights, intercept)[0]
        y, offset = y - offset - shift, 0 * ones
    return y, weights, offset, folds, shift


@partial(jax.jit, static_argnames="form")
def _grams_on_device(
    X: Any, y: Array, weights: Array, folds: Array, form: _Form
) -> tuple[Array, Array]:
    center = jnp.zeros(X.shape[1], form.dtype)
    if form.intercept:
        center = columns.center_or_zero(X.astype(form.dtype), weights, True)

    def tile_of(rows: Array) -> Array:
        return jnp.column_stack([columns.centered(X[rows], center, form.intercept), y[rows]])

    return grams_by_fold(tile_of, make_tiles(folds, form.n_folds, weights), form.n_folds), center


@partial(jax.jit, static_argnames="form")
def _summarize(
    source: Any, center: Any, by_row: tuple[Any, ...], family: Family, form: _Form
) -> Design:
    """Make the design from its Gram matrices or centred columns, which the caller puts in it.

    Returning those from `jit` would copy them.
    """
    n_folds, intercept, standardize, _, dtype = form
    y, weights, offset, folds, shift = by_row
    member = (folds[:, None] == jnp.arange(n_folds)).astype(dtype)
    if form.grams:
        data = FoldedGrams(source[:0], dot((weights > 0).astype(dtype), member))
        sums, squares = source[:, 0, :-1], jnp.diagonal(source, axis1=1, axis2=2)[:, :-1]
    else:
        tiled = n_folds > 1 and (len(y) > TILE_ROWS or FEWEST_TILED < source.size < MOST_TILED)
        tiles = make_tiles(folds, n_folds, weights, each=1) if tiled else None
        data = FoldedRows(source[:0], y, weights, offset, folds, tiles, family)
        by_fold = member * weights[:, None]
        sums, squares = dot(source, by_fold).T, columns.sums_of_squares(source, by_fold).T

    fold_weights = dot(weights, member)
    kept = 1 - jnp.eye(n_folds + 1, n_folds, dtype=dtype)
    shares = safe_divide(kept, dot(kept, fold_weights)[:, None])
    is_intercept = (jnp.arange(squares.shape[1]) == 0) & intercept
    means = jnp.where(is_intercept, 0, dot(shares, sums)) if intercept else 0
    mean_squares = dot(shares, squares)
    scales = inverse_sd(mean_squares, means)
    # Centring hid the size of the values, which is what their rounding errors depend on.
    rounding = rounding_error(jnp.pad(center, (int(intercept), 0)))
    scales = jnp.where(scales * rounding > 1, 0, scales)
    if not standardize:
        scales = (scales != 0).astype(dtype)
    if not family.sums_over_rows:  # Its columns are centred, but a constant has no effect.
        scales = jnp.where(is_intercept, 0, scales)
    null = jnp.where(is_intercept, family.intercept(y, weights, offset), 0)
    training_sets = TrainingSet(shares, scales, scales * safe_sqrt(mean_squares))
    return Design(data, center, shift, null, fold_weights, training_sets, intercept)


def make_design(
    X: Float[ArrayLike, "n p"] | Deferred,
    y: Float[ArrayLike, "n ..."],
    *,
    family: str | Family = "gaussian",
    weights: Float[ArrayLike, " n"] | None = None,
    offset: Float[ArrayLike, " n"] | None = None,
    folds: Int[ArrayLike, " n"] | None = None,
    n_folds: int = 1,
    intercept: bool = True,
    standardize: bool = False,
) -> Design:
    """Prepare the losses of a linear model for `solve_path`, on all rows or without a fold.

    A training set's loss is `sum(weights * loss(offset + X @ coef, y)) / sum(weights)`.

    Args:
        X, y, family, weights, offset, intercept: As for `elastic_net`.
        folds, n_folds: Each row's fold from zero, and their number.
        standardize: Give each column a weighted variance of one in every training set; with no
            intercept, a weighted mean square of one.

    Returns:
        A `Design`, whose `training(n_folds)` is the loss on all rows.

    Example:
        >>> X = jnp.array([[-1.0], [1.0], [-1.0], [1.0]])
        >>> y = 2 * X[:, 0]
        >>> loss = make_design(X, y).training(1)
        >>> float(loss(jnp.array([0.0, 1.0])))  # At an intercept of zero and a slope of one.
        0.5
    """
    refuse_if_forked()
    dtype, kind = floats(X.dtype if isinstance(X, Deferred) else X, y), as_family(family)
    shape = np.shape(X)  # pyright: ignore[reportArgumentType]
    if len(shape) != 2 or np.shape(y)[:1] != shape[:1]:
        raise ValueError(f"X must be n by p and y of length n; got {shape} and {np.shape(y)}.")
    intercept = intercept or not kind.sums_over_rows
    grams = kind.quadratic and _prefers_grams(shape[0], shape[1] + intercept, n_folds)
    form = _Form(n_folds, intercept, standardize, grams, dtype)
    X = X if grams and not intercept else materialize(X)
    by_row = y, weights, _, folds, _ = _by_row(y, weights, offset, folds, kind, form)
    shareable = isinstance(X, np.ndarray) and X.dtype == dtype and shares_host_memory()
    on_host = shareable and intercept and not is_traced(by_row)
    if grams and on_host:
        source, center = columns.grams_from_host(n_folds, *map(np.asarray, (X, y, weights, folds)))
    elif grams:
        source, center = _grams_on_device(X, y, weights, folds, form)
    elif on_host:
        source, center = columns.columns_from_host(np.asarray(X), np.asarray(weights))
    else:
        source, center = columns.columns_on_device(X, weights, dtype, intercept)
    design = _summarize(source, center, by_row, kind, form)
    return replace(design, data=replace(design.data, **{"grams" if grams else "columns": source}))
