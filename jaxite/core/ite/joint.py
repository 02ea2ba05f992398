"""The default method: a main effect that may bend, fitted together with the effect.

In each candidate fit, the effect minimises Quan's loss given the fitted main effect. That main
effect is consistent without the propensity, which is what makes this doubly robust.
"""

from typing import Any

import jax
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
from jaxite.core.ite.tuning import Task, Tuned
from jaxite.core.numerics import dot, stack

# These were chosen by simulation, over sparse, weak, dense and absent effects.
BEND_FACTOR = 1.4
ENTRY_FEE, TERM_FEE = 2.0, 0.5
TEMPERATURE, LEAST_WEIGHT = 5.0, 0.4


def pose(sample: Sample, outcome: Array, terms: Terms, covariance: Covariance) -> Task:
    design = sample.design(outcome, terms.columns, covariance)
    return Task.of(design, terms.group, sample)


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


def _blend(fits: list[Tuned]) -> tuple[Tuned, Array]:
    """Average the fits that cross-validation can hardly tell apart; also say which one leads.

    Picking one would add the noise of that choice. The rest get no weight, to keep it sparse.
    """
    every = stack(fits)
    lead = jnp.argmin(every.cost)
    costs = jnp.where(jnp.isfinite(every.cost), every.cost, jnp.finfo(every.cost.dtype).max)
    weights = jnp.exp((costs[lead] - costs) / TEMPERATURE)
    weights = jnp.where(weights >= LEAST_WEIGHT, weights, 0)[:, None, None]
    coefs = jnp.sum(jnp.where(weights > 0, every.coefs, 0) * weights, axis=0) / jnp.sum(weights)
    return jax.tree.map(lambda part: part[lead], every)._replace(coefs=coefs), lead


def _settle(
    task: Task, terms: Terms, factors: Array, pilot: Tuned, main: np.ndarray, penalty: Any
) -> tuple[Tuned, Array]:
    """Fit after the pilot; also say whether the modifiers' lasso is mainly an adaptive one."""
    fits, sparse, linear, status = [], 0.0, 0.0, pilot.status
    if main.any():
        # Two models settle the main effect's penalties: few terms that may bend, or many lines.
        lassos = [
            task.adaptive(pilot, main | terms.modifiers),
            task.plain(jnp.where(terms.bend, jnp.inf, factors)),
        ]
        tuned = task.tune_each(lassos)
        sparse, linear = (
            jnp.where(main, lasso.strengths(fit.penalty), 0)
            for lasso, fit in zip(lassos, tuned, strict=True)
        )
        fits, status = [task.rescore(pilot), tuned[1]], jnp.maximum(status, tuned[0].status)
        if penalty is not None:
            linear = jnp.where(tuned[0].cost < tuned[1].cost, sparse, linear)

    # The modifiers get a penalty of their own: adaptive suits a few strong ones, plain many weak.
    plain = task.plain(factors * terms.modifiers, linear)._replace(entry_fee=ENTRY_FEE)
    if penalty is not None:
        fit, adaptive = task.fit(plain, penalty), jnp.asarray(False)
    else:
        adaptives = [
            task.adaptive(pilot, terms.modifiers, fixed)._replace(
                entry_fee=ENTRY_FEE, term_fee=TERM_FEE
            )
            for fixed in (linear, sparse)[: 1 + int(main.any())]
        ]
        fit, lead = _blend(task.tune_each([*adaptives, plain]) + fits)
        adaptive = lead < len(adaptives)
    return fit._replace(status=jnp.maximum(status, fit.status)), adaptive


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
    factors = np.where(terms.bend, BEND_FACTOR, main | modifiers)
    factors = jnp.tile(jnp.asarray(factors, outcome.dtype), (settings.n_folds + 1, 1))
    pilot, covariance = screen(sample, outcome, terms, factors)
    if settings.codata is not None:
        by_term = codata_factors(sample, outcome, terms, pilot, covariance)
        factors = factors.at[:, np.flatnonzero(terms.effect)].multiply(
            by_effect_column(sample, by_term)
        )
        pilot, covariance = screen(sample, outcome, terms, factors)
    task = pose(sample, outcome, terms, covariance)
    fit, adaptive = _settle(task, terms, factors, pilot, main, settings.penalty)
    coef = fit.coefs[-1]
    mean = sample.scaling.outcome(offset + fitted(sample, terms, coef))
    estimate = Estimate(
        effect_of(sample, terms, coef), mean, fit.penalty, adaptive, covariance, fit.status
    )
    if settings.function is None:
        return estimate
    main_effect = offset + fitted(sample, terms, jnp.where(terms.effect, 0, coef))
    return train(sample, settings.function, main_effect, estimate)
