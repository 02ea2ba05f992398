"""Cross-fitted augmented inverse propensity weighting (AIPW), as a pure function."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxite.core.adaptive.codata import CoData
from jaxite.core.causal.arrays import StudyArrays
from jaxite.core.causal.ate.nuisance import Learner, learn_outcomes, learn_propensity, training_set
from jaxite.core.causal.ate.outcome_model import COUPLINGS
from jaxite.core.causal.cross_fitting import Nuisances, cross_fit
from jaxite.core.causal.dropout import DROPOUTS
from jaxite.core.resampling.folds import deal_folds
from jaxite.core.runtime.choices import check_name
from jaxite.core.runtime.numerics import dot, floats, safe_sqrt
from jaxite.core.runtime.status import Status


class ATEFit(NamedTuple):
    estimate: Float[Array, "*contrasts"]
    """Each other arm minus control, averaged over visits and subjects; a scalar for two arms."""
    stderr: Float[Array, "*contrasts"]
    """By sampling unit, with no small-sample correction."""
    scores: Float[Array, "subjects visits arms"]
    status: Int[Array, ""]


def fit_nuisances(
    arrays: StudyArrays,
    learner: Learner,
    weights: Float[Array, " units"],
    *,
    outcomes: bool = True,
    propensity: bool = True,
) -> Nuisances:
    training = training_set(arrays, learner, weights)
    none = None, jnp.int32(0)
    predicted, first = learn_outcomes(arrays, learner, training) if outcomes else none
    propensities, second = learn_propensity(arrays, learner, training) if propensity else none
    return Nuisances(predicted, propensities, jnp.maximum(first, second))


@partial(jax.jit, static_argnames=("n_folds", "dropout"))
def _fit_ate(
    arrays: StudyArrays, learner: Learner, weights: Any, folds: Any, n_folds: int, dropout: str
) -> ATEFit:
    layout, dtype = arrays.layout, floats(arrays.outcome, arrays.covariates)
    weights = jnp.ones(arrays.n_units, dtype) if weights is None else jnp.asarray(weights, dtype)
    counts = layout.to_subjects(arrays.block_weights(weights))
    if folds is None:
        order, arm = arrays.unit_order, arrays.unit_arm
        folds = deal_folds(weights, order, arm, n_folds, learner.seed, arrays.n_arms)
    training = weights * (jnp.asarray(folds) != jnp.arange(n_folds)[None, :, None])
    fit = partial(fit_nuisances, arrays, learner, propensity=arrays.estimates_propensity)
    found = cross_fit(arrays, weights, training, partial(lax.map, fit), dropout)
    scores = jax.tree.map(lambda part: part[0], found.scores)

    effects, total = jnp.mean(scores.effects(), axis=1), jnp.sum(counts)
    estimate, inverse = dot(counts, effects) / total, scores.in_arm / scores.propensity
    loadings = counts[:, None] * (inverse[:, 1:] - inverse[:, :1]) / layout.n_visits
    indirect = scores.indirect_influence(jnp.repeat(loadings[:, None], layout.n_visits, axis=1))
    deviations = jnp.where(counts[:, None] > 0, effects - estimate + indirect, 0)
    by_unit = jax.ops.segment_sum(deviations, layout.to_subjects(arrays.unit), arrays.n_units)
    stderr = safe_sqrt(dot(weights, jnp.square(by_unit))) / total
    status = jnp.maximum(found.statuses.max(), scores.status)
    status = jnp.where(jnp.isfinite(estimate).all(), status, Status.NOT_FINITE).astype(jnp.int32)
    shown = 0 if arrays.n_arms == 2 else slice(None)
    return ATEFit(estimate[shown], stderr[shown], scores.by_arm(), status)


def fit_ate(
    arrays: StudyArrays,
    weights: Float[ArrayLike, " units"] | None = None,
    *,
    n_folds: int = 5,
    folds: Int[ArrayLike, " units"] | None = None,
    dropout: str = "auto",
    coupling: str = "auto",
    binary: bool = False,
    codata: CoData | None = None,
    l1_ratio: ArrayLike = 0.9,
    seed: ArrayLike = 0,
) -> ATEFit:
    """Estimate the average effect from `Study.arrays()`, by one round of cross-fitting.

    Args:
        weights: How many times each sampling unit counts.
        folds: Each unit's fold, from zero to `n_folds - 1`; any other fails the fit. By default
            they are dealt using `seed`.
        dropout, coupling, l1_ratio, seed: As for `jaxite.ATE`.
        binary: Fit logistic models, for a 0/1 outcome.
        codata: With a cell for each covariate.
    """
    check_name("coupling", coupling, COUPLINGS)
    check_name("dropout", dropout, DROPOUTS)
    learner = Learner.of(arrays, coupling, binary, codata, l1_ratio, seed)
    return _fit_ate(arrays, learner, weights, folds, n_folds, dropout)
