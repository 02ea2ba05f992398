"""A weighted study made ready to fit: standardised, dealt into folds, and given propensities."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxite.core.arrays import StudyArrays
from jaxite.core.design import Design
from jaxite.core.folds import deal_folds
from jaxite.core.gls.covariance import Covariance
from jaxite.core.gls.estimation import estimate_covariance
from jaxite.core.gls.layout import Layout
from jaxite.core.gls.regression import Columns, gls_design
from jaxite.core.numerics import divide, dot, floats, pytree, static
from jaxite.core.propensity import Propensity, fit_propensity
from jaxite.core.splines import bends, standardize


class Scaling(NamedTuple):
    """The way back from standardised values to the data's. Time precedes the covariates."""

    outcome_mean: Float[Array, ""]
    outcome_spread: Float[Array, ""]
    means: Float[Array, " 1+p"]
    inverse_spreads: Float[Array, " 1+p"]

    def effect(self, coef: Float[Array, " 2+p"]) -> Float[Array, " 2+p"]:
        """Convert the effect's coefficients, and put the intercept before time."""
        slopes = jnp.delete(coef, 1) * self.inverse_spreads
        return self.outcome_spread * jnp.append(coef[1] - dot(slopes, self.means), slopes)


@pytree
class Sample:
    outcome: Float[Array, " rows"]
    linear: Columns
    """Time; then a column of ones and the covariates."""
    bends: Columns
    half_sign: Float[Array, " blocks"]
    """One half for the treated and minus one half for controls."""
    layout: Layout
    weights: Float[Array, " blocks"]
    """Sampling weight over the probability of the arm received, scaled to the same total."""
    folds: Int[Array, " blocks"]
    propensity: Propensity
    scaling: Scaling
    n_folds: int = static()

    @jax.jit
    def effect_columns(self) -> Columns:
        by_row, by_subject = self.linear
        return Columns(
            by_row * self.layout.to_rows(self.half_sign)[:, None],
            by_subject * self.layout.to_subjects(self.half_sign)[:, None],
        )

    def design(self, outcome: Array, columns: Columns, covariance: Covariance) -> Design:
        return gls_design(
            outcome, columns, self.layout, covariance, self.weights, self.folds, self.n_folds, True
        )

    def covariance(self, residuals: Array, covariance: str | Covariance) -> Covariance:
        """Estimate the named structure; a `Covariance` is taken as given."""
        if isinstance(covariance, Covariance):
            return covariance
        return estimate_covariance(residuals, self.layout, covariance, self.weights)

    @property
    def size(self) -> Float[Array, ""]:
        """The weighted number of subjects."""
        return jnp.sum(self.layout.to_subjects(self.weights))


@partial(jax.jit, static_argnames="n_folds")
def prepare(
    arrays: StudyArrays,
    weights: Float[Array, " units"] | None,
    folds: Int[Array, " units"] | None,
    n_folds: int,
    seed: ArrayLike,
    tol: float,
) -> Sample:
    layout, dtype = arrays.layout, floats(arrays.outcome, arrays.covariates)
    for name, given in ("weights", weights), ("folds", folds):
        if given is not None and given.shape != (arrays.n_units,):
            raise ValueError(
                f"{name} needs an entry for each of {arrays.n_units} units, not {given.shape}."
            )
    weights = jnp.full(arrays.n_units, 1 if weights is None else weights, dtype)
    # Weights count units. Those scaled to a small total, such as one, are scaled back up.
    weights = jnp.where(weights < 0, jnp.nan, weights)
    weights *= jnp.maximum(1, jnp.sum(weights > 0).astype(dtype) / (2 * jnp.sum(weights)))
    weights = weights[arrays.unit]
    if folds is None:
        by_card = jax.ops.segment_sum(weights, arrays.card, len(arrays.card_order))
        folds = deal_folds(by_card, arrays.card_order, arrays.card_group, n_folds, seed)[
            arrays.card
        ]
    else:
        folds = folds[arrays.unit]

    time = jnp.zeros_like(arrays.outcome) if arrays.time is None else arrays.time
    row_weights, subject_weights = layout.to_rows(weights), layout.to_subjects(weights)
    by_row = jnp.stack([arrays.outcome, time], axis=1).astype(dtype)
    by_row, row_means, row_scales = standardize(by_row, row_weights)
    covariates, means, scales = standardize(arrays.covariates.astype(dtype), subject_weights)
    curved = Columns(
        bends(by_row[:, 1:], row_weights), bends(covariates[:, arrays.continuous], subject_weights)
    )

    features = jnp.column_stack([covariates, curved.by_subject])
    propensity = fit_propensity(arrays, features, weights, folds, n_folds, tol)
    inverse = weights / propensity.of_arm(arrays.arm)
    return Sample(
        # A missing outcome must fail the fit, not be filled in like a covariate.
        outcome=jnp.where(jnp.isnan(arrays.outcome), jnp.nan, by_row[:, 0]),
        linear=Columns(by_row[:, 1:], jnp.pad(covariates, ((0, 0), (1, 0)), constant_values=1)),
        bends=curved,
        half_sign=(arrays.arm > 0).astype(dtype) - 0.5,
        layout=layout,
        weights=inverse * jnp.sum(weights) / jnp.sum(inverse),
        folds=folds,
        propensity=propensity,
        scaling=Scaling(
            row_means[0],
            divide(1, row_scales[0]),
            jnp.append(row_means[1], means),
            jnp.append(row_scales[1], scales),
        ),
        n_folds=n_folds,
    )
