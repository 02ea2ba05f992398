"""The marginal likelihood of ridge penalties, and the penalties that maximise it."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxite.core.adaptive.codata import CoData
from jaxite.core.adaptive.ridge import Dual, Primal, Ridge
from jaxite.core.linear.columns import center_or_zero
from jaxite.core.linear.folded import grams_by_fold, make_tiles
from jaxite.core.objectives.families import as_family
from jaxite.core.objectives.family import Family
from jaxite.core.runtime.hardware import pin
from jaxite.core.runtime.numerics import dot, floats, gram_rows
from jaxite.core.runtime.pytrees import pytree
from jaxite.core.runtime.status import Status
from jaxite.core.solver.minimize import Minimum, Objective, minimize

# The precision of a normal prior on each of the co-data's parameters.
AUTO_SHRINKAGE = 0.25
# The common log penalty's prior, around a predictor of variance one.
LEVEL_SD = 3.0
# Beyond this distance from that centre, a log penalty meets a wall.
WALL = 20.0
# Up to this many values, a weighted copy of the columns is quicker than tiles of them.
MOST_UNTILED = 2**22
# A slope of the log likelihood that is far inside its sampling error.
FOLD_SLOPE_TOL = 0.03


def log_marginal_likelihood(
    log_ridge_penalties: Float[ArrayLike, " groups"],
    kernels: Float[ArrayLike, "groups n n"],
    y: Float[ArrayLike, "n ..."],
    family: str | Family = "gaussian",
    weights: Float[ArrayLike, " n"] | None = None,
    unpenalized: Float[ArrayLike, "n u"] | None = None,
    noise_variance: ArrayLike | None = None,
) -> Float[Array, ""]:
    """Approximate the log marginal likelihood of group ridge penalties, by Laplace's method.

    With `K = sum(kernels / ridge_penalties)`, the mode `eta` and the loss's Hessian `W`, it is::

        loglik(eta) - eta' K⁻¹ eta / 2 - log det(I + W K) / 2

    with an intercept and the `unpenalized` columns at their mode. For a Gaussian response it is
    exact, with covariance `noise_variance (I + K)`.

    Args:
        log_ridge_penalties: One for each group.
        kernels: `X_g X_g'` for each group's columns `X_g`.
        y, family: As for `elastic_net`.
        weights: Frequencies. Give a bootstrap draw's units one each: copies look free of noise.
        unpenalized: Columns that get no penalty.
        noise_variance: Of a Gaussian response. By default it is estimated, and the unpenalised
            terms are integrated out (REML), without which p > n has no maximum.

    Returns:
        A scalar, differentiable in the penalties; NaN if the mode was not found.

    Example:
        >>> kernels, y = jnp.ones((1, 1, 1)), jnp.ones(1)
        >>> value = log_marginal_likelihood(jnp.zeros(1), kernels, y, noise_variance=0.5)
        >>> round(float(value), 4)  # A normal density of variance one, at its mean.
        -0.9189

    References:
        Van Nee, van de Brug and van de Wiel (2021), *Fast marginal likelihood estimation of
        penalties for group-adaptive elastic net*, arXiv:2101.03875.
    """
    given = log_ridge_penalties, kernels, y, as_family(family), weights, unpenalized, noise_variance
    return _log_marginal_likelihood(*given)


@jax.jit
def _log_marginal_likelihood(
    log_penalties: Any, kernels: Any, y: Any, kind: Family, weights: Any, free: Any, noise: Any
) -> Array:
    dtype = floats(kernels, y)
    kernels = jnp.asarray(kernels, dtype)
    variances = jnp.exp(-jnp.asarray(log_penalties, dtype))
    ones = jnp.ones(kernels.shape[-1], dtype)
    terms = [ones * kind.sums_over_rows, *([] if free is None else [free])]
    space = Dual(_combine(variances, kernels), jnp.column_stack(terms).astype(dtype))
    weights = jnp.full_like(ones, 1 if weights is None else weights)
    response: Any = kind.prepare(jnp.asarray(y, dtype))
    # Means are nearly collinear with the intercept, which float32 could not tell apart from them.
    if kind.quadratic:
        response -= center_or_zero(response[:, None], weights, True)
    ridge = Ridge(space.centered(weights), response, weights, 0 * ones, jnp.sum(weights), kind)
    return ridge.laplace_at(ridge.mode(ridge.origin()), noise, space).log_likelihood


def _combine(variances: Array, kernels: Array) -> Array:
    return jnp.tensordot(variances, kernels, 1, precision=lax.Precision.HIGHEST)


@pytree
class RidgeData:
    """Everything the marginal likelihood depends on. Column zero is the intercept's."""

    columns: Float[Array, "p n"]
    scale: Float[Array, " p"]
    """Standardises the columns; zero for a constant one."""
    unpenalized: Int[Array, " u"]
    """Places among the columns, the intercept's first."""
    codata: CoData
    y: Any
    weights: Float[Array, " n"]
    offset: Float[Array, " n"]
    rows: Float[Array, ""]
    noise_variance: Float[Array, ""] | None
    shrinkage: Float[Array, ""]
    family: Family
    kernels: Float[Array, "cells n n"] | None = None

    @property
    def wide(self) -> bool:
        return len(self.columns) > self.columns.shape[1] + 1

    @property
    def free(self) -> Array:
        return jnp.zeros(len(self.scale), bool).at[self.unpenalized].set(True)

    @property
    def center(self) -> Array:
        """The log ridge penalty at which the predictor has variance one."""
        count = jnp.sum((self.scale != 0) & ~self.free)
        return jnp.log(jnp.maximum(count, 1).astype(self.scale.dtype))

    def by_column(self, values: Float[Array, " cells"]) -> Float[Array, " p"]:
        """Give each column its cell's value, with zero for the unpenalised."""
        return jnp.where(self.free, 0, jnp.pad(values[self.codata.cell], (1, 0)))

    def _kernels(self, variances: Array, cell: Array, n_cells: int) -> Array:
        """Classes have the same features and variances, so the first's kernel serves for all."""
        blocks, (n_columns, n_rows) = self.family.blocks(self.y), self.columns.shape
        width, height = 1 + (n_columns - 1) // blocks, n_rows // blocks
        columns, weights = self.columns[:width, :height], (variances * self.scale**2)[:width]
        if n_cells == 1 and columns.size <= MOST_UNTILED:
            kernels = dot(columns.T, columns * weights[:, None])[None]
        else:
            tiles = make_tiles(pin(cell[:width]), n_cells, weights)
            kernels = grams_by_fold(lambda places: columns[places], tiles, n_cells)
        return kernels if blocks == 1 else jnp.kron(jnp.eye(blocks, dtype=kernels.dtype), kernels)

    def with_kernels(self) -> RidgeData:
        """Keep a kernel for each cell, where that is small beside the data."""
        (n_columns, n_rows), n_cells = self.columns.shape, self.codata.n_cells
        if self.wide and n_cells * n_rows <= max(n_columns // 4, 2**20 // n_rows, n_rows):
            return replace(self, kernels=self._cell_kernels())
        return self

    @jax.jit
    def _cell_kernels(self) -> Array:
        ones = jnp.ones(self.codata.n_cells, self.scale.dtype)
        cell = jnp.pad(self.codata.cell, (1, 0))
        return self._kernels(self.by_column(ones), cell, self.codata.n_cells)

    @jax.jit
    def penalized(self) -> Float[Array, " p"]:
        return (~self.free).astype(self.scale.dtype)

    @jax.jit
    def neutral(self) -> Array:
        """Return parameters that treat all features alike."""
        return jnp.zeros(self.codata.n_parameters, self.scale.dtype).at[0].set(self.center)

    def compressed(self) -> RidgeData:
        """Replace many rows of least squares by a few with the same cross-products."""
        if not self.family.quadratic or self.columns.shape[1] <= 2 * len(self.columns):
            return self
        stacked = jnp.vstack([self.columns, self.y - self.offset])
        rows = gram_rows(dot(stacked * self.weights, stacked.T))
        ones = jnp.ones_like(rows[0])
        return replace(self, columns=rows[:, :-1].T, y=rows[:, -1], weights=ones, offset=0 * ones)

    def ridge(self, log_penalties: Float[Array, " cells"]) -> Ridge:
        variances = jnp.exp(-log_penalties)
        if not self.wide:
            by_column = jnp.where(self.free, 1, self.by_column(variances))
            space = Primal(self.columns, self.scale, by_column, self.free)
        else:
            if self.kernels is None:
                one_cell = jnp.zeros(len(self.scale), jnp.int32)
                kernel = self._kernels(self.by_column(variances), one_cell, 1)[0]
            else:
                kernel = _combine(variances, self.kernels)
            space = Dual(kernel, self.columns[self.unpenalized].T * self.scale[self.unpenalized])
        return Ridge(space, self.y, self.weights, self.offset, self.rows, self.family)

    def hyperprior(self, parameters: Array) -> Array:
        """Return the negative log prior of the parameters, which is flat with no shrinkage."""
        deviations = parameters.at[0].add(-self.center)
        level = jnp.where(self.shrinkage > 0, deviations[0] / LEVEL_SD, 0) ** 2
        beyond = jnp.maximum(jnp.abs(deviations) - WALL, 0)
        return (level + self.shrinkage * jnp.sum(deviations[1:] ** 2) + dot(beyond, beyond)) / 2

    def coef(self, log_penalties: Array, mode: Array) -> Float[Array, " p"]:
        """Return the standardised ridge coefficients that a mode stands for."""
        variances = self.by_column(jnp.exp(-log_penalties))
        if not self.wide:
            return jnp.where(self.free, 1, variances) * mode
        split = len(self.unpenalized)
        penalised = variances * self.scale * dot(self.columns, mode[split:])
        return penalised.at[self.unpenalized].add(mode[:split])


class Evidence(NamedTuple):
    parameters: Float[Array, " parameters"]
    log_likelihood: Float[Array, ""]
    noise_variance: Float[Array, ""]
    ridge_coef: Float[Array, " p"]
    status: Int[Array, ""]


def _objective(parameters: Array, data: RidgeData, mode: Array) -> tuple[Array, Array]:
    fit = data.ridge(data.codata.log_ridge_penalties(parameters)).laplace(mode, data.noise_variance)
    return data.hyperprior(parameters) - fit.log_likelihood, lax.stop_gradient(fit.mode)


@partial(jax.jit, static_argnames="objective")
def search(
    data: RidgeData, start: Array, kept: Array, tol: ArrayLike, objective: Objective = _objective
) -> Minimum:
    """Maximise the marginal likelihood of the `kept` rows, times the hyperprior."""
    weights = jnp.where(kept, data.weights, 0)
    data = replace(data, weights=weights, rows=jnp.sum(weights)).compressed()
    origin = data.ridge(data.codata.log_ridge_penalties(start)).origin()
    return minimize(objective, start, data, lax.stop_gradient(origin), tol)


@jax.jit
def evidence_at(data: RidgeData, found: Minimum, weights: Array) -> Evidence:
    """Evaluate these parameters, and fit their ridge with the rows' own `weights`."""
    log_penalties = data.codata.log_ridge_penalties(found.parameters)
    start = lax.stop_gradient(found.warm_start)
    ridge, weights = data.ridge(log_penalties), weights * data.rows / jnp.sum(weights)
    if data.family.quadratic:
        counted = data.compressed().ridge(log_penalties)
        mode, weighted = counted.mode(start), replace(ridge, weights=weights).mode(start)
    else:  # One loop, so that Newton's method compiles once.
        counted, both = ridge, jnp.stack([data.weights, weights])
        mode, weighted = lax.map(lambda each: replace(ridge, weights=each).mode(start), both)
    fit, coef = counted.laplace_at(mode, data.noise_variance), data.coef(log_penalties, weighted)
    # Newton's method gives NaN where it runs out of steps.
    reached = jnp.isfinite(fit.log_likelihood) & jnp.isfinite(coef).all()
    status = jnp.maximum(found.status, jnp.where(reached, 0, Status.STEP_LIMIT).astype(jnp.int32))
    return Evidence(found.parameters, fit.log_likelihood, fit.noise_variance, coef, status)
