"""Detecting unpenalised coefficients that run to infinity, which a small residual hides."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from jaxite.core.objectives.losses import RowLoss
from jaxite.core.runtime.numerics import conjugate_gradients, dot, epsilon, safe_divide


def may_separate(loss: RowLoss, coef: Array, free: Array) -> Bool[Array, ""]:
    """A quick screen, which spares most fits the compilation of `separates`."""
    if loss.family.sums_over_rows:
        return _saturated(loss, coef).any()
    return jnp.any(free & (jnp.abs(coef) * loss.norms > 0.5))


def _saturated(loss: RowLoss, coef: Array) -> Bool[Array, " n"]:
    misfit = jnp.abs(loss.family.slope(loss.predictor(coef), loss.y))
    can_escape = (loss.weights > 0) & (loss.family.escape(loss.y) != 0)
    return can_escape & (misfit < epsilon(coef) ** (1 / 3))


def separates(loss: RowLoss, coef: Float[Array, " p"], free: Bool[Array, " p"]) -> Bool[Array, ""]:
    if loss.family.sums_over_rows:
        return _has_escaping_part(loss, coef, free)
    return _largest_can_grow(loss, coef, free)


def _has_escaping_part(loss: RowLoss, coef: Array, free: Array) -> Array:
    """Look for a part of `coef` that moves no row with a residual, and improves the rest.

    That is a proof, where extreme probabilities alone would not be.
    """
    escape, present = loss.family.escape(loss.y), loss.weights > 0
    saturated = _saturated(loss, coef)
    unit, sizes = jnp.where(free, safe_divide(loss.scale, loss.norms), 0), coef * loss.norms

    def normal(direction: Array) -> Array:
        moved = dot(direction * unit, loss.columns)
        return unit * dot(loss.columns, jnp.where(saturated, 0, loss.weights * moved))

    seen, _ = conjugate_gradients(normal, normal(sizes), 10 + 2 * jnp.sum(free))
    gain = jnp.where(present, dot((sizes - seen) * unit, loss.columns) * escape, 0)
    return (gain.max() > 1) & (gain.min() > -1e-2)


def _largest_can_grow(loss: RowLoss, coef: Array, free: Array) -> Array:
    """Try half as much again of the largest free coefficient, and of all of them together."""
    sizes = jnp.where(free, jnp.abs(coef) * loss.norms, 0)
    grown = jnp.stack([jnp.zeros_like(free), sizes == sizes.max(), free])
    values, _ = loss.evaluate(jnp.where(grown, 1.5 * coef, coef))
    flat = values[1:].min() <= values[0] + epsilon(coef) ** 0.5
    return flat | ~jnp.isfinite(values).all()
