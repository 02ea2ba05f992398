"""The sparse fit, given each feature's penalty up to a common factor."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxite.core.linear.tuner import Tuner
from jaxite.core.runtime.execution import held_fixed
from jaxite.core.runtime.numerics import geometric
from jaxite.core.runtime.status import Status
from jaxite.core.solver.path import PATH_TOL
from jaxite.core.solver.problem import Solution

# Every path here has this length, so that all share one compilation.
GRID = 16
FINAL_TOL = 1e-9
ZOOMS = 4


class Sparse(NamedTuple):
    coef: Float[Array, " p"]
    """In the solver's units, the intercept's first."""
    status: Int[Array, ""]


@jax.jit
def _approach(grid: Array, factor: Array) -> tuple[Array, Array]:
    """Return a path down to `factor`, with tolerances that are tight only at its end."""
    share = jnp.linspace(0, 1, GRID, dtype=grid.dtype)
    top = lax.stop_gradient(jnp.maximum(grid[0], factor))
    path = lax.stop_gradient(top ** (1 - share) * jnp.maximum(factor, 1e-6 * top) ** share)
    return path.at[-1].set(factor), jnp.full_like(path, 10 * PATH_TOL).at[-1].set(FINAL_TOL)


@jax.jit
def last_fit(solution: Solution) -> Sparse:
    return Sparse(solution.coef[-1], solution.status[-1])


def with_path_tol(tuner: Tuner, tol: float) -> Tuner:
    """Give every entry its own, as `_approach` does, so that both share compiled code."""
    return tuner.with_tol(np.full(GRID, tol, tuner.factors.dtype))


def fit_at(tuner: Tuner, factor: ArrayLike, fold: Any = None) -> Sparse:
    """Fit at one factor, coming down from the one that selects nothing."""
    path, tol = _approach(tuner.grid(GRID, 1e-2), factor)
    return last_fit(tuner.with_tol(tol).solve(tuner.all_rows if fold is None else fold, path))


@jax.jit
def _bracket(
    factors: Array, solution: Solution, penalised: Array, count: Array
) -> tuple[Array, Array, Array]:
    """Return the last factor before more than `count` features enter, and a finer grid below it.

    A failed fit ends the search too, so the status of the fit that ended it comes third.
    """
    sizes = jnp.sum((solution.coef != 0) & penalised, axis=1)
    over = (sizes > count) | (solution.status != Status.CONVERGED)
    last = jnp.maximum(jnp.min(jnp.where(over, jnp.arange(GRID), GRID)) - 1, 0)
    high = factors[last]
    ratio = jnp.where(last == GRID - 1, 1e-2, factors[1] / jnp.where(factors[0] > 0, factors[0], 1))
    return high, geometric(high, ratio, GRID), solution.status[jnp.argmax(over)]


def factor_for_count(tuner: Tuner, count: Any) -> tuple[Array, Array]:
    """Return the smallest factor before more than `count` features enter, and a status."""
    tuner, grid = held_fixed((with_path_tol(tuner, FINAL_TOL), tuner.grid(GRID, 1e-2)))
    factor, status = grid[0], jnp.int32(Status.CONVERGED)
    for _ in range(ZOOMS):
        solution = tuner.solve(tuner.all_rows, grid)
        factor, grid, status = _bracket(grid, solution, tuner.factors > 0, count)
    return factor, status
