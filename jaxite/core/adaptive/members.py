"""The fits that are stacked, on one training set: ridges and elastic nets, with co-data or none."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

from jaxite.core.adaptive.codata import CoData
from jaxite.core.adaptive.evidence import RidgeData, search
from jaxite.core.adaptive.final_fit import GRID
from jaxite.core.adaptive.guard import may_overfit
from jaxite.core.adaptive.ridge import Ridge
from jaxite.core.adaptive.rows import Rows
from jaxite.core.linear.tuner import Tuner
from jaxite.core.runtime.execution import either
from jaxite.core.runtime.numerics import dot, epsilon, geometric, safe_divide
from jaxite.core.runtime.status import Status
from jaxite.core.solver.minimize import Minimum
from jaxite.core.solver.problem import Solution

# A path ends at this share of the penalty that selects nothing; lower if rows outnumber columns.
WIDE_DEPTH, TALL_DEPTH = 0.02, 0.002


class Members(NamedTuple):
    """The first has only the unpenalised terms. Then come the ridges, and the nets' paths."""

    coef: Float[Array, "members p"]
    """Of the centred columns."""
    held_out: Float[Array, "n members"]
    """The predictors of the rows left out, and zero for the others."""
    status: Int[Array, " members"]
    found: Minimum


def ridge_masks(codata: CoData) -> np.ndarray:
    """Say which parameters each ridge has: no source's, every source's, then each one's alone."""
    count = len(codata.sources)
    owner = np.repeat(np.arange(count), [source.size for source in codata.sources])
    masks = [
        owner < 0,
        *[owner >= 0] * (count > 0),
        *[owner == s for s in range(count) if count > 1],
    ]
    return np.pad(np.stack(masks), ((0, 0), (1, 0)), constant_values=True)


def _log_mean_variance(data: RidgeData, log_penalties: Array) -> Array:
    counted = (data.scale != 0) & ~data.free
    total = jnp.sum(counted * data.by_column(jnp.exp(-log_penalties)))
    return jnp.log(jnp.where(counted.any(), safe_divide(total, jnp.sum(counted)), 1))


def _shared_out(data: RidgeData, parameters: Array) -> tuple[Array, Array]:
    """Here the first parameter sets the features' mean variance, which the co-data share out.

    Return the common level that this implies, and what the co-data add to it.
    """
    offsets = data.codata.log_ridge_penalties(parameters.at[0].set(0))
    return parameters[0] + _log_mean_variance(data, offsets), offsets


def _objective(parameters: Array, data: RidgeData, mode: Array) -> tuple[Array, Array]:
    """The share of variance that the features explain has a uniform prior."""
    ridge = data.ridge(jnp.add(*_shared_out(data, parameters)))
    fit = ridge.laplace(mode, data.noise_variance)
    log_odds = data.center - parameters[0] + jnp.log(_information(ridge))
    prior = jax.nn.softplus(log_odds) + jax.nn.softplus(-log_odds)
    prior += data.shrinkage * dot(parameters[1:], parameters[1:]) / 2
    return prior - fit.log_likelihood, lax.stop_gradient(fit.mode)


def _information(ridge: Ridge) -> Array:
    """Return one over the noise variance that the family implies, on the predictor's scale."""
    if ridge.family.quadratic:
        return jnp.ones_like(ridge.rows)
    slopes = ridge.slopes(ridge.offset + ridge.space.predictor(ridge.origin()))
    return jnp.sum(safe_divide(jnp.square(slopes), ridge.weights)) / ridge.rows + epsilon(slopes)


class Start(NamedTuple):
    """Where each training set's search begins, and the slope at which it ends."""

    parameters: Array
    tol: Any
    is_final: Any

    @staticmethod
    def of(data: RidgeData, tol: float) -> Start:
        """Each learns from the co-data anew, or its score would reward overfitting.

        With ample rows there is none, so they all keep what one search of all rows finds.
        """
        neutral, dtype = data.neutral(), data.scale.dtype
        own = Start(neutral, np.asarray(tol, dtype), np.False_)

        def shared() -> Start:
            found = search(data, neutral, np.ones(len(data.weights), bool), own.tol, _objective)
            return Start(found.parameters, np.asarray(np.finfo(dtype).max, dtype), np.True_)

        return either(may_overfit(data), lambda: own, shared)


@jax.jit
def _ridges(
    data: RidgeData, found: Minimum, start: Start, weights: Array, kept: Array
) -> tuple[Array, Array, Minimum]:
    """All have the same mean prior variance. Also return the nets' factors and the optimum."""
    # A search that took no step has not found its own optimum, so its derivative does not hold.
    found = found._replace(parameters=jnp.where(start.is_final, start.parameters, found.parameters))
    weights, rows = jnp.where(kept, weights, 0), jnp.sum(jnp.where(kept, data.weights, 0))
    data = replace(data, weights=weights * rows / jnp.sum(weights), rows=rows).compressed()

    def fit(mask: Array) -> Array:
        logs = jnp.add(*_shared_out(data, mask * found.parameters))
        return data.coef(logs, data.ridge(logs).mode(lax.stop_gradient(found.warm_start)))

    coef = lax.map(fit, jnp.asarray(ridge_masks(data.codata))) * data.scale
    level, offsets = _shared_out(data, found.parameters)
    # Laplace's prior has a rate of one over its standard deviation.
    factors = jnp.exp((level + offsets - found.parameters[0]) / 2)
    return (
        coef,
        data.by_column(factors),
        found._replace(parameters=found.parameters.at[0].set(level)),
    )


@jax.jit
def _penalties(tuner: Tuner, data: RidgeData) -> Array:
    """The first selects nothing in any training set."""
    depth = jnp.where(jnp.sum(data.scale != 0) >= data.rows, WIDE_DEPTH, TALL_DEPTH)
    return geometric(tuner.largest_penalty(), depth, GRID).at[0].set(jnp.inf)


@jax.jit
def _gather(
    columns: Array, scale: Array, ridges: Array, paths: list[Solution], kept: Array
) -> tuple[Array, Array, Array]:
    nets = [path.coef[1:] * scale for path in paths]
    coef = jnp.concatenate([paths[0].coef[:1] * scale, ridges, *nets])
    # Newton's method gives NaN where it runs out of steps.
    reached = jnp.where(jnp.isfinite(ridges).all(axis=1), 0, Status.STEP_LIMIT)
    status = jnp.concatenate([paths[0].status[:1], reached, *(path.status[1:] for path in paths)])
    coef = jnp.where(jnp.isfinite(coef), coef, 0)
    return coef, jnp.where(kept[:, None], 0, dot(coef, columns).T), status.astype(jnp.int32)


@jax.jit
def _training_set(tuner: Tuner, rows: Rows, fold: Array) -> tuple[Array, Array]:
    return rows.folds != fold, tuner.design.training_set(fold).scale


def fit_members(shared: tuple[Tuner, RidgeData, Rows, Start], fold: Array) -> Members:
    plain, data, rows, start = shared
    kept, scale = _training_set(plain, rows, fold)
    found = search(data, start.parameters, kept, start.tol, _objective)
    ridges, factors, found = _ridges(data, found, start, rows.weights, kept)
    tuners = [plain, *[replace(plain, factors=factors)] * bool(data.codata.sources)]
    paths = [tuner.solve(fold, _penalties(tuner, data)) for tuner in tuners]
    coef, held_out, status = _gather(data.columns, scale, ridges, paths, kept)
    return Members(coef, held_out, status, found)
