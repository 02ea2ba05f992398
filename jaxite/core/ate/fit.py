"""Cross-fitted augmented inverse propensity weighting (AIPW), as a pure function."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from jaxite.core.arrays import StudyArrays
from jaxite.core.ate.nuisance import Learner, learn_outcomes, learn_propensity, training_set
from jaxite.core.ate.outcome_model import COUPLINGS
from jaxite.core.dropout import fill_arms
from jaxite.core.folds import deal_folds
from jaxite.core.numerics import dot, namespace, root
from jaxite.core.propensity import by_design, clip


class Nuisances(NamedTuple):
    """Predictions for everyone, from one training set. What was not asked for is None."""

    outcomes: Float[Array, "subjects visits arms"] | None
    chances: Float[Array, "blocks arms"] | None
    status: Int[Array, ""]


class ATEFit(NamedTuple):
    estimate: Float[Array, "*contrasts"]
    """Each other arm minus control, averaged over visits and subjects; a scalar for two arms."""
    stderr: Float[Array, "*contrasts"]
    """By sampling unit, with no small-sample correction."""
    scores: Float[Array, "subjects visits arms"]
    status: Int[Array, ""]


def aipw_scores(
    outcomes: Float[Any, "subjects visits"],
    seen: Float[Any, "subjects visits"],
    in_arm: Bool[Any, "subjects arms"],
    predicted: Float[Any, "*repeats subjects visits arms"],
    chances: Float[Any, "*repeats subjects arms"],
) -> Float[Any, "*repeats subjects visits arms"]:
    """Return scores whose mean is each arm's mean outcome, if either model is right.

    `seen` weighs each outcome for dropout, and is zero where it is missing.
    """
    xp = namespace(outcomes, predicted, chances)
    weights = seen[:, :, None] * (in_arm / chances)[..., None, :]
    return predicted + xp.where(weights == 0, 0, weights * (outcomes[:, :, None] - predicted))


@jax.jit
def among_used(
    arrays: StudyArrays, weights: Float[Array, " blocks"], used: Bool[Array, " blocks"]
) -> StudyArrays:
    """Restate a known propensity for those who have outcomes, as the arms may lose unequally."""
    if arrays.propensity is None:
        return arrays
    in_arm = arrays.in_arm.astype(weights.dtype)
    chances = arrays.propensity * dot(weights * used, in_arm) / dot(weights, in_arm)
    return replace(arrays, propensity=chances / jnp.sum(chances, axis=1, keepdims=True))


def fit_nuisances(
    arrays: StudyArrays,
    learner: Learner,
    used: Bool[Array, " blocks"],
    weights: Float[Array, " units"],
    *,
    outcomes: bool = True,
    propensity: bool = True,
) -> Nuisances:
    training = training_set(arrays, learner, weights, used)
    none = None, jnp.int32(0)
    predicted, first = learn_outcomes(arrays, learner, training) if outcomes else none
    chances, second = learn_propensity(arrays, learner, training) if propensity else none
    return Nuisances(predicted, chances, jnp.maximum(first, second))


@partial(jax.jit, static_argnames="n_folds")
def _cross_fit(
    arrays: StudyArrays, learner: Learner, weights: Any, folds: Any, n_folds: int
) -> ATEFit:
    layout, counts = arrays.layout, arrays.block_weights(weights)
    outcomes, seen = layout.by_visit(arrays.outcome.astype(counts.dtype))
    used = layout.sum_by_block(seen.any(axis=1).astype(counts.dtype)) > 0
    counts, known = counts * used, by_design(among_used(arrays, counts, used), counts * used)
    weights = jax.ops.segment_max(counts, arrays.unit, arrays.n_units)
    if folds is None:
        folds = deal_folds(
            weights, arrays.unit_order, arrays.unit_arm, n_folds, learner.seed, arrays.n_arms
        )

    def without(fold: Array) -> Nuisances:
        return fit_nuisances(
            arrays, learner, used, weights * (folds != fold), propensity=known is None
        )

    found, fold = lax.map(without, jnp.arange(n_folds)), jnp.asarray(folds)[arrays.unit]
    assert found.outcomes is not None
    predicted = found.outcomes[layout.to_subjects(fold), jnp.arange(layout.n_subjects)]
    if known is None:
        assert found.chances is not None
        known = clip(arrays, found.chances[fold, jnp.arange(len(fold))], counts, jnp.int32(0))
    by_subject = layout.to_subjects(counts) * seen.any(axis=1)
    scores = aipw_scores(
        outcomes, fill_arms(seen.astype(counts.dtype), arrays, by_subject),
        layout.to_subjects(arrays.in_arm), predicted, layout.to_subjects(known.chances),
    )  # fmt: skip

    effects = jnp.mean(scores[:, :, 1:] - scores[:, :, :1], axis=1)
    estimate = dot(by_subject, effects) / jnp.sum(by_subject)
    deviations = (by_subject > 0)[:, None] * (effects - estimate)
    by_unit = jax.ops.segment_sum(deviations, layout.to_subjects(arrays.unit), arrays.n_units)
    stderr = root(dot(weights, jnp.square(by_unit))) / jnp.sum(by_subject)
    shown = 0 if arrays.n_arms == 2 else slice(None)
    return ATEFit(
        estimate[shown], stderr[shown], scores, jnp.maximum(found.status.max(), known.status)
    )


def fit_ate(
    arrays: StudyArrays,
    weights: Float[ArrayLike, " units"] | None = None,
    *,
    n_folds: int = 5,
    folds: Int[ArrayLike, " units"] | None = None,
    **learner: Any,
) -> ATEFit:
    """Estimate the average effect from `Study.arrays()`, by one round of cross-fitting.

    Args:
        weights: How many times each sampling unit counts.
        folds: Each unit's fold, numbered from zero. By default they are dealt using `seed`.
        learner: `coupling`, `l1_ratio` and `seed` as for `jaxite.ATE`; `codata`, with a cell for
            each covariate; and `binary=True` for logistic models of a 0/1 outcome.
    """
    if learner.get("coupling", "auto") not in COUPLINGS:
        raise ValueError(f"coupling must be one of {COUPLINGS}, not {learner['coupling']!r}.")
    return _cross_fit(arrays, Learner.of(arrays, **learner), weights, folds, n_folds)
