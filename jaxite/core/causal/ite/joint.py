"""The default method: the main effect and the effect, fitted together.

That main effect is consistent without the propensity, and the propensity guards the effect against
the main effect's errors, which is what makes this doubly robust.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxite.core.causal.ite.function import train
from jaxite.core.causal.ite.indices import fit_indices
from jaxite.core.causal.ite.method import Estimate, MainEffect, Method, effect_step
from jaxite.core.causal.ite.modifier_codata import prior_variances
from jaxite.core.causal.ite.sample import Sample
from jaxite.core.causal.ite.selected import select
from jaxite.core.causal.ite.settings import Settings
from jaxite.core.causal.ite.terms import by_effect_column, effect_terms, full_terms
from jaxite.core.causal.ite.together import fit_together


def _main_effect(sample: Sample, estimate: Estimate) -> MainEffect:
    """Take the effect out of a fit of the squared loss."""
    if sample.settings.given_main_effect is not None:
        return MainEffect(*sample.given_main_effect(), estimate.covariance, estimate.status)
    effects = estimate.effect.by_visit(sample.arrays.covariates)
    main = estimate.expected - jnp.sum(sample.departures[:, None] * effects, axis=2)
    main = sample.scaling.standardize_outcome(main)
    return MainEffect(sample.arrays.at_rows(main), main, estimate.covariance, estimate.status)


def _by_lasso(sample: Sample, variances: Array | None) -> Estimate:
    """A numeric penalty, or a linear main effect, asks for the talk's lasso on the modifiers."""
    settings = sample.settings
    factors = 1.0 if variances is None else by_effect_column(sample, variances**-0.5)
    given = settings.given_main_effect is not None
    if settings.flexible_main_effect and settings.family.quadratic and not given:
        return effect_step(sample, _main_effect(sample, select(sample, variances)), factors)
    terms_of = effect_terms if given else full_terms
    terms = terms_of(sample)
    penalized = ~terms.free & (terms.effect | settings.flexible_main_effect)
    by_column = jnp.asarray(penalized, sample.outcome.dtype)
    return fit_together(sample, terms_of, by_column.at[np.flatnonzero(terms.effect)].mul(factors))


class Joint(Method):
    by_visit = takes_main_effect = takes_logistic_loss = takes_any_effect = True

    def searches(self, settings: Settings) -> bool:
        return settings.searches

    def free_in_time(self, settings: Settings) -> bool:
        return settings.learns_form

    def estimate(self, sample: Sample) -> Estimate:
        settings, variances, status = sample.settings, None, 0
        if settings.codata is not None:
            pilot = select(sample)
            variances, status = prior_variances(sample, _main_effect(sample, pilot))
        estimate = (select if settings.searches else _by_lasso)(sample, variances)
        estimate = estimate._replace(status=jnp.maximum(estimate.status, status))
        if settings.indices and sample.covariates.shape[1]:
            return fit_indices(sample, _main_effect(sample, estimate), estimate)
        if settings.function is None:
            return estimate
        return train(sample, settings.function, _main_effect(sample, estimate), estimate)
