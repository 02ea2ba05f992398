"""A design with its penalty: what regression procedures solve, tune and report."""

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
from jaxite.core.linear.selection import Choice, choose
from jaxite.core.objectives.penalties import Penalty
from jaxite.core.runtime.execution import map_folds
from jaxite.core.runtime.numerics import geometric, pytree, safe_divide
from jaxite.core.solver.path import Solver, solve_path
from jaxite.core.solver.problem import Solution


class Path(NamedTuple):
    """A fit for each penalty, in the units of the data."""

    penalties: Float[Array, " path"]
    coef: Float[Array, "path p"]
    intercept: Float[Array, " path"]
    status: Int[Array, " path"]
    steps: Int[Array, " path"]
    residual: Float[Array, " path"]


@pytree
class Tuner:
    design: Design
    penalty: Penalty
    factors: Float[Array, "*sets p"]
    """For every column of the design, the intercept's too; the same in all lanes, or by lane."""
    start: Float[Array, " p"]
    """The columns' own coefficients at an infinite penalty."""
    solver: Solver

    @property
    def all_rows(self) -> np.int32:
        """The lane of all rows, typed like a fold's so that both share compiled code."""
        return np.int32(self.design.n_folds)

    @jax.jit
    def _in_lane(self, fold: ArrayLike) -> tuple[Array, Array]:
        factors = self.factors if self.factors.ndim == 1 else self.factors[fold]
        return factors, safe_divide(self.start, self.design.training_set(fold).scale)

    def solve(self, fold: ArrayLike, penalties: ArrayLike) -> Solution:
        loss, (factors, start) = self.design.training(fold), self._in_lane(fold)
        return solve_path(loss, self.penalty, penalties, factors, start=start, solver=self.solver)

    def with_free_terms_fitted(self, length: int = 1) -> tuple["Tuner", Array]:
        """Start from the fit of the unpenalised terms; also return that fit's status.

        A caller that solves paths of some `length` can give it, to share their compiled code.
        """
        null = self.solve(self.all_rows, np.full(length, np.inf, self.start.dtype))
        start, status = _last_entry(self.design, null)
        return replace(self, start=start), status

    @partial(jax.jit, static_argnames="count")
    def grid(self, count: int, min_ratio: ArrayLike) -> Float[Array, " count"]:
        """Descend on the log scale from the smallest penalty that selects nothing."""
        factors, start = self._in_lane(self.all_rows)
        _, gradient = self.design.training(self.all_rows).evaluate(start[None])
        pull = self.penalty.entry_strength(gradient[0])
        top = jnp.max(safe_divide(pull, jnp.where(jnp.isinf(factors), 0, factors)))
        return geometric(top, min_ratio, count)

    def cross_validate(self, penalties: Array, status: ArrayLike = 0) -> Choice:
        """Choose by held-out loss. `status` is that of the fits on all rows."""
        held_out, statuses = map_folds(_held_out, (self, penalties), self.design.n_folds)
        return choose(held_out, self.design.fold_weights, statuses, status)

    @jax.jit
    def in_data_units(self, penalties: Array, solution: Solution) -> Path:
        coef, intercept = self.design.in_data_units(solution.coef)
        return Path(penalties, coef, intercept, solution.status, solution.steps, solution.residual)


@jax.jit
def _last_entry(design: Design, solution: Solution) -> tuple[Array, Array]:
    return solution.coef[-1] * design.training_sets.scale[-1], solution.status[-1]


def _held_out(shared: tuple[Tuner, Array], fold: Array) -> tuple[Array, Array]:
    model, penalties = shared
    solution = model.solve(fold, penalties)
    return model.design.held_out(fold, solution.coef), solution.status
