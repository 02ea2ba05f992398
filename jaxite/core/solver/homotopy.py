"""The exact lasso path of a Gram matrix, followed from one change of the support to the next.

It is a shortcut for small problems. The solver checks its answers and solves any that fail.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from jaxite.core.objectives.losses import GramLoss
from jaxite.core.runtime.hardware import item, single_kernel, unbatched
from jaxite.core.runtime.numerics import epsilon, safe_divide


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


def _finite(values: Array) -> Array:
    return jnp.where(jnp.isinf(values), 0, values)


def _swept_row(gram: Array, state: _State, index: Array) -> Array:
    def subtract(step: Array, row: Array) -> Array:
        update = item(state.updates, step)
        return row - update * (item(update, index) / item(state.pivots, step))

    return lax.fori_loop(jnp.int32(0), state.steps, subtract, item(gram, index))


def _distances(state: _State, fixed: Array, factors: Array, smallest_pivot: Array) -> Array:
    """Return how far the scale can fall before each coefficient enters or leaves the support."""
    rates, level, drift = _finite(factors), state.level, state.drift
    strength = fixed + state.scale * rates
    up = jnp.where(rates > drift, (strength - level) / (rates - drift), jnp.inf)
    down = jnp.where(rates > -drift, (strength + level) / (rates + drift), jnp.inf)
    barred = jnp.isinf(factors) | (state.diagonal <= smallest_pivot)
    leaves = jnp.where((state.sign * drift > 0) & (fixed + rates > 0), level / drift, jnp.inf)
    enters = jnp.where(barred, jnp.inf, jnp.minimum(up, down))
    return jnp.maximum(jnp.where(state.sign == 0, enters, leaves), 0)


def _pivot(gram: Array, state: _State, index: Array, fixed: Array, rate: Array) -> _State:
    """Move one coefficient into the support, or out of it."""
    here = jnp.arange(len(gram), dtype=jnp.int32) == index
    size, old = item(state.diagonal, index), item(state.sign, index)
    level, drift = item(state.level, index), item(state.drift, index)
    enters, strength = old == 0, fixed + state.scale * rate
    sign = jnp.where(enters, jnp.where(jnp.where(strength > 0, level, -drift) < 0, -1, 1), old)
    speed = (jnp.where(enters, sign * rate, 0) - drift) / size
    row = jnp.where(here, size - jnp.where(enters, 1, -1), _swept_row(gram, state, index))
    own_drift = jnp.where(enters, -speed, sign * rate + speed)
    return state._replace(
        level=jnp.where(here, jnp.where(enters, 0, sign * strength), state.level),
        drift=jnp.where(here, own_drift, state.drift + row * speed),
        sign=jnp.where(here, jnp.where(enters, sign, 0), state.sign),
        diagonal=jnp.where(here, -1 / size, state.diagonal - row * row / size),
        steps=state.steps + 1,
        updates=_put(state.updates, state.steps, row),
        pivots=_put(state.pivots, state.steps, size),
    )


@single_kernel
def _path(
    gram: Array, cross: Array, norms: Array, scales: Array, factors: Array, fixed: Array
) -> tuple[Array]:
    """Lower the strengths `fixed + scale * factors`, where an infinite factor bars entry.

    A first pass, down to a scale of zero, brings in those whose strengths do not depend on it.
    """
    held, zeros = jnp.isinf(factors) | jnp.isinf(fixed), jnp.zeros_like(factors)
    passes = jnp.where(held, jnp.inf, jnp.stack([jnp.where(factors > 0, jnp.inf, norms), factors]))
    fixed, room = _finite(fixed), 2 * len(gram) + 16
    # A column that the support already spans cannot enter.
    smallest_pivot = epsilon(norms) ** 0.65 * jnp.square(norms)

    def reach(state: _State, entry: tuple[Array, Array]) -> tuple[_State, Array]:
        number, scale = entry
        factors = item(passes, jnp.minimum(number, 1))

        def step(carry: tuple[_State, Array]) -> tuple[_State, Array]:
            state = carry[0]
            ahead = _distances(state, fixed, factors, smallest_pivot)
            left = jnp.maximum(state.scale - scale, 0)
            distance = jnp.minimum(jnp.min(ahead), left)
            level = state.level - distance * state.drift
            state = state._replace(scale=state.scale - distance, level=level)
            index = jnp.max(jnp.where(ahead == distance, jnp.arange(len(gram), dtype=jnp.int32), 0))
            changes = (distance < left) & (state.steps < room)
            own_fixed, rate = item(fixed, index), _finite(item(factors, index))

            def pivot(loop: tuple[_State, Array]) -> tuple[_State, Array]:
                return _pivot(gram, loop[0], index, own_fixed, rate), ~loop[1]

            # A loop of one step or none, as a conditional would copy the updates.
            state, _ = lax.while_loop(lambda loop: loop[1], pivot, (state, changes))
            return state, changes

        entry_scale = safe_divide(jnp.abs(state.level) - fixed, _finite(factors))
        entry_scale = jnp.where(state.sign == 0, entry_scale, 0)
        # Each pass begins above the scale at which anything enters.
        top = jnp.where(number < 2, 2 * jnp.maximum(jnp.max(entry_scale), 0), state.scale)
        state = state._replace(scale=top, drift=jnp.where(number < 2, 0, state.drift))
        state, _ = lax.while_loop(lambda carry: carry[1], step, (state, jnp.asarray(True)))
        return state, jnp.where(state.sign == 0, 0, state.level)

    start = _State(
        scale=zeros[0],
        level=cross,
        drift=zeros,
        sign=zeros,
        diagonal=jnp.square(norms),
        steps=jnp.int32(0),
        updates=jnp.zeros((room, len(gram)), zeros.dtype),
        pivots=jnp.ones(room, zeros.dtype),
    )
    entries = jnp.arange(len(scales) + 1, dtype=jnp.int32), jnp.pad(scales, (1, 0))
    return (lax.scan(reach, start, entries)[1][1:],)


def lasso_path(
    loss: GramLoss, scales: Float[Array, " path"], factors: Array, fixed: Array
) -> Float[Array, "path p"]:
    """Return the lasso's coefficients at the strengths `fixed + scale * factors`."""
    return unbatched(_path)(loss.gram, loss.cross, loss.norms, scales, factors, fixed)[0]
