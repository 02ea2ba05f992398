"""Individual treatment effects as one pure function of a study and its weights."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from jaxite.core.adaptive.codata import CoData
from jaxite.core.causal.arrays import StudyArrays
from jaxite.core.causal.dropout import DROPOUTS
from jaxite.core.causal.ite import comparisons
from jaxite.core.causal.ite.average import (
    from_mean_of_arms,
    largest_effect,
    over_subjects,
    with_study_average,
)
from jaxite.core.causal.ite.effects import Effect, VisitEffect
from jaxite.core.causal.ite.fused import fused
from jaxite.core.causal.ite.joint import joint
from jaxite.core.causal.ite.sample import prepare
from jaxite.core.causal.ite.settings import (
    EFFECTS,
    LOSSES,
    MAIN_EFFECTS,
    EffectFunction,
    Settings,
)
from jaxite.core.mixed.covariance import Covariance
from jaxite.core.mixed.structures import STRUCTURES

# Tight enough that finite differences of the whole procedure agree with its derivative.
ITE_TOL = 1e-9
METHODS = {
    "joint": joint,
    "two-step": comparisons.two_step,
    "unaugmented": comparisons.unaugmented,
    "full": comparisons.full,
    "fused": fused,
    "a-learning": comparisons.a_learning,
    "owl": comparisons.outcome_weighted,
}


class ITEFit(NamedTuple):
    coef: Float[Array, " terms"] | Float[Array, "terms contrasts"] | None
    """In the data's units: the intercept, time if the study has it, the covariates, then any
    curves or covariate-by-time terms. Several arms get a column for each contrast with control."""
    effect: Effect
    """Its `predict` gives the effect for new subjects."""
    fitted: Float[Array, " rows"]
    """The outcome expected under the arm received, for rows of weight zero too."""
    effects: Float[Array, "rows contrasts"]
    """The effect at each row's own time."""
    averages: Float[Array, "subjects contrasts"]
    """Each subject's effect, averaged over visits."""
    by_visit: Float[Array, "visits contrasts"]
    """The effect at each visit, averaged over subjects."""
    predicted: Float[Array, "subjects visits arms"]
    """The outcome expected at every visit under every arm."""
    penalty: Float[Array, ""]
    adaptive: Bool[Array, ""]
    """Whether the modifiers' lasso was the adaptive one."""
    covariance: Covariance
    propensity: Float[Array, "blocks arms"]
    clipped: Bool[Array, " blocks"]
    dropout_weights: Float[Array, " rows"] | None
    status: Int[Array, ""]


def estimate(arrays: StudyArrays, settings: Settings, weights: Array | None) -> ITEFit:
    """`fit_ite`, once its arguments are checked."""
    sample = prepare(arrays, weights, settings)
    found = METHODS[settings.method](sample)
    effect, status = found.effect, jnp.maximum(found.status, sample.status)
    in_arm = arrays.layout.to_subjects(arrays.in_arm)[:, None]
    sized = settings.method != "owl"

    effects = effect.by_visit(arrays.covariates)
    departures = sized * from_mean_of_arms(jnp.nan_to_num(effects, posinf=0, neginf=0))
    main = found.expected[..., None] - jnp.sum(in_arm * departures, axis=2, keepdims=True)
    if settings.by_visit:
        effect, fault = with_study_average(sample, effect, effects, main + departures)
        status = jnp.maximum(status, fault)
    elif sized:
        effect = replace(effect, bound=largest_effect(sample))
    effects = effect.by_visit(arrays.covariates)
    predicted = main + sized * from_mean_of_arms(effects)

    coef = effect.table()
    if coef is not None:
        if arrays.time is None and not isinstance(effect, VisitEffect):
            coef = jnp.concatenate([coef[:1], coef[2:]])
        coef = coef[:, 0] if arrays.n_arms == 2 else coef
    return ITEFit(
        coef=coef,
        effect=effect,
        fitted=arrays.at_rows(jnp.sum(in_arm * predicted, axis=2)),
        effects=effect.predict(arrays.covariates, sample.time, arrays.layout.subject),
        averages=jnp.mean(effects, axis=1),
        by_visit=over_subjects(sample, effects),
        predicted=predicted,
        penalty=found.penalty,
        adaptive=found.adaptive,
        covariance=found.covariance,
        propensity=sample.propensity.propensities,
        clipped=sample.propensity.clipped,
        dropout_weights=sample.layout.importance,
        status=status,
    )


def _split(name: str, value: Any, choices: tuple[str, ...], otherwise: str) -> tuple[str, Any]:
    """Separate a named choice from a value given in its place."""
    if not isinstance(value, str):
        return otherwise, value
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value, None


