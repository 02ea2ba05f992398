"""The propensity and the outcomes by the group-adaptive net, fitted to one training set."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxite.core.adaptive.codata import CoData
from jaxite.core.adaptive.evidence import AUTO_SHRINKAGE
from jaxite.core.adaptive.fit import GroupAdaptiveFit, fit_group_adaptive
from jaxite.core.causal.arrays import StudyArrays
from jaxite.core.causal.ate.outcome_model import predictors_by_arm
from jaxite.core.causal.propensity import from_modelled_arms, modelled_arms
from jaxite.core.causal.scores import uncensored_outcome
from jaxite.core.linear.splines import small_splines
from jaxite.core.linear.standardize import standardize
from jaxite.core.objectives.families import Exponential, Gaussian, Logistic, Poisson
from jaxite.core.runtime.execution import in_sequence
from jaxite.core.runtime.numerics import dot, safe_divide
from jaxite.core.runtime.pytrees import pytree, static
from jaxite.core.runtime.status import Status

TUNING_FOLDS, L1_RATIO = 5, 0.9
# With this many blocks for each column, the matched penalties are too light to need retuning.
AMPLE_BLOCKS_PER_COLUMN = 10
NO_EVENTS = 1e-6


@pytree
class Learner:
    """The settings of the default models. `of` chooses those that follow from a study's size."""

    searches: bool = static()
    """Whether they come from the search, in place of the net."""
    coupling: str = static()
    splines: bool = static()
    retune: bool = static()
    family: Exponential
    codata: CoData | None
    l1_ratio: ArrayLike
    seed: ArrayLike

    @staticmethod
    def of(
        arrays: StudyArrays,
        coupling: str,
        binary: bool,
        codata: CoData | None,
        l1_ratio: ArrayLike | None,
        seed: ArrayLike,
    ) -> Learner:
        blocks, continuous = len(arrays.arm), len(arrays.continuous)
        splines = continuous <= blocks
        columns = arrays.n_arms * (arrays.covariates.shape[1] + 2 * continuous * splines)
        retune = blocks < AMPLE_BLOCKS_PER_COLUMN * columns
        family = Logistic() if binary and not arrays.is_per_time else Gaussian()
        # With more covariates than subjects, many small terms matter more than their shapes.
        subjects, width = arrays.covariates.shape
        if coupling == "auto" and codata is None and l1_ratio is None and 0 < width < subjects:
            family = Poisson() if arrays.is_per_time else family
            return Learner(True, coupling, False, False, family, None, L1_RATIO, seed)
        l1_ratio = L1_RATIO if l1_ratio is None else l1_ratio
        return Learner(False, coupling, splines, retune, family, codata, l1_ratio, seed)


class Training(NamedTuple):
    weights: Float[Array, " blocks"]
    folds: Int[Array, " blocks"]
    features: Float[Array, "subjects features"]
    """The standardised covariates, then any spline terms."""
    codata: CoData


@jax.jit
def training_set(
    arrays: StudyArrays, learner: Learner, weights: Float[Array, " units"]
) -> Training:
    layout, width = arrays.layout, arrays.covariates.shape[1]
    counts = arrays.block_weights(weights)
    by_subject = layout.to_subjects(counts)
    features = standardize(arrays.covariates.astype(counts.dtype), by_subject)[0]
    codata = learner.codata or CoData(jnp.zeros(width, jnp.int32), (), 1)
    if learner.splines:
        splines = small_splines(features[:, arrays.continuous], by_subject)
        features = jnp.column_stack([features, splines])
        columns = jnp.concatenate([jnp.arange(width), arrays.continuous, arrays.continuous])
        codata = codata.take(columns).split_by(np.arange(len(columns)) >= width)
    folds = arrays.block_folds(counts, TUNING_FOLDS, learner.seed)
    return Training(counts, folds, features, codata)


def _learn(
    learner: Learner, X: Array, y: Array, codata: CoData, folds: Any, **data: Any
) -> GroupAdaptiveFit:
    n_folds, folds = (TUNING_FOLDS, folds) if learner.retune else (1, np.zeros(len(y), np.int32))
    data.update(l1_ratio=learner.l1_ratio, shrinkage=AUTO_SHRINKAGE, retune=learner.retune)
    return fit_group_adaptive(X, y, codata, n_folds=n_folds, folds=folds, **data)


def learn_propensity(
    arrays: StudyArrays, learner: Learner, training: Training
) -> tuple[Float[Array, "blocks arms"], Int[Array, ""]]:
    """A cluster is one row, of its means. A failed fit leaves the arms' shares."""
    weights, folds, features, codata = training
    means = arrays.layout.mean_by_block(features)
    learn = partial(_learn, learner, family="logistic", weights=weights)

    def of_arm(_: None, arm: tuple[Array, Array | None]) -> tuple[None, tuple[Array, Array]]:
        given, offset = arm
        fit = learn(means, given, codata, folds, offset=offset)
        predictor = fit.intercept + dot(means, fit.coef)
        propensity = jax.nn.sigmoid(predictor if offset is None else predictor + offset)
        share = dot(weights, given) / jnp.sum(weights) if offset is None else jax.nn.sigmoid(offset)
        return None, (jnp.where(fit.status == Status.CONVERGED, propensity, share), fit.status)

    propensities, status = in_sequence(of_arm, None, modelled_arms(arrays, weights))
    return from_modelled_arms(propensities), jnp.max(status)


def learn_outcomes(
    arrays: StudyArrays, learner: Learner, training: Training
) -> tuple[Float[Array, "subjects visits arms"], Int[Array, ""]]:
    """Each visit has a model of its own. A failed one leaves the arms' means."""
    layout, dtype = arrays.layout, training.weights.dtype
    weights, folds = layout.to_subjects(training.weights), layout.to_subjects(training.folds)
    arm, in_arm = layout.to_subjects(arrays.arm), layout.to_subjects(arrays.in_arm)

    def learn(
        visit: tuple, X: Array, codata: CoData, among: Array, free: np.ndarray | None
    ) -> GroupAdaptiveFit:
        outcome, seen = visit
        counted = ((weights > 0) & seen & among).astype(dtype)
        # A cluster's subjects count once between them, as their noise is partly shared.
        counts = safe_divide(counted, layout.to_subjects(layout.sum_by_block(counted)))
        data = dict(weights=weights * counted, counts=counts, unpenalized=free)
        return _learn(learner, X, outcome, codata, folds, family=learner.family, **data)

    def of_visit(_: None, visit: tuple[Array, Array]) -> tuple[None, tuple[Array, Array]]:
        outcome, seen = visit
        fit = partial(learn, visit)
        predictors, status = predictors_by_arm(
            fit, training.features, training.codata, arm, arrays.n_arms, learner.coupling
        )
        by_arm = in_arm.T * weights * seen
        means = safe_divide(dot(by_arm, outcome), jnp.sum(by_arm, axis=1))
        predicted = learner.family.mean(predictors)
        predicted = jnp.where(status == Status.CONVERGED, predicted, means)
        # With no events in an arm there is nothing to model, and the means are no failure.
        low, high = learner.family.support
        lopsided = jnp.any((means < low + NO_EVENTS) | (means > high - NO_EVENTS))
        return None, (predicted, jnp.where(lopsided, 0, status))

    outcomes, seen = layout.by_visit(uncensored_outcome(arrays, training.weights))
    predicted, status = in_sequence(of_visit, None, (outcomes.T, seen.T))
    return predicted.transpose(1, 0, 2), jnp.max(status)
