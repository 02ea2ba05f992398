"""One visit's outcome under every arm, by a group-adaptive elastic net that couples the arms."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from jaxite.core.adaptive.codata import CoData
from jaxite.core.adaptive.fit import GroupAdaptiveFit
from jaxite.core.runtime.execution import in_sequence
from jaxite.core.runtime.numerics import crossed, dot

COUPLINGS = ("auto", "homogeneous", "interaction", "control-prior", "separate")

Learn = Callable[[Array, CoData, Array, np.ndarray | None], GroupAdaptiveFit]
"""Of the columns, their co-data, which subjects to fit, and the unpenalised places."""


@jax.jit
def _design(features: Array, code: Array, crossed_code: Array) -> Array:
    return jnp.column_stack([code, features, crossed(crossed_code, features)])


def _together(
    learn: Learn, features: Array, codata: CoData, arm: Array, n_arms: int, interact: bool
) -> tuple[Array, Array]:
    """Fit all arms at once. Differential effects are a group with a penalty of its own."""
    # Every arm has a column of its own, so that their order does not matter. Two need just one.
    centered = np.eye(n_arms, dtype=features.dtype) - 1 / n_arms
    codes = centered[:, 1:], centered[:, int(n_arms == 2) :][:, : n_arms * interact]
    width, copies = features.shape[1], 1 + codes[1].shape[1]
    columns = np.concatenate([np.zeros(n_arms - 1, int), np.tile(np.arange(width), copies)])
    codata = codata.take(columns)
    if interact:
        codata = codata.split_by(np.arange(len(columns)) >= n_arms - 1 + width)
    design = _design(features, *(jnp.asarray(code)[arm] for code in codes))
    fit = learn(design, codata, jnp.ones(len(arm), bool), np.arange(n_arms - 1))
    return _under_each_arm(fit, features, *codes), fit.status


@jax.jit
def _under_each_arm(
    fit: GroupAdaptiveFit, features: Array, code: Array, crossed_code: Array
) -> Array:
    levels, slopes = jnp.split(fit.coef, [code.shape[1]])
    by_copy = dot(features, slopes.reshape(-1, features.shape[1]).T)
    return fit.intercept + dot(code, levels) + by_copy[:, :1] + dot(by_copy[:, 1:], crossed_code.T)


def _apart(
    learn: Learn, features: Array, codata: CoData, arm: Array, n_arms: int, prior: bool
) -> tuple[Array, Array]:
    """Fit each arm alone. With a `prior`, what control selects is a group for the others."""

    def of_arm(selected: Array, number: Array) -> tuple[Array, tuple[Array, Array]]:
        fit = learn(features, codata.split_by(selected) if prior else codata, arm == number, None)
        selected = jnp.where(number == 0, fit.coef != 0, selected)
        return selected, (fit.intercept + dot(features, fit.coef), fit.status)

    predictors, status = in_sequence(of_arm, jnp.zeros(features.shape[1], bool), jnp.arange(n_arms))
    return predictors.T, jnp.max(status)


def predictors_by_arm(
    learn: Learn,
    features: Float[Array, "subjects p"],
    codata: CoData,
    arm: Int[Array, " subjects"],
    n_arms: int,
    coupling: str,
) -> tuple[Float[Array, "subjects arms"], Int[Array, ""]]:
    """Return every subject's linear predictor under each arm, and the fits' worst status."""
    if coupling in ("control-prior", "separate"):
        return _apart(learn, features, codata, arm, n_arms, coupling == "control-prior")
    return _together(learn, features, codata, arm, n_arms, coupling != "homogeneous")