def _conflict(arrays: StudyArrays, settings: Settings) -> str | None:
    method, given = settings.method, settings.given_main_effect is not None
    independent = settings.covariance is None and settings.structure == "independence"
    timed = arrays.time is not None
    matrix = settings.covariance is not None and settings.covariance.matrix is not None
    logistic = settings.loss == "logistic"
    rules = {
        "An effect function and co-data need method='joint' and the squared loss.": (
            (settings.function is not None or settings.codata is not None)
            and (method != "joint" or logistic)
        ),
        "loss='logistic' needs method='joint' or 'full', with a main effect of its own.": (
            logistic and (method not in ("joint", "full") or given)
        ),
        "loss='logistic' and dropout='weight' need covariance='auto' or 'independence'.": (
            (logistic or settings.dropout == "weight") and not independent
        ),
        f"method={method!r} has no use for a given main effect.": (
            given and method in ("unaugmented", "full", "fused")
        ),
        "method='fused' needs two arms, each visit's time, and effect='linear'.": (
            method == "fused" and (arrays.n_arms > 2 or not timed or settings.effect != "linear")
        ),
        "effect='time-varying' needs each visit's time, and a method other than 'owl'.": (
            settings.effect == "time-varying" and (not timed or method == "owl")
        ),
        "A covariance by visit needs each visit's time.": (
            (matrix or settings.structure == "unstructured") and not timed
        ),
    }
    return next((message for message, broken in rules.items() if broken), None)


def stand_in(main_effect: Any) -> str:
    """Return the form that stands for an arbitrary effect while the main effect is fitted.

    A line would leave the effect's curves in the residual, and so make the main effect noisy.
    """
    return "spline" if isinstance(main_effect, str) and main_effect == "auto" else "linear"


def make_settings(
    arrays: StudyArrays,
    *,
    method: str = "joint",
    effect: str | EffectFunction = "linear",
    covariance: str | Covariance = "auto",
    penalty: ArrayLike | str = "auto",
    main_effect: str | Float[ArrayLike, " rows"] = "auto",
    loss: str = "squared",
    dropout: str = "auto",
    codata: CoData | None = None,
    fusion: ArrayLike | str = "auto",
    n_folds: int = 5,
    folds: Int[ArrayLike, " units"] | None = None,
    seed: ArrayLike = 0,
    tol: float = ITE_TOL,
) -> Settings:
    for name, value, choices in (
        ("method", method, tuple(METHODS)),
        ("loss", loss, LOSSES),
        ("dropout", dropout, DROPOUTS),
    ):
        _split(name, str(value), choices, "")
    structure, fixed = _split("covariance", covariance, STRUCTURES, "auto")
    if structure == "auto" and (method == "fused" or loss == "logistic" or dropout == "weight"):
        structure = "independence"
    main, given = _split("main_effect", main_effect, MAIN_EFFECTS, "auto")
    form, function = _split("effect", effect, EFFECTS, stand_in(main_effect))
    strength, ratio = (
        _split(*pair, ("auto",), "")[1] for pair in (("penalty", penalty), ("fusion", fusion))
    )
    classical = main == "linear" and isinstance(penalty, int | float) and penalty == 0
    settings = Settings(
        method=method,
        structure=structure,
        effect=form,
        main_effect=main,
        loss=loss,
        dropout=dropout,
        by_visit=method == "joint" and not classical,
        n_folds=n_folds,
        covariance=fixed,
        function=function,
        given_main_effect=given,
        codata=codata,
        penalty=strength,
        fusion=ratio,
        folds=folds,
        seed=seed,
        tol=tol,
    )
    if message := _conflict(arrays, settings):
        raise ValueError(message)
    return settings


_estimate = jax.jit(estimate)


def fit_ite(
    arrays: StudyArrays, weights: Float[ArrayLike, " units"] | None = None, **options: Any
) -> ITEFit:
    """Estimate an individual effect `d`, tuning included, from `Study.arrays()`.

    With `T = ±1` and `r = y - m - T d / 2`, it minimises half the mean over blocks of
    `r' V⁻¹ r / P(T | X)`, plus a lasso on the modifiers. With more arms, `T / 2` is a vertex of a
    simplex, and each term is penalised by the norm of its vector. The joint method then sets the
    average of `d` at each visit to the mean of the doubly robust scores.

    Args:
        weights: How many times each sampling unit counts. A unit of weight zero has no influence.
        method, effect, loss, dropout, fusion, seed: As for `jaxite.ITE`.
        covariance: A structure that `estimate_covariance` knows, or a `Covariance`.
        penalty: `"auto"`, or the strength of a plain lasso on the modifiers, with the outcome
            scaled to variance one and the whitened columns to norm one.
        main_effect: `"auto"`, `"linear"`, or its value at each row.
        codata: A `CoData` with a cell for each covariate.
        n_folds, folds: The number of tuning folds, and each unit's fold from zero. By default
            they are dealt using `seed`.
    """
    if not isinstance(arrays, StudyArrays):
        raise TypeError(f"fit_ite takes study.arrays(), not {type(arrays).__name__}.")
    weights = None if weights is None else jnp.asarray(weights)
    if options.get("folds") is not None:
        options["folds"] = jnp.asarray(options["folds"])
    return _estimate(arrays, make_settings(arrays, **options), weights)
