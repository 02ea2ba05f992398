"""An effect that is an unknown function of one to three indices, after Liang and Yu (2022).

An index is a weighted sum of the covariates, and the function is a sum of splines, one for each.
Given the main effect, Gauss-Newton steps on the weighted GLS loss fit weights and splines together.
Each coefficient has a normal prior whose variance the evidence sets, which drops those not needed.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import block_diag
from jaxtyping import Float

from jaxite.core.causal.ite.average import over_subjects
from jaxite.core.causal.ite.effects import IndexEffect
from jaxite.core.causal.ite.method import Estimate, MainEffect
from jaxite.core.causal.ite.sample import Sample
from jaxite.core.causal.scores import score
from jaxite.core.linear.splines import SPLINE_TERMS, SplineBasis
from jaxite.core.mixed.covariance import Whitener
from jaxite.core.runtime.deferred import columns_at, materialize
from jaxite.core.runtime.numerics import crossed, dot, epsilon, safe_divide, safe_sqrt
from jaxite.core.runtime.status import Status
from jaxite.core.selection.candidates import largest
from jaxite.core.selection.index import LeastSquares, greatest_curvature
from jaxite.core.selection.library import marginal_relevance
from jaxite.core.selection.posterior import inverse_root

MOST_INDICES, MOST_COVARIATES, STEPS = 3, 32, 25
PLACES = np.arange(MOST_INDICES)
# A coefficient that the data determine less than this is dropped.
NEGLIGIBLE = 0.02


class _Fit(NamedTuple):
    directions: Float[Array, "indices m"]
    """Each gives an index of variance one, or is zero."""
    coef: Float[Array, "indices 1+splines contrasts"]
    level: Float[Array, " contrasts"]
    df: Float[Array, ""]
    """How many coefficients the data determine."""


class _Problem(NamedTuple):
    """By subject: an outcome less the main effect, and what multiplies the effect in it."""

    covariates: Float[Array, "subjects m"]
    outcome: Float[Array, " subjects"]
    departures: Float[Array, "subjects contrasts"]
    weights: Float[Array, " subjects"]
    whitener: Whitener

    def white(self, columns: Array) -> Array:
        columns = jnp.where(self.weights[:, None] > 0, columns, 0)
        return safe_sqrt(self.weights)[:, None] * materialize(self.whitener.between(columns))

    def spreads(self, directions: Array) -> Array:
        indices = dot(self.covariates, directions.T)
        return safe_sqrt(dot(self.weights, indices**2) / self.weights.sum())[:, None]

    def basis(self, directions: Array) -> SplineBasis:
        return SplineBasis.of(dot(self.covariates, directions.T), jnp.asarray(PLACES), self.weights)

    def terms(self, directions: Array) -> tuple[Array, Array]:
        """Return each index with its splines, as subjects by indices by terms; and their slopes."""
        basis, indices = self.basis(directions), dot(self.covariates, directions.T)

        def of(indices: Array) -> Array:
            splines = basis.columns(indices).reshape(*indices.shape, SPLINE_TERMS)
            return jnp.concatenate([indices[..., None], splines], axis=2)

        return jax.jvp(of, (indices,), (jnp.ones_like(indices),))

    def effects(self, fit: _Fit) -> Float[Array, "subjects contrasts"]:
        terms = self.terms(fit.directions)[0].reshape(len(self.outcome), -1)
        return fit.level + dot(terms, fit.coef.reshape(terms.shape[1], -1))

    def residuals(self, fit: _Fit) -> Float[Array, " subjects"]:
        return self.outcome - jnp.sum(self.effects(fit) * self.departures, axis=1)

    def squares(self, fit: _Fit) -> Float[Array, ""]:
        return jnp.sum(self.white(self.residuals(fit)[:, None]) ** 2) + epsilon(self.outcome)

    def step(self, fit: _Fit, variances: Array) -> tuple[_Fit, Array]:
        """Also renew the prior's `variances`: of the levels and splines, then of the weights."""
        size, n_contrasts = self.weights.sum(), self.departures.shape[1]
        terms, slopes = self.terms(fit.directions)
        lines = jnp.column_stack([jnp.ones_like(self.outcome), terms.reshape(len(terms), -1)])
        by_index = jnp.sum(slopes[..., None] * fit.coef * self.departures[:, None, None], (2, 3))
        columns = [crossed(lines, self.departures), crossed(by_index, self.covariates)]
        white, used = self.white(jnp.column_stack([*columns, self.outcome])), columns[0].shape[1]
        gram = dot(white.T, white) * jnp.maximum(size - fit.df, 1) / self.squares(fit)
        # An index's scale is its spline's, so the step is held off its own direction.
        own = block_diag(*fit.directions[:, None])
        normal = gram[:-1, :-1] + jnp.pad(dot(own.T, own), (used, 0)) * size
        normal += jnp.diag(jnp.diagonal(normal)) * epsilon(normal) ** 0.7
        now, scale = jnp.pad(fit.directions.ravel(), (used, 0)), safe_sqrt(variances)
        root = inverse_root(scale[:, None] * normal * scale, jnp.ones_like(scale))
        coef = scale * dot(dot(root, scale * (gram[:-1, -1] + dot(normal, now))), root)
        determined = 1 - jnp.sum(root**2, axis=0)
        # At the fixed point, what Akaike's criterion would drop has no variance left.
        learned = jnp.minimum(coef**2 / (2 * jnp.maximum(determined, epsilon(coef) ** 0.5)), 1)
        variances = variances.at[n_contrasts:].set(learned[n_contrasts:])
        # A new index's weights are not determined until it has a spline, and must stay till then.
        coef *= (determined > NEGLIGIBLE) | ((now != 0) & (scale > NEGLIGIBLE))

        turn = coef[used:].reshape(fit.directions.shape) - fit.directions
        directions = fit.directions + turn / jnp.maximum(1, 2 * self.spreads(turn))
        directions = safe_divide(directions, self.spreads(directions))
        by_term = coef[:used].reshape(-1, n_contrasts)
        splines = by_term[1:].reshape(fit.coef.shape)
        return _Fit(directions, splines, by_term[0], determined.sum()), variances

    def cost(self, fit: _Fit) -> Float[Array, ""]:
        """The Bayesian information criterion."""
        size = self.weights.sum()
        return jnp.nan_to_num(
            size * jnp.log(self.squares(fit)) + jnp.log(size) * fit.df, nan=jnp.inf
        )

    def starts(self, fit: _Fit, pilot: Array) -> Float[Array, "3 m"]:
        """Return the slope and the curvature of what is left, and that of what the pilot adds."""
        root, added = safe_sqrt(self.weights), pilot - self.effects(fit)
        left = self.residuals(fit)[:, None] * self.departures
        contrast = jnp.argmax(dot(self.weights, added**2))
        weighted = jnp.where(root[:, None] > 0, root[:, None] * self.covariates, 0)
        both = jnp.where(root[:, None] > 0, jnp.stack([left, added])[..., contrast].T, 0)
        both -= dot(self.weights, both) / self.weights.sum()
        line = LeastSquares.on(weighted).coef(root * both[:, 0])
        found = jnp.vstack([line, jax.vmap(greatest_curvature, (None, 1))(weighted, both)])
        return safe_divide(found, self.spreads(found))

    def with_another(self, fit: _Fit, pilot: Array, place: Array) -> _Fit:
        """Add an index, if from some start that lowers the cost."""

        def settle(start: Array) -> tuple[_Fit, Array]:
            first = fit._replace(directions=fit.directions.at[place].set(start))
            variances = jnp.ones(fit.level.size + fit.coef.size + fit.directions.size, start.dtype)
            state = first, variances.at[: fit.level.size].set(100)
            found = lax.scan(lambda both, _: (self.step(*both), None), state, length=STEPS)[0][0]
            return found, self.cost(found)

        fits, costs = lax.map(settle, self.starts(fit, pilot))
        better = costs.min() < self.cost(fit)
        return jax.tree.map(lambda new, old: jnp.where(better, new[costs.argmin()], old), fits, fit)

    def solve(self, pilot: Array) -> _Fit:
        def unless_done(fit: _Fit, place: Array) -> tuple[_Fit, None]:
            growing = jnp.sum(fit.coef.any(axis=(1, 2))) >= place
            fit = lax.cond(growing, self.with_another, lambda same, *_: same, fit, pilot, place)
            return fit, None

        white = self.white(jnp.column_stack([self.departures, self.outcome]))
        level = LeastSquares.on(white[:, :-1]).coef(white[:, -1])
        shapes = (self.covariates.shape[1],), (1 + SPLINE_TERMS, len(level))
        directions, coef = (jnp.zeros((MOST_INDICES, *shape), level.dtype) for shape in shapes)
        constant = _Fit(directions, coef, level, jnp.asarray(len(level), level.dtype))
        return lax.scan(unless_done, constant, jnp.asarray(PLACES))[0]


