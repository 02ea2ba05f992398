"""Newton steps on the support, for models so ill-conditioned that first-order steps stall."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import cho_solve

from jaxite.core.numerics import divide, dot, epsilon, root
from jaxite.core.solver.model import Model

MAX_DROPS = 8


def _newton_step(model: Model, entry: Array, coef: Array) -> tuple[Array, Array]:
    """Move toward the minimum that keeps the signs; say whether a coefficient hit zero."""
    damping, strength = model.damping[entry], model.strengths[entry]
    gradient = model.gradient[entry] + damping * model.hessian.times(coef - model.anchor[entry])
    free = strength == 0
    index, hessian = model.hessian.block(jnp.where(free, jnp.inf, jnp.abs(coef)))
    old, gradient, strength, free = coef[index], gradient[index], strength[index], free[index]
    hessian = damping * hessian

    slope, bend = jax.jvp(
        lambda point: jax.grad(model.penalty.value)(point, strength), (old,), (jnp.ones_like(old),)
    )
    unit = jnp.where(free | (old != 0), divide(1, root(jnp.diagonal(hessian) + bend)), 0)
    # With this ridge a singular support gives a long move along its null space, to the first zero.
    diagonal = 1 + 4 * len(old) ** 0.5 * epsilon(old)
    system = jnp.where(jnp.eye(len(old), dtype=bool), diagonal, hessian * unit * unit[:, None])
    factor = lax.linalg.cholesky(system, symmetrize_input=False)
    direction = -unit * cho_solve((factor, True), jnp.where(unit > 0, unit * (gradient + slope), 0))

    to_zero = jnp.where(~free & (old * direction < 0), -divide(old, direction), jnp.inf)
    first = jnp.minimum(to_zero.min(), 1)
    lengths = jnp.stack([first, jnp.sqrt(first), 1])[:, None]
    candidates = jnp.where(to_zero <= lengths, 0, old + lengths * direction)
    moves = candidates - old
    gains = jnp.sum(moves * (gradient + dot(moves, hessian) / 2), axis=1)
    gains += jax.vmap(model.penalty.value, (0, None))(candidates, strength)
    new = candidates[jnp.argmin(gains)]
    usable = jnp.isfinite(new).all()
    return coef.at[index].set(jnp.where(usable, new, old)), usable & (first < 1)


def newton_steps(model: Model, coefs: Array, stalled: Array) -> Array:
    """Improve each stalled entry of a model whose penalty is separable."""

    def step(state: tuple[Array, Array]) -> tuple[Array, Array]:
        coefs, budgets = state
        entry = jnp.argmax(budgets > 0)
        coef, dropped = _newton_step(model, entry, coefs[entry])
        left = jnp.where(dropped, budgets[entry] - 1, 0)
        return coefs.at[entry].set(coef), budgets.at[entry].set(left)

    budgets = stalled.astype(jnp.int32) * MAX_DROPS
    return lax.while_loop(lambda state: state[1].any(), step, (coefs, budgets))[0]
