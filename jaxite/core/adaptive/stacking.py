"""Stacking: how much of each of several predictors to take, by their held-out likelihood.

The predictor is `base + directions @ weights`. The weights have independent gamma priors, with a
total of mean one that may exceed it where every member shrinks too hard. The result is the
posterior mode of their logarithms.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from jaxite.core.objectives.family import Family
from jaxite.core.runtime.numerics import dot, epsilon
from jaxite.core.runtime.pytrees import pytree

# How many units of log likelihood the prior is worth. Held-out scores of a hundred samples differ
# by about that much by chance, and in simulation anything from 2 to 8 does about as well.
STRENGTH = 4.0
FLOOR = 1e-3
MOST_STEPS = 100
# No step goes further than this share of the way to zero.
TO_BOUNDARY = 0.95


@pytree
class HeldOut:
    """Each row's predictors, from fits that never saw it."""

    base: Float[Array, " n"]
    directions: Float[Array, "n members"]
    y: Any
    weights: Float[Array, " n"]
    family: Family

    def costs(self, combinations: Float[Array, "members m"]) -> Float[Array, " m"]:
        """Return each combination's negative log likelihood, for a dispersion of one."""
        predictors = self.base[:, None] + dot(self.directions, combinations)
        return self.family.total(predictors, self.y, self.weights)

    def gradient(self, combination: Array) -> Array:
        predictor = self.base + dot(self.directions, combination)
        slopes = self.family.slopes(predictor[:, None], self.y, self.weights)[:, 0]
        return dot(slopes, self.directions)


def _slope(held_out: HeldOut, shapes: Array, weights: Array) -> Array:
    return held_out.gradient(weights) + STRENGTH - shapes / weights


def _longest(values: Array, step: Array) -> Array:
    return 1 / jnp.maximum(1, jnp.max(-step / values) / TO_BOUNDARY)


def _interior_point(held_out: HeldOut, shapes: Array) -> Array:
    """Newton's method on the weights and on `shapes / weights`, which takes far longer steps."""
    fractions = 0.5 ** jnp.arange(8, dtype=shapes.dtype)

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        count, weights, duals, _ = state
        slope = _slope(held_out, shapes, weights)
        hessian = jax.jacfwd(held_out.gradient)(weights)
        curvature = duals / weights + 64 * epsilon(weights) * jnp.diagonal(hessian)
        move = -jnp.linalg.solve(hessian + jnp.diag(curvature), slope)
        dual_move = (shapes - duals * move) / weights - duals
        tried = weights[:, None] + move[:, None] * fractions * _longest(weights, move)
        costs = held_out.costs(tried) + STRENGTH * tried.sum(axis=0) - dot(shapes, jnp.log(tried))
        gain = -dot(slope, move)
        # A short step is safe, and its gain too small to compare.
        moved = tried[:, jnp.where(gain < 1e-2, 0, jnp.nanargmin(costs))]
        return count + 1, moved, duals + dual_move * _longest(duals, dual_move), gain

    def unfinished(state: tuple[Array, ...]) -> Array:
        return (state[0] < MOST_STEPS) & (state[3] > epsilon(shapes) ** 0.75)

    start, duals = shapes / STRENGTH, jnp.full_like(shapes, STRENGTH)
    first = jnp.int32(0), start, duals, jnp.asarray(jnp.inf, shapes.dtype)
    return lax.while_loop(unfinished, step, first)[1]


def stacking_weights(held_out: HeldOut, shares: Float[Array, " members"]) -> Array:
    """Return the weights, whose derivative is implicit in their zero gradient.

    The prior's `shares` first lean toward the members that do well alone. One of zero is left out.
    """
    alone = held_out.costs(jnp.eye(len(shares), dtype=shares.dtype))
    leaning = jax.nn.softmax(jnp.log(shares) - alone / STRENGTH)
    # The floor lets a poor member in where it makes up for the others.
    shapes = STRENGTH * (leaning + FLOOR / len(shares))

    def solve_line(line: Any, value: Array) -> Array:
        return jnp.linalg.solve(jax.jacfwd(line)(value), value)

    found = _interior_point(*lax.stop_gradient((held_out, shapes)))
    weights = lax.custom_root(partial(_slope, held_out, shapes), found, lambda _, w: w, solve_line)
    return jnp.where(shares > 0, weights, 0)
