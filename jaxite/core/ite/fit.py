"""Individual treatment effects as one pure function of a study and its weights."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from jaxite.core.adaptive.codata import CoData
from jaxite.core.arrays import StudyArrays
from jaxite.core.gls.covariance import Covariance
from jaxite.core.gls.estimation import STRUCTURES
from jaxite.core.ite import comparisons
from jaxite.core.ite.effects import Effect, VisitEffect
from jaxite.core.ite.fused import fused
from jaxite.core.ite.joint import joint
from jaxite.core.ite.sample import prepare
from jaxite.core.ite.settings import (
    DROPOUTS,
    EFFECTS,
    LOSSES,
    MAIN_EFFECTS,
    EffectFunction,
    Settings,
)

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
    coef = found.effect.table()
    if coef is not None:
        if arrays.time is None and not isinstance(found.effect, VisitEffect):
            coef = jnp.concatenate([coef[:1], coef[2:]])
        coef = coef[:, 0] if arrays.n_arms == 2 else coef
    covariates, time = arrays.covariates, 0 * arrays.outcome if arrays.time is None else arrays.time
    return ITEFit(
        coef,
        found.effect,
        found.fitted,
        found.effect.predict(covariates, time, arrays.layout.subject),
        found.effect.predict(covariates),
        found.penalty,
        found.adaptive,
        found.covariance,
        sample.propensity.chances,
        sample.propensity.clipped,
        sample.layout.importance,
        jnp.maximum(found.status, sample.status),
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
    timed, scheduled = arrays.time is not None, arrays.layout.visit is not None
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
            method == "fused"
            and (arrays.n_arms > 2 or not scheduled or settings.effect != "linear")
        ),
        "effect='time-varying' needs each visit's time, and a method other than 'owl'.": (
            settings.effect == "time-varying" and (not timed or method == "owl")
        ),
        "A covariance by visit needs each visit's time.": (
            (matrix or settings.structure == "unstructured") and not scheduled
        ),
        "dropout='weight' needs a layout with its visits.": (
            settings.dropout == "weight" and timed and not scheduled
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
    dropout: str = "ignore",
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
    settings = Settings(
        method, structure, form, main, loss, dropout, n_folds, fixed, function, given, codata,
        strength, ratio, folds, seed, tol,
    )  # fmt: skip
    if message := _conflict(arrays, settings):
        raise ValueError(message)
    return settings


_estimate = jax.jit(estimate)


def fit_ite(
    arrays: StudyArrays, weights: Float[ArrayLike, " units"] | None = None, **options: Any
) -> ITEFit:
    """Estimate an individual effect `d`, tuning included, from `Study.arrays()`.

    With `T = ±1` and `r = y - m - T d / 2`, it minimises half the mean over blocks of
    `r' V⁻¹ r / P(T | X)`, plus a lasso on all of `d` but its intercept. With more arms, `T / 2` is
    a vertex of a simplex, and each term is penalised by the norm of its vector.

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
