"""The ways to estimate the effect. All minimise the weighted GLS loss; they differ in m."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from jaxite.core.gls.covariance import Covariance
from jaxite.core.gls.regression import Columns, gls
from jaxite.core.ite.sample import Sample
from jaxite.core.ite.tuning import Lasso, Tuned, adaptive_lasso, fit_at, plain_lasso, tune

# How many times the two-step method's mixed model alternates between its mean and covariance.
MIXED_MODEL_ROUNDS = 2


class Settings(NamedTuple):
    covariance: str | Covariance
    penalty: ArrayLike | None
    """None chooses it by cross-validation."""
    linear_main_effect: bool
    tol: float


class Effect(NamedTuple):
    coef: Float[Array, " 2+p"]
    """Standardised: time, the intercept, then the covariates."""
    penalty: Float[Array, ""]
    adaptive: Bool[Array, ""]
    covariance: Covariance
    status: Int[Array, ""]


def effect_given_main(
    sample: Sample, main_effect: Float[Array, " rows"], covariance: Covariance, settings: Settings
) -> Effect:
    """The effect stage alone: a lasso on the outcome less any estimate of the main effect."""
    design = sample.design(sample.outcome - main_effect, sample.effect_columns(), covariance)
    lasso = plain_lasso(design, np.arange(len(design.null)) != 1, 0.0, sample.size)
    if settings.penalty is None:
        fit = tune(design, lasso, settings.tol)
    else:
        fit = fit_at(design, lasso, settings.penalty, settings.tol)
    return Effect(fit.coefs[-1], fit.penalty, jnp.asarray(False), covariance, fit.status)


@jax.jit
def _mixed_model_mean(sample: Sample, covariance: Covariance) -> tuple[Array, Array]:
    fit = gls(sample.outcome, sample.linear, sample.layout, covariance, sample.weights)
    return sample.linear.times(sample.layout, fit.coef), fit.status


def two_step(sample: Sample, settings: Settings) -> Effect:
    """Quan's proposal: a weighted mixed model that ignores the arm, then the effect's lasso."""
    covariance = sample.covariance(sample.outcome, settings.covariance)
    main_effect, status = _mixed_model_mean(sample, covariance)
    for _ in range(MIXED_MODEL_ROUNDS):
        covariance = sample.covariance(sample.outcome - main_effect, settings.covariance)
        main_effect, status = _mixed_model_mean(sample, covariance)
    effect = effect_given_main(sample, main_effect, covariance, settings)
    return effect._replace(status=jnp.maximum(status, effect.status))


class _Roles(NamedTuple):
    """Which of the joint design's columns are which."""

    effect: np.ndarray
    bend: np.ndarray
    free: np.ndarray
    """Never penalised: both intercepts, and the main effect's slope in time."""

    @staticmethod
    def of(sample: Sample) -> "_Roles":
        linear, bent = sample.linear.by_subject.shape[1], sample.bends.by_subject.shape[1]
        part = np.repeat(["main", "effect", "bend"] * 2, [1, 1, 2, linear, linear, bent])
        free = np.isin(np.arange(len(part)), [0, 4, 4 + linear])
        return _Roles(part == "effect", part == "bend", free)


@jax.jit
def _joint_columns(sample: Sample) -> Columns:
    parts = sample.linear, sample.effect_columns(), sample.bends
    return Columns(*(jnp.concatenate(level, axis=1) for level in zip(*parts, strict=True)))


@jax.jit
def _held_out_residuals(sample: Sample, columns: Columns, fit: Tuned) -> Array:
    """Residuals from the lane that left each row out. In-sample ones vanish when p > n."""
    fitted = columns.times(sample.layout, fit.coefs.T)
    lane = sample.layout.to_rows(sample.folds)
    return sample.outcome - jnp.take_along_axis(fitted, lane[:, None], axis=1)[:, 0]


@jax.jit
def _strengths_reached(lasso: Lasso, fit: Tuned, held: Array) -> Array:
    """The strengths that a tuned lasso ended with, on the `held` columns."""
    tuned = held & (lasso.factors > 0)
    infinite = tuned & (jnp.isinf(lasso.factors) | jnp.isinf(fit.penalty))
    penalty, factors = (jnp.where(jnp.isinf(x), 0, x) for x in (fit.penalty, lasso.factors))
    return lasso.fixed + jnp.where(infinite, jnp.inf, jnp.where(tuned, penalty * factors, 0))


@jax.jit
def _better(first: Tuned, second: Tuned) -> tuple[Tuned, Array]:
    first_wins = first.loss <= second.loss
    return jax.tree.map(lambda a, b: jnp.where(first_wins, a, b), first, second), first_wins


def joint(sample: Sample, settings: Settings) -> Effect:
    """Fit a main effect that may bend together with the effect, so neither leaks into the other.

    At the solution, the effect minimises Quan's loss given the fitted main effect. That main
    effect is consistent without the propensity, which is what makes this doubly robust.
    """
    roles, columns, size, tol = _Roles.of(sample), _joint_columns(sample), sample.size, settings.tol
    modifiers = roles.effect & ~roles.free
    main = ~roles.effect & ~roles.free & (not settings.linear_main_effect)
    dropped = np.where(roles.bend & settings.linear_main_effect, np.inf, 0)

    # A pilot lasso screens all the terms, and its residuals give the covariance.
    covariance = sample.covariance(sample.outcome, settings.covariance)
    design = sample.design(sample.outcome, columns, covariance)
    pilot = tune(design, plain_lasso(design, main | modifiers, dropped, size), tol)
    covariance = sample.covariance(_held_out_residuals(sample, columns, pilot), settings.covariance)
    design = sample.design(sample.outcome, columns, covariance)

    # An adaptive lasso settles the main effect's penalties.
    lasso = adaptive_lasso(design, pilot, main | modifiers, dropped, size)
    nuisance = tune(design, lasso, tol)
    settled = _strengths_reached(lasso, nuisance, main)

    # The modifiers get a penalty of their own: adaptive suits a few strong ones, plain many weak.
    plain = plain_lasso(design, modifiers, settled, size)
    if settings.penalty is None:
        sparse = tune(design, adaptive_lasso(design, pilot, modifiers, settled, size), tol)
        fit, adaptive = _better(sparse, tune(design, plain, tol))
    else:
        fit, adaptive = fit_at(design, plain, settings.penalty, tol), jnp.asarray(False)
    status = jnp.max(jnp.stack([pilot.status, nuisance.status, fit.status]))
    return Effect(
        fit.coefs[-1, np.flatnonzero(roles.effect)], fit.penalty, adaptive, covariance, status
    )


METHODS = {"joint": joint, "two-step": two_step}
