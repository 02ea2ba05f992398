"""Individual treatment effects as one pure function of a study and its weights."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from jaxite.core.adaptive.codata import CoData
from jaxite.core.causal.arrays import StudyArrays
from jaxite.core.causal.ite import average
from jaxite.core.causal.ite.effects import Effect
from jaxite.core.causal.ite.method import Method
from jaxite.core.causal.ite.options import ITE_TOL, as_method, make_settings
from jaxite.core.causal.ite.sample import prepare
from jaxite.core.causal.ite.settings import EffectFunction, Settings
from jaxite.core.mixed.covariance import Covariance
from jaxite.core.mixed.structures import CovarianceStructure


class ITEFit(NamedTuple):
    """What `fit_ite` returns, in the data's units. A contrast is an arm minus control.

    Attributes:
        coef: The intercept, time if the study has it, the covariates, then any spline or
            covariate-by-time terms. Several arms get a column for each contrast. None for an
            `EffectFunction`. Any further terms that `effect="auto"` found are in `effect` alone.
        effect: Its `predict(covariates, time=None)` gives the contrasts for new subjects.
        fitted: The outcome expected under the arm received, for rows of weight zero too.
        effects: Rows by contrasts: the effect at each row's own time.
        averages: Subjects by contrasts: the effect at the primary visit, or averaged over all.
        by_visit: Visits by contrasts: the effect averaged over subjects.
        predicted: Subjects by visits by arms: the expected outcome.
        penalty, adaptive: The penalty of the modifiers' lasso; or NaN and true, where the marginal
            likelihood gave each term its own.
        covariance: The working `Covariance`.
        propensity, clipped: Blocks by arms, and whether each block's was raised to its floor.
        dropout_weights: By row, if `dropout="weight"`.
        status: The worst `Status` of any step.

    Example:
        >>> import numpy as np
        >>> from jaxite import core
        >>> x, noise = np.random.default_rng(0).normal(size=(2, 100))
        >>> arm = np.arange(100) % 2
        >>> y = arm * (3 + 2 * x) + noise / 10
        >>> arrays = core.StudyArrays.of(y, x[:, None], arm, propensity=0.5)
        >>> fit_ite(arrays).effect.predict(np.array([[-1.0], [1.0]])).round().tolist()
        [[1.0], [5.0]]
    """

    coef: Float[Array, " terms"] | Float[Array, "terms contrasts"] | None
    effect: Effect
    fitted: Float[Array, " rows"]
    effects: Float[Array, "rows contrasts"]
    averages: Float[Array, "subjects contrasts"]
    by_visit: Float[Array, "visits contrasts"]
    predicted: Float[Array, "subjects visits arms"]
    penalty: Float[Array, ""]
    adaptive: Bool[Array, ""]
    covariance: Covariance
    propensity: Float[Array, "blocks arms"]
    clipped: Bool[Array, " blocks"]
    dropout_weights: Float[Array, " rows"] | None
    status: Int[Array, ""]


def estimate(
    arrays: StudyArrays, method: Method, settings: Settings, weights: Array | None
) -> ITEFit:
    """`fit_ite`, once its arguments are checked."""
    sample = prepare(arrays, weights, settings)
    found = method.estimate(sample)
    effect, status = found.effect, jnp.maximum(found.status, sample.status)
    in_arm = arrays.layout.to_subjects(arrays.in_arm)[:, None]
    sized = method.gives_size
    if arrays.primary_visit is not None:
        effect = replace(effect, primary=arrays.visits[arrays.primary_visit])

    effects = effect.by_visit(arrays.covariates)
    departures = sized * average.from_mean_of_arms(jnp.nan_to_num(effects, posinf=0, neginf=0))
    main = found.expected[..., None] - jnp.sum(in_arm * departures, axis=2, keepdims=True)
    if settings.by_visit:
        effect, fault = average.with_study_average(sample, effect, effects, main + departures)
        status = jnp.maximum(status, fault)
    elif sized:
        effect = replace(effect, bound=average.largest_effect(sample))
    effects = effect.by_visit(arrays.covariates)
    predicted = main + sized * average.from_mean_of_arms(effects)

    coef = effect.table(timed=arrays.time is not None)
    return ITEFit(
        coef=coef[:, 0] if coef is not None and arrays.n_arms == 2 else coef,
        effect=effect,
        fitted=arrays.at_rows(jnp.sum(in_arm * predicted, axis=2)),
        effects=effect.predict(arrays.covariates, sample.time, arrays.layout.subject),
        averages=effect.overall(effects),
        by_visit=average.over_subjects(sample, effects),
        predicted=predicted,
        penalty=jnp.asarray(found.penalty, effects.dtype),
        adaptive=jnp.asarray(found.adaptive),
        covariance=found.covariance,
        propensity=sample.propensity.values,
        clipped=sample.propensity.clipped,
        dropout_weights=sample.layout.importance,
        status=status.astype(jnp.int32),
    )


_estimate = jax.jit(estimate)


def fit_ite(
    arrays: StudyArrays,
    weights: Float[ArrayLike, " units"] | None = None,
    *,
    method: str | Method = "joint",
    effect: str | EffectFunction = "auto",
    covariance: str | CovarianceStructure | Covariance = "auto",
    penalty: ArrayLike | str = "auto",
    main_effect: str | Float[ArrayLike, " rows"] = "auto",
    loss: str = "auto",
    dropout: str = "auto",
    codata: CoData | None = None,
    fusion: ArrayLike | str = "auto",
    n_folds: int = 5,
    folds: Int[ArrayLike, " units"] | None = None,
    seed: ArrayLike = 0,
    tol: float = ITE_TOL,
) -> ITEFit:
    """Estimate an individual effect `d`, tuning included.

    With `T = ±1` and `r = y - m - T d / 2`, the loss is half the sum over blocks of `r' V⁻¹ r`.
    By default, `m` and `d` are sums of lines, curves, steps and products, each perhaps changing
    with time. They have a spike-and-slab prior, of which the marginal likelihood sets each kind's
    part. The average of `d` at each visit is then set to the mean of the doubly robust scores.
    Other methods, and a numeric `penalty`, divide the loss by `P(T | X)` and add a lasso.

    Args:
        arrays: The study, from `Study.arrays()` or `StudyArrays.of`.
        weights: How many times each sampling unit counts. A unit of weight zero has no influence.
            In the marginal likelihood, copies of a unit are no further evidence.
        method, loss, dropout, fusion, seed: As for `jaxite.ITE`.
        effect: `"auto"`, `"linear"`, `"spline"`, `"time-varying"`, `"index"`, or an
            `EffectFunction`.
        covariance: A structure that `estimate_covariance` takes, or a `Covariance`.
        penalty: `"auto"`, or the strength of a plain lasso on the modifiers, with the outcome
            scaled to variance one and the whitened columns to norm one.
        main_effect: `"auto"`, `"linear"`, or its value at each row.
        codata: A `CoData` with a cell for each covariate.
        n_folds, folds: The number of folds that tune a lasso, and each unit's fold from zero.
            By default they are dealt using `seed`.
        tol: As for `Solver`.

    Returns:
        An `ITEFit`.

    Example:
        >>> import numpy as np
        >>> from jaxite import core
        >>> x, noise = np.random.default_rng(0).normal(size=(2, 100))
        >>> arm = np.arange(100) % 2
        >>> y = arm * (3 + 2 * x) + noise / 10
        >>> arrays = core.StudyArrays.of(y, x[:, None], arm, propensity=0.5)
        >>> fit_ite(arrays).coef.round().tolist()
        [3.0, 2.0]

    References:
        Quan (2023), *Novel Statistical Methods on Identifying Subgroups and Predicting
        Individualized Treatment Effects with Clustered/Longitudinal Data* (talk).
    """
    if not isinstance(arrays, StudyArrays):
        raise TypeError(f"fit_ite takes study.arrays(), not {type(arrays).__name__}.")
    weights, folds = (None if part is None else jnp.asarray(part) for part in (weights, folds))
    method = as_method(method)
    settings = make_settings(
        arrays,
        method,
        effect=effect,
        covariance=covariance,
        penalty=penalty,
        main_effect=main_effect,
        loss=loss,
        dropout=dropout,
        codata=codata,
        fusion=fusion,
        n_folds=n_folds,
        folds=folds,
        seed=seed,
        tol=tol,
    )
    return _estimate(arrays, method, settings, weights)
