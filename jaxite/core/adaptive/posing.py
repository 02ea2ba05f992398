"""From a user's arrays to what both group-adaptive fits work on, and back to the data's units."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxite.core.adaptive.codata import CoData
from jaxite.core.adaptive.evidence import RidgeData
from jaxite.core.adaptive.rows import Rows, prepare_rows
from jaxite.core.linear.design import Design, make_design
from jaxite.core.objectives.families import as_family
from jaxite.core.objectives.family import Family
from jaxite.core.runtime.forking import refuse_if_forked
from jaxite.core.runtime.numerics import floats


class Posed(NamedTuple):
    rows: Rows
    design: Design
    data: RidgeData


@jax.jit
def _ridge_data(
    design: Design,
    rows: Rows,
    codata: CoData,
    unpenalized: Any,
    noise_variance: Any,
    shrinkage: Any,
    family: Family,
) -> RidgeData:
    """Leave the columns for the caller to add, as `jit` would copy them."""
    dtype = rows.weights.dtype
    places = jnp.zeros(0, int) if unpenalized is None else unpenalized
    if noise_variance is not None:
        noise_variance = jnp.asarray(noise_variance, dtype) / rows.y_scale**2
    return RidgeData(
        columns=jnp.zeros(0),
        scale=design.training_sets.scale[-1],
        unpenalized=jnp.pad(places + 1, (1, 0)),
        codata=codata,
        y=family.prepare(rows.y),
        weights=rows.counts,
        offset=rows.offset,
        rows=jnp.sum(rows.counts),
        noise_variance=noise_variance,
        shrinkage=jnp.asarray(shrinkage, dtype),
        family=family,
    )


def pose(
    X: Any,
    y: Any,
    codata: CoData | None,
    weights: Any,
    *,
    family: str | Family,
    shrinkage: Any,
    unpenalized: Any,
    offset: Any,
    noise_variance: Any,
    counts: Any,
    n_folds: int,
    folds: Any,
    seed: Any,
) -> Posed:
    refuse_if_forked()
    family = as_family(family)
    rows = prepare_rows(y, weights, counts, offset, folds, seed, floats(X, y), family, n_folds)
    design = make_design(
        X,
        rows.y,
        family=family,
        weights=rows.weights,
        offset=rows.offset,
        folds=rows.folds,
        n_folds=n_folds,
        standardize=True,
    )
    codata = codata or CoData(jnp.zeros(np.shape(X)[1], jnp.int32), (), 1)
    data = _ridge_data(design, rows, codata, unpenalized, noise_variance, shrinkage, family)
    return Posed(rows, design, replace(data, columns=design.columns_of(X)).with_kernels())


def in_data_units(design: Design, rows: Rows, coefs: Array) -> tuple[Array, Array]:
    """Return the coefficients and the intercepts of fits to the standardised data."""
    coef, intercept = design.in_data_units(coefs)
    return rows.y_scale * coef, rows.y_mean + rows.y_scale * intercept
