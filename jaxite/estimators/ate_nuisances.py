"""Cross-fitted predictions for `ATE`: from the default models, learners, or the user."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
from jax.tree_util import Partial

from jaxite import core
from jaxite.core.ate.fit import Nuisances, among_used, fit_nuisances
from jaxite.core.ate.nuisance import TUNING_FOLDS, Learner, training_set
from jaxite.core.dropout import dropout_weights, fill_arms
from jaxite.core.propensity import by_design, clip
from jaxite.core.replicates import concatenate, replicate_chunks
from jaxite.core.solver.working_set import ALWAYS_WHOLE
from jaxite.errors import InputError, examples
from jaxite.estimators.design_checks import covariate_codata, is_binary
from jaxite.estimators.draws import cross_fitted, fold_draws
from jaxite.estimators.learners import arm_chances, filled, is_learner, outcomes_by_arm
from jaxite.study.cells import label
from jaxite.study.padding import extend, pad
from jaxite.study.study import Study

if TYPE_CHECKING:
    from jaxite.estimators.ate import ATE

# Made once each, so that their compiled code is kept.
_DEFAULT_MODELS = {
    (outcomes, propensity): partial(fit_nuisances, outcomes=outcomes, propensity=propensity)
    for outcomes in (False, True)
    for propensity in (False, True)
}


class CrossFit(NamedTuple):
    used: np.ndarray
    """Which subjects the average is over."""
    outcomes: np.ndarray
    """Subjects by visits."""
    seen: np.ndarray
    """Each outcome's weight for dropout; zero if it is missing."""
    predicted: np.ndarray
    """Repeats by subjects by visits by arms."""
    chances: np.ndarray
    """Repeats by blocks by arms."""
    clipped: np.ndarray
    statuses: np.ndarray


def by_visit(layout: Any, values: np.ndarray) -> np.ndarray:
    """Return each subject's mean at each visit, or NaN."""
    shape, known = (layout.n_subjects, layout.n_visits), ~np.isnan(values) & ~layout.stray
    place = np.ravel_multi_index([part[known] for part in layout.cell], shape)
    counts, sums = (
        np.bincount(place, part[known], shape[0] * shape[1]) for part in (known, values)
    )
    return (sums / np.where(counts > 0, counts, np.nan)).reshape(shape)


def _supplied(study: Study, given: Mapping[Any, Any], used: np.ndarray) -> np.ndarray:
    by_label, arms = {label(arm): values for arm, values in given.items()}, study.schema.arms.labels
    if absent := [arm for arm in arms if label(arm) not in by_label]:
        raise InputError(
            f"outcome_model has no predictions for {examples(absent)}. Give them for each arm."
        )
    origin, layout = study.origin, study.arrays().layout
    visits, rows = origin.visits, origin.visits.follow_up()
    rows[origin.outcomes[layout.stray]] = False
    if visits.time is not None:
        rows &= ~np.isnan(visits.time)
    time = None if visits.time is None else visits.time[rows]
    every = core.Layout.of(
        visits.subjects.codes[rows], time, None, layout.n_subjects, layout.visit_times
    )
    tables = (origin.by_visit(f"outcome_model[{arm!r}]", by_label[label(arm)]) for arm in arms)
    predicted = np.stack([by_visit(every, table[rows]) for table in tables], axis=2)
    known = np.sum(~np.isnan(predicted), axis=1, keepdims=True)
    if (lacking := used & (known == 0).any(axis=(1, 2))).any():
        raise InputError(
            "With dropout='weight', outcome_model needs predictions for those with no outcome too, "
            f"but has none for the subjects {examples(study.subjects[lacking])}."
        )
    # A visit with no prediction takes its mean, moved by how the subject differs at others.
    usual = np.nanmean(predicted, axis=0)
    offset = np.nansum(predicted - usual, axis=1, keepdims=True) / np.maximum(known, 1)
    return np.where(np.isnan(predicted), usual + offset, predicted)


@partial(jax.jit, static_argnames="modelled")
def _dropout(
    arrays: core.StudyArrays,
    learner: Learner,
    blocks: Any,
    subjects: Any,
    seen: Any,
    modelled: bool,
) -> Any:
    if not modelled:
        return fill_arms(seen, arrays, subjects), 0
    training = training_set(arrays, learner, np.ones(arrays.n_units), blocks)
    return dropout_weights(
        arrays, training.features, training.weights, training.folds, TUNING_FOLDS
    )


