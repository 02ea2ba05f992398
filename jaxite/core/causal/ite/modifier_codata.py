"""Co-data on the modifiers: each covariate's penalty, from the group marginal likelihood."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from jaxite.core.adaptive.evidence import RidgeData, search
from jaxite.core.adaptive.fit import AUTO_SHRINKAGE
from jaxite.core.adaptive.guard import FOLD_SLOPE_TOL
from jaxite.core.causal.ite.lassos import Tuned
from jaxite.core.causal.ite.sample import Sample
from jaxite.core.causal.ite.terms import Terms, fitted
from jaxite.core.mixed.covariance import Covariance, Whitener
from jaxite.core.objectives.families import Gaussian
from jaxite.core.runtime.execution import held_fixed, map_folds
from jaxite.core.runtime.numerics import crossed, dot, safe_divide, safe_sqrt


def codata_factors(
    sample: Sample, outcome: Array, terms: Terms, pilot: Tuned, covariance: Covariance
) -> tuple[Float[Array, "sets p"], Int[Array, ""]]:
    """Return lasso penalties whose priors have a ridge model's variances, and its status.

    That model is of each subject's whitened mean, less the pilot's fit of all but the covariates'
    modifiers. Each fold learns from its own subjects. As a choice, this has no derivative.
    """
    layout, codata, dtype = sample.layout, sample.settings.codata, outcome.dtype
    assert codata is not None
    width, contrasts = sample.covariates.shape[1], sample.code.shape[1]
    others = np.ones(len(terms.effect), bool)
    others[np.flatnonzero(terms.effect)[contrasts * sample.in_time.shape[1] :]] = False
    residuals = outcome[:, None] - fitted(sample, terms, (pilot.coefs * others).T)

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
    varies = sample.scaling.inverse_sds != 0

    def of_fold(shared: tuple[RidgeData, Array], fold: Array) -> tuple[Array, Array]:
        data, kept = replace(shared[0], y=shared[1][fold]), layout.to_subjects(sample.folds) != fold
        found = search(data, data.neutral(), kept, FOLD_SLOPE_TOL)
        variances = jnp.exp(-data.codata.log_ridge_penalties(found.parameters))[codata.cell]
        usual = jnp.sum(varies * variances) / jnp.maximum(jnp.sum(varies), 1)
        return jnp.sqrt(usual / variances), found.status

    factors, statuses = map_folds(of_fold, held_fixed((data, responses)), len(responses))
    return factors, jnp.max(statuses)
