"""Individual treatment effects as one pure function of a study and its weights."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from jaxite.core.arrays import StudyArrays
from jaxite.core.gls.covariance import Covariance
from jaxite.core.ite.methods import METHODS, Effect, Settings
from jaxite.core.ite.sample import Sample, prepare

# Tight enough that finite differences of the whole procedure agree with its derivative.
ITE_TOL = 1e-9


class ITEFit(NamedTuple):
    coef: Float[Array, " terms"]
    """In the data's units: the intercept, time if the study has it, then the covariates."""
    fill: Float[Array, " p"]
    """The covariates' means, which stand in for missing values."""
    penalty: Float[Array, ""]
    adaptive: Bool[Array, ""]
    """Whether the modifiers' lasso was the adaptive one."""
    covariance: Covariance
    propensity: Float[Array, " blocks"]
    clipped: Bool[Array, " blocks"]
    status: Int[Array, ""]


@jax.jit
def _result(sample: Sample, effect: Effect, time: Array | None) -> ITEFit:
    coef = sample.scaling.effect(effect.coef)
    return ITEFit(
        jnp.delete(coef, 1) if time is None else coef,
        sample.scaling.means[1:],
        effect.penalty,
        effect.adaptive,
        effect.covariance,
        sample.propensity.treated,
        sample.propensity.clipped,
        jnp.maximum(effect.status, sample.propensity.status),
    )


def fit_ite(
    arrays: StudyArrays,
    weights: Float[ArrayLike, " units"] | None = None,
    *,
    method: str = "joint",
    covariance: str | Covariance = "auto",
    penalty: ArrayLike | str = "auto",
    main_effect: str = "auto",
    n_folds: int = 5,
    folds: Int[ArrayLike, " units"] | None = None,
    seed: ArrayLike = 0,
    tol: float = ITE_TOL,
) -> ITEFit:
    """Estimate a linear individual effect `d`, tuning included, from `Study.arrays()`.

    With `T = ±1` and `r = y - m - T d / 2`, it minimises half the mean over blocks of
    `r' V⁻¹ r / P(T | X)`, plus a lasso on all of `d` but its intercept.

    Args:
        weights: How many times each sampling unit counts. A unit of weight zero has no influence.
        method: `"joint"` or `"two-step"`.
        covariance: A structure that `estimate_covariance` knows, or a `Covariance`.
        penalty: `"auto"`, or the strength of a plain lasso on the modifiers, with the outcome
            scaled to variance one and the whitened columns to norm one.
        main_effect: For the joint method, `"auto"` selects linear and spline terms, and `"linear"`
            keeps every linear term unpenalised.
        folds: Each unit's fold, numbered from zero. By default they are dealt using `seed`.
    """
    if not isinstance(arrays, StudyArrays):
        raise TypeError(f"fit_ite takes study.arrays(), not {type(arrays).__name__}.")
    if method not in METHODS:
        raise ValueError(f"method must be one of {tuple(METHODS)}, not {method!r}.")
    if main_effect not in ("auto", "linear"):
        raise ValueError(f"main_effect must be 'auto' or 'linear', not {main_effect!r}.")
    if isinstance(penalty, str) and penalty != "auto":
        raise ValueError(f"penalty must be 'auto' or a number, not {penalty!r}.")
    strength = None if isinstance(penalty, str) else penalty
    settings = Settings(covariance, strength, main_effect == "linear", tol)
    weights, folds = (None if part is None else jnp.asarray(part) for part in (weights, folds))
    sample = prepare(arrays, weights, folds, n_folds, seed, tol)
    return _result(sample, METHODS[method](sample, settings), arrays.time)
