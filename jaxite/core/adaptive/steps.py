"""The three steps of the group-adaptive fit: learn the penalties, choose their factor, and fit."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxite.core.adaptive import final_fit, retuning
from jaxite.core.adaptive.codata import CoData
from jaxite.core.adaptive.evidence import Evidence, RidgeData, evidence_at, search
from jaxite.core.adaptive.guard import retune_guarded
from jaxite.core.adaptive.matching import Matched, match
from jaxite.core.adaptive.rows import Rows
from jaxite.core.linear.tuner import Tuner
from jaxite.core.objectives.penalties import ElasticNet
from jaxite.core.runtime.execution import either, when
from jaxite.core.solver.minimize import Minimum
from jaxite.core.solver.path import PATH_TOL


class Learnt(NamedTuple):
    found: Minimum
    evidence: Evidence
    matched: Matched


class Chosen(NamedTuple):
    retuned: retuning.Retuned
    evidence: Evidence
    """Of the penalties that the sparse fit is to use."""
    uses_codata: Any


def _maximum(data: RidgeData) -> Minimum:
    return search(data, data.neutral(), np.ones(len(data.weights), bool), 0.0)


def _one_group(data: RidgeData) -> Minimum:
    kernels = None if data.kernels is None else jnp.sum(data.kernels, axis=0, keepdims=True)
    alike = replace(data, codata=CoData(jnp.zeros_like(data.codata.cell), (), 1), kernels=kernels)
    found = _maximum(alike.with_kernels() if kernels is None else alike)
    return found._replace(parameters=jnp.pad(found.parameters, (0, data.codata.n_parameters - 1)))


def _by_aic(many: Evidence, one: Evidence, codata: CoData) -> Evidence:
    # One of each source's parameters only repeats the common level.
    extra = codata.n_parameters - 1 - len(codata.sources)
    better = partial(jnp.where, many.log_likelihood - extra > one.log_likelihood)
    return jax.tree.map(better, many, one)._replace(status=jnp.maximum(many.status, one.status))


def learn_penalties(data: RidgeData, rows: Rows, l1_ratio: Array, alike: bool, aic: bool) -> Learnt:
    """Maximise the marginal likelihood; if `alike`, of one penalty for all."""
    found = _one_group(data) if alike else _maximum(data)
    evidence = evidence_at(data, found, rows.weights)
    if aic:
        evidence = _by_aic(evidence, evidence_at(data, _one_group(data), rows.weights), data.codata)
    return Learnt(found, evidence, match(data, evidence, l1_ratio, None))


def tune_without_codata(
    tuner: Tuner, data: RidgeData, free_terms: bool, guarded: Any
) -> tuple[Tuner, Any, retuning.Retuned]:
    """Do what need not wait for the penalties: fit any free terms, and tune the guard's rival."""
    tuner, status = final_fit.with_path_tol(tuner, PATH_TOL), np.int32(0)
    if free_terms:
        tuner, status = tuner.with_free_terms_fitted(final_fit.GRID)
    untuned = retuning.untuned(data.scale.dtype)
    return tuner, status, when(guarded, partial(retuning.retune, tuner, data), untuned)


def choose_factor(
    tuner: Tuner,
    data: RidgeData,
    rows: Rows,
    evidence: Evidence,
    without: retuning.Retuned,
    guarded: Any,
    retune: bool,
) -> Chosen:
    """If `guarded`, the co-data must also beat the fit `without` them."""

    def guard() -> Chosen:
        return Chosen(*retune_guarded(tuner, data, evidence, rows.folds, _l1_ratio(tuner), without))

    def trust() -> Chosen:
        retuned = retuning.retune(tuner, data) if retune else retuning.untuned(data.scale.dtype)
        return Chosen(retuned, evidence, np.True_)

    return either(guarded, guard, trust)


def fit_sparse(tuner: Tuner, factor: Any, n_selected: Any) -> tuple[final_fit.Sparse, Any]:
    """Return the fit, with the factor that it ended on."""
    if n_selected is None:
        return final_fit.fit_at(tuner, factor), factor
    factor, status = final_fit.factor_for_count(tuner, n_selected)
    fit = final_fit.fit_at(tuner, factor)
    return fit._replace(status=jnp.maximum(fit.status, status)), factor


def _l1_ratio(tuner: Tuner) -> Any:
    return cast(ElasticNet, tuner.penalty).l1_ratio
