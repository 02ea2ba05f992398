"""Choosing the common factor of the penalties by cross-validation."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

from jaxite.core.adaptive.evidence import RidgeData
from jaxite.core.adaptive.final_fit import GRID, Sparse, with_path_tol
from jaxite.core.linear.relaxed import cross_validate_relaxed
from jaxite.core.linear.tuner import Choice, Tuner, within_one_stderr
from jaxite.core.runtime.execution import when
from jaxite.core.runtime.numerics import dot, epsilon, geometric
from jaxite.core.runtime.status import Status
from jaxite.core.solver.path import PATH_TOL

# The first grid goes down to this share of the factor that selects nothing.
FIRST_DEPTH = 0.1
# There the residual is still within 1% of the penalty, as at the end of an ordinary path.
FIRST_TOL = 1e-3


class Retuned(NamedTuple):
    factor: Float[Array, ""]
    cost: Float[Array, ""]
    """The held-out negative log likelihood there, up to a constant."""
    status: Int[Array, ""]


def untuned(dtype: Any) -> Retuned:
    """Return a factor of one, in NumPy so that nothing is compiled for it."""
    parts: Any = np.ones((), dtype), np.zeros((), dtype), np.int32(Status.CONVERGED)
    return Retuned(*parts)


@partial(jax.jit, static_argnames="gaussian")
def _settle(
    grids: list[Array], choices: list[Choice], rows: Array, gaussian: bool
) -> tuple[Retuned, Array]:
    """Take the grid point nearest the posterior mean of the log factor; say if it may lie lower.

    The prior is uniform, up to the factor that selects nothing. The least loss alone jumps about
    from sample to sample.
    """
    factors = jnp.concatenate(grids)
    choice = lax.stop_gradient(jax.tree.map(lambda *parts: jnp.hstack(parts), *choices))
    costs = rows / 2 * (jnp.log(choice.loss + epsilon(rows) ** 2) if gaussian else choice.loss)
    depths = lax.stop_gradient(jnp.log(jnp.where(factors > 0, factors / factors[0], 1)))
    spacings = [depths[at] - depths[at + 1] for at in range(0, len(depths), GRID)]
    steps = jnp.concatenate([jnp.full(GRID, spacing) for spacing in spacings])
    posterior = jax.nn.softmax(jnp.log(steps) + depths - costs)
    mean = jnp.nan_to_num(dot(posterior, depths))
    best = jnp.argmin(jnp.where(jnp.isfinite(costs), jnp.abs(depths - mean), jnp.inf))
    return Retuned(factors[best], costs[best], choice.status[best]), posterior[-2:].sum() > 0.05


@jax.jit
def _depth(scale: Array, rows: Array) -> Array:
    return jnp.where(jnp.sum(scale != 0) >= rows, 1e-2, 1e-4)


@jax.jit
def _below(grid: Array, scale: Array, rows: Array) -> Array:
    return geometric(grid[-1], _depth(scale, rows) / FIRST_DEPTH, GRID + 1)[1:]


def retune(tuner: Tuner, data: RidgeData) -> Retuned:
    """Small factors cost the most, so the grid goes on down only where they may win."""
    rows, gaussian = data.rows, data.family.quadratic
    upper = tuner.grid(GRID, FIRST_DEPTH)
    first = with_path_tol(tuner, FIRST_TOL).cross_validate(upper)
    found, near_end = _settle([upper], [first], rows, gaussian)

    def go_on() -> Retuned:
        lower = _below(upper, data.scale, rows)
        return _settle([upper, lower], [first, tuner.cross_validate(lower)], rows, gaussian)[0]

    return when(near_end, go_on, found)


def fit_by_rule(tuner: Tuner, data: RidgeData, one_stderr: bool, relax: bool) -> tuple[Sparse, Any]:
    """Choose as `cv_elastic_net` does, on one fine grid; return the fit there and its factor."""
    tuner, grid = tuner.with_tol(PATH_TOL), tuner.grid(4 * GRID, _depth(data.scale, data.rows))
    if relax:
        path, choice, _ = cross_validate_relaxed(tuner, grid)
    else:
        path = tuner.solve(tuner.all_rows, grid)
        choice = tuner.cross_validate(grid, path.status)
    best = within_one_stderr(choice.loss, choice.stderr, grid) if one_stderr else choice.best
    return Sparse(path.coef[best], choice.status[best]), grid[best]
