"""The stacked net: dense and sparse fits, with co-data and without, averaged by held-out fit."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxite.core.adaptive.codata import CoData
from jaxite.core.adaptive.evidence import (
    AUTO_SHRINKAGE,
    Evidence,
    RidgeData,
    evidence_at,
)
from jaxite.core.adaptive.final_fit import GRID, with_path_tol
from jaxite.core.adaptive.matching import Scales, match
from jaxite.core.adaptive.members import WIDE_DEPTH, Members, Start, fit_members, ridge_masks
from jaxite.core.adaptive.posing import Posed, in_data_units, pose
from jaxite.core.adaptive.ridge import Primal, Ridge
from jaxite.core.adaptive.rows import Rows
from jaxite.core.adaptive.stacking import HeldOut, stacking_weights
from jaxite.core.linear.tuner import Tuner
from jaxite.core.objectives.family import Family
from jaxite.core.objectives.penalties import ElasticNet
from jaxite.core.runtime.execution import map_folds
from jaxite.core.runtime.numerics import dot, epsilon, safe_divide
from jaxite.core.runtime.status import Status
from jaxite.core.solver.minimize import Minimum
from jaxite.core.solver.path import Solver

L1_RATIO = 0.5
# The nets' optimality residual, relative to the penalty that selects nothing.
NET_TOL = 2e-3
# The search ends when its slopes promise at most this much log likelihood, all taken together.
GAIN_TOL = 0.2


class StackedFit(NamedTuple):
    """What `fit_stacked` returns.

    Attributes:
        coef, intercept: The stacked fit, in the data's units.
        ridge_coef, ridge_intercept, cells, groups: As in `GroupAdaptiveFit`, for the ridge that has
            all of the co-data. Its prior is normal, so the rates are for an `l1_ratio` of zero.
        weights: What the ridges (the first row) and the elastic nets were multiplied by, without
            the co-data (the first column) and with them.
        gains: The held-out log likelihood that a ridge gains from all sources together, and then
            from each one alone.
        noise_variance, response_scale, log_marginal_likelihood: As in `GroupAdaptiveFit`.
        status: The `Status` of the fits that the others rest on. Any other that fails is left out.

    Example:
        >>> X = np.random.default_rng(0).normal(size=(60, 11))
        >>> y = X[:, :5].sum(axis=1) + X[:, 10]
        >>> fit = fit_stacked(X[:, :10], y, CoData.of_groups(np.arange(10) >= 5))
        >>> fit.weights.shape, round(float(fit.weights.sum()))
        ((2, 2), 1)
    """

    coef: Float[Array, " p"]
    intercept: Float[Array, ""]
    ridge_coef: Float[Array, " p"]
    ridge_intercept: Float[Array, ""]
    cells: Scales
    groups: Scales
    weights: Float[Array, "2 2"]
    gains: Float[Array, " sources+1"]
    noise_variance: Float[Array, ""]
    response_scale: Float[Array, ""]
    log_marginal_likelihood: Float[Array, ""]
    status: Int[Array, ""]


def _kinds(codata: CoData) -> tuple[np.ndarray, np.ndarray]:
    """Return each member's place among a fit's four `weights`, and its prior share."""
    count = len(codata.sources)
    sizes = [1, len(ridge_masks(codata)) - 1, GRID - 1, (GRID - 1) * (count > 0)]
    kind = np.repeat(np.arange(4), sizes)
    # As in retuning, the prior is uniform in the penalty, so that small ones count for less.
    path = np.geomspace(1, WIDE_DEPTH, GRID)[1:]
    shares = np.append(np.ones(1 + sizes[1]), np.tile(path / path.sum(), 1 + (count > 0)))
    shares[2 : 1 + sizes[1]] = 0  # A ridge with one source only tells what that contributes.
    return kind, shares


def _held_out(data: RidgeData, rows: Rows, members: Members) -> tuple[HeldOut, Array]:
    """Also say which members never failed. Separation by a rare category spoils no other row."""
    failed = (members.status != Status.CONVERGED) & (members.status != Status.SEPARATED)
    usable, weights = ~failed[:, 1:].any(axis=0), rows.weights * data.rows / jnp.sum(rows.weights)
    predictors = jnp.where(weights[:, None] > 0, jnp.sum(members.held_out, axis=0), 0)
    base, directions = data.offset + predictors[:, 0], predictors[:, 1:] - predictors[:, :1]
    if data.family.quadratic:  # The best member's error stands in for the noise.
        errors = dot(weights, jnp.square((data.y - base)[:, None] - usable * directions))
        weights /= jnp.min(errors) / data.rows + epsilon(errors) ** 0.75
    return HeldOut(base, usable * directions, data.y, weights, data.family), usable


def _with_free_terms_refitted(data: RidgeData, rows: Rows, coef: Array) -> Array:
    """An average of fits on the predictor's scale no longer matches the mean response."""
    places, offset = data.unpenalized, data.offset + dot(coef * data.scale, data.columns)
    ones = jnp.ones_like(coef[places])
    space = Primal(data.columns[places], data.scale[places], ones, ones > 0)
    weights = rows.weights * data.rows / jnp.sum(rows.weights)
    step = Ridge(space, data.y, weights, offset, data.rows, data.family).mode(0 * ones)
    return coef.at[places].add(jnp.where(jnp.isfinite(step), step, 0))


