"""The models that `ATE` cross-fits: the default ones, learners, or the user's own predictions."""

from collections.abc import Mapping
from functools import cache, partial
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial

from jaxite import core
from jaxite.core.causal.ate.fit import fit_nuisances
from jaxite.core.causal.ate.nuisance import Learner
from jaxite.core.causal.cross_fitting import Nuisances
from jaxite.core.resampling.replicates import replicate_chunks
from jaxite.core.runtime.chunks import Batching
from jaxite.core.runtime.pytrees import concatenate
from jaxite.core.solver.working_set import MOST_WITHOUT_SETS
from jaxite.errors import InputError, examples
from jaxite.estimators.arguments import covariate_codata
from jaxite.estimators.ate.parameters import ATEParameters
from jaxite.estimators.learners import filled, is_learner, learned_propensities, outcomes_by_arm
from jaxite.estimators.padding import PaddedStudy
from jaxite.estimators.repeats import CrossFit, CrossFitter
from jaxite.estimators.requirements import is_binary
from jaxite.inputs.cells import label
from jaxite.study.study import Study

_by_visit, _filled = jax.jit(core.Layout.by_visit), jax.jit(core.Layout.filled)


@cache
def _default_models(outcomes: bool, propensity: bool) -> Any:
    """Made once each, so that their compiled code is kept."""
    return partial(fit_nuisances, outcomes=outcomes, propensity=propensity)


def _supplied(study: Study, given: Mapping[Any, Any]) -> np.ndarray:
    """Return the predictions as subjects by visits by arms, with those of missed visits too."""
    by_label, arms = {label(arm): values for arm, values in given.items()}, study.schema.arms.labels
    if absent := [arm for arm in arms if label(arm) not in by_label]:
        raise InputError(
            f"outcome_model has no predictions for {examples(absent)}. Give them for each arm."
        )
    origin, layout = study.origin, study.arrays().layout
    time, subject = origin.visits.time, origin.visits.subjects.codes

    def table(arm: Any) -> Any:
        values = origin.by_visit(f"outcome_model[{arm!r}]", by_label[label(arm)])
        rows = origin.scheduled & ~np.isnan(values)
        times = None if time is None else time[rows]
        every = core.Layout.of(subject[rows], times, None, layout.n_subjects, layout.visit_times)
        return _filled(every, values[rows], np.ones(layout.n_subjects))

    return np.stack([table(arm) for arm in arms], axis=2)


def _learn_outcomes(ate: ATEParameters, padded: PaddedStudy, counts: np.ndarray) -> np.ndarray:
    arrays = padded.real
    table = _by_visit(padded.arrays.layout, padded.pad("rows", padded.outcome(counts)))
    outcomes, seen = (padded.trim("subjects", part).T for part in table)
    block = arrays.layout.block_of_subjects
    X, in_arm = filled(arrays.covariates, counts[block]), arrays.in_arm[block]
    each = [
        outcomes_by_arm(ate.outcome_model, X, y, in_arm, own, ate.coupling, ate.seed)
        for y, own in zip(outcomes, seen * counts[block], strict=True)
    ]
    return np.stack(each, axis=1)


def cross_fit_study(
    ate: ATEParameters, study: Study, folds: np.ndarray | None, n_folds: int
) -> tuple[CrossFit, bool]:
    """Also say whether the default models are the search's. The caller must be in float64."""
    padded = PaddedStudy(study.arrays())
    arrays, width = padded.real, padded.arrays.covariates.shape[1]
    codata = covariate_codata(study, ate.groups, ate.codata, width)
    l1_ratio, seed = None if ate.l1_ratio is None else float(ate.l1_ratio), np.uint32(ate.seed)
    learner = Learner.of(arrays, ate.coupling, is_binary(study), codata, l1_ratio, seed)
    default_outcomes = ate.outcome_model is None
    default_propensity = arrays.estimates_propensity and ate.propensity_model is None

    def on_host(learn: Any, weights: np.ndarray) -> Any:
        counts = np.stack([padded.counts(each) for each in weights])
        return concatenate(replicate_chunks(learn, counts, Batching(jit=False)))

    def fit_each(weights: np.ndarray) -> Nuisances:
        found: Any = Nuisances(None, None, np.zeros(len(weights), np.int32))  # pyright: ignore[reportArgumentType]
        if default_outcomes or default_propensity:
            # A wide fit compiles only the working sets that it needs, unless it is compiled as one.
            terms = width + 2 * len(padded.arrays.continuous) * learner.splines
            models = _default_models(default_outcomes, default_propensity)
            function = Partial(models, padded.arrays, learner)
            narrow = learner.searches or arrays.n_arms * terms < MOST_WITHOUT_SETS
            found = concatenate(replicate_chunks(function, weights, Batching(jit=narrow)))
        if is_learner(ate.outcome_model):
            learn = partial(_learn_outcomes, ate, padded)
            found = found._replace(outcomes=on_host(learn, weights))
        elif ate.outcome_model is not None:
            given = _supplied(study, ate.outcome_model)
            found = found._replace(outcomes=np.broadcast_to(given, (len(weights), *given.shape)))
        if ate.propensity_model is not None:
            learn = partial(learned_propensities, ate.propensity_model, padded, ate.seed)
            found = found._replace(propensity=on_host(learn, weights))
        return found

    fitter = CrossFitter(padded, fit_each, ate.dropout, ate.population)
    if folds is not None:
        return fitter.with_folds(folds, n_folds), learner.searches
    fits_nothing = isinstance(ate.outcome_model, Mapping) and not arrays.estimates_propensity
    return fitter.dealt(n_folds, 1 if fits_nothing else ate.repeats, ate.seed), learner.searches
