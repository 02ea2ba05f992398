"""A two-stage method after Cho, Wang and Qu (2017), as Quan's talk describes it.

First comes a mixed model, for a subject with the covariates `x` and the arm `T = ±1`:

    y(t) = b0 + b1 t + x' b + u + (c + v) T t / 2 + noise

with the subject's own `(u, v)` normal. Then the predicted slopes `c + v` are regressed on `x`.
Everything in the model is a line in time, so a subject needs only two-by-two matrices.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from jaxite.core.causal.arrays import StudyArrays
from jaxite.core.causal.ite.effects import LinearEffect
from jaxite.core.causal.ite.lassos import Lassos
from jaxite.core.causal.ite.method import Estimate, Method
from jaxite.core.causal.ite.sample import Sample
from jaxite.core.causal.ite.settings import Settings
from jaxite.core.linear.design import make_design
from jaxite.core.runtime.numerics import dot, epsilon, safe_divide, safe_sqrt
from jaxite.core.selection.posterior import inverse_root

EM_STEPS = 100


def _inverse(matrices: Float[Array, "n 2 2"]) -> Float[Array, "n 2 2"]:
    (a, b), (c, d) = matrices.transpose(1, 2, 0)
    return (jnp.array([[d, -b], [-c, a]]) / (a * d - b * c)).transpose(2, 0, 1)


def _times(matrices: Float[Array, "n 2 2"], vectors: Float[Array, "n 2"]) -> Float[Array, "n 2"]:
    return jnp.sum(matrices * vectors[:, None], axis=2)


class MixedFit(NamedTuple):
    fixed: Float[Array, "subjects 2"]
    """Each subject's coefficients of one and of `T t / 2`."""
    random: Float[Array, "subjects 2"]
    slope: Float[Array, ""]
    """That is `c`."""


def mixed_model(sample: Sample, time: Float[Array, " rows"]) -> MixedFit:
    """Maximise the likelihood, by a step of GLS and then one of EM, again and again."""
    layout, weights = sample.layout, sample.layout.to_subjects(sample.counts)
    y, code = jnp.where(layout.to_rows(sample.counts) > 0, sample.outcome, 0), sample.departures
    Z = jnp.column_stack([jnp.ones_like(time), time * code[layout.subject, 0]])
    gram, moments = (
        layout.sum_by_subject(Z[..., None] * Z[:, None]),
        layout.sum_by_subject(Z * y[:, None]),
    )
    ones, width = jnp.ones_like(code), sample.covariates.shape[1]
    level = jnp.pad(jnp.hstack([ones, sample.features]), ((0, 0), (2, 0)))
    design = jnp.stack([level, jnp.pad(jnp.hstack([ones, 1 / code]), ((0, 0), (0, 1 + width)))], 1)
    flat, counted = design.reshape(2 * len(code), -1), weights[:, None, None]

    def step(state: tuple[Array, Array, MixedFit], _: None) -> tuple[tuple, None]:
        between, noise, _fit = state
        inverse = _inverse(noise * jnp.eye(2, dtype=y.dtype) + dot(gram, between))
        normal = dot(flat.T, (counted * dot(dot(inverse, gram), design)).reshape(flat.shape))
        root = inverse_root(normal, epsilon(normal) ** 0.65 * (1 + jnp.diagonal(normal)))
        scores = dot((weights[:, None] * _times(inverse, moments)).ravel(), flat)
        coef = dot(dot(root, scores), root)
        fixed, shrinkage = dot(design, coef), dot(between, inverse)
        random = _times(shrinkage, moments - _times(gram, fixed))
        unsure = noise * shrinkage
        between = jnp.sum(counted * (random[..., None] * random[:, None] + unsure), axis=0)
        residuals = y - jnp.sum(Z * (fixed + random)[layout.subject], axis=1)
        squares = layout.sum_by_subject(residuals**2) + jnp.sum(gram * unsure, axis=(1, 2))
        noise = jnp.maximum(dot(weights, squares) / dot(weights, gram[:, 0, 0]), epsilon(y) ** 0.5)
        return (between / weights.sum(), noise, MixedFit(fixed, random, coef[0])), None

    start = jnp.eye(2, dtype=y.dtype), jnp.ones((), y.dtype), MixedFit(moments, moments, y[0])
    return lax.scan(step, start, length=EM_STEPS)[0][2]


class TwoStage(Method):
    """It uses no propensity, and takes the effect to grow from nothing at time zero."""

    fits_mixed_model = True

    def objection(self, arrays: StudyArrays, settings: Settings) -> str | None:
        if arrays.n_arms > 2 or arrays.layout.n_visits < 2 or settings.splines:
            return "method='two-stage' needs two arms, two visits or more, and effect='linear'."
        return None

    def estimate(self, sample: Sample) -> Estimate:
        layout, scaling, visits = sample.layout, sample.scaling, sample.arrays.visits
        unit = safe_sqrt(jnp.mean(visits**2))
        first = mixed_model(sample, sample.time / unit)
        weights = layout.to_subjects(sample.counts) * layout.seen.any(axis=1)
        columns = jnp.pad(sample.features, ((0, 0), (1, 0)), constant_values=1)
        design = make_design(
            columns,
            first.slope + first.random[:, 1],
            weights=weights,
            folds=layout.to_subjects(sample.folds),
            n_folds=sample.settings.n_folds,
            intercept=False,
            standardize=True,
        )
        terms = np.arange(columns.shape[1])
        lassos = Lassos.of(design, terms, sample.unweighted())
        fit = lassos.fit(lassos.plain(terms > 0), sample.settings.penalty)
        coef = safe_divide(scaling.outcome_sd * fit.coefs[-1], unit)[:, None]
        slopes, zero = coef[1:] * scaling.inverse_sds[:, None], jnp.zeros_like(coef)
        time = coef[0] - dot(scaling.means, slopes)
        effect = LinearEffect(
            scaling.means, visits, zero[0], time, zero[1:], None, zero[:0], slopes
        )
        slope = first.fixed[:, 1] - first.slope + dot(columns, fit.coefs[-1])
        expected = first.fixed[:, :1] + (slope[:, None] * sample.departures) * visits / unit
        return Estimate(effect, scaling.outcome(expected), status=fit.status, penalty=fit.penalty)
