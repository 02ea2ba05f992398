"""The methods that Quan's talk proposes, builds on or compares with, each as stated."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxite.core.causal.arms import vertices
from jaxite.core.causal.arrays import StudyArrays
from jaxite.core.causal.ite.lassos import Lassos
from jaxite.core.causal.ite.method import Estimate, MainEffect, Method, effect_step
from jaxite.core.causal.ite.sample import Sample
from jaxite.core.causal.ite.settings import Settings
from jaxite.core.causal.ite.terms import (
    effect_terms,
    fitted_by_visit,
    full_terms,
    linear_effect,
    linear_main_terms,
)
from jaxite.core.causal.ite.together import fit_together
from jaxite.core.linear.design import make_design
from jaxite.core.mixed.covariance import Covariance
from jaxite.core.mixed.gls import solve_gls
from jaxite.core.runtime.numerics import dot, safe_divide

# How many times a mixed model alternates between its covariance and its mean.
MIXED_MODEL_ROUNDS = 3


def _mixed_model(sample: Sample) -> MainEffect:
    """Fit a mixed model that ignores the arm."""
    columns, layout = linear_main_terms(sample).columns, sample.layout
    solver = replace(sample.settings.solver, tol=None)

    def round_(coef: Array, _: None) -> tuple[Array, tuple[Covariance, Array]]:
        covariance, status = sample.covariance(sample.outcome - columns.times(layout, coef))
        fit = solve_gls(sample.outcome, columns, layout, covariance, sample.weights, solver)
        return fit.coef, (covariance, jnp.maximum(status, fit.status))

    start = jnp.zeros(sum(columns.widths), sample.outcome.dtype)
    coef, (covariances, statuses) = lax.scan(round_, start, length=MIXED_MODEL_ROUNDS)
    by_visit = fitted_by_visit(sample, linear_main_terms, coef)
    covariance = jax.tree.map(lambda part: part[-1], covariances)
    return MainEffect(columns.times(layout, coef), by_visit, covariance, jnp.max(statuses))


def _first_step(sample: Sample) -> MainEffect:
    if sample.settings.given_main_effect is None:
        return _mixed_model(sample)
    main, by_visit = sample.given_main_effect()
    return MainEffect(main, by_visit, *sample.covariance(sample.outcome - main))


class TwoStep(Method):
    """Quan's proposal: a weighted mixed model that ignores the arm, then the effect's lasso."""

    takes_main_effect = fits_mixed_model = True

    def estimate(self, sample: Sample) -> Estimate:
        return effect_step(sample, _first_step(sample))


class Unaugmented(Method):
    """The same with a main effect of zero. The expected outcome keeps its mean."""

    def estimate(self, sample: Sample) -> Estimate:
        zero = sample.scaling.standardize_outcome(jnp.zeros((), sample.outcome.dtype))
        return effect_step(sample, MainEffect(zero, 0 * zero, *sample.covariance(sample.outcome)))


class ALearning(TwoStep):
    """No weights. In their place, the arm's code is centred on its expectation."""

    def estimate(self, sample: Sample) -> Estimate:
        points = jnp.asarray(vertices(sample.arrays.n_arms), sample.code.dtype)
        code = sample.code - dot(sample.propensity.values, points)
        return super().estimate(replace(sample.unweighted(), code=code))


class Full(Method):
    """Linear main effects and interactions in one lasso, with no propensity."""

    takes_logistic_loss = True

    def estimate(self, sample: Sample) -> Estimate:
        return fit_together(sample.unweighted(), full_terms, jnp.asarray(~full_terms(sample).free))


class OutcomeWeighted(TwoStep):
    """Classify the arm, weighted by each subject's residual. The result ranks arms, in no unit."""

    gives_size = False

    def objection(self, arrays: StudyArrays, settings: Settings) -> str | None:
        if settings.time_varying:
            return "A primary visit, or effect='time-varying', needs a method other than 'owl'."
        return None

    def estimate(self, sample: Sample) -> Estimate:
        main, layout, settings = _first_step(sample), sample.layout, sample.settings
        residual, terms = layout.mean_by_subject(sample.outcome - main.by_row), effect_terms(sample)
        in_time = terms.columns.widths[0]
        design = make_design(
            terms.columns.by_subject,
            (residual > 0).astype(residual.dtype),
            family="logistic",
            weights=layout.to_subjects(sample.weights) * jnp.abs(residual),
            folds=layout.to_subjects(sample.folds),
            n_folds=settings.n_folds,
            intercept=False,
            standardize=True,
        )
        lassos = Lassos.of(design, terms.group[in_time:], sample)
        fit = lassos.fit(lassos.plain(terms.modifiers[in_time:]), settings.penalty)
        coef = safe_divide(jnp.pad(fit.coefs[-1], (in_time, 0)), sample.scaling.outcome_sd)
        expected = sample.scaling.outcome(main.by_visit)
        status = jnp.maximum(main.status, fit.status)
        return Estimate(linear_effect(sample, coef), expected, main.covariance, status, fit.penalty)
