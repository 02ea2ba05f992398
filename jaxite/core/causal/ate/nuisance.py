"""The default models of the propensity and the outcomes, fitted to one training set."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxite.core.adaptive.codata import CoData
from jaxite.core.adaptive.fit import AUTO_SHRINKAGE, GroupAdaptiveFit, fit_group_adaptive
from jaxite.core.causal.arrays import StudyArrays
from jaxite.core.causal.ate.outcome_model import predictors_by_arm
from jaxite.core.causal.propensity import from_modelled_arms, modelled_arms, stratum_offsets
from jaxite.core.linear.splines import bends, standardize
from jaxite.core.runtime.execution import in_sequence
from jaxite.core.runtime.numerics import dot, pytree, safe_divide, static
from jaxite.core.runtime.status import Status

TUNING_FOLDS = 5
# With this many blocks for each column, the matched penalties are too light to need retuning.
AMPLE_BLOCKS_PER_COLUMN = 10
NO_EVENTS = 1e-6


@pytree
class Learner:
    """The settings of the default models. `of` chooses those that follow from a study's size."""

    coupling: str = static()
    binary: bool = static()
    splines: bool = static()
    retune: bool = static()
    codata: CoData | None
    l1_ratio: ArrayLike
    seed: ArrayLike

    @staticmethod
    def of(
        arrays: StudyArrays,
        coupling: str = "auto",
        binary: bool = False,
        codata: CoData | None = None,
        l1_ratio: ArrayLike = 0.9,
        seed: ArrayLike = 0,
    ) -> "Learner":
        blocks, curved = len(arrays.arm), len(arrays.continuous)
        splines = curved <= blocks
        columns = arrays.n_arms * (arrays.covariates.shape[1] + 2 * curved * splines)
        retune = blocks < AMPLE_BLOCKS_PER_COLUMN * columns
        return Learner(coupling, binary, splines, retune, codata, l1_ratio, seed)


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
        features = jnp.column_stack([features, bends(features[:, arrays.continuous], by_subject)])
        columns = jnp.concatenate([jnp.arange(width), arrays.continuous, arrays.continuous])
        codata = codata.take(columns).split_by(np.arange(len(columns)) >= width)
    return Training(
        counts, arrays.block_folds(counts, TUNING_FOLDS, learner.seed), features, codata
    )


def _learn(
    learner: Learner, X: Array, y: Array, codata: CoData, **data: object
) -> GroupAdaptiveFit:
    return fit_group_adaptive(
        X, y, codata, l1_ratio=learner.l1_ratio, shrinkage=AUTO_SHRINKAGE, retune=learner.retune,
        n_folds=TUNING_FOLDS if learner.retune else 1,
        **data if learner.retune else data | dict(folds=np.zeros(len(y), np.int32)),  # pyright: ignore[reportArgumentType]
    )  # fmt: skip


def learn_propensity(
    arrays: StudyArrays, learner: Learner, training: Training
) -> tuple[Float[Array, "blocks arms"], Int[Array, ""]]:
    """A cluster is one row, of its means. A failed fit leaves the arms' shares."""
    weights, means = training.weights, arrays.layout.mean_by_block(training.features)

    def of_arm(_: None, arm: tuple[Array, Array | None]) -> tuple[None, tuple[Array, Array]]:
        given, offset = arm
        fit = _learn(
            learner, means, given, training.codata, weights=weights, family="logistic",
            offset=offset, folds=training.folds,
        )  # fmt: skip
        chance = jax.nn.sigmoid(
            fit.intercept + dot(means, fit.coef) + (0 if offset is None else offset)
        )
        share = dot(weights, given) / jnp.sum(weights) if offset is None else jax.nn.sigmoid(offset)
        return None, (jnp.where(fit.status == Status.CONVERGED, chance, share), fit.status)

    arms = arrays.in_arm.T.astype(weights.dtype), stratum_offsets(arrays, weights)
    modelled = jax.tree.map(lambda part: part[modelled_arms(arrays.n_arms)], arms)
    propensities, status = in_sequence(of_arm, None, modelled)
    return from_modelled_arms(propensities), jnp.max(status)


def learn_outcomes(
    arrays: StudyArrays, learner: Learner, training: Training
) -> tuple[Float[Array, "subjects visits arms"], Int[Array, ""]]:
    """Each visit has a model of its own. A failed one leaves the arms' means."""
    layout, dtype = arrays.layout, training.weights.dtype
    weights, folds, arm, in_arm = map(
        layout.to_subjects, (training.weights, training.folds, arrays.arm, arrays.in_arm)
    )

    def learn(
        visit: tuple, X: Array, codata: CoData, among: Array, free: np.ndarray | None
    ) -> GroupAdaptiveFit:
        outcome, seen = visit
        counted = ((weights > 0) & seen & among).astype(dtype)
        # A cluster's subjects count once between them, as their noise is partly shared.
        counts = safe_divide(counted, layout.to_subjects(layout.sum_by_block(counted)))
        return _learn(
            learner, X, outcome, codata, weights=weights * counted, counts=counts, unpenalized=free,
            family="logistic" if learner.binary else "gaussian", folds=folds,
        )  # fmt: skip

    def of_visit(_: None, visit: tuple[Array, Array]) -> tuple[None, tuple[Array, Array]]:
        predictors, status = predictors_by_arm(
            partial(learn, visit),
            training.features,
            training.codata,
            arm,
            arrays.n_arms,
            learner.coupling,
        )
        by_arm = in_arm.T * weights * visit[1]
        means = safe_divide(dot(by_arm, visit[0]), jnp.sum(by_arm, axis=1))
        predicted = jax.nn.sigmoid(predictors) if learner.binary else predictors
        predicted = jnp.where(status == Status.CONVERGED, predicted, means)
        # With no events in an arm there is nothing to model, and the means are no failure.
        lopsided = learner.binary & jnp.any((means < NO_EVENTS) | (means > 1 - NO_EVENTS))
        return None, (predicted, jnp.where(lopsided, 0, status))

    outcomes, seen = layout.by_visit(arrays.outcome.astype(dtype))
    predicted, status = in_sequence(of_visit, None, (outcomes.T, seen.T))
    return predicted.transpose(1, 0, 2), jnp.max(status)
