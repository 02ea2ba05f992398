"""The exact lasso path of a Gram matrix, followed from one change of the support to the next.

It is a shortcut for small problems. The solver checks its answers and solves any that fail.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from jaxite.core.execution import one_lane_at_a_time, single_kernel
from jaxite.core.losses import GramLoss
from jaxite.core.numerics import divide, epsilon
from jaxite.core.solver.model import item


class _State(NamedTuple):
    """The Gram matrix swept on the support, kept as the rank-one updates that lead to it."""

    scale: Array
    level: Array
    """A coefficient in the support, and otherwise its negative gradient."""
    drift: Array
    """How fast `level` falls as the scale does."""
    sign: Array
    diagonal: Array
    steps: Array
    updates: Array
    pivots: Array


def _put(array: Array, index: Array, value: Array) -> Array:
    return lax.dynamic_update_index_in_dim(array, value, index, 0, allow_negative_indices=False)


def _swept_row(gram: Array, state: _State, index: Array) -> Array:
    def subtract(step: Array, row: Array) -> Array:
        update = item(state.updates, step)
        return row - update * (item(update, index) / item(state.pivots, step))

    return lax.fori_loop(jnp.int32(0), state.steps, subtract, item(gram, index))


def _follow(
    gram: Array, norms: Array, state: _State, fixed: Array, factors: Array, scales: Array
) -> tuple[_State, Array]:
    """Lower the strengths `fixed + scale * factors`, where an infinite factor bars entry."""
    open_, places = jnp.isfinite(factors), jnp.arange(len(factors), dtype=jnp.int32)
    rates = jnp.where(open_, factors, 0)
    # A column that the support already spans cannot enter.
    smallest_pivot = epsilon(rates) ** 0.65 * jnp.square(norms)

    def distances(state: _State) -> Array:
        """How far the scale can fall before each coefficient enters or leaves."""
        strength, level, drift = fixed + state.scale * rates, state.level, state.drift
        up = jnp.where(rates > drift, (strength - level) / (rates - drift), jnp.inf)
        down = jnp.where(rates > -drift, (strength + level) / (rates + drift), jnp.inf)
        enters = jnp.where(
            open_ & (state.diagonal > smallest_pivot), jnp.minimum(up, down), jnp.inf
        )
        leaves = jnp.where((state.sign * drift > 0) & (fixed + rates > 0), level / drift, jnp.inf)
        return jnp.maximum(jnp.where(state.sign == 0, enters, leaves), 0)

    def move(state: _State, distance: Array) -> _State:
        level = state.level - distance * state.drift
        return state._replace(scale=state.scale - distance, level=level)

    def pivot(carry: tuple[_State, Array, Array]) -> tuple[_State, Array, Array]:
        state, ahead, distance = carry
        index = jnp.max(jnp.where(ahead == distance, places, 0))
        state, here = move(state, distance), places == index
        size, old, level, drift = (
            item(part, index) for part in (state.diagonal, state.sign, state.level, state.drift)
        )
        enters, rate = old == 0, item(rates, index)
        strength = item(fixed, index) + state.scale * rate
        sign = jnp.where(enters, jnp.where(jnp.where(strength > 0, level, -drift) < 0, -1, 1), old)
        speed = (jnp.where(enters, sign * rate, 0) - drift) / size
        row = jnp.where(here, size - jnp.where(enters, 1, -1), _swept_row(gram, state, index))
        state = _State(
            state.scale,
            jnp.where(here, jnp.where(enters, 0, sign * strength), state.level),
            jnp.where(
                here, jnp.where(enters, -speed, sign * rate + speed), state.drift + row * speed
            ),
            jnp.where(here, jnp.where(enters, sign, 0), state.sign),
            jnp.where(here, -1 / size, state.diagonal - row * row / size),
            state.steps + 1,
            _put(state.updates, state.steps, row),
            _put(state.pivots, state.steps, size),
        )
        ahead = distances(state)
        return state, ahead, jnp.min(ahead)

    def reach(state: _State, scale: Array) -> tuple[_State, Array]:
        def before(carry: tuple[_State, Array, Array]) -> Array:
            state, _, distance = carry
            return (distance < state.scale - scale) & (state.steps < len(state.pivots))

        ahead = distances(state)
        state = lax.while_loop(before, pivot, (state, ahead, jnp.min(ahead)))[0]
        state = move(state, jnp.maximum(state.scale - scale, 0))
        return state, jnp.where(state.sign == 0, 0, state.level)

    pull = jnp.where(state.sign == 0, divide(jnp.abs(state.level) - fixed, rates), 0)
    top = 2 * jnp.maximum(jnp.max(pull), 0)
    return lax.scan(reach, state._replace(scale=top, drift=jnp.zeros_like(rates)), scales)


@single_kernel
def _path(
    gram: Array, cross: Array, norms: Array, scales: Array, factors: Array, fixed: Array
) -> tuple[Array]:
    size, zeros = len(factors), jnp.zeros_like(factors)
    held = jnp.isinf(factors) | jnp.isinf(fixed)
    fixed, room = jnp.where(held, 0, fixed), 2 * size + 16
    state = _State(
        zeros[0], cross, zeros, zeros, jnp.square(norms), jnp.int32(0),
        jnp.zeros((room, size), zeros.dtype), jnp.ones(room, zeros.dtype),
    )  # fmt: skip
    # First come the coefficients whose strengths do not depend on the scale.
    first = jnp.where(held | (factors > 0), jnp.inf, norms)
    state, _ = _follow(gram, norms, state, fixed, first, zeros[:1])
    return (_follow(gram, norms, state, fixed, jnp.where(held, jnp.inf, factors), scales)[1],)


def lasso_path(
    loss: GramLoss, scales: Float[Array, " path"], factors: Array, fixed: Array
) -> Float[Array, "path p"]:
    """Return the lasso's coefficients at the strengths `fixed + scale * factors`."""
    return one_lane_at_a_time(_path)(loss.gram, loss.cross, loss.norms, scales, factors, fixed)[0]
