"""The methods that Quan's talk proposes, builds on or compares with, each as stated."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxite.core.causal.arms import vertices
from jaxite.core.causal.ite.joint import effect_of
from jaxite.core.causal.ite.lassos import Task
from jaxite.core.causal.ite.sample import Sample
from jaxite.core.causal.ite.settings import Estimate
from jaxite.core.causal.ite.stages import run_stages
from jaxite.core.causal.ite.terms import (
    Terms,
    effect_terms,
    fitted_by_visit,
    linear_effect,
    linear_main_terms,
)
from jaxite.core.linear.design import make_design
from jaxite.core.mixed.covariance import Covariance
from jaxite.core.mixed.gls import solve_gls
from jaxite.core.runtime.numerics import dot, safe_divide
from jaxite.core.solver.path import Solver

# How many times a mixed model alternates between its covariance and its mean.
MIXED_MODEL_ROUNDS = 3


class _FirstStep(NamedTuple):
    """A standardised main effect, by row and by visit."""

    main: Array
    by_visit: Array
    covariance: Covariance
    status: Array


def _mixed_model(sample: Sample) -> _FirstStep:
    """Fit a mixed model that ignores the arm."""
    columns, layout = linear_main_terms(sample).columns, sample.layout
    solver = Solver(homotopy=sample.settings.homotopy)

    def round_(coef: Array, _: None) -> tuple[Array, tuple[Covariance, Array]]:
        covariance, status = sample.covariance(sample.outcome - columns.times(layout, coef))
        fit = solve_gls(sample.outcome, columns, layout, covariance, sample.weights, solver)
        return fit.coef, (covariance, jnp.maximum(status, fit.status))

    start = jnp.zeros(sum(columns.widths), sample.outcome.dtype)
    coef, (covariances, statuses) = lax.scan(round_, start, length=MIXED_MODEL_ROUNDS)
    return _FirstStep(
        columns.times(layout, coef),
        fitted_by_visit(sample, linear_main_terms, coef),
        jax.tree.map(lambda part: part[-1], covariances),
        jnp.max(statuses),
    )


def _given_main(sample: Sample, first: _FirstStep) -> Estimate:
    """The effect stage: a plain lasso on the outcome less a main effect."""
    terms = effect_terms(sample)
    design = sample.design(sample.outcome - first.main, terms.columns, first.covariance)
    task = Task.of(design, terms.group, sample)
    fit = task.fit(task.plain(terms.modifiers), sample.settings.penalty)
    return Estimate(
        linear_effect(sample, fit.coefs[-1]),
        sample.scaling.outcome(
            first.by_visit + fitted_by_visit(sample, effect_terms, fit.coefs[-1])
        ),
        fit.penalty,
        jnp.asarray(False),
        first.covariance,
        jnp.maximum(first.status, fit.status),
    )


def _first_step(sample: Sample) -> _FirstStep:
    if sample.settings.given_main_effect is None:
        return _mixed_model(sample)
    main, by_visit = sample.given_main_effect()
    return _FirstStep(main, by_visit, *sample.covariance(sample.outcome - main))


def two_step(sample: Sample) -> Estimate:
    """Quan's proposal: a weighted mixed model that ignores the arm, then the effect's lasso."""
    return _given_main(sample, _first_step(sample))


def unaugmented(sample: Sample) -> Estimate:
    """The same with a main effect of zero. The expected outcome keeps its mean."""
    zero = sample.scaling.standardize_outcome(jnp.zeros((), sample.outcome.dtype))
    return _given_main(sample, _FirstStep(zero, 0 * zero, *sample.covariance(sample.outcome)))


def a_learning(sample: Sample) -> Estimate:
    """No weights. In their place, the arm's code is centred on its expectation."""
    points = jnp.asarray(vertices(sample.arrays.n_arms), sample.code.dtype)
    return two_step(
        replace(sample.unweighted(), code=sample.code - dot(sample.propensity.propensities, points))
    )


def _full_terms(sample: Sample) -> Terms:
    return linear_main_terms(sample).join(effect_terms(sample))


def full(sample: Sample) -> Estimate:
    """Linear main effects and interactions in one lasso, with no propensity."""
    sample = sample.unweighted()
    terms = _full_terms(sample)
    penalty, factors = sample.settings.penalty, jnp.asarray(~terms.free)
    stages = [lambda task, _: task.plain(factors)] * (penalty is None)
    task, covariance, fits = run_stages(sample, sample.outcome, terms, factors, stages)
    pilot, fit = fits[0], fits[-1] if penalty is None else task.fit(task.plain(factors), penalty)
    return Estimate(
        effect_of(sample, terms, fit.coefs[-1]),
        sample.scaling.outcome(fitted_by_visit(sample, _full_terms, fit.coefs[-1])),
        fit.penalty,
        jnp.asarray(False),
        covariance,
        jnp.maximum(pilot.status, fit.status),
    )


def outcome_weighted(sample: Sample) -> Estimate:
    """Classify the arm, weighted by each subject's residual. The result ranks arms, in no unit."""
    (main, by_visit, covariance, status), layout = _first_step(sample), sample.layout
    residual = layout.mean_by_subject(sample.outcome - main)
    terms, settings = effect_terms(sample), sample.settings
    in_time = terms.columns.widths[0]
    design = make_design(
        terms.columns.by_subject, (residual > 0).astype(residual.dtype), family="logistic",
        weights=layout.to_subjects(sample.weights) * jnp.abs(residual),
        folds=layout.to_subjects(sample.folds), n_folds=settings.n_folds, intercept=False,
        standardize=True,
    )  # fmt: skip
    task = Task.of(design, terms.group[in_time:], sample)
    fit = task.fit(task.plain(terms.modifiers[in_time:]), settings.penalty)
    coef = safe_divide(jnp.pad(fit.coefs[-1], (in_time, 0)), sample.scaling.outcome_sd)
    return Estimate(
        linear_effect(sample, coef),
        sample.scaling.outcome(by_visit),
        fit.penalty,
        jnp.asarray(False),
        covariance,
        jnp.maximum(status, fit.status),
    )
