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
from jaxite.core.causal.scores import score, uncensored_outcome
from jaxite.core.linear.design import Design, make_design
from jaxite.core.linear.splines import SplineBasis, small_splines
from jaxite.core.linear.standardize import standardize
from jaxite.core.mixed.covariance import Covariance
from jaxite.core.mixed.estimation import Estimated
from jaxite.core.mixed.gls import Columns, gls_design
from jaxite.core.mixed.layout import Layout
from jaxite.core.runtime.deferred import Matrix, beside, columns_at, defer_if_large, materialize
from jaxite.core.runtime.numerics import dot, floats, safe_divide
from jaxite.core.runtime.pytrees import pytree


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
    """A study at one set of weights, as a `Method` gets it. A unit of weight zero must not count.

    Attributes:
        arrays: The `StudyArrays`.
        outcome: By row, with weighted mean zero and variance one. `scaling.outcome` undoes that.
        time: By row, in the data's units.
        code: Each block's arm: with two, plus or minus one half, and with more, a simplex's vertex.
        layout: The `Layout` of rows, subjects and blocks.
        counts: Each block's sampling weight.
        weights: Those over the propensity of the arm received, scaled to the same total.
        folds: Each block's tuning fold, of `settings.n_folds`.
        propensity: Its `values` are blocks by arms.
        covariates: Standardised. A large matrix is not held whole, so read it as `features`.
        basis, effect_splines: The spline terms of `effect="spline"`.
        settings, scaling: The options of `fit_ite`, and the means and scales that were taken out.
        status: The worst `Status` of these preparations.

    Example:
        >>> from jaxite import core
        >>> class Peek(core.Method):
        ...     def estimate(self, sample):
        ...         print(sample.outcome.shape, sample.features.shape, sample.code.shape)
        ...         effect = self.effect(sample, jnp.zeros(sum(self.columns(sample).widths)))
        ...         return core.Estimate(effect, expected=jnp.zeros((2, 1)))
        >>> arrays = StudyArrays.of([1.0, 3.0], [[0.0], [1.0]], [0, 1], propensity=0.5)
        >>> fit = core.fit_ite(arrays, method=Peek())
        (2,) (2, 1) (2, 1)
    """

    arrays: StudyArrays
    settings: Settings
    outcome: Float[Array, " rows"]
    time: Float[Array, " rows"]
    covariates: Matrix
    basis: SplineBasis | None
    effect_splines: Float[Array, "subjects splines"]
    code: Float[Array, "blocks contrasts"]
    layout: Layout
    counts: Float[Array, " blocks"]
    weights: Float[Array, " blocks"]
    folds: Int[Array, " blocks"]
    propensity: Propensity
    scaling: Scaling
    status: Int[Array, ""]

    @property
    def features(self) -> Float[Array, "subjects p"]:
        """The standardised covariates, with zero for a missing value."""
        return materialize(self.covariates)

    @property
    def departures(self) -> Float[Array, "subjects contrasts"]:
        """What multiplies each effect in an outcome: with two arms, plus or minus one half."""
        in_arm = self.layout.to_subjects(self.arrays.in_arm)[:, 1:]
        return in_arm.astype(self.outcome.dtype) - 1 / self.arrays.n_arms

    def design(self, outcome: Array, columns: Columns, covariance: Covariance) -> Design:
        if not self.settings.family.quadratic:
            return self.row_design(outcome, columns.dense(self.layout))
        by_block = self.weights, self.folds, self.settings.n_folds
        return gls_design(outcome, columns, self.layout, covariance, *by_block, standardize=True)

    def row_design(self, outcome: Array, columns: Float[Array, "rows p"]) -> Design:
        """For models that need a row for each outcome, with the rows taken as independent."""
        weights = self.layout.to_rows(self.weights)
        return make_design(
            columns,
            outcome,
            family=self.settings.family,
            weights=weights if self.layout.importance is None else weights * self.layout.importance,
            folds=self.layout.to_rows(self.folds),
            n_folds=self.settings.n_folds,
            intercept=False,
            standardize=True,
        )

    def covariance(self, residuals: Array) -> Estimated:
        """Return the working covariance that these residuals suggest, and a status."""
        return self.settings.structure.fit(residuals, self.layout, self.weights)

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
    def on_schedule(self) -> Sample:
        """The same subjects with a row at every visit, only to make the columns of predictions."""
        layout = self.layout
        subject = jnp.repeat(jnp.arange(layout.n_subjects), layout.n_visits)
        time = jnp.tile(self.arrays.visits, layout.n_subjects)
        return replace(self, time=time, layout=replace(layout, subject=subject))

    def given_main_effect(self) -> tuple[Float[Array, " rows"], Float[Array, "subjects visits"]]:
        """Return it standardised, by row and by visit."""
        main = self.scaling.standardize_outcome(jnp.asarray(self.settings.given_main_effect))
        return main, self.layout.filled(main, self.layout.to_subjects(self.counts))

    def unweighted(self) -> Sample:
        """Leave the propensity out of the weights."""
        return replace(self, weights=self.counts)

    @property
    def size(self) -> Float[Array, ""]:
        """The weighted number of subjects."""
        return jnp.sum(self.layout.to_subjects(self.weights))


