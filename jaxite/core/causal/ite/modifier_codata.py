"""Co-data on the modifiers: each covariate's prior variance, from the group marginal likelihood."""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from jaxite.core.adaptive.evidence import AUTO_SHRINKAGE, FOLD_SLOPE_TOL, RidgeData, search
from jaxite.core.causal.ite.method import MainEffect
from jaxite.core.causal.ite.sample import Sample
from jaxite.core.mixed.covariance import Whitener
from jaxite.core.objectives.families import Gaussian
from jaxite.core.runtime.execution import held_fixed
from jaxite.core.runtime.numerics import crossed, dot, safe_divide, safe_sqrt


def prior_variances(sample: Sample, main: MainEffect) -> tuple[Float[Array, " p"], Int[Array, ""]]:
    """Return the modifiers' variances in a ridge model, relative to their mean, and its status.

    That model is of each subject's whitened mean, less the main effect. As a choice, this has no
    derivative.
    """
    layout, codata, dtype = sample.layout, sample.settings.codata, sample.outcome.dtype
    assert codata is not None
    width, contrasts = sample.covariates.shape[1], sample.code.shape[1]
    residuals, covariance = (sample.outcome - main.by_row)[:, None], main.covariance

    code, whitener = layout.to_subjects(sample.code), Whitener.of(covariance, layout, dtype)
    modifiers = crossed(sample.features, code)
    rows = whitener.between(jnp.column_stack([code, modifiers, whitener.split(residuals)[0]]))
    # Neither copies nor inverse propensities are frequencies, so the latter only scale the rows.
    rows *= safe_sqrt(layout.to_subjects(safe_divide(sample.weights, sample.counts)))[:, None]
    columns, responses = jnp.split(rows.T, [contrasts * (1 + width)])
    present = (layout.to_subjects(sample.counts) > 0) & (whitener.information > 0)
    ones = present.astype(dtype)
    scale = safe_divide(1, safe_sqrt(dot(jnp.square(columns), ones) / jnp.sum(ones)))

    cell = jnp.pad(jnp.repeat(codata.cell, contrasts), (contrasts - 1, 0))
    data = RidgeData(
        columns=columns,
        scale=scale,
        unpenalized=jnp.arange(contrasts),
        codata=replace(codata, cell=cell),
        y=responses[0],
        weights=ones,
        offset=0 * ones,
        rows=jnp.sum(ones),
        noise_variance=None,
        shrinkage=jnp.asarray(AUTO_SHRINKAGE, dtype),
        family=Gaussian(),
    ).with_kernels()
    data, varies = held_fixed(data), sample.scaling.inverse_sds != 0
    found = search(data, data.neutral(), jnp.ones(len(ones), bool), FOLD_SLOPE_TOL)
    variances = jnp.exp(-data.codata.log_ridge_penalties(found.parameters))[codata.cell]
    usual = jnp.sum(varies * variances) / jnp.maximum(jnp.sum(varies), 1)
    return variances / usual, jnp.maximum(found.status, main.status)
