"""Cross-fitting: each unit is scored by models that were fitted without it."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jaxite.core.causal.arrays import StudyArrays
from jaxite.core.causal.propensity import by_design, clip
from jaxite.core.causal.scores import Scores, score
from jaxite.core.runtime.numerics import namespace
from jaxite.core.runtime.status import Status


class Nuisances(NamedTuple):
    """Predictions for everyone, from one training set. What was not asked for is None."""

    outcomes: Float[Array, "subjects visits arms"] | None
    propensity: Float[Array, "blocks arms"] | None
    status: Int[Array, ""]


class CrossFit(NamedTuple):
    """Each part has a leading entry for each repeat."""

    scores: Scores
    propensity: Float[Array, "repeats blocks arms"]
    clipped: Bool[Array, "repeats blocks"]
    statuses: Int[Array, "repeats folds"]
    """Of the fits to the training sets."""


def out_of_fold(
    values: Float[Any, "fits entries ..."],
    training: Float[Any, "repeats folds units"],
    unit: Int[Any, " entries"],
) -> Float[Any, "repeats entries ..."]:
    """From every fit's values by entry, take those of the fit that left out the entry's `unit`."""
    xp = namespace(values, training, unit)
    fold = xp.argmin(training, axis=1)[:, unit]
    fit = xp.arange(len(fold))[:, None] * training.shape[1] + fold
    return xp.asarray(values)[fit, xp.arange(len(unit))]


@partial(jax.jit, static_argnames="dropout")
def _score_repeats(
    arrays: StudyArrays, weights: Array, training: Array, found: Nuisances, dropout: str
) -> CrossFit:
    counts = arrays.block_weights(weights)
    known = by_design(arrays, counts)
    predicted = out_of_fold(found.outcomes, training, arrays.layout.to_subjects(arrays.unit))
    # A model of few subjects can predict anything, so it is kept within reach of the outcomes.
    low, high = arrays.outcome_range(counts)
    predicted = jnp.clip(predicted, low - (high - low) / 2, high + (high - low) / 2)
    estimated = None if known is not None else out_of_fold(found.propensity, training, arrays.unit)

    def of_repeat(repeat: tuple[Array, Any, Array]) -> tuple[Scores, Array, Array]:
        predicted, estimated, sets = repeat
        propensity = known or clip(arrays, estimated, counts, jnp.int32(0))
        scores = score(arrays, predicted, propensity.values, counts, dropout)
        # Every unit must be left out of one training set, and be in another.
        left_out = jnp.sum(sets == 0, axis=0)
        unsound = jnp.any((weights > 0) & (left_out != 1)) | jnp.any(sets.sum(axis=1) == 0)
        status = jnp.maximum(propensity.status, unsound * Status.UNDETERMINED).astype(jnp.int32)
        scores = scores._replace(status=jnp.maximum(scores.status, status))
        return scores, propensity.values, propensity.clipped

    scores, propensity, clipped = lax.map(of_repeat, (predicted, estimated, training))
    return CrossFit(scores, propensity, clipped, found.status.reshape(training.shape[:2]))


def cross_fit(
    arrays: StudyArrays,
    weights: Float[Any, " units"],
    training: Float[Any, "repeats folds units"],
    fit_each: Callable[[Any], Nuisances],
    dropout: str = "auto",
) -> CrossFit:
    """Score every unit that has weight. `fit_each` stacks a fit for each row of training weights.

    A propensity that the design gives is the whole study's, since a training set's shares would
    err against those left out.
    """
    found = fit_each(training.reshape(-1, training.shape[2]))
    return _score_repeats(arrays, weights, training, found, dropout)