@jax.jit
def _of_all_rows(found: Minimum) -> Minimum:
    return jax.tree.map(lambda each: each[-1], found)


@jax.jit
def _stack(posed: Posed, members: Members, evidence: Evidence) -> StackedFit:
    rows, design, data = posed
    (kind, shares), (held_out, usable) = _kinds(data.codata), _held_out(data, rows, members)
    shares = jnp.where(usable | ~usable.any(), shares.astype(rows.y.dtype), 0)
    weights = usable * stacking_weights(held_out, shares)
    null, others = members.coef[-1, 0], members.coef[-1, 1:]
    stacked = safe_divide(null + dot(weights, others - null), data.scale)
    both = jnp.stack([_with_free_terms_refitted(data, rows, stacked), evidence.ridge_coef])
    (coef, ridge_coef), (intercept, ridge_intercept) = in_data_units(design, rows, both)

    costs = held_out.costs(jnp.eye(len(kind), len(ridge_masks(data.codata)), dtype=rows.y.dtype))
    count = len(data.codata.sources)
    ridges = np.minimum(np.arange(count + 1) + 1, len(costs) - 1)
    matched = match(data, evidence, jnp.zeros((), rows.y.dtype), None)
    finite = jnp.where(jnp.isfinite(coef).all(), 0, Status.NOT_FINITE)
    statuses = [evidence.status, members.status[-1, 0], finite, jnp.min(members.status[-1, 1:])]
    return StackedFit(
        coef=coef,
        intercept=intercept,
        ridge_coef=ridge_coef,
        ridge_intercept=ridge_intercept,
        cells=matched.cells,
        groups=matched.groups,
        weights=jax.ops.segment_sum(weights, kind, 4).reshape(2, 2),
        gains=costs[0] - costs[ridges],
        noise_variance=evidence.noise_variance * rows.y_scale**2,
        response_scale=rows.y_scale,
        log_marginal_likelihood=evidence.log_likelihood,
        status=jnp.max(jnp.stack(statuses)).astype(jnp.int32),
    )


def fit_stacked(
    X: Float[ArrayLike, "n p"],
    y: Float[ArrayLike, "n ..."],
    codata: CoData | None = None,
    weights: Float[ArrayLike, " n"] | None = None,
    *,
    family: str | Family = "gaussian",
    unpenalized: Int[ArrayLike, " u"] | None = None,
    offset: Float[ArrayLike, " n"] | None = None,
    noise_variance: ArrayLike | None = None,
    counts: Float[ArrayLike, " n"] | None = None,
    n_folds: int = 5,
    folds: Int[ArrayLike, " n"] | None = None,
    seed: ArrayLike = 0,
    tol: float = 1.0,
) -> StackedFit:
    """Average ridges and elastic nets, with and without co-data, by their held-out likelihood.

    In each training set the marginal likelihood sets the ridge penalties, and the nets' penalty
    factors are their square roots. The fits to all rows are then added up with the weights `w`
    that maximise `loglik(held-out predictors @ w) + 4 sum(shares * log(w) - w)`. The `shares` add
    to one, and lean toward the members that do well alone.

    Args:
        X, y, codata, weights, family, unpenalized, offset: As for `fit_group_adaptive`.
        noise_variance, counts, n_folds, folds, seed: Likewise.
        tol: Multiplies the members' tolerances, which are loose enough to be fast and far inside
            their sampling error. Lower it to compare derivatives with finite differences.

    Returns:
        A `StackedFit`.

    Example:
        >>> X = np.random.default_rng(0).normal(size=(60, 11))
        >>> y = X[:, :5].sum(axis=1) + X[:, 10]
        >>> fit = fit_stacked(X[:, :10], y, CoData.of_groups(np.arange(10) >= 5))
        >>> abs(fit.coef).round().tolist()
        [1.0, 1.0, 1.0, 1.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0]

    References:
        Breiman (1996), *Stacked regressions*, Machine Learning 24.
    """
    # Sources add, so this keeps the prior on their sum the same however many there are.
    shrinkage = AUTO_SHRINKAGE * max(len(codata.sources) if codata else 1, 1)
    posed = rows, design, data = pose(
        X,
        y,
        codata,
        weights,
        family=family,
        shrinkage=shrinkage,
        unpenalized=unpenalized,
        offset=offset,
        noise_variance=noise_variance,
        counts=counts,
        n_folds=n_folds,
        folds=folds,
        seed=seed,
    )
    ratio: Any = np.asarray(L1_RATIO, rows.y.dtype)
    tuner = Tuner(design, ElasticNet(ratio), data.penalized(), Solver(), design.null)
    tuner = with_path_tol(tuner, tol * NET_TOL)
    if unpenalized is not None or offset is not None:
        tuner, _ = tuner.with_free_terms_fitted(GRID)
    slope_tol = tol * (2 * GAIN_TOL * shrinkage / data.codata.n_parameters) ** 0.5
    members = map_folds(fit_members, (tuner, data, rows, Start.of(data, slope_tol)), n_folds + 1)
    return _stack(posed, members, evidence_at(data, _of_all_rows(members.found), rows.weights))
