"""Huling's method: coefficients for each visit, with a lasso and a fusion over time."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxite.core.causal.arrays import StudyArrays
from jaxite.core.causal.ite.effects import VisitEffect
from jaxite.core.causal.ite.lassos import Lassos, Tuned
from jaxite.core.causal.ite.method import Estimate, Method
from jaxite.core.causal.ite.sample import Sample
from jaxite.core.causal.ite.settings import Settings
from jaxite.core.mixed.structures import Independence
from jaxite.core.objectives.fusion import FusedLasso
from jaxite.core.runtime.numerics import crossed, dot
from jaxite.core.solver.path import Solver

FUSIONS = (0.5, 4.0)
GRID = 16
TUNING_TOL = 1e-3


class Fused(Method):
    default_covariance = "independence"

    def objection(self, arrays: StudyArrays, settings: Settings) -> str | None:
        if arrays.n_arms > 2 or arrays.time is None or settings.splines or settings.time_varying:
            return "method='fused' needs two arms, each visit's time, and effect='linear'."
        return None

    def free_in_time(self, settings: Settings) -> bool:
        return True

    def values_by_row(self, arrays: StudyArrays, settings: Settings) -> int:
        return arrays.layout.n_visits

    def estimate(self, sample: Sample) -> Estimate:
        layout, settings, scaling = sample.layout, sample.settings, sample.scaling
        assert layout.visit is not None
        n_visits, dtype = layout.n_visits, sample.outcome.dtype
        terms = jnp.pad(sample.features, ((0, 0), (1, 0)), constant_values=1)
        by_subject = terms * layout.to_subjects(sample.code)
        at_visit = layout.visit[:, None] == jnp.arange(n_visits)
        columns = crossed(at_visit, by_subject[layout.subject])
        # As stated, nothing is subtracted from the outcome, not even its mean.
        outcome = sample.outcome - scaling.standardize_outcome(jnp.zeros((), dtype))
        covariance, status = sample.covariance(sample.outcome)
        rows = jnp.column_stack([columns, outcome])
        if not isinstance(settings.structure, Independence):
            rows = covariance.whiten(layout, rows)
        group = np.tile(np.arange(terms.shape[1]), n_visits)
        lassos = Lassos.of(sample.row_design(rows[:, -1], rows[:, :-1]), group, sample)
        solver = Solver(TUNING_TOL if settings.penalty is None else lassos.solver.tol)

        def fit_with(fusion: Array) -> Tuned:
            own = lassos._replace(shape=FusedLasso(fusion, n_visits), solver=solver)
            return own.fit(own.plain((group > 0) / n_visits**0.5, count=GRID), settings.penalty)

        fusions = settings.fusion
        if fusions is None:
            fusions = FUSIONS if settings.penalty is None else 1.0
        fits = lax.map(fit_with, jnp.atleast_1d(jnp.asarray(fusions, dtype)))
        fit = jax.tree.map(lambda part: part[jnp.argmin(fits.cost)], fits)
        by_visit = fit.coefs[-1].reshape(n_visits, -1)
        coef = scaling.outcome_sd * by_visit
        slopes = coef[:, 1:] * scaling.inverse_sds
        coef = jnp.column_stack([coef[:, 0] - dot(slopes, scaling.means), slopes])
        effect = VisitEffect(scaling.means, sample.arrays.visits, coef)
        expected = scaling.outcome(dot(by_subject, by_visit.T))
        return Estimate(effect, expected, covariance, jnp.maximum(status, fit.status), fit.penalty)
