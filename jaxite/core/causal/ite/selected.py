"""The effect that the search selects, from its terms by trend to terms in the data's units."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from jaxite.core.causal.follow_up import measure_of
from jaxite.core.causal.ite.effects import Effect, LinearEffect
from jaxite.core.causal.ite.further import Frame, Further
from jaxite.core.causal.ite.linked import HazardEffect, LogisticEffect, RateEffect
from jaxite.core.causal.ite.method import Estimate
from jaxite.core.causal.ite.sample import Sample
from jaxite.core.causal.ite.settings import Settings
from jaxite.core.causal.ite.uncertainty import Uncertainty
from jaxite.core.causal.outcomes import (
    at_visits,
    course_by_arm,
    every_term,
    greatest_log_rate,
    outcome_response,
)
from jaxite.core.causal.periods import in_periods
from jaxite.core.objectives.families import Logistic
from jaxite.core.runtime.numerics import dot
from jaxite.core.selection.candidates import Kind, Part
from jaxite.core.selection.library import Library, Predictors
from jaxite.core.selection.search import Found, search
from jaxite.core.selection.trends import time_scale, trends_at


def _allowed(settings: Settings) -> np.ndarray:
    allowed = every_term()
    allowed[:, Part.MAIN] = settings.given_main_effect is None
    if not settings.learns_form:
        allowed[:, Part.EFFECT] = False
        allowed[0, Part.EFFECT, [Kind.LINE, Kind.SPLINE]] = True
        allowed[1, Part.EFFECT, Kind.LINE] = settings.time_varying
    return allowed


def _merged(places: Array, trend: Array, coef: Array) -> tuple[Array, Array, Array]:
    """Add up the coefficients of equal terms. The shortest come first, and spare ones last."""
    keys = [1 - coef.any(axis=1), jnp.sum(places > 0, axis=1), *places.T, trend]
    keys = [key.astype(jnp.int32) for key in keys]
    *keys, order = lax.sort([*keys, jnp.arange(len(trend))], num_keys=len(keys))
    keys = jnp.stack(keys, axis=1)
    number = jnp.cumsum(jnp.append(False, (keys[1:] != keys[:-1]).any(axis=1)))
    keys = jnp.zeros_like(keys).at[number].set(keys)
    return keys[:, 2:5], keys[:, 5], jax.ops.segment_sum(coef[order], number, len(trend))


class _Selection(NamedTuple):
    sample: Sample
    library: Library
    found: Found

    @property
    def frame(self) -> Frame:
        scaling = self.sample.scaling
        return Frame(
            scaling.means,
            scaling.inverse_sds,
            self.library.index_weights,
            self.sample.basis,
            time_scale(self.sample.arrays.visits),
        )

    def combination(self, arms: Float[np.ndarray, "arms m"]) -> Effect:
        """Return these combinations of the arms' linear predictors, less the outcome's mean."""
        sample, library, found = self
        visits, fits, frame = sample.arrays.visits, found.fits, self.frame
        mixing = jnp.asarray(arms, visits.dtype) * sample.scaling.outcome_sd
        width = len(frame.means)
        coef = fits.coef[..., None] * dot(library.loadings(fits.terms), mixing)
        constant = fits.terms[..., 1] == 0
        course = dot(trends_at(visits, visits), jnp.sum(coef * constant[..., None], axis=1))
        course += dot(course_by_arm(sample.arrays, found), mixing)

        trend = jnp.repeat(jnp.arange(len(coef)), len(constant[0]))
        coef = (coef * ~constant[..., None]).reshape(-1, arms.shape[1])
        places = fits.terms[..., 1:].reshape(-1, 3)

        # Lines are those of the covariates, the index and the splines, after the factor one.
        n_lines, has_slopes = library.covariates.shape[1], sample.settings.time_varying
        line = (places[:, 0] <= n_lines) & (places[:, 1] == 0) & (trend <= has_slopes)
        lines = jnp.zeros((2, n_lines, coef.shape[1]), coef.dtype)
        lines = lines.at[trend, places[:, 0] - 1].add(coef * line[:, None], mode="drop")
        linear = lines[:, :width] + frame.index[:, None] * lines[:, width, None]
        linear *= frame.inverse_sds[:, None]
        slopes = linear[1] / frame.time_scale
        linear = linear[0] - visits.mean() * slopes
        further = None
        if sample.settings.learns_form or not sample.settings.family.quadratic:
            places, trend, coef = _merged(places, trend, coef * ~line[:, None])
            further = Further(frame, library.dictionary.factors.take(places), trend, coef)
        effect = LinearEffect(
            fill=frame.means,
            times=visits,
            intercept=-dot(frame.means, linear),
            time=-dot(frame.means, slopes),
            linear=linear,
            basis=sample.basis,
            splines=lines[0, width + 1 :],
            slopes=slopes[: width * has_slopes],
            further=further,
        )
        return effect.shifted(course)

    def uncertainty(self, n_visits: int) -> Uncertainty:
        """The variance of the average is added when that is set."""
        sample, library, (fits, *_) = self
        unit, loadings = sample.scaling.outcome_sd**2, library.loadings(fits.terms)
        squares = (loadings[..., 1:] - loadings[..., :1]) ** 2
        constant = fits.terms[..., 1] == 0
        shown = (fits.coef != 0) & (squares.any(axis=2) | (not sample.settings.family.quadratic))
        # The largest of this many scores of noise hides a modifier of its own size.
        hidden = 2 * jnp.log1p(jnp.sum(sample.scaling.inverse_sds != 0)) * fits.posterior.noise[0]
        hidden *= dot(constant[0] * fits.scale[0] ** 2, squares[0])
        return Uncertainty(
            frame=self.frame,
            factors=library.dictionary.factors.take(fits.terms[..., 1:]),
            loadings=loadings * (shown & ~constant)[..., None],
            centers=fits.centers,
            covariance=unit * fits.covariance,
            remainder=unit * jnp.sum(fits.left_out[..., None] * squares, axis=1).at[0].add(hidden),
            of_average=jnp.zeros((n_visits + 1, squares.shape[2]), unit.dtype),
            df=jnp.sum(sample.counts) - fits.used[0],
        )

    def parts(self) -> tuple[Effect, Effect]:
        """Return control's linear predictor, and the other arms' differences from it."""
        arms = np.eye(self.sample.arrays.n_arms)
        return self.combination(arms[:, :1]), self.combination(arms[:, 1:] - arms[:, :1])


def _search(
    sample: Sample, tilt: Array | None, overdispersed: bool = True
) -> tuple[_Selection, Array]:
    """Also return each subject's linear predictor at each visit.

    Where the effect's form is fixed, it is the best such form for the whole population, which
    takes inverse propensity weights. A form that is learned needs none: in their place, the main
    effect may have the effect's terms times the propensity.
    """
    arrays, settings, layout = sample.arrays, sample.settings, sample.layout
    given = settings.given_main_effect is not None
    weighted = given or not (settings.learns_form and settings.family.quadratic)
    offset, offset_by_visit = sample.given_main_effect() if given else (0.0, 0.0)
    in_arm = layout.to_subjects(arrays.in_arm).astype(sample.outcome.dtype)
    predictors = Predictors(
        covariates=sample.covariates,
        continuous=arrays.continuous,
        in_arm=in_arm,
        allowed=_allowed(settings),
        propensity=None if weighted else layout.to_subjects(sample.propensity.values),
        splines=sample.effect_splines,
        tilt=tilt,
    )
    weights = sample.weights if weighted else sample.counts
    model = settings.family, settings.structure, offset, overdispersed
    response = outcome_response(replace(arrays, layout=layout), sample.outcome, weights, *model)
    library, found = search(predictors, response)
    predictor = at_visits(arrays, found.fits.values) + dot(in_arm, course_by_arm(arrays, found).T)
    return _Selection(sample, library, found), offset_by_visit + predictor


def select(sample: Sample, tilt: Float[Array, " p"] | None = None) -> Estimate:
    """Fit the main effect and the effect together, by the search."""
    arrays, family = sample.arrays, sample.settings.family
    common = sample.scaling.means, arrays.visits
    if arrays.follow_up is not None and not family.quadratic:
        periods, lengths = in_periods(arrays, sample.counts)
        unrolled = replace(sample, arrays=periods, outcome=periods.outcome, layout=periods.layout)
        selection, predictor = _search(unrolled, tilt, overdispersed=False)
        measure = arrays.follow_up.measure
        effect = HazardEffect(*common, *selection.parts(), lengths, measure)
        expected = measure_of(family.mean(predictor)[..., None], lengths, measure)
    else:
        selection, predictor = _search(sample, tilt)
        expected, parts = sample.scaling.outcome(family.mean(predictor)), selection.parts()
        if family.quadratic:
            effect = parts[1]
        elif isinstance(family, Logistic):
            effect = LogisticEffect(*common, *parts)
        else:
            ceiling = greatest_log_rate(arrays, predictor, sample.counts)
            effect = RateEffect(*common, *parts, ceiling)
            expected = jnp.minimum(expected, jnp.exp(ceiling))
    effect = replace(effect, uncertainty=selection.uncertainty(len(arrays.visits)))
    found = selection.found
    return Estimate(effect, expected, found.covariance, found.status, jnp.nan, adaptive=True)
