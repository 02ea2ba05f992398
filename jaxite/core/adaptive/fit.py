"""The group-adaptive elastic net as one pure function of the data and their weights."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from jaxite.core.adaptive import steps
from jaxite.core.adaptive.codata import CoData
from jaxite.core.adaptive.evidence import Evidence, RidgeData, evidence_at
from jaxite.core.adaptive.final_fit import Sparse
from jaxite.core.adaptive.guard import AMPLE_ROWS, may_overfit
from jaxite.core.adaptive.held_out import descend_held_out_loss
from jaxite.core.adaptive.matching import Matched, Scales, match
from jaxite.core.adaptive.priors import Prior
from jaxite.core.adaptive.rows import Rows, prepare_rows
from jaxite.core.linear.design import Design, make_design
from jaxite.core.linear.tuner import Tuner
from jaxite.core.objectives.families import as_family
from jaxite.core.objectives.family import Family
from jaxite.core.objectives.penalties import ElasticNet
from jaxite.core.runtime.choices import check_name
from jaxite.core.runtime.execution import side_by_side
from jaxite.core.runtime.forking import refuse_if_forked
from jaxite.core.runtime.numerics import floats
from jaxite.core.solver.path import Solver

AUTO_SHRINKAGE = 0.25
TUNINGS = ("marginal-likelihood", "cv")


class GroupAdaptiveFit(NamedTuple):
    """What `fit_group_adaptive` returns. Penalties and rates are for standardised data.

    Attributes:
        coef, intercept: The sparse fit, in the data's units.
        ridge_coef, ridge_intercept: The same for the ridge fit that the penalties came from.
        cells: The `ridge_penalties`, `rates` and `penalties` of each cell of the co-data. The last
            include the factor.
        groups: The same for the common level, and then for each group.
        factor: What the matched penalties were multiplied by.
        uses_codata: False where cross-validation gave the sparse fit one penalty for all.
        noise_variance: In the data's units; one unless the response is Gaussian.
        response_scale: What a Gaussian response was divided by.
        log_marginal_likelihood: At the ridge penalties, for the standardised response.
        status: The worst `Status` of any step.

    Example:
        >>> X = np.random.default_rng(0).normal(size=(60, 11))
        >>> y = X[:, :5].sum(axis=1) + X[:, 10]
        >>> codata = CoData.of_groups(np.arange(10) >= 5)
        >>> fit = fit_group_adaptive(X[:, :10], y, codata, retune=False)
        >>> useful, useless = fit.cells.penalties
        >>> bool(useless > 3 * useful), int(fit.status)
        (True, 0)
    """

    coef: Float[Array, " p"]
    intercept: Float[Array, ""]
    ridge_coef: Float[Array, " p"]
    ridge_intercept: Float[Array, ""]
    cells: Scales
    groups: Scales
    factor: Float[Array, ""]
    uses_codata: Bool[Array, ""]
    noise_variance: Float[Array, ""]
    response_scale: Float[Array, ""]
    log_marginal_likelihood: Float[Array, ""]
    status: Int[Array, ""]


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
        shrinkage=jnp.asarray(AUTO_SHRINKAGE if shrinkage is None else shrinkage, dtype),
        family=family,
    )


@jax.jit
def _result(
    design: Design,
    rows: Rows,
    evidence: Evidence,
    matched: Matched,
    final: Matched,
    factor: Array,
    fit: Sparse,
    uses_codata: Array,
    statuses: list,
) -> GroupAdaptiveFit:
    both = jnp.stack([fit.coef, evidence.ridge_coef])
    (coef, ridge_coef), intercepts = design.in_data_units(both)
    intercept, ridge_intercept = rows.y_mean + rows.y_scale * intercepts
    status = jnp.max(jnp.stack([evidence.status, fit.status, *statuses]))
    return GroupAdaptiveFit(
        coef=rows.y_scale * coef,
        intercept=intercept,
        ridge_coef=rows.y_scale * ridge_coef,
        ridge_intercept=ridge_intercept,
        cells=matched.cells._replace(penalties=factor * final.cells.penalties),
        groups=matched.groups._replace(penalties=factor * final.groups.penalties),
        factor=factor,
        uses_codata=uses_codata,
        noise_variance=evidence.noise_variance * rows.y_scale**2,
        response_scale=rows.y_scale,
        log_marginal_likelihood=evidence.log_likelihood,
        status=status,
    )


def fit_group_adaptive(
    X: Float[ArrayLike, "n p"],
    y: Float[ArrayLike, "n ..."],
    codata: CoData | None = None,
    weights: Float[ArrayLike, " n"] | None = None,
    *,
    family: str | Family = "gaussian",
    l1_ratio: ArrayLike = 0.5,
    shrinkage: ArrayLike | None = None,
    unpenalized: Int[ArrayLike, " u"] | None = None,
    offset: Float[ArrayLike, " n"] | None = None,
    noise_variance: ArrayLike | None = None,
    counts: Float[ArrayLike, " n"] | None = None,
    tuning: str = "marginal-likelihood",
    aic: bool = False,
    retune: bool = True,
    n_selected: ArrayLike | None = None,
    prior: Prior | None = None,
    n_folds: int = 5,
    folds: Int[ArrayLike, " n"] | None = None,
    seed: ArrayLike = 0,
) -> GroupAdaptiveFit:
    """Fit an elastic net whose penalties adapt to co-data, on standardised columns.

    It maximises the marginal likelihood of ridge penalties, gives the elastic net's prior the same
    variances, and fits that elastic net with all penalties times one cross-validated factor.
    The objective is that of `elastic_net`, with the result's `cells.penalties`.

    Args:
        X, y, weights, family, l1_ratio, offset: As for `elastic_net`.
        codata: With a cell for each column. By default all share one penalty.
        shrinkage: The precision of a normal prior on each group's log ridge penalty around the
            common level. Zero also frees that level, and is van de Wiel's method. By default
            it is weak, and retuning drops the co-data if they clearly predict worse than none.
        unpenalized: The places of columns that get no penalty.
        noise_variance: Of a Gaussian response, in its units. By default it is estimated.
        counts: What the marginal likelihood counts each row as. By default a row with any weight
            counts once, since copies would look free of noise.
        tuning: `"cv"` descends the cross-validated loss in place of the marginal likelihood.
        aic: Ignore the co-data unless AIC prefers it.
        retune: False keeps the factor at one.
        n_selected: Choose the factor so as to select this many features.
        prior: `Bridge` or `SpikeAndSlab` in place of the elastic net, for a stationary point.
        n_folds, folds, seed: The number of folds, and each row's fold from zero. By default they
            are dealt using `seed`.

    Returns:
        A `GroupAdaptiveFit`.

    Example:
        >>> X = np.random.default_rng(0).normal(size=(60, 11))
        >>> y = X[:, :5].sum(axis=1) + X[:, 10]
        >>> codata = CoData.of_groups(np.arange(10) >= 5)
        >>> fit = fit_group_adaptive(X[:, :10], y, codata, retune=False)
        >>> abs(fit.coef).round().tolist()
        [1.0, 1.0, 1.0, 1.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0]

    References:
        Van Nee, van de Brug and van de Wiel (2021), *Fast marginal likelihood estimation of
        penalties for group-adaptive elastic net*, arXiv:2101.03875.
    """
    check_name("tuning", tuning, TUNINGS)
    if prior is not None and n_selected is not None:
        raise ValueError("n_selected needs the elastic-net prior.")
    refuse_if_forked()
    dtype, n_columns, family = floats(X, y), np.shape(X)[1], as_family(family)
    rows = prepare_rows(y, weights, counts, offset, folds, seed, dtype, family, n_folds)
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
    codata = codata or CoData(jnp.zeros(n_columns, jnp.int32), (), 1)
    data = _ridge_data(design, rows, codata, unpenalized, noise_variance, shrinkage, family)
    data = replace(data, columns=design.columns_of(X)).with_kernels()

    ratio = jnp.asarray(l1_ratio if prior is None else 1.0, dtype)
    guarded = shrinkage is None and len(codata.sources) > 0 and retune and tuning != "cv"
    if weights is None and counts is None:  # Then shapes can spare `jit` the guard's code.
        guarded = guarded and AMPLE_ROWS * n_columns > len(rows.y)
    guarded = guarded and may_overfit(data)
    plain = Tuner(design, ElasticNet(ratio), data.penalized(), Solver(), design.null)
    free_terms = unpenalized is not None or offset is not None
    learn = partial(steps.learn_penalties, data, rows, ratio, tuning == "cv", aic)
    tune = partial(steps.tune_without_codata, plain, data, free_terms, guarded)
    learnt, (tuner, status, without) = side_by_side(data, [learn, tune])
    tuner = replace(tuner, factors=learnt.matched.factors)
    wanted = retune and (n_selected is None or tuning == "cv")
    choice = steps.choose_factor(tuner, data, rows, learnt.evidence, without, guarded, wanted)
    evidence, statuses = learnt.evidence, [status, choice.retuned.status]
    factor, sparse = choice.retuned.factor, choice.evidence
    if tuning == "cv":
        parameters, status = descend_held_out_loss(tuner, data, evidence, ratio, factor)
        sparse = evidence._replace(parameters=parameters)
        evidence = evidence_at(data, learnt.found._replace(parameters=parameters), rows.weights)
        statuses.append(status)
    fit, factor, final = steps.fit_sparse(tuner, data, sparse, factor, n_selected, prior, retune)
    matched = final if sparse is evidence else match(data, evidence, ratio, prior)
    uses_codata = choice.uses_codata
    return _result(design, rows, evidence, matched, final, factor, fit, uses_codata, statuses)