@jax.jit
def _propensities(arrays: core.StudyArrays, weights: Any, chances: Any) -> Any:
    if chances is None:
        return jax.tree.map(lambda part: part[None], by_design(arrays, weights))
    return jax.vmap(lambda each: clip(arrays, each, weights, 0 * arrays.arm[0]))(chances)


def cross_fit(ate: "ATE", study: Study, folds: np.ndarray | None, n_folds: int) -> CrossFit:
    """The caller must have entered float64."""
    arrays: Any = study.arrays()
    padded, block = pad(arrays, visits=True), arrays.layout.block_of_subjects
    outcomes = by_visit(arrays.layout, arrays.outcome)
    present, outcomes = ~np.isnan(outcomes), np.nan_to_num(outcomes)
    used = np.asarray(present.any(axis=1) | (ate.dropout == "weight"))
    used_blocks = np.bincount(block, used) > 0
    blocks = extend(used_blocks, len(padded.arm))
    padded = among_used(padded, extend(np.ones(len(arrays.arm)), len(blocks)), blocks)
    units = extend(np.bincount(arrays.unit, used_blocks) > 0, padded.n_units)

    codata = covariate_codata(study, ate.groups, ate.codata, padded.covariates.shape[1])
    learner = Learner.of(
        arrays, ate.coupling, is_binary(study), codata, float(ate.l1_ratio), np.uint32(ate.seed)
    )
    estimated = arrays.propensity is None and not arrays.randomized
    defaults = ate.outcome_model is None, estimated and ate.propensity_model is None
    learners = is_learner(ate.outcome_model), ate.propensity_model is not None
    if folds is None:
        repeats = ate.repeats if any(defaults + learners) else 1
        training = fold_draws(padded, units, n_folds, repeats, ate.seed)
    else:
        training = 1.0 * units * (extend(folds, len(units)) != np.arange(n_folds)[None, :, None])

    def learn_on_host(weights: np.ndarray) -> Nuisances:
        counts, predicted, chances = weights[arrays.unit] * used_blocks, None, None
        if learners[0]:
            X, in_arm = filled(arrays.covariates, counts[block]), arrays.in_arm[block]
            visits = zip(outcomes.T, present.T * counts[block], strict=True)
            each = [
                outcomes_by_arm(ate.outcome_model, X, y, in_arm, own, ate.coupling, ate.seed)
                for y, own in visits
            ]
            predicted = np.stack(each, axis=1)
        if learners[1]:
            chances = arm_chances(ate.propensity_model, arrays, counts, ate.seed)
        return Nuisances(predicted, chances, np.int32(0))  # pyright: ignore[reportArgumentType]

    found, weights = [], training.reshape(-1, len(units))
    if any(defaults):
        # A wide fit compiles only the working sets that it needs, unless it is compiled whole.
        width = padded.covariates.shape[1] + 2 * len(padded.continuous) * learner.splines
        function = Partial(_DEFAULT_MODELS[defaults], padded, learner, blocks)
        found.append(
            concatenate(
                replicate_chunks(function, weights, jit=arrays.n_arms * width < ALWAYS_WHOLE)
            )
        )
    if any(learners):
        found.append(concatenate(replicate_chunks(learn_on_host, weights, jit=False)))

    predicted = (
        _supplied(study, ate.outcome_model, used)[None]
        if isinstance(ate.outcome_model, Mapping)
        else None
    )
    chances = None
    for each in found:
        if each.outcomes is not None:
            predicted = cross_fitted(each.outcomes, training, arrays.unit[block])
        if each.chances is not None:
            own = cross_fitted(each.chances, training, arrays.unit).transpose(1, 0, 2)
            chances = extend(own, len(blocks), 1 / arrays.n_arms).transpose(1, 0, 2)
    propensity = jax.tree.map(np.asarray, _propensities(padded, 1.0 * blocks, chances))
    length = padded.layout.n_subjects
    seen, status = _dropout(
        padded,
        learner,
        blocks,
        extend(1.0 * used, length),
        extend(1.0 * present, length),
        ate.dropout == "weight",
    )
    assert predicted is not None
    return CrossFit(
        used, outcomes, np.asarray(seen)[: len(block)], predicted,
        propensity.chances[:, : len(used_blocks)], propensity.clipped[:, : len(used_blocks)],
        np.concatenate([[int(status)], *(each.status for each in found)]),
    )  # fmt: skip
