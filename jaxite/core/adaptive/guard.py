"""Keeping useless co-data from doing harm."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from jaxite.core.adaptive.evidence import FOLD_SLOPE_TOL, Evidence, RidgeData, search
from jaxite.core.adaptive.matching import match
from jaxite.core.adaptive.retuning import Retuned, retune
from jaxite.core.linear.tuner import Tuner
from jaxite.core.runtime.execution import held_fixed, map_folds

# Co-data are dropped only if their held-out log likelihood is lower by more than this. A Gaussian
# response needs no such margin: there it helped useless co-data and did nothing for useful ones.
BENEFIT_OF_DOUBT = 2.0

# With more rows than this for each column, the groups' penalties can hardly overfit.
AMPLE_ROWS = 5

_Rival = tuple[Retuned, Evidence]


@jax.jit
def may_overfit(data: RidgeData) -> Array:
    """Constant columns and rows of weight zero do not count, so neither does padding."""
    return AMPLE_ROWS * jnp.sum(data.scale[1:] != 0) > data.rows


def _fold_factors(
    shared: tuple[RidgeData, Evidence, Array, Array], fold: Array
) -> tuple[Array, Array]:
    data, evidence, folds, l1_ratio = shared
    found = search(data, evidence.parameters, _outside(folds, fold), FOLD_SLOPE_TOL)
    matched = match(data, _at_common_level(evidence, found.parameters), l1_ratio, None)
    return matched.factors, found.status


@jax.jit
def _outside(folds: Array, fold: Array) -> Array:
    return folds != fold


@jax.jit
def _at_common_level(evidence: Evidence, parameters: Array) -> Evidence:
    """The factor must mean the same in every fold, so folds share the common level."""
    return evidence._replace(parameters=parameters.at[0].set(evidence.parameters[0]))


@jax.jit
def _without_codata(data: RidgeData, evidence: Evidence) -> Evidence:
    """Give every feature the mean of their log ridge penalties."""
    counted = (data.scale != 0) & ~data.free
    logs = data.by_column(data.codata.log_ridge_penalties(evidence.parameters))
    level = jnp.sum(counted * logs) / jnp.maximum(jnp.sum(counted), 1)
    return evidence._replace(parameters=jnp.zeros_like(evidence.parameters).at[0].set(level))


@jax.jit
def _better(
    adaptive: _Rival, plain: _Rival, plain_penalty: Array, margin: float, fold_status: Array
) -> tuple[Retuned, Evidence, Array]:
    # The choice rests on the loser's fits too.
    status = jnp.maximum(jnp.maximum(adaptive[0].status, plain[0].status), jnp.max(fold_status))
    keep = adaptive[0].cost <= plain[0].cost + margin
    plain = plain[0]._replace(factor=plain[0].factor / plain_penalty[0]), plain[1]
    retuned, evidence = jax.tree.map(partial(jnp.where, keep), adaptive, plain)
    return retuned._replace(status=status), evidence, keep


def retune_guarded(
    tuner: Tuner, data: RidgeData, evidence: Evidence, folds: Array, l1_ratio: Array, plain: Retuned
) -> tuple[Retuned, Evidence, Array]:
    """Retune with the co-data; return that or the `plain` result, and whether the co-data won.

    Each fold learns the groups' penalties anew, or its loss would reward their overfitting.
    """
    shared = data, evidence, folds, l1_ratio
    by_fold, fold_status = map_folds(_fold_factors, held_fixed(shared), tuner.design.n_folds)
    of_all = match(data, evidence, l1_ratio, None).factors
    adaptive = retune(replace(tuner, factors=jnp.vstack([by_fold, of_all])), data)
    alike = _without_codata(data, evidence)
    plain_penalty = match(data, alike, l1_ratio, None).cells.penalties
    margin = 0.0 if data.family.quadratic else BENEFIT_OF_DOUBT
    return _better((adaptive, evidence), (plain, alike), plain_penalty, margin, fold_status)
