"""Setting an effect's average at each visit to the study's estimand.

GLS weighs subjects by their clusters' sizes and by how long they stayed. That suits the
modifiers, but the average is over all subjects alike, and so comes from the doubly robust scores.
"""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from jaxite.core.causal.arms import with_control
from jaxite.core.causal.ite.effects import Effect
from jaxite.core.causal.ite.sample import Sample
from jaxite.core.causal.scores import score
from jaxite.core.runtime.numerics import dot, safe_divide

# Each step closes the gap by the share of subjects whose effect is not at its bound.
BOUNDED_STEPS = 30


def from_mean_of_arms(contrasts: Float[Array, "... contrasts"]) -> Float[Array, "... arms"]:
    """Turn each other arm minus control into every arm minus the mean of them all."""
    by_arm = with_control(contrasts)
    return by_arm - by_arm.mean(axis=-1, keepdims=True)


def over_subjects(
    sample: Sample, values: Float[Array, "subjects visits m"]
) -> Float[Array, "visits m"]:
    counts = sample.arrays.subject_weights(sample.counts)
    counted = jnp.where(counts[:, None, None] > 0, values, 0).reshape(len(counts), -1)
    return (dot(counts, counted) / jnp.sum(counts)).reshape(values.shape[1:])


def largest_effect(sample: Sample) -> Float[Array, ""]:
    """That is the horizon for a restricted mean, and the gap for an outcome of two values."""
    if sample.arrays.exposure is not None:
        return jnp.asarray(jnp.inf, sample.outcome.dtype)
    if (follow_up := sample.arrays.follow_up) is not None:
        return jnp.asarray(
            1 if follow_up.measure == "risk" else follow_up.horizon, sample.outcome.dtype
        )
    outcome, counted = sample.arrays.outcome, sample.layout.to_rows(sample.counts) > 0
    low, high = sample.arrays.outcome_range(sample.counts)
    binary = jnp.all(~counted | (outcome == low) | (outcome == high))
    return lax.stop_gradient(jnp.where(binary, high - low, jnp.inf).astype(sample.outcome.dtype))


def _variance(
    sample: Sample, residuals: Float[Array, "subjects visits contrasts"], df: Array
) -> Float[Array, "visits+1 contrasts"]:
    """Return that of the scores' mean given the covariates, at each visit and over them all."""
    arrays, counts = sample.arrays, sample.counts
    once = arrays.block_weights(None)
    residuals = jnp.concatenate([residuals, residuals.mean(axis=1, keepdims=True)], axis=1)
    totals = arrays.layout.sum_by_block(arrays.subject_weights(once)[:, None, None] * residuals)
    totals, copies = jnp.where(counts[:, None, None] > 0, totals, 0), safe_divide(counts, once)
    squares = jnp.sum(copies[:, None, None] * totals**2, axis=0)
    size = jnp.sum(arrays.subject_weights(counts))
    return squares / size**2 * jnp.sum(counts) / jnp.maximum(df, 1)


def with_study_average(
    sample: Sample,
    effect: Effect,
    effects: Float[Array, "subjects visits contrasts"],
    predicted: Float[Array, "subjects visits arms"],
) -> tuple[Effect, Int[Array, ""]]:
    """Shift the effect's course; `effects` and `predicted` are its own. Also return a status."""
    propensity, dropout = sample.propensity.values, sample.settings.dropout
    scores = score(sample.arrays, predicted, propensity, sample.counts, dropout)
    target, bound = over_subjects(sample, scores.effects()), largest_effect(sample)

    def closer(_: Array, shift: Array) -> Array:
        return shift + target - over_subjects(sample, jnp.clip(effects + shift, -bound, bound))

    def within_bound(shift: Array) -> Array:
        return lax.fori_loop(0, BOUNDED_STEPS, closer, shift)

    shift = target - over_subjects(sample, effects)
    shift = lax.cond(jnp.isfinite(bound), within_bound, lambda same: same, shift)
    effect = replace(effect.shifted(shift), bound=bound)
    if (uncertainty := effect.uncertainty) is not None:
        variance = _variance(sample, scores.effects() - effects - shift, uncertainty.df)
        effect = replace(effect, uncertainty=replace(uncertainty, of_average=variance))
    return effect, scores.status
