"""Cross-fitting: each unit is scored by models that were fitted without it."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from jaxite.core.causal.arrays import StudyArrays
from jaxite.core.causal.population import needed_arms
from jaxite.core.causal.propensity import Propensity, by_design, clip
from jaxite.core.causal.scores import Scores, score
from jaxite.core.runtime.numerics import namespace
from jaxite.core.runtime.status import Status


class Nuisances(NamedTuple):
    """Predictions for everyone. What was not asked for is None."""

    outcomes: Float[Array, "subjects visits arms"] | None
    propensity: Float[Array, "blocks arms"] | None
    status: Int[Array, ""]


def out_of_fold(
    values: Float[Any, "folds entries ..."],
    training: Float[Any, "folds units"],
    unit: Int[Any, " entries"],
) -> Float[Any, "entries ..."]:
    """From every fit's values by entry, take those of the fit that left out the entry's `unit`."""
    xp = namespace(values, training, unit)
    return xp.asarray(values)[xp.argmin(training, axis=0)[unit], xp.arange(len(unit))]


@jax.jit
def held_out(
    arrays: StudyArrays,
    weights: Float[Array, " units"],
    training: Float[Array, "folds units"],
    fits: Nuisances,
) -> Nuisances:
    """Give each unit the predictions of the fit without it. The status is of the folds alone."""
    predicted = out_of_fold(fits.outcomes, training, arrays.layout.to_subjects(arrays.unit))
    propensity = None
    if arrays.estimates_propensity:
        propensity = out_of_fold(fits.propensity, training, arrays.unit)
    # Every unit must be left out of one training set, and be in another.
    left_out = jnp.sum(training == 0, axis=0)
    unsound = jnp.any((weights > 0) & (left_out != 1)) | jnp.any(training.sum(axis=1) == 0)
    status = (unsound * Status.UNDETERMINED).astype(jnp.int32)
    return Nuisances(
        arrays.within_reach(predicted, arrays.block_weights(weights)), propensity, status
    )


@partial(jax.jit, static_argnames=("dropout", "population"))
def score_held_out(
    arrays: StudyArrays,
    weights: Float[Array, " units"],
    found: Nuisances,
    dropout: str = "auto",
    population: str = "all",
) -> tuple[Scores, Propensity]:
    """Score every unit that has weight.

    A propensity that the design gives is the whole study's, since a training set's shares would
    err against those left out.
    """
    counts, needed = arrays.block_weights(weights), needed_arms(population, arrays.n_arms)
    propensity = by_design(arrays, counts, needed)
    propensity = propensity or clip(arrays, found.propensity, counts, jnp.int32(0), needed)
    scores = score(arrays, found.outcomes, propensity.values, counts, dropout)
    status = jnp.maximum(scores.status, jnp.maximum(propensity.status, found.status))
    return scores._replace(status=status), propensity
