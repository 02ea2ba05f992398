"""The fit under a concave prior: a sequence of lassos, each tangent to it at the last fit."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxite.core.adaptive import retuning
from jaxite.core.adaptive.evidence import RidgeData
from jaxite.core.adaptive.final_fit import FINAL_TOL, Sparse, fit_at, last_fit
from jaxite.core.adaptive.matching import Matched
from jaxite.core.adaptive.priors import Prior
from jaxite.core.linear.tuner import Tuner
from jaxite.core.runtime.execution import map_folds
from jaxite.core.runtime.numerics import epsilon
from jaxite.core.runtime.status import Status

MOST_REWEIGHTINGS = 500


@jax.jit
def _tangent_penalties(prior: Prior, coef: Array, rates: Array, per_rate: Array) -> Array:
    """Return the lasso penalties that touch a concave prior at `coef`. A rate of zero is free."""
    slopes = prior.slope(jnp.abs(coef), jnp.where(rates > 0, rates, 1))
    held = jnp.isinf(slopes)
    return jnp.where(rates > 0, jnp.where(held, jnp.inf, per_rate * jnp.where(held, 0, slopes)), 0)


@jax.jit
def _reweight_until_stationary(
    tuner: Tuner, prior: Prior, rates: Array, per_rate: Array, start: Array
) -> Sparse:
    """Descend a concave penalty by solving the lasso that is tangent to it, again and again."""
    solver = replace(tuner.solver, tol=FINAL_TOL, max_working_set=tuner.design.largest_support)

    def again(fit: Sparse) -> Sparse:
        factors = _tangent_penalties(prior, fit.coef, rates, per_rate)
        lasso = replace(tuner, factors=factors, solver=solver)
        new = last_fit(lasso.solve(tuner.all_rows, jnp.ones(1)))
        still = jnp.max(jnp.abs(new.coef - fit.coef)) <= epsilon(start) ** 0.5
        return new._replace(status=jnp.maximum(new.status, jnp.where(still, 0, Status.STEP_LIMIT)))

    def step(fit: Sparse, _: None) -> tuple[Sparse, None]:
        moving = fit.status == Status.STEP_LIMIT
        return lax.cond(moving, jax.checkpoint(again), lambda fit: fit, fit), None

    return lax.scan(step, Sparse(start, jnp.int32(Status.STEP_LIMIT)), length=MOST_REWEIGHTINGS)[0]


def _pilot(shared: tuple[Tuner, ArrayLike], fold: Array) -> Sparse:
    return fit_at(*shared, fold)


def fit_concave(
    lasso: Tuner, data: RidgeData, prior: Prior, matched: Matched, factor: ArrayLike, retune: bool
) -> tuple[Sparse, ArrayLike]:
    """Start from the lasso at `factor`. Retuning scores one step from each fold's own start."""
    rates = data.by_column(matched.cells.rates)
    if retune:
        pilots = map_folds(_pilot, (lasso, factor), lasso.design.n_folds + 1)
        factors = _tangent_penalties(prior, pilots.coef, rates, matched.per_rate)
        factor, _, status = retuning.retune(replace(lasso, factors=factors), data)
        start, status = pilots.coef[-1], jnp.maximum(status, jnp.max(pilots.status))
    else:
        start, status = fit_at(lasso, factor)
    fit = _reweight_until_stationary(lasso, prior, rates, factor * matched.per_rate, start)
    return fit._replace(status=jnp.maximum(fit.status, status)), factor
