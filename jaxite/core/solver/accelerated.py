"""Accelerated proximal-gradient steps: all matrix products, for blocks and for accelerators."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float

from jaxite.core.runtime.numerics import safe_divide
from jaxite.core.solver.model import Model

STEP_BUDGET = 1000


class _State(NamedTuple):
    steps: Array
    coef: Array
    gradient: Array
    ahead: Array
    """The extrapolated point that the next step starts from."""
    ahead_gradient: Array
    streak: Array
    lipschitz: Array
    done: Array


def accelerated_steps(
    model: Model, settled: Array
) -> tuple[Float[Array, "m k"], Bool[Array, " m"]]:
    """Minimise all entries' models at once; return the points and which of them stalled.

    This is FISTA in the metric of the Hessian's diagonal. It restarts when momentum points
    uphill, and shortens its step when it meets more curvature than it assumed.
    """
    damping = model.damping[:, None]
    diagonal = model.penalty.block_max(model.hessian.diagonal)
    metric = damping * jnp.where(diagonal > 0, diagonal, 1)

    def total(values: Array) -> Array:
        return jnp.sum(values, axis=1, keepdims=True)

    def step(state: _State) -> _State:
        length = 1 / (state.lipschitz * metric)
        point = state.ahead - length * state.ahead_gradient
        coef = jax.vmap(model.penalty.prox)(point, model.strengths, length)
        move = coef - state.ahead
        change = damping * model.hessian.times(move)
        curvature = safe_divide(total(move * change), total(metric * move * move))
        too_long = curvature > 1.01 * state.lipschitz
        stay = too_long | state.done[:, None]
        coef = jnp.where(stay, state.coef, coef)
        gradient = jnp.where(stay, state.gradient, state.ahead_gradient + change)
        uphill = total(metric * move * (coef - state.coef)) < 0
        streak = jnp.where(stay | uphill, 0, state.streak + 1)
        momentum = streak / (streak + 3)
        return _State(
            steps=state.steps + 1,
            coef=coef,
            gradient=gradient,
            ahead=coef + momentum * (coef - state.coef),
            ahead_gradient=gradient + momentum * (gradient - state.gradient),
            streak=streak,
            lipschitz=jnp.where(too_long, 1.1 * curvature, state.lipschitz),
            done=state.done | ~jnp.any(model.residuals(coef, gradient) > model.limits, axis=1),
        )

    def unfinished(state: _State) -> Array:
        return (state.steps < STEP_BUDGET) & ~state.done.all()

    here = model.anchor, model.gradient
    streak, lipschitz = jnp.zeros_like(damping), jnp.ones_like(damping)
    start = _State(jnp.int32(0), *here, *here, streak, lipschitz, done=settled)
    end = lax.while_loop(unfinished, step, start)
    return end.coef, ~end.done
