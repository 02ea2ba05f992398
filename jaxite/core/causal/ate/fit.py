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
from jaxite.core.causal.ate.selected import select_outcomes, select_propensity
from jaxite.core.causal.cross_fitting import Nuisances, held_out, score_held_out
from jaxite.core.causal.missing.dropout import DROPOUTS
from jaxite.core.causal.population import POPULATIONS, in_population
from jaxite.core.resampling.folds import deal_folds
from jaxite.core.runtime.choices import check_name
from jaxite.core.runtime.numerics import dot, floats, safe_sqrt
from jaxite.core.runtime.status import Status


class ATEFit(NamedTuple):
    """What `fit_ate` returns.

    Attributes:
        estimate: Each other arm minus control, averaged over subjects, and over visits unless one
            is primary. For two arms it is a scalar.
        stderr: Its standard error by sampling unit, with no small-sample correction.
        scores: The `aipw_scores`, as subjects by visits by arms.
        status: The worst `Status` of any step.

    Example:
        >>> import numpy as np
        >>> from jaxite import core
        >>> x, noise = np.random.default_rng(0).normal(size=(2, 100))
        >>> arm = np.arange(100) % 2
        >>> y = arm * (3 + 2 * x) + noise / 10
        >>> arrays = core.StudyArrays.of(y, x[:, None], arm, propensity=0.5)
        >>> fit = fit_ate(arrays, n_folds=2)
        >>> fit.scores.shape, round(float(fit.stderr), 1)
        ((100, 1, 2), 0.2)
    """

    estimate: Float[Array, "*contrasts"]
    stderr: Float[Array, "*contrasts"]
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
    none = None, jnp.int32(0)
    if learner.searches:
        counts = arrays.block_weights(weights)
        predicted, first = select_outcomes(arrays, counts, learner.family) if outcomes else none
        propensities, second = select_propensity(arrays, counts) if propensity else none
    else:
        training = training_set(arrays, learner, weights)
        predicted, first = learn_outcomes(arrays, learner, training) if outcomes else none
        propensities, second = learn_propensity(arrays, learner, training) if propensity else none
    return Nuisances(predicted, propensities, jnp.maximum(first, second))


@partial(jax.jit, static_argnames=("n_folds", "dropout", "population"))
def _fit_ate(
    arrays: StudyArrays,
    learner: Learner,
    weights: Any,
    folds: Any,
    n_folds: int,
    dropout: str,
    population: str,
) -> ATEFit:
    layout, dtype = arrays.layout, floats(arrays.outcome, arrays.covariates)
    weights = jnp.ones(arrays.n_units, dtype) if weights is None else jnp.asarray(weights, dtype)
    if folds is None:
        order, arm = arrays.unit_order, arrays.unit_arm
        folds = deal_folds(weights, order, arm, n_folds, learner.seed, arrays.n_arms)
    training = weights * (jnp.asarray(folds) != jnp.arange(n_folds)[:, None])
    fit = partial(fit_nuisances, arrays, learner, propensity=arrays.estimates_propensity)
    fits = lax.map(fit, training)
    found = held_out(arrays, weights, training, fits)
    own = score_held_out(arrays, weights, found, dropout, population)[0]
    scores, standing = in_population(own, population, arrays.estimates_propensity)

    counts = standing * arrays.subject_weights(arrays.block_weights(weights))
    shares, total = jnp.asarray(arrays.visit_shares, dtype), jnp.sum(counts)
    effects, inverse = dot(shares, scores.effects()), scores.in_arm / scores.propensity
    estimate = dot(counts, effects) / total
    loadings = counts[:, None] * (inverse[:, 1:] - inverse[:, :1])
    indirect = scores.indirect_influence(loadings[:, None] * shares[:, None])
    standing *= arrays.subject_weights(arrays.block_weights(None))
    deviations = standing[:, None] * (effects - estimate) + indirect
    deviations = jnp.where(counts[:, None] > 0, deviations, 0)
    by_unit = jax.ops.segment_sum(deviations, layout.to_subjects(arrays.unit), arrays.n_units)
    stderr = safe_sqrt(dot(weights, jnp.square(by_unit))) / total
    status = jnp.maximum(fits.status.max(), scores.status)
    status = jnp.where(jnp.isfinite(estimate).all(), status, Status.NOT_FINITE).astype(jnp.int32)
    shown = 0 if arrays.n_arms == 2 else slice(None)
    return ATEFit(estimate[shown], stderr[shown], own.by_arm(), status)


def fit_ate(
    arrays: StudyArrays,
    weights: Float[ArrayLike, " units"] | None = None,
    *,
    n_folds: int = 5,
    folds: Int[ArrayLike, " units"] | None = None,
    population: str = "all",
    dropout: str = "auto",
    coupling: str = "auto",
    binary: bool = False,
    codata: CoData | None = None,
    l1_ratio: ArrayLike | None = None,
    seed: ArrayLike = 0,
) -> ATEFit:
    """Estimate the average effect by one round of cross-fitted AIPW.

    It is the weighted mean, over subjects and visits, of the differences between arms in
    `aipw_scores`. Each unit's scores come from the models of `jaxite.ATE`, on the other folds.

    Args:
        arrays: The study, from `Study.arrays()` or `StudyArrays.of`.
        weights: How many times each sampling unit counts.
        n_folds, folds: The number of folds, and each unit's fold from zero; one out of range fails
            the fit. By default they are dealt using `seed`.
        population, dropout, coupling, l1_ratio, seed: As for `jaxite.ATE`.
        binary: Fit logistic models, for a 0/1 outcome.
        codata: With a cell for each covariate.

    Returns:
        An `ATEFit`.

    Example:
        >>> import numpy as np
        >>> from jaxite import core
        >>> x, noise = np.random.default_rng(0).normal(size=(2, 100))
        >>> arm = np.arange(100) % 2
        >>> y = arm * (3 + 2 * x) + noise / 10
        >>> arrays = core.StudyArrays.of(y, x[:, None], arm, propensity=0.5)
        >>> round(float(fit_ate(arrays, n_folds=2).estimate))
        3

    References:
        Chernozhukov et al. (2018), *Double/debiased machine learning for treatment and
        structural parameters*, The Econometrics Journal 21(1).

        Van de Wiel (2021), *Improving prediction, variable selection and treatment effect
        estimation by the adaptive, multi-penalty elastic net* (talk).
    """
    check_name("coupling", coupling, COUPLINGS)
    check_name("dropout", dropout, DROPOUTS)
    check_name("population", population, POPULATIONS)
    learner = Learner.of(arrays, coupling, binary, codata, l1_ratio, seed)
    return _fit_ate(arrays, learner, weights, folds, n_folds, dropout, population)
