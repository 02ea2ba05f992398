"""The lasso of every stage: cross-validated or not, with each lane's own penalty weights."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxite.core.causal.ite.sample import Sample
from jaxite.core.linear.design import Design
from jaxite.core.linear.folded import FoldedGrams
from jaxite.core.linear.selection import choose
from jaxite.core.objectives.penalties import ElasticNet, GroupLasso, Penalty
from jaxite.core.runtime.execution import map_folds
from jaxite.core.runtime.numerics import epsilon, geometric, safe_divide, safe_sqrt
from jaxite.core.runtime.status import Status
from jaxite.core.solver.path import Solver, solve_path
from jaxite.core.solver.problem import strengths_at

GRID = 32
# Blocks take gradient steps, which are slow to gain the last digits.
BLOCK_TOL, TUNED_BLOCK_TOL = 1e-6, 1e-4


class Lasso(NamedTuple):
    """A family of fits, with strengths `fixed + penalty * factors` on columns of norm one."""

    penalties: Float[Array, " path"]
    factors: Float[Array, "sets p"]
    fixed: Float[Array, "sets p"]
    entry_margin: ArrayLike = 0.0
    """What selecting anything at all must gain in held-out log likelihood."""
    term_margin: ArrayLike = 0.0
    """The same for each column selected."""

    def strengths(self, penalty: Array) -> Float[Array, "sets p"]:
        return strengths_at(penalty, self.factors, self.fixed)


class Tuned(NamedTuple):
    coefs: Float[Array, "sets p"]
    """The coefficients of the columns as given. The last lane is the fit on all folds."""
    penalty: Float[Array, ""]
    cost: Float[Array, ""]
    """The held-out negative log likelihood, up to a constant; infinite if every fit failed."""
    status: Int[Array, ""]


class Task(NamedTuple):
    """A design and the shape of its penalty."""

    design: Design
    shape: Penalty
    group: Int[Array, " p"]
    size: Float[Array, ""]
    """The weighted number of subjects."""
    rows: Float[Array, ""]
    """And of outcomes."""
    solver: Solver

    @staticmethod
    def of(design: Design, group: np.ndarray, sample: Sample) -> "Task":
        size, rows = sample.size, jnp.sum(sample.layout.to_rows(sample.weights))
        settings, numbers = sample.settings, np.unique(group, return_inverse=True)[1]
        numbers = jnp.asarray(numbers, jnp.int32)
        if len(np.unique(group)) == len(group):
            # A lasso selects no more columns than there are rows, so larger sets are not compiled.
            solver = Solver(
                settings.tol, max_working_set=design.largest_support, homotopy=settings.homotopy
            )
            return Task(design, ElasticNet(), numbers, size, rows, solver)
        solver = Solver(
            jnp.maximum(settings.tol, TUNED_BLOCK_TOL if settings.penalty is None else BLOCK_TOL)
        )
        task = Task(design, GroupLasso(numbers), numbers, size, rows, solver)
        # A group's columns share one scale, so that its norm is the same in any basis.
        training_sets = design.training_sets
        spreads = safe_divide(1, training_sets.scale)
        scale = jnp.where(training_sets.scale == 0, 0, safe_divide(1, task.group_sizes(spreads)))
        training_sets = training_sets._replace(
            scale=scale, norms=training_sets.norms * spreads * scale
        )
        return task._replace(design=replace(design, training_sets=training_sets))

    @property
    def members(self) -> Float[Array, " p"]:
        ones = jnp.ones_like(self.design.null)
        return (
            ones
            if self.shape.separable
            else jax.ops.segment_sum(ones, self.group, len(ones))[self.group]
        )

    def group_sizes(self, values: Float[Array, "sets p"]) -> Float[Array, "sets p"]:
        """Replace each value by its group's root mean square."""
        if self.shape.separable:
            return jnp.abs(values)
        sums = jax.ops.segment_sum(jnp.square(values).T, self.group, len(self.group))
        return safe_sqrt(sums[self.group].T / self.members)

    @property
    def depth(self) -> Array:
        """Where a plain lasso's grid ends, relative to its start.

        Small penalties are slow and useless with about as many terms as subjects. With many more
        subjects they are cheap, and needed where one term dwarfs the rest.
        """
        terms = jnp.sum(self.design.training_sets.scale[-1] != 0).astype(self.size.dtype)
        return jnp.maximum(0.3 / self.size * jnp.minimum(2 * terms / self.size, 1) ** 2, 1e-6)

    def plain(self, factors: ArrayLike, fixed: ArrayLike = 0.0, count: int = GRID) -> Lasso:
        """Penalise columns in proportion to `factors`."""
        like = self.design.training_sets.scale
        factors = jnp.full_like(like, factors) * jnp.sqrt(self.members)
        _, gradient = self.design.training(self.design.n_folds).evaluate(jnp.zeros_like(like[:1]))
        top = jnp.max(safe_divide(self.shape.entry_strength(gradient[0]), factors[-1]))
        return Lasso(_grid(top, self.depth, count), factors, jnp.full_like(like, fixed))

    def adaptive(self, pilot: Tuned, tuned: np.ndarray, fixed: ArrayLike = 0.0) -> Lasso:
        """Penalise each `tuned` column by one over its pilot coefficient squared.

        Each lane uses its own pilot, or the held-out loss would reward the pilot's overfitting.
        """
        sizes = self.group_sizes(safe_divide(pilot.coefs, self.design.training_sets.scale))
        factors = jnp.where(sizes > 0, safe_divide(jnp.sqrt(self.members), sizes**2), jnp.inf)
        top = 2 * jnp.max(jnp.where(tuned, sizes[-1], 0)) ** 3
        grid = _grid(top, (3 * self.depth) ** 3, GRID)
        return Lasso(grid, jnp.where(tuned, factors, 0), jnp.full_like(sizes, fixed))

    def _solve(self, lasso: Lasso, fold: ArrayLike) -> tuple[Array, Array]:
        path = solve_path(
            self.design.training(fold),
            self.shape,
            lasso.penalties,
            lasso.factors[fold],
            fixed=lasso.fixed[fold],
            solver=self.solver,
        )
        return path.coef, path.status

    def _cost(self, deviance: Array) -> Array:
        data, failed = self.design.data, ~jnp.isfinite(deviance)
        deviance = jnp.maximum(jnp.where(failed, 1, deviance), 100 * epsilon(deviance))
        gaussian = isinstance(data, FoldedGrams) or data.family.quadratic
        return jnp.where(
            failed, jnp.inf, self.rows / 2 * (jnp.log(deviance) if gaussian else deviance)
        )

    def rescore(self, fit: Tuned) -> Tuned:
        """Judge the fits of another design of the same columns by this one's held-out loss."""
        design = self.design
        coefs = safe_divide(fit.coefs, design.training_sets.scale)[:, None]
        losses = lax.map(
            lambda fold: design.held_out(fold, coefs[fold]), jnp.arange(design.n_folds)
        )
        return fit._replace(cost=self._cost(2 * jnp.sum(losses)))

    @jax.jit
    def tune(self, lasso: Lasso) -> Tuned:
        """Choose the penalty with the least held-out loss."""
        design = self.design

        def solve(task: Task, fold: Array) -> tuple[Array, Array, Array]:
            coef, status = task._solve(lasso, fold)
            return coef, status, task.design.held_out(jnp.minimum(fold, design.n_folds - 1), coef)

        coefs, status, held_out = map_folds(solve, self, design.n_folds + 1)
        choice = choose(held_out[:-1], design.fold_weights, status[:-1], status[-1])
        selected = jnp.sum((coefs[-1] != 0) & (lasso.factors[-1] > 0), axis=1)
        costs = self._cost(choice.loss)
        best = jnp.argmin(
            costs + lasso.entry_margin * (selected > 0) + lasso.term_margin * selected
        )
        coefs = coefs[:, best] * design.training_sets.scale
        return Tuned(
            coefs, lasso.penalties[best], costs[best], self.overall(choice.status[best], status)
        )

    def overall(self, status: Array, others: Array) -> Array:
        """A choice among paths that were cut short may not be the choice among whole ones."""
        cut = (self.solver.homotopy == "only") & jnp.any(others == Status.WORKING_SET_FULL)
        return jnp.where(cut, Status.WORKING_SET_FULL, status).astype(jnp.int32)

    def fit(self, lasso: Lasso, penalty: ArrayLike | None) -> Tuned:
        """Fit at a given penalty, or tune it if that is None."""
        if penalty is None:
            return self.tune(lasso)
        penalties = jnp.full(1, penalty, lasso.penalties.dtype)
        coef, status = self._solve(lasso._replace(penalties=penalties), self.design.n_folds)
        unknown = jnp.full_like(penalties[0], jnp.nan)
        return Tuned(coef * self.design.training_sets.scale[-1], penalties[0], unknown, status[0])


def _grid(top: Array, ratio: Array, count: int) -> Float[Array, " count"]:
    return jnp.append(
        jnp.full_like(top, jnp.inf), geometric(jnp.where(top > 0, top, 1), ratio, count - 1)
    )
