"""The default method: a main effect that may bend, fitted together with the effect.

In each candidate fit, the effect minimises Quan's loss given the fitted main effect. That main
effect is consistent without the propensity, which is what makes this doubly robust.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxite.core.causal.arms import vertices
from jaxite.core.causal.ite.effects import Effect, LogisticEffect
from jaxite.core.causal.ite.function import train
from jaxite.core.causal.ite.lassos import Lasso, Task, Tuned
from jaxite.core.causal.ite.modifier_codata import codata_factors
from jaxite.core.causal.ite.sample import Sample
from jaxite.core.causal.ite.settings import Estimate
from jaxite.core.causal.ite.stages import Stage, run_stages
from jaxite.core.causal.ite.terms import (
    Terms,
    by_effect_column,
    effect_terms,
    fitted,
    fitted_by_visit,
    flexible_main_terms,
    in_data_units,
    linear_effect,
    linear_main_terms,
)
from jaxite.core.mixed.covariance import Covariance
from jaxite.core.runtime.numerics import dot, stack

# These were chosen by simulation, over sparse, weak, dense and absent effects.
SPLINE_FACTOR = 1.4
ENTRY_MARGIN, TERM_MARGIN = 2.0, 0.5
TEMPERATURE, LEAST_WEIGHT = 5.0, 0.4


def effect_of(sample: Sample, terms: Terms, coef: Array) -> Effect:
    """Return the effect that the coefficients of all of a model's terms stand for."""
    own = coef[np.flatnonzero(terms.effect)]
    effect = linear_effect(sample, own)
    if sample.settings.loss != "logistic":
        return effect
    main, vertex = coef[np.flatnonzero(~terms.effect)], vertices(sample.arrays.n_arms)[0]
    shift = dot(own.reshape(-1, len(vertex)), jnp.asarray(vertex, coef.dtype))
    control = in_data_units(sample, main.at[: len(shift)].add(shift)[:, None])
    return LogisticEffect(effect.fill, sample.arrays.visits, control, effect)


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


def _fit(
    sample: Sample, outcome: Array, terms: Terms, factors: Array, main: np.ndarray
) -> tuple[Tuned, Array, Covariance]:
    """Return the fit, whether the modifiers' leading lasso is adaptive, and the covariance."""
    penalty, modifiers = sample.settings.penalty, terms.modifiers

    # Two models settle the main effect's penalties: a few terms that may bend, or many lines.
    def sparse(task: Task, fits: list[Tuned]) -> Lasso:
        return task.adaptive(fits[0], main | modifiers)

    def linear(task: Task, _: list[Tuned]) -> Lasso:
        return task.plain(jnp.where(terms.bend, jnp.inf, factors))

    models = [sparse, linear] if main.any() else []

    def settled(model: Stage, task: Task, fits: list[Tuned]) -> ArrayLike:
        if not models:
            return 0.0
        return jnp.where(
            main, model(task, fits).strengths(fits[1 + models.index(model)].penalty), 0
        )

    # The modifiers get a penalty of their own: adaptive suits a few strong ones, plain many weak.
    def adaptive(model: Stage, task: Task, fits: list[Tuned]) -> Lasso:
        lasso = task.adaptive(fits[0], modifiers, settled(model, task, fits))
        return lasso._replace(entry_margin=ENTRY_MARGIN, term_margin=TERM_MARGIN)

    def plain(task: Task, fits: list[Tuned]) -> Lasso:
        return task.plain(factors * modifiers, settled(linear, task, fits))._replace(
            entry_margin=ENTRY_MARGIN
        )

    adaptives = [partial(adaptive, model) for model in models or [linear]]
    stages = [*models, *adaptives, plain] if penalty is None else models
    task, covariance, fits = run_stages(sample, outcome, terms, factors, stages)
    if penalty is None:
        whole = [task.rescore(fits[0]), fits[2]] if models else []
        fit, lead = _blend(fits[1 + len(models) :] + whole)
    else:
        fixed = settled(linear, task, fits)
        if models:
            fixed = jnp.where(fits[1].cost < fits[2].cost, settled(sparse, task, fits), fixed)
        fit, lead = task.fit(task.plain(factors * modifiers, fixed), penalty), len(adaptives)
    status = jnp.max(jnp.stack([each.status for each in (fit, *fits[: 1 + len(models)])]))
    return fit._replace(status=status), jnp.less(lead, len(adaptives)), covariance


def _terms(sample: Sample) -> Terms:
    if sample.settings.given_main_effect is not None:
        return effect_terms(sample)
    main_terms = flexible_main_terms if sample.settings.main_effect == "auto" else linear_main_terms
    return main_terms(sample).join(effect_terms(sample))


def joint(sample: Sample) -> Estimate:
    settings, terms, flexible = (
        sample.settings,
        _terms(sample),
        sample.settings.main_effect == "auto",
    )
    given = settings.given_main_effect is not None
    offset, offset_by_visit = sample.given_main_effect() if given else (0, 0)
    outcome, main = sample.outcome - offset, ~terms.effect & ~terms.free & flexible

    factors = np.where(terms.bend, SPLINE_FACTOR, main | terms.modifiers)
    factors = jnp.tile(jnp.asarray(factors, outcome.dtype), (settings.n_folds + 1, 1))
    status = 0
    if settings.codata is not None:
        _, covariance, (pilot,) = run_stages(sample, outcome, terms, factors, [])
        by_covariate, status = codata_factors(sample, outcome, terms, pilot, covariance)
        status, by_column = (
            jnp.maximum(status, pilot.status),
            by_effect_column(sample, by_covariate),
        )
        factors = factors.at[:, np.flatnonzero(terms.effect)].multiply(by_column)
    fit, adaptive, covariance = _fit(sample, outcome, terms, factors, main)
    coef = fit.coefs[-1]
    mean = sample.scaling.outcome(offset_by_visit + fitted_by_visit(sample, _terms, coef))
    estimate = Estimate(
        effect_of(sample, terms, coef),
        mean,
        fit.penalty,
        adaptive,
        covariance,
        jnp.maximum(status, fit.status),
    )
    if settings.function is None:
        return estimate
    coef = jnp.where(terms.effect, 0, coef)
    main_by_visit = offset_by_visit + fitted_by_visit(sample, _terms, coef)
    main_effect = offset + fitted(sample, terms, coef)
    return train(sample, settings.function, main_effect, main_by_visit, estimate)
