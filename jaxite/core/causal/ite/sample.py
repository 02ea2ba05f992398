"""A weighted study made ready to fit: standardised, dealt into folds, and given propensities."""

from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from jaxite.core.causal.arms import vertices
from jaxite.core.causal.arrays import StudyArrays
from jaxite.core.causal.course import visit_weights
from jaxite.core.causal.ite.settings import Settings
from jaxite.core.causal.propensity import Propensity, fit_propensity
from jaxite.core.causal.scores import score
from jaxite.core.linear.design import Design, make_design
from jaxite.core.linear.splines import SplineBasis, bends, standardize
from jaxite.core.mixed.covariance import Covariance
from jaxite.core.mixed.gls import Columns, gls_design
from jaxite.core.mixed.layout import Layout
from jaxite.core.mixed.structures import Estimated, fit_covariance
from jaxite.core.runtime.deferred import Matrix, beside, by_rows, defer_if_large, materialize
from jaxite.core.runtime.numerics import dot, floats, pytree, safe_divide


class Scaling(NamedTuple):
    """The way back from standardised values to the data's."""

    outcome_mean: Float[Array, ""]
    outcome_sd: Float[Array, ""]
    time_mean: Float[Array, ""]
    inverse_time_sd: Float[Array, ""]
    means: Float[Array, " p"]
    inverse_sds: Float[Array, " p"]

    def outcome(self, standardized: Array) -> Array:
        return self.outcome_mean + self.outcome_sd * standardized

    def standardize_outcome(self, values: Array) -> Array:
        return (values - self.outcome_mean) * safe_divide(1, self.outcome_sd)


@pytree
class Sample:
    arrays: StudyArrays
    settings: Settings
    outcome: Float[Array, " rows"]
    time: Float[Array, " rows"]
    """In the data's units."""
    covariates: Matrix
    bends: Matrix
    curves: SplineBasis | None
    curved: Float[Array, "subjects curved"]
    code: Float[Array, "blocks contrasts"]
    """The vertex of the arm received: with two arms, plus or minus one half."""
    layout: Layout
    counts: Float[Array, " blocks"]
    """The sampling weights."""
    weights: Float[Array, " blocks"]
    """Those over the probability of the arm received, scaled to the same total."""
    folds: Int[Array, " blocks"]
    propensity: Propensity
    scaling: Scaling
    status: Int[Array, ""]

    def design(self, outcome: Array, columns: Columns, covariance: Covariance) -> Design:
        layout, n_folds = self.layout, self.settings.n_folds
        if self.settings.loss == "logistic":
            return self.row_design(outcome, columns.dense(layout), "logistic")
        return gls_design(
            outcome, columns, layout, covariance, self.weights, self.folds, n_folds, True
        )

    def row_design(self, outcome: Array, columns: Float[Array, "rows p"], family: str) -> Design:
        """For models that need a row for each outcome, with the rows taken as independent."""
        weights = self.layout.to_rows(self.weights)
        return make_design(
            columns, outcome, family=family,
            weights=weights if self.layout.importance is None else weights * self.layout.importance,
            folds=self.layout.to_rows(self.folds), n_folds=self.settings.n_folds, intercept=False,
            standardize=True,
        )  # fmt: skip

    def covariance(self, residuals: Array) -> Estimated:
        if self.settings.covariance is not None:
            return Estimated(self.settings.covariance, jnp.int32(0))
        return fit_covariance(residuals, self.layout, self.settings.structure, self.weights)

    @property
    def standardized_time(self) -> Float[Array, " rows"]:
        return (self.time - self.scaling.time_mean) * self.scaling.inverse_time_sd

    @property
    def in_time(self) -> Float[Array, "rows q"]:
        """The columns of a course over time: contrasts between the visits, or else a line."""
        if not self.settings.by_visit:
            return self.standardized_time[:, None]
        contrasts = jnp.asarray(vertices(self.layout.n_visits), self.time.dtype)
        return dot(visit_weights(self.arrays.visits, self.time), contrasts)

    @property
    def on_schedule(self) -> "Sample":
        """The same subjects with a row at every visit, only to make the columns of predictions."""
        layout = self.layout
        subject = jnp.repeat(jnp.arange(layout.n_subjects), layout.n_visits)
        time = jnp.tile(self.arrays.visits, layout.n_subjects)
        return replace(self, time=time, layout=replace(layout, subject=subject))

    def given_main_effect(self) -> tuple[Float[Array, " rows"], Float[Array, "subjects visits"]]:
        """Return it standardised, by row and by visit."""
        main = self.scaling.standardize_outcome(jnp.asarray(self.settings.given_main_effect))
        return main, self.layout.filled(main, self.layout.to_subjects(self.counts))

    def unweighted(self) -> "Sample":
        """Leave the propensity out of the weights."""
        return replace(self, weights=self.counts)

    @property
    def size(self) -> Float[Array, ""]:
        """The weighted number of subjects."""
        return jnp.sum(self.layout.to_subjects(self.weights))


