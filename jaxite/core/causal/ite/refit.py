"""The two-step method as its authors' R package ALRD has it, before and from its version 0.1.0.

Both forms take the main effect from a lasso, and refit the selected modifiers with no penalty.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxite.core.causal.ite.lassos import Lassos, Tuned
from jaxite.core.causal.ite.method import Estimate, MainEffect, Method, effect_step
from jaxite.core.causal.ite.sample import Sample
from jaxite.core.causal.ite.terms import fitted_by_visit, linear_main_terms
from jaxite.core.mixed.covariance import Covariance

# How many times the correlation is updated.
ROUNDS = 5


def _outcome_lasso(sample: Sample, covariance: Covariance) -> tuple[Array, Tuned]:
    """Also return its fit at every visit. Only the intercept is not penalised."""
    terms = linear_main_terms(sample)
    lassos = Lassos.of(
        sample.design(sample.outcome, terms.columns, covariance), terms.group, sample
    )
    fit = lassos.fit(lassos.plain(terms.group != terms.columns.widths[0]), sample.settings.penalty)
    return fitted_by_visit(sample, linear_main_terms, fit.coefs[-1]), fit


def _at_rows(sample: Sample, coef: Array) -> Array:
    return linear_main_terms(sample).columns.times(sample.layout, coef)


class TwoStepRefit(Method):
    """A weighted GLS lasso that ignores the arm, then the effect; again for each correlation."""

    def estimate(self, sample: Sample) -> Estimate:
        def round_(residuals: Array, _: None) -> tuple[Array, Estimate]:
            covariance, status = sample.covariance(residuals)
            by_visit, fit = _outcome_lasso(sample, covariance)
            status = jnp.maximum(status, fit.status)
            main = MainEffect(_at_rows(sample, fit.coefs[-1]), by_visit, covariance, status)
            found = effect_step(sample, main, refit=True)
            expected = sample.scaling.standardize_outcome(sample.arrays.at_rows(found.expected))
            return sample.outcome - expected, found

        rounds = lax.scan(round_, sample.outcome, length=ROUNDS)[1]
        return jax.tree.map(lambda part: part[-1], rounds)._replace(status=jnp.max(rounds.status))


class ALRD(Method):
    """The main effect is the mean of a lasso in each arm, whose residuals give the correlation."""

    def estimate(self, sample: Sample) -> Estimate:
        def of_arm(own: Array) -> tuple[Array, Array, Array]:
            by_visit, fit = _outcome_lasso(
                replace(sample, weights=sample.counts * own), Covariance()
            )
            return _at_rows(sample, fit.coefs[-1]), by_visit, fit.status

        in_arm = sample.arrays.in_arm
        by_row, by_visit, statuses = lax.map(of_arm, in_arm.T)
        own = jnp.sum(by_row.T * sample.layout.to_rows(in_arm), axis=1)
        covariance, status = sample.unweighted().covariance(sample.outcome - own)
        status = jnp.maximum(status, statuses.max())
        main = MainEffect(by_row.mean(axis=0), by_visit.mean(axis=0), covariance, status)
        return effect_step(sample, main, refit=True)