def prepare(
    arrays: StudyArrays, weights: Float[Array, " units"] | None, settings: Settings
) -> Sample:
    layout, dtype = arrays.layout, floats(arrays.outcome, arrays.covariates)
    counts = arrays.block_weights(weights)
    folds = arrays.block_folds(counts, settings.n_folds, settings.seed, settings.folds)

    time = arrays.row_times
    row_counts, subject_counts = layout.to_rows(counts), layout.to_subjects(counts)
    # A model of the hazard takes the censored times as they are.
    given = uncensored_outcome(arrays, counts) if settings.family.quadratic else arrays.outcome
    by_row = jnp.stack([given, time], axis=1).astype(dtype)
    by_row, (outcome_mean, time_mean), row_scales = standardize(by_row, row_counts)
    covariates = defer_if_large(jnp.asarray(arrays.covariates, dtype))
    covariates, means, scales = standardize(covariates, subject_counts)
    # A missing outcome must fail the fit, not be filled in like a covariate.
    outcome = jnp.where(jnp.isnan(given), jnp.nan, by_row[:, 0])
    outcome_sd = safe_divide(1, row_scales[0])
    scaling = Scaling(outcome_mean, outcome_sd, time_mean, row_scales[1], means, scales)
    if not settings.family.quadratic:
        outcome = arrays.outcome.astype(dtype)
        scaling = scaling._replace(outcome_mean=0 * outcome_mean, outcome_sd=jnp.ones((), dtype))
    basis, effect_splines = None, jnp.zeros((len(covariates), 0), dtype)
    if settings.splines:
        filled = jnp.where(jnp.isnan(arrays.covariates), means, arrays.covariates.astype(dtype))
        basis = SplineBasis.of(filled, arrays.continuous, subject_counts)
        effect_splines = basis.columns(filled)

    # Unless a model needs these, XLA drops them.
    splines = small_splines(columns_at(covariates, arrays.continuous), subject_counts)
    features = materialize(beside(covariates, splines))
    propensity = fit_propensity(arrays, features, counts, folds, settings.n_folds)
    inverse, status = safe_divide(counts, propensity.of_arm(arrays.arm)), propensity.status
    if settings.dropout == "weight" and arrays.follow_up is None:
        usual = jnp.full((layout.n_subjects, layout.n_visits, arrays.n_arms), outcome_mean)
        scores = score(arrays, usual, propensity.values, counts)
        layout = layout.weighted_by_visit(scores.dropout_weights)
        status = jnp.maximum(status, scores.status)
    return Sample(
        arrays=arrays,
        settings=settings,
        outcome=outcome,
        time=time,
        covariates=covariates,
        basis=basis,
        effect_splines=effect_splines,
        code=jnp.asarray(vertices(arrays.n_arms), dtype)[arrays.arm],
        layout=layout,
        counts=counts,
        weights=inverse * jnp.sum(counts) / jnp.sum(inverse),
        folds=folds,
        propensity=propensity,
        scaling=scaling,
        status=status,
    )
