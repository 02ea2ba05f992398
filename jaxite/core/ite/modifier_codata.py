"""Co-data on the modifiers: each covariate's penalty, from the group marginal likelihood."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from jaxite.core.adaptive.evidence import RidgeData, search
from jaxite.core.adaptive.fit import AUTO_SHRINKAGE
from jaxite.core.adaptive.guard import FOLD_SLOPE_TOL
from jaxite.core.deferred import whole
from jaxite.core.execution import held_fixed, map_lanes
from jaxite.core.families import Gaussian
from jaxite.core.gls.covariance import Covariance, Whitener
from jaxite.core.ite.sample import Sample
from jaxite.core.ite.terms import Terms, fitted
from jaxite.core.ite.tuning import Tuned
from jaxite.core.numerics import crossed, divide, dot, root


def codata_factors(
    sample: Sample, outcome: Array, terms: Terms, pilot: Tuned, covariance: Covariance
) -> tuple[Float[Array, "lanes p"], Int[Array, ""]]:
    """Return lasso penalties whose priors have a ridge model's variances, and its status.

    That model is of each subject's whitened mean, less the pilot's fit of all but the covariates'
    modifiers. Each lane learns from its own subjects. As a choice, this has no derivative.
    """
    layout, codata, dtype = sample.layout, sample.settings.codata, outcome.dtype
    assert codata is not None
    width, contrasts = sample.covariates.shape[1], sample.code.shape[1]
    others = np.ones(len(terms.effect), bool)
    others[np.flatnonzero(terms.effect)[contrasts * sample.in_time.shape[1] :]] = False
    residuals = outcome[:, None] - fitted(sample, terms, (pilot.coefs * others).T)

    code, whitener = layout.to_subjects(sample.code), Whitener.of(covariance, layout, dtype)
    modifiers = crossed(whole(sample.covariates), code)
    rows = whitener.between(jnp.column_stack([code, modifiers, whitener.split(residuals)[0]]))
    # Neither copies nor inverse propensities are frequencies, so the latter only scale the rows.
    rows *= root(layout.to_subjects(divide(sample.weights, sample.counts)))[:, None]
    columns, responses = jnp.split(rows.T, [contrasts * (1 + width)])
    present = (layout.to_subjects(sample.counts) > 0) & (whitener.information > 0)
    ones = present.astype(dtype)
    scale = divide(1, root(dot(jnp.square(columns), ones) / jnp.sum(ones)))

    cell = jnp.pad(jnp.repeat(codata.cell, contrasts), (contrasts - 1, 0))
    data = RidgeData(
        columns, scale, jnp.arange(contrasts), replace(codata, cell=cell), responses[0], ones,
        0 * ones, jnp.sum(ones), None, jnp.asarray(AUTO_SHRINKAGE, dtype), Gaussian(),
    ).with_kernels()  # fmt: skip
    varies = sample.scaling.inverse_spreads != 0

    def of_lane(shared: tuple[RidgeData, Array], lane: Array) -> tuple[Array, Array]:
        data, kept = replace(shared[0], y=shared[1][lane]), layout.to_subjects(sample.folds) != lane
        found = search(data, data.neutral(), kept, FOLD_SLOPE_TOL)
        variances = jnp.exp(-data.codata.log_ridge_penalties(found.parameters))[codata.cell]
        usual = jnp.sum(varies * variances) / jnp.maximum(jnp.sum(varies), 1)
        return jnp.sqrt(usual / variances), found.status

    factors, statuses = map_lanes(of_lane, held_fixed((data, responses)), len(responses))
    return factors, jnp.max(statuses)
