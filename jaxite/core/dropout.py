"""Weights that let the outcomes seen at a visit stand for those that are missing."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jaxite.core.arrays import StudyArrays
from jaxite.core.numerics import crossed, divide, dot
from jaxite.core.propensity import chance_of

# With fewer subjects leaving or staying than this, a visit gets no model.
FEWEST_EVENTS = 5
SMALLEST_CHANCE = 0.02


def fill_arms(
    raw: Float[Array, "subjects visits"], arrays: StudyArrays, weights: Float[Array, " subjects"]
) -> Float[Array, "subjects visits"]:
    """Scale weights so that those seen at each visit add up to their whole arm."""
    in_arm = arrays.layout.to_subjects(arrays.in_arm).astype(raw.dtype)
    counted = in_arm.T * weights
    return raw * dot(in_arm, divide(jnp.sum(counted, axis=1, keepdims=True), dot(counted, raw)))


def dropout_weights(
    arrays: StudyArrays,
    features: Float[Array, "subjects p"],
    weights: Float[Array, " blocks"],
    folds: Int[Array, " blocks"],
    n_folds: int,
) -> tuple[Float[Array, "subjects visits"], Int[Array, ""]]:
    """Return one over the chance of each outcome being seen, and zero where it is not.

    At each visit, a logistic lasso gives the chance of staying in the study from the arm, the
    covariates, the last outcome seen, and the arm's interactions with those. A visit missed by
    someone who comes back is taken as missed by chance.
    """
    layout, dtype = arrays.layout, features.dtype
    outcomes, seen = layout.by_visit(arrays.outcome.astype(dtype))
    staying = lax.cummax(seen.astype(dtype), axis=1, reverse=True)
    counts, own_folds = layout.to_subjects(weights), layout.to_subjects(folds)
    in_arm = layout.to_subjects(arrays.in_arm).astype(dtype)
    code = in_arm - 1 / arrays.n_arms
    code = code[:, 1:] if arrays.n_arms == 2 else code

    def visit(before: tuple[Array, Array, Bool[Array, " subjects"]], now: tuple) -> tuple:
        (at_risk, last, known), (stays, outcome, present) = before, now
        risk = counts * at_risk
        usual = divide(dot(risk * known, last), jnp.sum(risk * known))
        history = jnp.column_stack([features, jnp.where(known, last - usual, 0)])
        columns = jnp.column_stack([code, history, crossed(code, history)])
        chance, status = lax.cond(
            jnp.minimum(jnp.sum(risk * stays > 0), jnp.sum(risk * (1 - stays) > 0))
            >= FEWEST_EVENTS,
            lambda: chance_of(stays, columns, risk, own_folds, n_folds),
            lambda: (jnp.ones_like(stays), jnp.int32(0)),
        )
        return (stays, jnp.where(present, outcome, last), known | present), (chance, status)

    start = jnp.ones_like(counts), jnp.zeros_like(counts), jnp.zeros(len(counts), bool)
    _, (chances, status) = lax.scan(
        visit, start, jax.tree.map(jnp.transpose, (staying, outcomes, seen))
    )
    chances = jnp.maximum(jnp.cumprod(chances, axis=0).T, SMALLEST_CHANCE)
    return fill_arms(seen / chances, arrays, counts), jnp.max(status)
