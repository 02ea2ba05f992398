"""The one tuner: a design with its penalty, solved along a grid and cross-validated."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxite.core.linear.design import Design
from jaxite.core.objectives.penalties import Penalty
from jaxite.core.runtime.execution import map_folds
from jaxite.core.runtime.numerics import dot, geometric, namespace, safe_divide, safe_sqrt
from jaxite.core.runtime.pytrees import pytree
from jaxite.core.runtime.status import Status
from jaxite.core.solver.path import Solver, solve_path
from jaxite.core.solver.problem import Solution


class Path(NamedTuple):
    """What `elastic_net_path` returns. Every part has a leading entry for each penalty.

    Attributes:
        penalties: From the largest down.
        coef, intercept: In the units of the data.
        status, steps, residual: As for `Solution`.

    Example:
        >>> from jaxite import core
        >>> X = jnp.array([[-1.0], [1.0], [-1.0], [1.0]])
        >>> y = 2 * X[:, 0]
        >>> path = core.elastic_net_path(X, y, jnp.array([2.0, 1.0]))
        >>> path.coef.shape, path.status.tolist()
        ((2, 1), [0, 0])
    """

    penalties: Float[Array, " path"]
    coef: Float[Array, "path p"]
    intercept: Float[Array, " path"]
    status: Int[Array, " path"]
    steps: Int[Array, " path"]
    residual: Float[Array, " path"]


class Choice(NamedTuple):
    loss: Float[Array, " path"]
    """The mean held-out deviance, twice the loss; infinite where a fit failed."""
    stderr: Float[Array, " path"]
    """Its standard error, from the scatter between folds."""
    status: Int[Array, " path"]
    """The worst status among the folds and the fit on all rows."""
    best: Int[Array, ""]


def within_one_stderr(loss: Array, stderr: Array, penalties: Array) -> Array:
    """Find the largest penalty whose loss is within a standard error of the least."""
    xp = namespace(loss)
    best = xp.argmin(loss, axis=-1, keepdims=True)
    close = loss <= xp.take_along_axis(loss + stderr, best, -1)
    return xp.argmax(xp.where(close, penalties, -1), axis=-1)


@jax.jit
def choose(
    held_out: Float[Array, "folds path"],
    fold_weights: Float[Array, " folds"],
    fold_status: Int[Array, "folds path"],
    full_status: Int[ArrayLike, "*path"],
) -> Choice:
    """Pick the least held-out loss among the penalties whose every fit converged.

    `held_out` holds weighted sums, and `fold_weights` adds to one. Empty folds are ignored.
    """
    used = (fold_weights != 0)[:, None]
    status = jnp.maximum(jnp.max(jnp.where(used, fold_status, 0), axis=0), full_status)
    status = jnp.where(jnp.sum(used) < 2, jnp.maximum(status, Status.UNDETERMINED), status)
    deviances = 2 * safe_divide(jnp.where(used, held_out, 0), fold_weights[:, None])
    mean = dot(fold_weights, deviances)
    scatter = dot(fold_weights, jnp.square(deviances - mean))
    stderr = safe_sqrt(safe_divide(scatter, jnp.sum(used) - 1))
    loss = jnp.where((status == Status.CONVERGED) & jnp.isfinite(mean), mean, jnp.inf)
    return Choice(loss, stderr, status, jnp.argmin(loss))


@pytree
class Tuner:
    """The fits at the strengths `penalty * factors`, on each training set."""

    design: Design
    penalty: Penalty
    factors: Float[Array, "*sets p"]
    """For every column of the design, the intercept's too; for all training sets, or for each."""
    solver: Solver
    start: Float[Array, " p"] | None = None
    """The columns' own coefficients at an infinite penalty; zero by default."""

    @property
    def all_rows(self) -> np.int32:
        """Their training set's number, typed like a fold's so that both share compiled code."""
        return np.int32(self.design.n_folds)

    @jax.jit
    def without(self, fold: ArrayLike) -> tuple[Array, Array]:
        """Return the factors and the start of the training set that leaves out this fold."""
        scale = self.design.training_set(fold).scale
        start = jnp.zeros_like(scale) if self.start is None else safe_divide(self.start, scale)
        return self.factors[fold] if np.ndim(self.factors) == 2 else self.factors, start

    def solve(self, fold: ArrayLike, penalties: ArrayLike) -> Solution:
        """Solve the path on the training set that leaves out this fold."""
        loss, (factors, start) = self.design.training(fold), self.without(fold)
        return solve_path(loss, self.penalty, penalties, factors, start=start, solver=self.solver)

    def path(self, penalties: Array) -> Path:
        """Solve the path on all rows."""
        return path_in_data_units(self.design, penalties, self.solve(self.all_rows, penalties))

    def with_tol(self, tol: ArrayLike) -> Tuner:
        return replace(self, solver=replace(self.solver, tol=tol))

    def with_free_terms_fitted(self, length: int = 1) -> tuple["Tuner", Array]:
        """Start from the fit of the unpenalised terms; also return that fit's status.

        A caller that solves paths of some `length` can give it, to share their compiled code.
        """
        null = self.solve(self.all_rows, np.full(length, np.inf, self.factors.dtype))
        start, status = _last_entry(self.design, null)
        return replace(self, start=start), status

    def largest_penalty(self) -> Float[Array, ""]:
        """Return the smallest penalty that selects nothing."""
        factors, start = self.without(self.all_rows)
        _, gradient = self.design.training(self.all_rows).evaluate(start[None])
        entry = self.penalty.entry_strength(gradient[0])
        return jnp.max(safe_divide(entry, jnp.where(jnp.isinf(factors), 0, factors)))

    @partial(jax.jit, static_argnames="count")
    def grid(self, count: int, min_ratio: ArrayLike) -> Float[Array, " count"]:
        return geometric(self.largest_penalty(), min_ratio, count)

    def cross_validate(self, penalties: Array, status: ArrayLike = 0) -> Choice:
        """Choose by held-out loss. `status` is that of the fits on all rows."""
        held_out, statuses = map_folds(_held_out, (self, penalties), self.design.n_folds)
        return choose(held_out, self.design.fold_weights, statuses, status)

    def cross_validate_keeping_paths(self, penalties: Array) -> tuple[Choice, Solution]:
        """Also return each training set's path. That of all rows is last, from the same loop."""
        held_out, paths = map_folds(_scored, (self, penalties), self.design.n_folds + 1)
        status = paths.status
        return choose(held_out[:-1], self.design.fold_weights, status[:-1], status[-1]), paths


@jax.jit
def path_in_data_units(design: Design, penalties: Array, solution: Solution) -> Path:
    coef, intercept = design.in_data_units(solution.coef)
    return Path(penalties, coef, intercept, solution.status, solution.steps, solution.residual)


@jax.jit
def _last_entry(design: Design, solution: Solution) -> tuple[Array, Array]:
    return solution.coef[-1] * design.training_sets.scale[-1], solution.status[-1]


def _scored(shared: tuple[Tuner, Array], fold: Array) -> tuple[Array, Solution]:
    tuner, penalties = shared
    solution = tuner.solve(fold, penalties)
    return tuner.design.held_out(fold, solution.coef), solution


def _held_out(shared: tuple[Tuner, Array], fold: Array) -> tuple[Array, Array]:
    loss, solution = _scored(shared, fold)
    return loss, solution.status
