"""Penalised GLS, reduced to ordinary least squares on one row per subject."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxite.core.linear.design import Design, make_design
from jaxite.core.linear.standardize import standardize
from jaxite.core.mixed.covariance import Covariance, Whitener
from jaxite.core.mixed.layout import Layout
from jaxite.core.objectives.penalties import ElasticNet
from jaxite.core.runtime import deferred
from jaxite.core.runtime.deferred import Deferred, beside, by_rows, materialize, product
from jaxite.core.runtime.hardware import pin
from jaxite.core.runtime.numerics import (
    crossed,
    dot,
    epsilon,
    floats,
    gram_rows,
    safe_divide,
    safe_sqrt,
)
from jaxite.core.runtime.status import Status
from jaxite.core.solver.path import MAX_STEPS, Inner, Solver, solve_path
from jaxite.core.solver.problem import Solution


class Columns(NamedTuple):
    """A design in parts, so that covariates are never repeated for each of a subject's rows.

    Coefficients list the parts in this order.

    Attributes:
        by_row: Columns with an entry for each row.
        by_subject: Columns with an entry for each subject.
        slopes, time: More columns by subject, and each row's time, which multiplies them.

    Example:
        >>> columns = Columns(jnp.array([[0.0], [1.0], [0.0]]), jnp.array([[5.0], [7.0]]))
        >>> columns.dense(Layout.of(subject=[0, 0, 1])).tolist()
        [[0.0, 5.0], [1.0, 5.0], [0.0, 7.0]]
    """

    by_row: Float[Array, "rows q"]
    by_subject: Float[Array, "subjects p"] | Deferred
    slopes: Float[Array, "subjects r"] | Deferred | None = None
    time: Float[Array, " rows"] | None = None

    @property
    def widths(self) -> list[int]:
        """The number of columns in each part."""
        return [0 if part is None else part.shape[1] for part in self[:3]]

    def join(self, other: "Columns") -> Columns:
        pairs = zip(self[:3], other[:3], strict=True)
        present = [[part for part in pair if part is not None] for pair in pairs]
        joined: list[Any] = [beside(*parts) if parts else None for parts in present]
        return Columns(*joined, time=other.time if self.time is None else self.time)

    def times(self, layout: Layout, coef: Float[Array, "terms ..."]) -> Float[Array, "rows ..."]:
        """Return `dense(layout) @ coef`, without making that matrix."""
        by_row, by_subject, slopes = jnp.split(coef, np.cumsum(self.widths[:2]))
        total = dot(self.by_row, by_row) + product(self.by_subject, by_subject)[layout.subject]
        if self.slopes is None or self.time is None:
            return total
        return total + (product(self.slopes, slopes)[layout.subject].T * self.time).T

    def dense(self, layout: Layout) -> Float[Array, "rows terms"]:
        """Return the whole matrix, of rows by terms."""
        parts = [self.by_row, materialize(self.by_subject)[layout.subject]]
        if self.slopes is not None and self.time is not None:
            parts.append((materialize(self.slopes)[layout.subject].T * self.time).T)
        return jnp.concatenate(parts, axis=1)


def _subject_rows(
    y: Array, columns: Columns, whitener: Whitener
) -> tuple[list[tuple[Any, Array]], Array]:
    """Return a row of whitened means for each subject, one of trends if needed, and what is left.

    Rows come as a pair of the columns and `y`. What is left involves only `by_row` and, last, `y`.
    """
    layout, by_subject, slopes = whitener.layout, columns.by_subject, columns.slopes
    dtype = whitener.sd.dtype
    means, within = whitener.split(jnp.column_stack([columns.by_row, y]).astype(dtype))
    mean_y = whitener.between(means[:, -1:])
    if slopes is None or columns.time is None:
        return [(whitener.between(beside(means[:, :-1], by_subject)), mean_y)], within
    mean_time, elapsed = whitener.split(jnp.asarray(columns.time, dtype)[:, None])
    squares = layout.sum_by_subject(jnp.square(elapsed))
    length = safe_sqrt(jnp.where(squares > epsilon(squares) * jnp.square(mean_time), squares, 0))
    direction = elapsed * safe_divide(1, length)[layout.subject]
    trends = layout.sum_by_subject(direction * within)
    levels = beside(means[:, :-1], by_subject, by_rows(jnp.multiply, slopes, mean_time))
    level_only = by_rows(jnp.zeros_like, by_subject)
    moves = beside(trends[:, :-1], level_only, by_rows(jnp.multiply, slopes, length))
    parts = [(whitener.between(levels), mean_y), (moves, trends[:, -1:])]
    return parts, within - direction * trends[layout.subject]


def _compress(within: Array, weights: Array, folds: Array, n_folds: int) -> Array:
    """Replace each fold's rows by a few with the same weighted cross-products."""

    def sums(rows: Array, marks: Array) -> Array:
        by_fold = marks[:, :1] * (marks[:, 1:] == jnp.arange(n_folds))
        return dot(crossed(by_fold, rows).T, rows).reshape(n_folds, rows.shape[1], -1)

    marks = jnp.column_stack([weights, folds])
    return gram_rows(deferred.by_tile(sums, deferred.defer_if_large(within), marks).sum(axis=0))


