"""The probability of treatment: known, the arms' shares, or a cross-validated logistic lasso."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import logit
from jaxtyping import Bool, Float, Int

from jaxite.core.arrays import StudyArrays
from jaxite.core.numerics import divide, dot
from jaxite.core.regression import cv_elastic_net
from jaxite.core.status import Status

# No probability of an arm goes below this part of the arm's share: 0.01 when arms are equal.
SMALLEST_RELATIVE_PROPENSITY = 0.02


class Propensity(NamedTuple):
    treated: Float[Array, " blocks"]
    clipped: Bool[Array, " blocks"]
    status: Int[Array, ""]

    def of_arm(self, arm: Int[Array, " blocks"]) -> Float[Array, " blocks"]:
        return jnp.where(arm > 0, self.treated, 1 - self.treated)


def _shares(treated: Array, weights: Array, stratum: Array | None, prior: float = 0) -> Array:
    """Return the treated share of each block's stratum, with `prior` added to both arms."""
    stratum = jnp.zeros(len(weights), jnp.int32) if stratum is None else stratum
    totals = jnp.stack([weights * treated, weights], axis=1)
    in_arm, in_all = jax.ops.segment_sum(totals, stratum, len(weights))[stratum].T
    return divide(in_arm + prior, in_all + 2 * prior)


@partial(jax.jit, static_argnames="n_folds")
def fit_propensity(
    arrays: StudyArrays,
    features: Float[Array, "subjects p"],
    weights: Float[Array, " blocks"],
    folds: Int[Array, " blocks"],
    n_folds: int,
    tol: float | None = None,
) -> Propensity:
    """Return each block's probability of treatment. A cluster is one row, of its means."""
    treated, layout, status = (arrays.arm > 0).astype(weights.dtype), arrays.layout, jnp.int32(0)
    if arrays.propensity is not None:
        chance = arrays.propensity.astype(weights.dtype)
    elif arrays.randomized:
        chance = _shares(treated, weights, arrays.stratum)
    else:
        members = layout.sum_by_block(jnp.ones((len(features), 1), features.dtype))
        means = divide(layout.sum_by_block(features), members)
        offset, start = None, 0
        if arrays.stratum is not None:
            offset = start = logit(_shares(treated, weights, arrays.stratum, prior=0.5))
        fit = cv_elastic_net(
            means,
            treated,
            folds,
            n_folds,
            family="logistic",
            weights=weights,
            offset=offset,
            standardize=True,
            n_penalties=24,
            min_ratio=jnp.minimum(0.5 / jnp.sqrt(jnp.sum(weights)), 0.1),
            tol=tol,
        )
        best = fit.best_index
        chance = jax.nn.sigmoid(start + fit.intercept[best] + dot(means, fit.coef[best]))
        status = fit.status[best]
    share = dot(weights, treated) / jnp.sum(weights)
    low, high = SMALLEST_RELATIVE_PROPENSITY * share, 1 - SMALLEST_RELATIVE_PROPENSITY * (1 - share)
    status = jnp.where((share == 0) | (share == 1), Status.UNDETERMINED, status)
    return Propensity(jnp.clip(chance, low, high), (chance < low) | (chance > high), status)
