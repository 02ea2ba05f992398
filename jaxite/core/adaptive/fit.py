"""The group-adaptive elastic net as one pure function of the data and their weights."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from jaxite.core.adaptive import steps
from jaxite.core.adaptive.codata import CoData
from jaxite.core.adaptive.concave import fit_concave
from jaxite.core.adaptive.evidence import AUTO_SHRINKAGE, Evidence, evidence_at
from jaxite.core.adaptive.final_fit import Sparse
from jaxite.core.adaptive.guard import AMPLE_ROWS, may_overfit
from jaxite.core.adaptive.held_out import descend_held_out_loss
from jaxite.core.adaptive.matching import Matched, Scales, match
from jaxite.core.adaptive.posing import in_data_units, pose
from jaxite.core.adaptive.priors import Prior
from jaxite.core.adaptive.retuning import fit_by_rule
from jaxite.core.adaptive.rows import Rows
from jaxite.core.linear.design import Design
from jaxite.core.linear.tuner import Tuner
from jaxite.core.objectives.family import Family
from jaxite.core.objectives.penalties import ElasticNet
from jaxite.core.runtime.choices import check_name
from jaxite.core.runtime.execution import side_by_side
from jaxite.core.solver.path import Solver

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
    (coef, ridge_coef), (intercept, ridge_intercept) = in_data_units(design, rows, both)
    status = jnp.max(jnp.stack([evidence.status, fit.status, *statuses]))
    return GroupAdaptiveFit(
        coef=coef,
        intercept=intercept,
        ridge_coef=ridge_coef,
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
    one_stderr: bool = False,
    relax: bool = False,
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
        one_stderr: Take the largest factor whose held-out loss is within a standard error of the
            least.
        relax: As for `cv_elastic_net`.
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
    by_rule = one_stderr or relax
    if by_rule and not (retune and prior is None and n_selected is None):
        raise ValueError("one_stderr and relax need retune, and neither n_selected nor a prior.")
    rows, design, data = pose(
        X,
        y,
        codata,
        weights,
        family=family,
        shrinkage=AUTO_SHRINKAGE if shrinkage is None else shrinkage,
        unpenalized=unpenalized,
        offset=offset,
        noise_variance=noise_variance,
        counts=counts,
        n_folds=n_folds,
        folds=folds,
        seed=seed,
    )
    ratio = jnp.asarray(l1_ratio if prior is None else 1.0, rows.y.dtype)
    guarded = shrinkage is None and len(data.codata.sources) > 0 and retune and tuning != "cv"
    guarded = guarded and not by_rule
    if weights is None and counts is None:  # Then shapes can spare `jit` the guard's code.
        guarded = guarded and AMPLE_ROWS * np.shape(X)[1] > len(rows.y)
    guarded = guarded and may_overfit(data)
    plain = Tuner(design, ElasticNet(ratio), data.penalized(), Solver(), design.null)
    free_terms = unpenalized is not None or offset is not None
    learn = partial(steps.learn_penalties, data, rows, ratio, tuning == "cv", aic)
    tune = partial(steps.tune_without_codata, plain, data, free_terms, guarded)
    learnt, (tuner, status, without) = side_by_side(data, [learn, tune])
    tuner = replace(tuner, factors=learnt.matched.factors)
    wanted = retune and ((n_selected is None and not by_rule) or tuning == "cv")
    choice = steps.choose_factor(tuner, data, rows, learnt.evidence, without, guarded, wanted)
    evidence, statuses = learnt.evidence, [status, choice.retuned.status]
    factor, sparse = choice.retuned.factor, choice.evidence
    if tuning == "cv":
        parameters, status = descend_held_out_loss(tuner, data, evidence, ratio, factor)
        sparse = evidence._replace(parameters=parameters)
        evidence = evidence_at(data, learnt.found._replace(parameters=parameters), rows.weights)
        statuses.append(status)
    final = match(data, sparse, ratio, None)
    tuner = replace(tuner, factors=final.factors)
    if prior is not None:
        final = match(data, sparse, ratio, prior)
        fit, factor = fit_concave(tuner, data, prior, final, factor, retune)
    elif by_rule:
        fit, factor = fit_by_rule(tuner, data, one_stderr, relax)
    else:
        fit, factor = steps.fit_sparse(tuner, factor, n_selected)
    matched = final if sparse is evidence else match(data, evidence, ratio, prior)
    uses_codata = choice.uses_codata
    return _result(design, rows, evidence, matched, final, factor, fit, uses_codata, statuses)