@partial(jax.jit, static_argnames=("n_folds", "standardize"))
def gls_design(
    y: Float[Array, " rows"],
    columns: Columns,
    layout: Layout,
    covariance: Covariance,
    weights: Float[Array, " blocks"] | None = None,
    folds: Int[Array, " blocks"] | None = None,
    n_folds: int = 1,
    standardize: bool = False,
) -> Design:
    """Prepare `gls_loss(y - columns.times(layout, coef), ...)` for the solver.

    The loss splits into one row of whitened means per subject, and a part within subjects that
    involves only `y` and `by_row`. That part becomes a few more rows in each fold.

    Args:
        y, columns, layout, covariance, weights: As for `gls`.
        folds, n_folds: Each block's fold from zero, and their number.
        standardize: Give each whitened column a norm of one in every training set.

    Returns:
        A `Design` with no intercept.

    Example:
        >>> layout = Layout.of(subject=[0, 0, 1])
        >>> columns = Columns(by_row=jnp.zeros((3, 0)), by_subject=jnp.ones((2, 1)))
        >>> y = jnp.array([0.0, 0.0, 7.0])
        >>> loss = gls_design(y, columns, layout, Covariance(subject=0.5), None).training(1)
        >>> round(float(loss(jnp.array([3.0]))), 3)
        7.0
    """
    dtype = floats(y, *jax.tree.leaves(columns))
    weights = jnp.full(layout.n_blocks, 1 if weights is None else weights, dtype)
    folds = jnp.full(layout.n_blocks, 0 if folds is None else folds, jnp.int32)
    weights, folds = pin(weights), pin(folds)
    parts, within = _subject_rows(y, columns, Whitener.of(covariance, layout, dtype))

    size = within.shape[1]
    extra = _compress(within, layout.to_rows(weights), layout.to_rows(folds), n_folds)
    extra_folds = jnp.repeat(jnp.arange(n_folds), size)
    extra = extra.reshape(-1, size)
    extra = jnp.pad(extra[:, :-1], ((0, 0), (0, sum(columns.widths[1:])))), extra[:, -1:]

    # Each block gives half its weight to its subjects and half to its fold's extra rows, so that
    # every training set's loss is a mean over blocks. The rows are scaled to make up for it.
    rows_each = jnp.full(layout.n_subjects, len(parts), dtype)
    members = layout.to_subjects(layout.sum_by_block(rows_each))
    extra_weights = jax.ops.segment_sum(weights, folds, n_folds)[extra_folds] / size
    scales = [jnp.sqrt(2 * members)] * len(parts) + [safe_sqrt(safe_divide(2, extra_weights))]
    pieces = list(zip([*parts, extra], scales, strict=True))
    X = deferred.above([by_rows(jnp.multiply, rows, scale[:, None]) for (rows, _), scale in pieces])
    response = jnp.concatenate([values * scale[:, None] for (_, values), scale in pieces])
    return make_design(
        X,
        response[:, 0],
        weights=jnp.hstack([layout.to_subjects(weights) / members] * len(parts) + [extra_weights]),
        folds=jnp.hstack([layout.to_subjects(folds)] * len(parts) + [extra_folds]),
        n_folds=n_folds,
        intercept=False,
        standardize=standardize,
    )