def _columns_at(rows: Array, places: Array) -> Array:
    return rows[:, places]


def prepare(
    arrays: StudyArrays, weights: Float[Array, " units"] | None, settings: Settings
) -> Sample:
    layout, dtype = arrays.layout, floats(arrays.outcome, arrays.covariates)
    counts = arrays.block_weights(weights)
    folds = arrays.block_folds(counts, settings.n_folds, settings.seed, settings.folds)

    time = arrays.row_times
    row_counts, subject_counts = layout.to_rows(counts), layout.to_subjects(counts)
    by_row = jnp.stack([arrays.outcome, time], axis=1).astype(dtype)
    by_row, row_means, row_scales = standardize(by_row, row_counts)
    covariates, means, scales = standardize(
        defer_if_large(jnp.asarray(arrays.covariates, dtype)), subject_counts
    )
    # A missing outcome must fail the fit, not be filled in like a covariate.
    outcome = jnp.where(jnp.isnan(arrays.outcome), jnp.nan, by_row[:, 0])
    scaling = Scaling(
        row_means[0], safe_divide(1, row_scales[0]), row_means[1], row_scales[1], means, scales
    )
    if settings.loss == "logistic":
        outcome = arrays.outcome.astype(dtype)
        scaling = scaling._replace(outcome_mean=0 * row_means[0], outcome_sd=jnp.ones((), dtype))

    continuous = by_rows(_columns_at, covariates, places=arrays.continuous)
    bent = bends(continuous, subject_counts)
    curves, curved = None, jnp.zeros((len(covariates), 0), dtype)
    if settings.effect == "spline":
        filled = jnp.where(jnp.isnan(arrays.covariates), means, arrays.covariates.astype(dtype))
        curves = SplineBasis.of(filled, arrays.continuous, subject_counts)
        curved = curves.columns(filled)

    features = materialize(beside(covariates, bent))  # Unless a model needs it, XLA drops it.
    propensity = fit_propensity(arrays, features, counts, folds, settings.n_folds)
    inverse, status = safe_divide(counts, propensity.of_arm(arrays.arm)), propensity.status
    if settings.dropout == "weight":
        usual = jnp.full((layout.n_subjects, layout.n_visits, arrays.n_arms), row_means[0])
        scores = score(arrays, usual, propensity.propensities, counts)
        layout = layout.weighted_by_visit(scores.dropout_weights)
        status = jnp.maximum(status, scores.status)
    return Sample(
        arrays=arrays,
        settings=settings,
        outcome=outcome,
        time=time,
        covariates=covariates,
        bends=bent,
        curves=curves,
        curved=curved,
        code=jnp.asarray(vertices(arrays.n_arms), dtype)[arrays.arm],
        layout=layout,
        counts=counts,
        weights=inverse * jnp.sum(counts) / jnp.sum(inverse),
        folds=folds,
        propensity=propensity,
        scaling=scaling,
        status=status,
    )
