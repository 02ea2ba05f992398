"""The columns of a model, what each is for, and the way from their coefficients to an effect."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxite.core.causal.arms import to_contrasts, vertices
from jaxite.core.causal.ite.effects import Effect, LinearEffect
from jaxite.core.causal.ite.linked import LogisticEffect
from jaxite.core.causal.ite.sample import Sample
from jaxite.core.linear.splines import SPLINE_TERMS
from jaxite.core.mixed.gls import Columns
from jaxite.core.runtime.deferred import beside, by_rows
from jaxite.core.runtime.numerics import crossed, dot


class Terms(NamedTuple):
    """Columns, with an entry for each in the other fields."""

    columns: Columns
    effect: np.ndarray
    """Whether it belongs to the effect, and not to the main effect."""
    free: np.ndarray
    """Never penalised: the intercepts and the courses over time."""
    group: np.ndarray
    """Columns that are selected together share a number."""

    @property
    def modifiers(self) -> np.ndarray:
        return self.effect & ~self.free

    def join(self, other: Terms) -> Terms:
        """Each keeps the order of its own columns."""
        levels = [np.repeat(np.arange(3), terms.columns.widths) for terms in (self, other)]
        order = np.argsort(np.concatenate(levels), kind="stable")
        other = other._replace(group=other.group + len(self.group))
        fields = (np.concatenate(pair)[order] for pair in zip(self[1:], other[1:], strict=True))
        return Terms(self.columns.join(other.columns), *fields)


def linear_main_terms(sample: Sample) -> Terms:
    """Time; one, the covariates and any splines; and perhaps the covariates times time."""
    covariates, splines = sample.covariates, sample.effect_splines
    by_subject = beside(jnp.ones(len(covariates), covariates.dtype), covariates, splines)
    columns = Columns(sample.in_time, by_subject)
    if sample.settings.time_varying:
        columns = columns._replace(slopes=covariates, time=sample.standardized_time)
    in_time = columns.widths[0]
    sizes = [1] * (in_time + 1 + covariates.shape[1])
    sizes += [SPLINE_TERMS] * (splines.shape[1] // SPLINE_TERMS) + [1] * columns.widths[2]
    group = np.repeat(np.arange(len(sizes)), sizes)
    # Free log odds would be infinite at a visit with no events.
    penalized_visits = sample.settings.by_visit and not sample.settings.family.quadratic
    free = group == in_time if penalized_visits else group <= in_time
    return Terms(columns, group < 0, free, group)


def effect_terms(sample: Sample) -> Terms:
    """Each of the effect's terms times each coordinate of the arm's vertex."""
    base, layout = linear_main_terms(sample), sample.layout

    by_row, by_subject, slopes, time = base.columns
    code = layout.to_subjects(sample.code)
    by_row = crossed(by_row, layout.to_rows(sample.code))
    slopes = None if slopes is None else by_rows(crossed, slopes, code)
    columns = Columns(by_row, by_rows(crossed, by_subject, code), slopes, time)
    group = np.repeat(base.group, code.shape[1])
    # The published methods penalise their slope in time.
    free = base.free[group] if sample.settings.by_visit else group == base.columns.widths[0]
    return Terms(columns, group >= 0, free, group)


def full_terms(sample: Sample) -> Terms:
    return linear_main_terms(sample).join(effect_terms(sample))


def by_effect_column(sample: Sample, values: Float[Array, " p"]) -> Float[Array, " columns"]:
    """Give each column of `effect_terms` its covariate's value, or one if it has no covariate."""
    parts = [jnp.ones(sample.in_time.shape[1] + 1, values.dtype), values]
    if sample.basis is not None:
        parts.append(jnp.repeat(values[sample.basis.places], SPLINE_TERMS))
    parts += [values] * (sample.settings.time_varying)
    return jnp.repeat(jnp.concatenate(parts), sample.code.shape[1])


def in_data_units(sample: Sample, coef: Float[Array, "terms m"]) -> Effect:
    """Undo the scaling of time and the covariates, for coefficients in the order of the terms."""
    scaling, width = sample.scaling, sample.covariates.shape[1]
    widths = [sample.in_time.shape[1], 1, width, sample.effect_splines.shape[1]]
    in_time, level, linear, splines, slopes = jnp.split(coef, np.cumsum(widths))
    linear = linear * scaling.inverse_sds[:, None]
    level, time = level[0] - dot(scaling.means, linear), jnp.zeros_like(level[0])
    if len(slopes):
        slopes *= scaling.inverse_sds[:, None] * scaling.inverse_time_sd
        time, linear = -dot(scaling.means, slopes), linear - scaling.time_mean * slopes
    visits, by_visit = sample.arrays.visits, sample.settings.by_visit
    if not by_visit:
        time += in_time[0] * scaling.inverse_time_sd
    level -= scaling.time_mean * time
    effect = LinearEffect(scaling.means, visits, level, time, linear, sample.basis, splines, slopes)
    if by_visit:
        return effect.shifted(dot(replace(sample, time=visits).in_time, in_time))
    return effect


def linear_effect(sample: Sample, coef: Float[Array, " columns"]) -> Effect:
    """Return the effect that these coefficients of `effect_terms` stand for."""
    contrasts = jnp.asarray(to_contrasts(sample.arrays.n_arms), coef.dtype)
    by_term = dot(coef.reshape(-1, len(contrasts)), contrasts)
    return in_data_units(sample, sample.scaling.outcome_sd * by_term)


def fitted(
    sample: Sample, terms: Terms, coef: Float[Array, "columns ..."]
) -> Float[Array, "rows ..."]:
    return sample.settings.family.mean(terms.columns.times(sample.layout, coef))


def fitted_by_visit(
    sample: Sample, terms_of: Callable[[Sample], Terms], coef: Float[Array, " columns"]
) -> Float[Array, "subjects visits"]:
    """Return the fit at every visit, missed or not."""
    scheduled = sample.on_schedule
    return fitted(scheduled, terms_of(scheduled), coef).reshape(sample.layout.n_subjects, -1)


def effect_of(sample: Sample, terms: Terms, coef: Array) -> Effect:
    """Return the effect that the coefficients of all of a model's terms stand for."""
    own = coef[np.flatnonzero(terms.effect)]
    effect = linear_effect(sample, own)
    if sample.settings.family.quadratic:
        return effect
    main, vertex = coef[np.flatnonzero(~terms.effect)], vertices(sample.arrays.n_arms)[0]
    shift = dot(own.reshape(-1, len(vertex)), jnp.asarray(vertex, coef.dtype))
    control = in_data_units(sample, main.at[: len(shift)].add(shift)[:, None])
    return LogisticEffect(effect.fill, sample.arrays.visits, control, effect)