def solve_gls(
    y: Array,
    columns: Columns,
    layout: Layout,
    covariance: Covariance,
    weights: Array | None,
    solver: Solver,
    penalty: ArrayLike = 0.0,
    l1_ratio: ArrayLike = 1.0,
) -> Solution:
    """`gls`, for columns that are centred already."""
    design = gls_design(y, columns, layout, covariance, weights)
    loss = design.training(design.n_folds)
    path = solve_path(loss, ElasticNet(l1_ratio), jnp.ones(1), penalty, solver=solver)
    return Solution(*(part[0] for part in path))


def _moments(columns: Array, weights: Array) -> Float[Array, "2 p"]:
    """Return each column's mean, and its variance over its mean square."""
    means, scales = standardize(columns, weights)[1:]
    return jnp.stack([means, jnp.where(scales == 0, 0, 1 / (1 + jnp.square(means * scales)))])


def gls(
    y: Float[Array, " rows"],
    columns: Columns,
    layout: Layout,
    covariance: Covariance = Covariance(),
    weights: Float[Array, " blocks"] | None = None,
    penalty: Float[ArrayLike, "*p"] = 0.0,
    l1_ratio: ArrayLike = 1.0,
    *,
    tol: ArrayLike | None = None,
    max_steps: ArrayLike = MAX_STEPS,
    max_working_set: int | None = None,
    inner: Inner = "auto",
) -> Solution:
    """Minimise `gls_loss` plus an elastic net. For an intercept, include a column of ones.

    With no such column, or a penalised one, a column whose variation is lost beside its mean, as a
    calendar year's is in float32, gives the status `UNDETERMINED`.

    Args:
        y: The outcome, by row.
        columns: The design, as `Columns`.
        layout, covariance, weights: As for `gls_loss`.
        penalty, l1_ratio: As for `elastic_net`.
        tol, max_steps, max_working_set, inner: As for `Solver`.

    Returns:
        A `Solution`, with its coefficients in the order of `columns`.

    Example:
        >>> layout = Layout.of(subject=[0, 0, 1])
        >>> columns = Columns(by_row=jnp.zeros((3, 0)), by_subject=jnp.ones((2, 1)))
        >>> fit = gls(jnp.array([0.0, 0.0, 7.0]), columns, layout, Covariance(subject=0.5))
        >>> round(float(fit.coef[0]), 4)
        3.0
    """
    dtype = floats(y, *jax.tree.leaves(columns))
    by_row, by_subject = (jnp.asarray(materialize(part), dtype) for part in columns[:2])
    counts = jnp.full(layout.n_blocks, 1 if weights is None else weights, dtype)
    time = jnp.zeros(len(y), dtype) if columns.time is None else columns.time
    rows = _moments(jnp.column_stack([y, time, by_row]).astype(dtype), layout.to_rows(counts))
    subjects = _moments(by_subject, layout.to_subjects(counts))
    means, variation = lax.stop_gradient(jnp.hstack([rows, subjects]))
    # Far from zero, a column's cross-products lose its variation. A free intercept lets it move.
    free = jnp.broadcast_to(jnp.equal(penalty, 0), sum(columns.widths))[: len(means) - 2]
    constant = free & (variation[2:] == 0) & (means[2:] != 0)
    intercept, movable = jnp.argmax(constant), constant.any()
    shifts = (movable * means).at[1].set(0).at[2 + intercept].set(0)
    of_y, _, of_rows, of_subjects = jnp.split(shifts, [1, 2, 2 + by_row.shape[1]])
    moved = columns._replace(by_row=by_row - of_rows, by_subject=by_subject - of_subjects)
    solver = Solver(tol, max_steps, max_working_set, inner)
    fit = solve_gls(y - of_y, moved, layout, covariance, weights, solver, penalty, l1_ratio)
    displaced = of_y[0] - dot(shifts[2:], fit.coef[: len(shifts) - 2])
    coef = fit.coef.at[intercept].add(safe_divide(displaced, means[2 + intercept]))
    lost = ((shifts == 0) & (variation > 0) & (variation < 1000 * epsilon(means)))[1:].any()
    status = jnp.maximum(fit.status, lost * Status.UNDETERMINED).astype(fit.status.dtype)
    return fit._replace(coef=coef, status=status)
