"""Penalised GLS, reduced to ordinary least squares on one row per subject."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxite.core.design import Design, make_design
from jaxite.core.gls.covariance import Covariance, Whitener
from jaxite.core.gls.layout import Layout
from jaxite.core.numerics import divide, dot, floats, gram_rows, pin, root
from jaxite.core.penalties import ElasticNet
from jaxite.core.solver.path import Solver, solve_path
from jaxite.core.solver.problem import Solution


class Columns(NamedTuple):
    """A design in two parts, so that covariates are never repeated for each of a subject's rows.

    Coefficients list the columns of `by_row` first.
    """

    by_row: Float[Array, "rows q"]
    by_subject: Float[Array, "subjects p"]

    def times(self, layout: Layout, coef: Float[Array, "terms ..."]) -> Float[Array, "rows ..."]:
        split = self.by_row.shape[1]
        return dot(self.by_row, coef[:split]) + dot(self.by_subject, coef[split:])[layout.subject]


def _compress(within: Array, weights: Array, folds: Array, n_folds: int) -> Array:
    """Replace each fold's rows by a few with the same weighted cross-products."""
    outer = within[:, :, None] * (within * weights[:, None])[:, None, :]
    return gram_rows(jax.ops.segment_sum(outer, folds, n_folds))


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
    """
    dtype = floats(y, *columns)
    weights = jnp.full(layout.n_blocks, 1 if weights is None else weights, dtype)
    folds = jnp.full(layout.n_blocks, 0 if folds is None else folds, jnp.int32)
    weights, folds = pin(weights), pin(folds)
    whitener = Whitener.of(covariance, layout, dtype)
    means, within = whitener.split(jnp.column_stack([columns.by_row, y]).astype(dtype))
    between = whitener.between(jnp.column_stack([means[:, :-1], columns.by_subject, means[:, -1]]))

    size = within.shape[1]
    extra = _compress(within, layout.to_rows(weights), layout.to_rows(folds), n_folds)
    extra_folds = jnp.repeat(jnp.arange(n_folds), size)
    extra = extra.reshape(-1, size)
    blank = jnp.zeros((len(extra), columns.by_subject.shape[1]), dtype)
    extra = jnp.column_stack([extra[:, :-1], blank, extra[:, -1]])

    # Each block gives half its weight to its subjects and half to its fold's extra rows, so that
    # every lane's loss is a mean over blocks. The rows are scaled to make up for it.
    members = layout.to_subjects(layout.sum_by_block(jnp.ones(layout.n_subjects, dtype)))
    extra_weights = jax.ops.segment_sum(weights, folds, n_folds)[extra_folds] / size
    rows = jnp.concatenate(
        [between * jnp.sqrt(2 * members)[:, None], extra * root(divide(2, extra_weights))[:, None]]
    )
    return make_design(
        rows[:, :-1],
        rows[:, -1],
        weights=jnp.concatenate([layout.to_subjects(weights) / members, extra_weights]),
        folds=jnp.concatenate([layout.to_subjects(folds), extra_folds]),
        n_folds=n_folds,
        intercept=False,
        standardize=standardize,
    )


def gls(
    y: Float[Array, " rows"],
    columns: Columns,
    layout: Layout,
    covariance: Covariance = Covariance(),
    weights: Float[Array, " blocks"] | None = None,
    penalty: Float[ArrayLike, "*p"] = 0.0,
    l1_ratio: ArrayLike = 1.0,
    **solver: Any,
) -> Solution:
    """Minimise `gls_loss` plus an elastic net. For an intercept, include a column of ones.

    >>> layout = Layout.of(subject=[0, 0, 1])
    >>> columns = Columns(by_row=jnp.zeros((3, 0)), by_subject=jnp.ones((2, 1)))
    >>> fit = gls(jnp.array([0.0, 0.0, 7.0]), columns, layout, Covariance(subject=0.5))
    >>> round(float(fit.coef[0]), 4)
    3.0
    """
    design = gls_design(y, columns, layout, covariance, weights)
    loss = design.training(design.n_folds)
    path = solve_path(loss, ElasticNet(l1_ratio), jnp.ones(1), penalty, solver=Solver(**solver))
    return Solution(*(part[0] for part in path))
