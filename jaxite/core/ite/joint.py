"""The default method: a main effect that may bend, fitted together with the effect.

At the solution, the effect minimises Quan's loss given the fitted main effect. That main effect
is consistent without the propensity, which is what makes this doubly robust.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxite.core.arms import vertices
from jaxite.core.gls.covariance import Covariance
from jaxite.core.ite.effects import Effect, LogisticEffect
from jaxite.core.ite.function import train
from jaxite.core.ite.modifier_codata import codata_factors
from jaxite.core.ite.sample import Sample
from jaxite.core.ite.settings import Estimate
from jaxite.core.ite.terms import (
    Terms,
    by_effect_column,
    effect_terms,
    fitted,
    flexible_main_terms,
    in_data_units,
    linear_effect,
    linear_main_terms,
)
from jaxite.core.ite.tuning import Task, Tuned, better
from jaxite.core.numerics import dot


def pose(sample: Sample, outcome: Array, terms: Terms, covariance: Covariance) -> Task:
    design = sample.design(outcome, terms.columns, covariance)
    return Task.of(design, terms.group, sample.size, sample.settings.tol)


def screen(
    sample: Sample, outcome: Array, terms: Terms, factors: Array
) -> tuple[Tuned, Covariance]:
    """Tune one plain lasso on all terms; also return the covariance of its held-out residuals.

    Each row's is from the lane that left it out. In-sample residuals vanish when p > n.
    """
    task = pose(sample, outcome, terms, sample.covariance(outcome))
    pilot = task.tune(task.plain(factors))
    lane = sample.layout.to_rows(sample.folds)[:, None]
    held_out = jnp.take_along_axis(fitted(sample, terms, pilot.coefs.T), lane, axis=1)[:, 0]
    return pilot, sample.covariance(outcome - held_out)


def effect_of(sample: Sample, terms: Terms, coef: Array) -> Effect:
    """Return the effect that the coefficients of all of a model's terms stand for."""
    own = coef[np.flatnonzero(terms.effect)]
    effect = linear_effect(sample, own)
    if sample.settings.loss != "logistic":
        return effect
    main, vertex = coef[np.flatnonzero(~terms.effect)], vertices(sample.arrays.n_arms)[0]
    shift = dot(own.reshape(-1, len(vertex)), jnp.asarray(vertex, coef.dtype))
    control = in_data_units(sample, main.at[: len(shift)].add(shift)[:, None])
    return LogisticEffect(effect.fill, sample.arrays.averaged_times, control, effect)


def joint(sample: Sample) -> Estimate:
    settings, terms, offset = sample.settings, effect_terms(sample), 0
    flexible = settings.main_effect == "auto"
    if settings.given_main_effect is None:
        terms = (flexible_main_terms if flexible else linear_main_terms)(sample).join(terms)
    else:
        offset = sample.scaling.standardize_outcome(jnp.asarray(settings.given_main_effect))
    outcome, modifiers = sample.outcome - offset, terms.modifiers
    main = ~terms.effect & ~terms.free & flexible

    # A pilot lasso screens all the terms. Co-data then weigh the modifiers, and it screens again.
    factors = jnp.ones((settings.n_folds + 1, len(main)), outcome.dtype) * (main | modifiers)
    pilot, covariance = screen(sample, outcome, terms, factors)
    if settings.codata is not None:
        by_term = codata_factors(sample, outcome, terms, pilot, covariance)
        factors = factors.at[:, np.flatnonzero(terms.effect)].multiply(
            by_effect_column(sample, by_term)
        )
        pilot, covariance = screen(sample, outcome, terms, factors)
    task = pose(sample, outcome, terms, covariance)

    # An adaptive lasso settles the main effect's penalties.
    settled, status = 0.0, pilot.status
    if main.any():
        lasso = task.adaptive(pilot, main | modifiers)
        nuisance = task.tune(lasso)
        settled = jnp.where(main, lasso.strengths(nuisance.penalty), 0)
        status = jnp.maximum(status, nuisance.status)

    # The modifiers get a penalty of their own: adaptive suits a few strong ones, plain many weak.
    fit, adaptive = task.fit(task.plain(factors * modifiers, settled), settings.penalty), False
    if settings.penalty is None:
        fit, adaptive = better(task.tune(task.adaptive(pilot, modifiers, settled)), fit)
    coef = fit.coefs[-1]
    estimate = Estimate(
        effect_of(sample, terms, coef),
        sample.scaling.outcome(offset + fitted(sample, terms, coef)),
        fit.penalty,
        jnp.asarray(adaptive),
        covariance,
        jnp.maximum(status, fit.status),
    )
    if settings.function is None:
        return estimate
    main_effect = offset + fitted(sample, terms, jnp.where(terms.effect, 0, coef))
    return train(sample, settings.function, main_effect, estimate)
