"""Proximal coordinate steps: the fastest way to minimise a separable model on a CPU."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float

from jaxite.core.runtime.hardware import item, pin, single_kernel
from jaxite.core.solver.model import Model

# Past this many sweeps' worth of updates, a Newton step is the cheaper way on.
SWEEP_BUDGET = 30
ORDERS = 7


@single_kernel
def coordinate_steps(model: Model, settled: Array) -> tuple[Float[Array, "m k"], Bool[Array, " m"]]:
    """Minimise each entry's model in turn; return the points and which of them stalled.

    A sweep updates only the coefficients whose residual is over its limit. Each entry starts
    with the move that the one before it made, since neighbours on a path need similar moves.
    """
    hessian, penalty = model.hessian, model.penalty
    size = len(hessian.diagonal)
    # A fixed cyclic order is many times slower when the features share a common factor.
    shuffle = np.random.default_rng(0)
    orders = jnp.asarray([shuffle.permutation(size) for _ in range(ORDERS)], jnp.int32)

    def solve_entry(carry: tuple[Array, Array], entry: tuple[Array, ...]) -> tuple[tuple, tuple]:
        anchor, gradient, damping, strength, limit, skip = entry

        def slope(image: Array, index: Array) -> Array:
            return item(gradient, index) + damping * hessian.slope(image, index)

        def sweep(state: tuple[Array, ...]) -> tuple[Array, ...]:
            coef, image, updates, sweeps, _ = state
            order = item(orders, lax.rem(sweeps, jnp.int32(ORDERS)))

            def next_violator(coef: Array, image: Array, position: Array) -> Array:
                def satisfied(position: Array) -> Array:
                    index = item(order, position)
                    own, gradient = item(coef, index), slope(image, index)
                    residual = penalty.residual(own, gradient, item(strength, index))
                    return (position < size) & ~(residual > item(limit, index))

                return lax.while_loop(satisfied, lambda position: position + 1, position)

            def update(state: tuple[Array, ...]) -> tuple[Array, ...]:
                coef, image, updates, position = state
                index = item(order, position)
                old, step = item(coef, index), 1 / (damping * item(hessian.diagonal, index))
                new = penalty.prox(old - step * slope(image, index), item(strength, index), step)
                # The barrier lets XLA update both vectors in place instead of copying them.
                new, change = pin((new, new - old))
                coef = lax.dynamic_update_index_in_dim(coef, new, index, 0)
                image = image + change * item(hessian.rows, index)
                return coef, image, updates + 1, next_violator(coef, image, position + 1)

            start = coef, image, updates, next_violator(coef, image, jnp.int32(0))
            coef, image, total, _ = lax.while_loop(lambda state: state[3] < size, update, start)
            return coef, image, total, sweeps + 1, total > updates

        def unfinished(state: tuple[Array, ...]) -> Array:
            _, _, updates, sweeps, moved = state
            return moved & (updates + 8 * sweeps < SWEEP_BUDGET * (size + 8))

        move, image = (jnp.where(skip, 0, part) for part in carry)
        start = anchor + move, image, jnp.int32(0), jnp.int32(0), ~skip
        coef, image, *_, stalled = lax.while_loop(unfinished, sweep, start)
        return (coef - anchor, image), (coef, stalled)

    start = jnp.zeros_like(hessian.diagonal), jnp.zeros_like(hessian.rows[0])
    entries = model.anchor, model.gradient, model.damping, model.strengths, model.limits, settled
    return lax.scan(solve_entry, start, entries)[1]
