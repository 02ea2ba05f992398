"""Newton steps on the support, for models so ill-conditioned that first-order steps stall."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxite.core.runtime.numerics import epsilon, safe_divide, safe_sqrt
from jaxite.core.solver.model import Model

MOST_STEPS = 64


def _newton_step(model: Model, entry: Array, coef: Array, ridge: Array) -> tuple[Array, Array]:
    """Move toward the minimum that keeps the signs; say whether a coefficient hit zero."""
    hessian, damping, strength = model.hessian, model.damping[entry], model.strengths[entry]
    gradient = model.gradient[entry] + damping * hessian.times(coef - model.anchor[entry])
    penalty_slope = jax.grad(lambda point: model.penalty.value(point, strength))
    slope, curvature = jax.jvp(penalty_slope, (coef,), (jnp.ones_like(coef),))
    free = strength == 0
    moving = (free | (coef != 0)) & (hessian.diagonal > 0)
    unit = jnp.where(moving, safe_divide(1, safe_sqrt(damping * hessian.diagonal + curvature)), 0)
    # With the ridge, a singular support gives a long move along its null space, to the first zero.
    extra = jnp.where(moving, curvature * unit**2 + ridge, 1)
    target = jnp.where(moving, unit * (gradient + slope), 0)
    direction = -unit * hessian.solve(unit * jnp.sqrt(damping), extra, target)

    to_zero = jnp.where(~free & (coef * direction < 0), -safe_divide(coef, direction), jnp.inf)
    first = jnp.minimum(to_zero.min(), 1)
    lengths = jnp.stack([first, jnp.sqrt(first), 1])[:, None]
    candidates = jnp.where(to_zero <= lengths, 0, coef + lengths * direction)
    moves = candidates - coef
    values = jnp.sum(moves * (gradient + damping * hessian.times(moves) / 2), axis=1)
    values += jax.vmap(model.penalty.value, (0, None))(candidates, strength)
    return candidates[jnp.argmin(values)], first < 1


def newton_steps(model: Model, coefs: Array, stalled: Array) -> Array:
    """Improve each stalled entry of a model whose penalty is separable."""

    def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        coefs, budgets, ridge = state
        entry = jnp.argmax(budgets > 0)
        coef, dropped = _newton_step(model, entry, coefs[entry], ridge)
        # Rounding can leave a singular Hessian indefinite. A larger ridge mends that.
        failed = ~jnp.isfinite(coef).all()
        again = jnp.where(failed, ridge < 1, dropped)
        coefs = coefs.at[entry].set(jnp.where(failed, coefs[entry], coef))
        budgets = budgets.at[entry].set(jnp.where(again, budgets[entry] - 1, 0))
        return coefs, budgets, jnp.where(failed & again, 30 * ridge, ridge)

    ridge = jnp.asarray(4 * coefs.shape[1] ** 0.5 * epsilon(coefs), coefs.dtype)
    start = coefs, stalled.astype(jnp.int32) * MOST_STEPS, ridge
    return lax.while_loop(lambda state: state[1].any(), step, start)[0]