def _outcome(
    sample: Sample, main: MainEffect, rough: Estimate, course: Array, whitener: Whitener
) -> Array:
    """Return each subject's GLS mean, or their primary visit, less all but the modifiers."""
    arrays, scaling = sample.arrays, sample.scaling
    rest = main.by_visit + safe_divide(dot(sample.departures, course.T), scaling.outcome_sd)
    if arrays.primary_visit is None:
        return whitener.split((sample.outcome - arrays.at_rows(rest))[:, None])[0][:, 0]
    predicted = jnp.repeat(rough.expected[..., None], arrays.n_arms, axis=2)
    found = score(
        arrays, predicted, sample.propensity.values, sample.counts, sample.settings.dropout
    )
    return (scaling.standardize_outcome(found.outcomes) - rest)[:, arrays.primary_visit]


def fit_indices(sample: Sample, main: MainEffect, rough: Estimate) -> Estimate:
    """Replace the modifiers of a `rough` estimate, keeping its main effect and covariance."""
    arrays, layout, scaling = sample.arrays, sample.layout, sample.scaling
    effects = rough.effect.by_visit(arrays.covariates)
    course = over_subjects(sample, effects)
    pilot = safe_divide(
        dot(arrays.visit_shares.astype(course.dtype), effects - course), scaling.outcome_sd
    )
    whitener = Whitener.of(rough.covariance, layout, course.dtype)
    weights = layout.to_subjects(sample.weights) * layout.seen.any(axis=1)
    outcome = _outcome(sample, main, rough, course, whitener)
    outcome, pilot = jnp.where(weights > 0, outcome, 0), jnp.where(weights[:, None] > 0, pilot, 0)

    in_arm = layout.to_subjects(arrays.in_arm).astype(course.dtype)
    relevance = marginal_relevance(sample.covariates, outcome, in_arm, weights)
    kept = largest(relevance, min(len(relevance), MOST_COVARIATES))[1]
    covariates = materialize(columns_at(sample.covariates, kept))
    problem = _Problem(covariates, outcome, sample.departures, weights, whitener)
    fit = problem.solve(pilot)

    coef, zero = scaling.outcome_sd * fit.coef, jnp.zeros_like(fit.coef[0])
    directions = jnp.zeros((MOST_INDICES, len(relevance)), coef.dtype)
    directions = directions.at[:, kept].set(fit.directions)
    directions *= scaling.inverse_sds * coef.any(axis=(1, 2))[:, None]
    linear = dot(directions.T, coef[:, 0])
    effect = IndexEffect(
        fill=scaling.means,
        times=arrays.visits,
        intercept=scaling.outcome_sd * fit.level - dot(scaling.means, linear),
        time=zero[0],
        linear=linear,
        basis=None,
        splines=zero[:0],
        slopes=zero[:0],
        directions=directions,
        curves=problem.basis(fit.directions),
        curve_coef=coef[:, 1:].reshape(-1, coef.shape[2]),
    ).shifted(course)
    departures = jnp.sum(sample.departures[:, None] * effect.by_visit(arrays.covariates), axis=2)
    status = jnp.maximum(rough.status, ~jnp.isfinite(problem.cost(fit)) * Status.NOT_FINITE)
    expected = scaling.outcome(main.by_visit) + departures
    return rough._replace(effect=effect, expected=expected, status=status)
