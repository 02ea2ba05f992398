"""The probability of each arm: known, the arms' shares, or a cross-validated logistic lasso."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import logit
from jaxtyping import Bool, Float, Int

from jaxite.core.causal.arrays import StudyArrays
from jaxite.core.linear.design import make_design
from jaxite.core.linear.tuner import Tuner
from jaxite.core.objectives.penalties import ElasticNet
from jaxite.core.runtime.numerics import dot, safe_divide
from jaxite.core.runtime.status import Status
from jaxite.core.solver.path import Solver

# No probability of an arm goes below this part of the arm's share: 0.01 when two arms are equal.
SMALLEST_RELATIVE_PROPENSITY = 0.02
GRID = 24
ROUGH_TOL, FINAL_TOL = 1e-3, 1e-9
# Covariates enter only if they raise the held-out log likelihood by this much.
LEAST_GAIN = 2.0
FEWEST_TO_TELL_SHARES = 10


class Propensity(NamedTuple):
    values: Float[Array, "blocks arms"]
    clipped: Bool[Array, " blocks"]
    status: Int[Array, ""]

    def of_arm(self, arm: Int[Array, " blocks"]) -> Float[Array, " blocks"]:
        return jnp.take_along_axis(self.values, arm[:, None], axis=1)[:, 0]


def _logistic_lasso(
    event: Float[Array, " n"],
    features: Float[Array, "n p"],
    weights: Float[Array, " n"],
    folds: Int[Array, " n"],
    n_folds: int,
    offset: Float[Array, " n"] | None = None,
) -> tuple[Float[Array, " n"], Int[Array, ""]]:
    """Return each row's probability of the event by a tuned lasso, and that fit's status."""
    design = make_design(
        features,
        event,
        family="logistic",
        weights=weights,
        offset=offset,
        folds=folds,
        n_folds=n_folds,
        standardize=True,
    )
    factors = jnp.ones_like(design.null).at[0].set(0)
    rough = jnp.full(GRID, ROUGH_TOL, event.dtype)
    solver = Solver(tol=rough, max_working_set=design.largest_support)
    tuner = Tuner(design, ElasticNet(), factors, solver, design.null)
    # The top has a margin, as the start is not quite the fit of the intercept under an offset.
    grid = 1.1 * tuner.grid(GRID, jnp.minimum(0.5 / jnp.sqrt(jnp.sum(weights)), 0.1))
    choice = tuner.cross_validate(grid)
    gain = jnp.sum(weights) * (choice.loss[0] - choice.loss[choice.best]) / 2
    path = jnp.maximum(grid, grid[jnp.where(gain > LEAST_GAIN, choice.best, 0)])
    fit = tuner.with_tol(rough.at[-1].set(FINAL_TOL)).path(path)
    predictor = fit.intercept[-1] + dot(features, fit.coef[-1])
    return jax.nn.sigmoid(predictor if offset is None else predictor + offset), fit.status[-1]


def shares(arrays: StudyArrays, weights: Array, prior: float = 0) -> Float[Array, "blocks arms"]:
    """Return the arms' shares of each block's stratum, with `prior` added to every arm."""
    in_arm = arrays.in_arm.astype(weights.dtype)
    if arrays.stratum is None:
        totals = jnp.broadcast_to(dot(weights, in_arm), in_arm.shape)
    else:
        both = jnp.stack([weights[:, None] * in_arm, in_arm], axis=1)
        by_stratum = jax.ops.segment_sum(both, arrays.stratum, len(weights))
        weighted, own = by_stratum[arrays.stratum].swapaxes(0, 1)
        # In a small stratum, such as a pair, those who are left say the opposite of who is left
        # out. The allocation there is a fact of the design, which the whole stratum gives.
        small = jnp.min(weighted, axis=1) < FEWEST_TO_TELL_SHARES
        totals = jnp.where((small & (weights == 0))[:, None], own, weighted)
    return safe_divide(totals + prior, jnp.sum(totals + prior, axis=1, keepdims=True))


def stratum_offsets(arrays: StudyArrays, weights: Array) -> Float[Array, "arms blocks"] | None:
    """Return the log odds of each arm within strata, which an estimated propensity adds to."""
    return None if arrays.stratum is None else logit(shares(arrays, weights, prior=0.5)).T


def modelled_arms(arrays: StudyArrays, weights: Array) -> tuple[Array, Array | None]:
    """Return, as arms by blocks, who got each arm and any offset of its log odds.

    Each arm is modelled against the rest. Of two, the second tells all.
    """
    first = 1 if arrays.n_arms == 2 else 0
    given = arrays.in_arm.T.astype(weights.dtype)[first:]
    offsets = stratum_offsets(arrays, weights)
    return given, None if offsets is None else offsets[first:]


def from_modelled_arms(fitted: Float[Array, "modelled blocks"]) -> Float[Array, "blocks arms"]:
    if len(fitted) == 1:
        fitted = jnp.concatenate([1 - fitted, fitted])
    return (fitted / jnp.sum(fitted, axis=0)).T


def clip(
    arrays: StudyArrays, propensities: Any, weights: Array, status: Array, needed: Any = 1
) -> Propensity:
    """Raise the smallest to their floor, at the others' expense. `needed` scales each arm's."""
    share = dot(weights, arrays.in_arm.astype(weights.dtype)) / jnp.sum(weights)
    floor = SMALLEST_RELATIVE_PROPENSITY * share * jnp.asarray(needed, share.dtype)
    spare = jnp.maximum(propensities - floor, 0)
    raised = floor + spare * (1 - floor.sum()) / spare.sum(axis=1, keepdims=True)
    clipped = jnp.any(propensities < floor, axis=1)
    status = jnp.where(jnp.any(share == 0), Status.UNDETERMINED, status).astype(jnp.int32)
    matters = jnp.any((propensities < floor) & jnp.equal(needed, 1), axis=1)
    return Propensity(jnp.where(clipped[:, None], raised, propensities), matters, status)


def by_design(arrays: StudyArrays, weights: Array, needed: Any = 1) -> Propensity | None:
    """Return the propensity where the study's design gives it."""
    if arrays.propensity is not None:
        return clip(arrays, arrays.propensity.astype(weights.dtype), weights, jnp.int32(0), needed)
    if arrays.randomized:
        return clip(arrays, shares(arrays, weights), weights, jnp.int32(0), needed)
    return None


def fit_propensity(
    arrays: StudyArrays,
    features: Float[Array, "subjects p"],
    weights: Float[Array, " blocks"],
    folds: Int[Array, " blocks"],
    n_folds: int,
) -> Propensity:
    """Return each block's probability of each arm. A cluster is one row, of its means."""
    known = by_design(arrays, weights)
    if known is not None:
        return known
    means = arrays.layout.mean_by_block(features)

    def of_arm(arm: tuple[Array, Array | None]) -> tuple[Array, Array]:
        return _logistic_lasso(arm[0], means, weights, folds, n_folds, arm[1])

    propensities, status = lax.map(of_arm, modelled_arms(arrays, weights))
    return clip(arrays, from_modelled_arms(propensities), weights, jnp.max(status))
