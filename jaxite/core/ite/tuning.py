"""The lasso of every stage: cross-validated or not, with each lane's own penalty weights."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxite.core.design import Design
from jaxite.core.execution import map_lanes
from jaxite.core.numerics import divide
from jaxite.core.penalties import ElasticNet
from jaxite.core.selection import choose
from jaxite.core.solver.path import Solver, solve_path

GRID = 32


class Lasso(NamedTuple):
    """A family of lassos, with strengths `fixed + penalty * factors` on columns of norm one."""

    penalties: Float[Array, " path"]
    factors: Float[Array, "lanes p"]
    fixed: Float[Array, "lanes p"]


class Tuned(NamedTuple):
    coefs: Float[Array, "lanes p"]
    """The coefficients of the columns as given. The last lane is the fit on all folds."""
    penalty: Float[Array, ""]
    loss: Float[Array, ""]
    status: Int[Array, ""]


def _depth(design: Design, size: Array) -> Array:
    """Return where a plain lasso's grid ends, relative to its start.

    Small penalties are slow and useless with about as many terms as subjects. With many more
    subjects they are cheap, and needed where one term dwarfs the rest.
    """
    crowding = jnp.minimum(2 * jnp.sum(design.lanes.scale[-1] != 0).astype(size.dtype) / size, 1)
    return jnp.maximum(0.3 / size * crowding**2, 1e-6)


def _grid(top: Array, ratio: Array) -> Float[Array, " path"]:
    powers = jnp.linspace(0, 1, GRID - 1, dtype=top.dtype)
    return jnp.append(jnp.full_like(top, jnp.inf), jnp.where(top > 0, top, 1) * ratio**powers)


@jax.jit
def plain_lasso(design: Design, tuned: Array, fixed: ArrayLike, size: Array) -> Lasso:
    """Penalise the `tuned` columns alike."""
    like = design.lanes.scale
    _, gradient = design.training(design.n_folds).evaluate(jnp.zeros_like(like[:1]))
    top = jnp.max(jnp.where(tuned, jnp.abs(gradient), 0))
    return Lasso(
        _grid(top, _depth(design, size)), jnp.full_like(like, tuned), jnp.full_like(like, fixed)
    )


@jax.jit
def adaptive_lasso(
    design: Design, pilot: Tuned, tuned: Array, fixed: ArrayLike, size: Array
) -> Lasso:
    """Penalise each `tuned` column by one over its pilot coefficient squared.

    Each lane uses its own pilot, or the held-out loss would reward the pilot's overfitting.
    """
    sizes = jnp.abs(divide(pilot.coefs, design.lanes.scale))
    factors = jnp.where(tuned, jnp.where(sizes > 0, divide(1, sizes**2), jnp.inf), 0)
    top = 2 * jnp.max(jnp.where(tuned, sizes[-1], 0)) ** 3
    return Lasso(_grid(top, (3 * _depth(design, size)) ** 3), factors, jnp.full_like(sizes, fixed))


def _solver(design: Design, tol: float) -> Solver:
    # A lasso selects no more columns than there are rows, so larger sets need not be compiled.
    return Solver(tol=tol, max_working_set=design.largest_support)


@jax.jit
def tune(design: Design, lasso: Lasso, tol: float) -> Tuned:
    """Choose the penalty with the least held-out loss."""

    def solve(design: Design, lane: Array) -> tuple[Array, Array, Array]:
        path = solve_path(
            design.training(lane),
            ElasticNet(),
            lasso.penalties,
            lasso.factors[lane],
            fixed=lasso.fixed[lane],
            solver=_solver(design, tol),
        )
        fold = jnp.minimum(lane, design.n_folds - 1)
        return path.coef, path.status, design.held_out(fold, path.coef)

    coefs, status, held_out = map_lanes(solve, design, design.n_folds + 1)
    choice = choose(held_out[:-1], design.fold_weights, status[:-1], status[-1])
    best = choice.best
    return Tuned(
        coefs[:, best] * design.lanes.scale,
        lasso.penalties[best],
        choice.loss[best],
        choice.status[best],
    )


@jax.jit
def fit_at(design: Design, lasso: Lasso, penalty: ArrayLike, tol: float) -> Tuned:
    """Fit all folds at a given penalty."""
    penalties = jnp.full(1, penalty, lasso.penalties.dtype)
    path = solve_path(
        design.training(design.n_folds),
        ElasticNet(),
        penalties,
        lasso.factors[-1],
        fixed=lasso.fixed[-1],
        solver=_solver(design, tol),
    )
    unknown = jnp.full_like(penalties[0], jnp.nan)
    return Tuned(path.coef * design.lanes.scale[-1], penalties[0], unknown, path.status[0])
