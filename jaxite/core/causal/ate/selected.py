"""The propensity and the outcomes by the search, fitted to one training set."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from jaxite.core.causal.arrays import StudyArrays
from jaxite.core.causal.follow_up import measure_of
from jaxite.core.causal.outcomes import (
    at_visits,
    course_by_arm,
    every_term,
    greatest_log_rate,
    outcome_response,
)
from jaxite.core.causal.periods import in_periods
from jaxite.core.causal.propensity import from_modelled_arms, modelled_arms
from jaxite.core.linear.standardize import standardize
from jaxite.core.mixed.layout import Layout
from jaxite.core.mixed.structures import Automatic, Independence
from jaxite.core.objectives.families import Exponential, Logistic
from jaxite.core.runtime.deferred import defer_if_large
from jaxite.core.runtime.numerics import safe_divide
from jaxite.core.runtime.status import Status
from jaxite.core.selection.library import Predictors
from jaxite.core.selection.search import search, values_by_arm
from jaxite.core.selection.working import Response


def select_propensity(
    arrays: StudyArrays, weights: Float[Array, " blocks"]
) -> tuple[Float[Array, "blocks arms"], Int[Array, ""]]:
    """A cluster is one row, of its means. A failed fit leaves the arms' shares."""
    layout, ones = arrays.layout, jnp.ones((len(weights), 1), weights.dtype)
    covariates = arrays.covariates.astype(weights.dtype)
    covariates = standardize(covariates, layout.to_subjects(weights))[0]
    if layout.cluster is not None:
        covariates = standardize(layout.mean_by_block(covariates), weights)[0]
    predictors = Predictors(covariates, arrays.continuous, ones, every_term())
    blocks = Layout.of(range(len(weights)))

    def of_arm(arm: tuple[Array, Array | None]) -> tuple[Array, Array]:
        offset = 0.0 if arm[1] is None else arm[1]
        response = Response(arm[0], offset, blocks, weights, ones, ones, Logistic(), Independence())
        fits, course, _, status, *_ = search(predictors, response)[1]
        gain = jnp.where(status == Status.CONVERGED, fits.values[0] + course, response.level())
        return jax.nn.sigmoid(offset + gain), status

    propensities, status = lax.map(of_arm, modelled_arms(arrays, weights))
    return from_modelled_arms(propensities), jnp.max(status)


def _select_means(
    arrays: StudyArrays, weights: Array, family: Exponential, overdispersed: bool = True
) -> tuple[Float[Array, "subjects visits arms"], Int[Array, ""]]:
    layout, dtype = arrays.layout, weights.dtype
    covariates = defer_if_large(jnp.asarray(arrays.covariates, dtype))
    covariates = standardize(covariates, layout.to_subjects(weights))[0]
    in_arm = layout.to_subjects(arrays.in_arm).astype(dtype)
    predictors = Predictors(covariates, arrays.continuous, in_arm, every_term())
    outcome = jnp.asarray(arrays.outcome, dtype)
    scaled, mean, scale = standardize(outcome[:, None], layout.to_rows(weights))
    model = (scaled[:, 0], Automatic()) if family.quadratic else (outcome, Independence())
    response = outcome_response(arrays, model[0], weights, family, model[1], 0.0, overdispersed)
    library, found = search(predictors, response)
    predictor = at_visits(arrays, values_by_arm(library, found.fits)) + course_by_arm(arrays, found)
    if family.of_rates:
        own = jnp.sum(predictor * in_arm[:, None], axis=2)
        predictor = jnp.minimum(predictor, greatest_log_rate(arrays, own, weights))
    predicted = mean + safe_divide(predictor, scale) if family.quadratic else family.mean(predictor)
    usual = mean if family.quadratic else family.mean(response.level())
    return jnp.where(found.status == Status.CONVERGED, predicted, usual), found.status


def select_outcomes(
    arrays: StudyArrays, weights: Float[Array, " blocks"], family: Exponential
) -> tuple[Float[Array, "subjects visits arms"], Int[Array, ""]]:
    """One model serves all visits. A failed fit leaves the outcome's mean."""
    if arrays.follow_up is None:
        return _select_means(arrays, weights, family)
    periods, lengths = in_periods(arrays, weights)
    hazards, status = _select_means(periods, weights, family, overdispersed=False)
    return measure_of(hazards, lengths, arrays.follow_up.measure)[:, None], status
