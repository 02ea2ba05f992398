"""Minimising a smooth function of a few parameters on the log scale, differentiably in its data."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxite.core.runtime.numerics import conjugate_gradients, dot, epsilon
from jaxite.core.runtime.status import Status

Objective = Callable[[Array, Any, Any], tuple[Array, Any]]
"""Of the parameters, the data and a warm start; it returns its value and the next warm start."""

# No step changes a parameter by more than this.
LONGEST_STEP = 3.0
MOST_REFUSALS = 10


class Minimum(NamedTuple):
    parameters: Array
    warm_start: Any
    status: Array


class _Search(NamedTuple):
    point: Array
    value: Array
    gradient: Array
    warm_start: Any
    memory: Any
    step: Array
    refusals: Array


def descend(
    objective: Objective, start: Array, data: Any, warm_start: Any, tol: Any, most: Any
) -> Minimum:
    """Run L-BFGS with backtracking until no slope exceeds `tol`, for at `most` so many evaluations.

    One loop serves both, where optax's line searches would compile the objective twice.
    """
    import optax  # It takes a quarter of a second to load, and only this needs it.

    lbfgs = optax.scale_by_lbfgs(memory_size=15)
    evaluate = jax.value_and_grad(objective, has_aux=True)

    def advance(state: tuple[Array, _Search]) -> tuple[Array, _Search]:
        count, old = state
        point = old.point + old.step
        (value, warm), gradient = evaluate(point, data, old.warm_start)
        lower = value <= old.value + 1e-4 * dot(old.gradient, old.step)
        # Near the minimum, the change in value is lost in rounding while the slope still shows it.
        level = value <= old.value + epsilon(value) ** 0.6 * (1 + jnp.abs(value))
        flatter = jnp.abs(dot(gradient, old.step)) < -0.9 * dot(old.gradient, old.step)
        accepted = (lower | (level & flatter)) & jnp.isfinite(gradient).all()

        direction, memory = lbfgs.update(gradient, old.memory, point)
        direction = jnp.asarray(direction)
        # A concave stretch spoils the curvature pairs: forget them.
        sound = dot(gradient, direction) > 0
        memory = jax.tree.map(partial(jnp.where, sound), memory, lbfgs.init(point))
        direction = jnp.where(sound, direction, gradient / jnp.max(jnp.abs(gradient)))
        step = -direction / jnp.maximum(1, jnp.max(jnp.abs(direction)) / LONGEST_STEP)
        moved = _Search(point, value, gradient, warm, memory, step, 0 * old.refusals)
        stayed = old._replace(step=old.step / 4, refusals=old.refusals + 1)
        return count + 1, jax.tree.map(partial(jnp.where, accepted), moved, stayed)

    def slope(search: _Search) -> Array:
        return jnp.where(jnp.isinf(search.value), jnp.inf, jnp.max(jnp.abs(search.gradient)))

    def unfinished(state: tuple[Array, _Search]) -> Array:
        count, search = state
        return (count < most) & (slope(search) > tol) & (search.refusals < MOST_REFUSALS)

    zero, unknown = jnp.zeros_like(start), jnp.asarray(jnp.inf, start.dtype)
    first = _Search(start, unknown, zero, warm_start, lbfgs.init(start), zero, jnp.int32(0))
    _, end = lax.while_loop(unfinished, advance, (jnp.int32(0), first))
    # Rounding may stop the search early, at a slope that no longer matters.
    settled = slope(end) <= jnp.maximum(tol, 1e-2 + 1e3 * epsilon(start) * jnp.abs(end.value))
    status = jnp.where(settled & jnp.isfinite(end.value), Status.CONVERGED, Status.STEP_LIMIT)
    return Minimum(end.point, end.warm_start, status.astype(jnp.int32))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def minimize(objective: Objective, start: Array, data: Any, warm_start: Array, tol: Any) -> Minimum:
    """Find a local minimum, whose derivative in `data` is implicit in its zero gradient."""
    tol = jnp.maximum(tol, epsilon(start) ** 0.4)
    return descend(objective, start, data, warm_start, tol, most=1000)


@minimize.defjvp
def _minimize_jvp(objective: Objective, primals: tuple, tangents: tuple) -> tuple[Minimum, Minimum]:
    found, data = minimize(objective, *primals), primals[1]

    def gradient(parameters: Array, data: Any) -> Array:
        return jax.grad(objective, has_aux=True)(parameters, data, found.warm_start)[0]

    _, shift = jax.jvp(partial(gradient, found.parameters), (data,), (tangents[1],))
    _, hessian = jax.linearize(lambda parameters: gradient(parameters, data), found.parameters)

    def solve(multiply: Callable[[Array], Array], target: Array) -> Array:
        answer, _ = conjugate_gradients(multiply, target, 10 + 3 * len(target))
        return jnp.where(found.status == Status.CONVERGED, answer, jnp.nan)

    def system(move: Array) -> Array:
        # The ridge keeps the derivative finite along penalties that have run off to infinity.
        return hessian(move) + epsilon(move) ** 0.5 * move

    moved = lax.custom_linear_solve(system, -shift, solve, symmetric=True)
    none: Any = np.zeros((), jax.dtypes.float0)
    return found, Minimum(moved, jnp.zeros_like(found.warm_start), none)
