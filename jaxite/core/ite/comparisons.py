"""The methods that Quan's talk proposes, builds on or compares with, each as stated."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxite.core.arms import vertices
from jaxite.core.design import make_design
from jaxite.core.gls.covariance import Covariance
from jaxite.core.gls.regression import gls
from jaxite.core.ite.joint import effect_of
from jaxite.core.ite.sample import Sample
from jaxite.core.ite.settings import Estimate
from jaxite.core.ite.stages import run_stages
from jaxite.core.ite.terms import effect_terms, fitted, linear_effect, linear_main_terms
from jaxite.core.ite.tuning import Task
from jaxite.core.numerics import divide, dot

# How many times a mixed model alternates between its covariance and its mean.
MIXED_MODEL_ROUNDS = 3


def _mixed_model(sample: Sample) -> tuple[Array, Covariance, Array]:
    """Return the mean of a mixed model that ignores the arm, with its covariance and status."""
    columns, layout = linear_main_terms(sample).columns, sample.layout

    def round_(mean: Array, _: None) -> tuple[Array, tuple[Covariance, Array]]:
        covariance = sample.covariance(sample.outcome - mean)
        fit = gls(
            sample.outcome,
            columns,
            layout,
            covariance,
            sample.weights,
            homotopy=sample.settings.homotopy,
        )
        return columns.times(layout, fit.coef), (covariance, fit.status)

    mean, rounds = lax.scan(round_, jnp.zeros_like(sample.outcome), length=MIXED_MODEL_ROUNDS)
    return mean, jax.tree.map(lambda part: part[-1], rounds[0]), jnp.max(rounds[1])


def _given_main(sample: Sample, main: Array, covariance: Covariance, status: Array) -> Estimate:
    """The effect stage: a plain lasso on the outcome less a main effect."""
    terms = effect_terms(sample)
    task = Task.of(
        sample.design(sample.outcome - main, terms.columns, covariance), terms.group, sample
    )
    fit = task.fit(task.plain(terms.modifiers), sample.settings.penalty)
    return Estimate(
        linear_effect(sample, fit.coefs[-1]),
        sample.scaling.outcome(main + fitted(sample, terms, fit.coefs[-1])),
        fit.penalty,
        jnp.asarray(False),
        covariance,
        jnp.maximum(status, fit.status),
    )


def _first_step(sample: Sample) -> tuple[Array, Covariance, Array]:
    given = sample.settings.given_main_effect
    if given is None:
        return _mixed_model(sample)
    main = sample.scaling.standardize_outcome(jnp.asarray(given))
    return main, sample.covariance(sample.outcome - main), jnp.int32(0)


def two_step(sample: Sample) -> Estimate:
    """Quan's proposal: a weighted mixed model that ignores the arm, then the effect's lasso."""
    return _given_main(sample, *_first_step(sample))


def unaugmented(sample: Sample) -> Estimate:
    """The same with a main effect of zero."""
    zero = sample.scaling.standardize_outcome(jnp.zeros_like(sample.outcome))
    estimate = _given_main(sample, zero, sample.covariance(sample.outcome), jnp.int32(0))
    return estimate._replace(fitted=estimate.fitted + sample.scaling.outcome_mean)


def a_learning(sample: Sample) -> Estimate:
    """No weights. In their place, the arm's code is centred on its expectation."""
    points = jnp.asarray(vertices(sample.arrays.n_arms), sample.code.dtype)
    return two_step(
        replace(sample.unweighted(), code=sample.code - dot(sample.propensity.chances, points))
    )


def full(sample: Sample) -> Estimate:
    """Linear main effects and interactions in one lasso, with no propensity."""
    sample = sample.unweighted()
    terms = linear_main_terms(sample).join(effect_terms(sample))
    penalty, factors = sample.settings.penalty, jnp.asarray(~terms.free)
    stages = [lambda task, _: task.plain(factors)] * (penalty is None)
    task, covariance, fits = run_stages(sample, sample.outcome, terms, factors, stages)
    pilot, fit = fits[0], fits[-1] if penalty is None else task.fit(task.plain(factors), penalty)
    return Estimate(
        effect_of(sample, terms, fit.coefs[-1]),
        sample.scaling.outcome(fitted(sample, terms, fit.coefs[-1])),
        fit.penalty,
        jnp.asarray(False),
        covariance,
        jnp.maximum(pilot.status, fit.status),
    )


def outcome_weighted(sample: Sample) -> Estimate:
    """Classify the arm, weighted by each subject's residual. The result ranks arms, in no unit."""
    (main, covariance, status), layout = _first_step(sample), sample.layout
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
    coef = divide(jnp.pad(fit.coefs[-1], (in_time, 0)), sample.scaling.outcome_spread)
    return Estimate(
        linear_effect(sample, coef),
        sample.scaling.outcome(main),
        fit.penalty,
        jnp.asarray(False),
        covariance,
        jnp.maximum(status, fit.status),
    )
