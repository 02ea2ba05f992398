"""The lassos of individual effects: tuned by cross-validation, or at a given penalty."""

from dataclasses import replace
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxite.core.causal.ite.sample import Sample
from jaxite.core.linear.design import Design
from jaxite.core.linear.folded import FoldedGrams
from jaxite.core.linear.tuner import Tuner
from jaxite.core.objectives.penalties import ElasticNet, GroupLasso, Penalty
from jaxite.core.runtime.numerics import epsilon, geometric, safe_divide, safe_sqrt
from jaxite.core.runtime.status import unless_cut_short
from jaxite.core.solver.path import Solver

GRID = 32
# Groups take gradient steps, which are slow to gain the last digits.
GROUP_TOL, TUNED_GROUP_TOL = 1e-6, 1e-4


class Lasso(NamedTuple):
    """A family of fits, with strengths `penalty * factors` on columns of norm one."""

    penalties: Float[Array, " path"]
    factors: Float[Array, " p"]


class Tuned(NamedTuple):
    coefs: Float[Array, "sets p"]
    """The coefficients of the columns as given. The last are of the fit on all folds."""
    penalty: Float[Array, ""]
    cost: Float[Array, ""]
    """The held-out negative log likelihood, up to a constant; infinite if every fit failed."""
    status: Int[Array, ""]


class Lassos(NamedTuple):
    """The lassos on one design: it poses them, and has the tuner solve them."""

    design: Design
    shape: Penalty
    group: Int[Array, " p"]
    size: Float[Array, ""]
    """The weighted number of subjects."""
    rows: Float[Array, ""]
    """And of outcomes."""
    solver: Solver

    @staticmethod
    def of(design: Design, group: np.ndarray, sample: Sample) -> Lassos:
        size, rows = sample.size, jnp.sum(sample.layout.to_rows(sample.weights))
        settings = sample.settings
        numbers = jnp.asarray(np.unique(group, return_inverse=True)[1], jnp.int32)
        if len(np.unique(group)) == len(group):
            # A lasso selects no more columns than there are rows, so larger sets are not compiled.
            solver = replace(settings.solver, max_working_set=design.largest_support)
            return Lassos(design, ElasticNet(), numbers, size, rows, solver)
        loosest = TUNED_GROUP_TOL if settings.penalty is None else GROUP_TOL
        solver = Solver(jnp.maximum(cast(float, settings.solver.tol), loosest))
        lassos = Lassos(design, GroupLasso(numbers), numbers, size, rows, solver)
        # A group's columns share one scale, so that its norm is the same in any basis.
        training_sets = design.training_sets
        sds = safe_divide(1, training_sets.scale)
        scale = jnp.where(training_sets.scale == 0, 0, safe_divide(1, lassos.group_sizes(sds)))
        training_sets = training_sets._replace(scale=scale, norms=training_sets.norms * sds * scale)
        return lassos._replace(design=replace(design, training_sets=training_sets))

    @property
    def members(self) -> Float[Array, " p"]:
        ones = jnp.ones_like(self.design.null)
        if self.shape.separable:
            return ones
        return jax.ops.segment_sum(ones, self.group, len(ones))[self.group]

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

    def plain(self, factors: ArrayLike, count: int = GRID) -> Lasso:
        """Penalise columns in proportion to `factors`."""
        factors = jnp.full_like(self.design.null, factors) * jnp.sqrt(self.members)
        top = Tuner(self.design, self.shape, factors, self.solver).largest_penalty()
        return Lasso(_grid(top, self.depth, count), factors)

    def _tuner(self, lasso: Lasso) -> Tuner:
        return Tuner(self.design, self.shape, lasso.factors, self.solver)

    def _cost(self, deviance: Array) -> Array:
        data, failed = self.design.data, ~jnp.isfinite(deviance)
        deviance = jnp.maximum(jnp.where(failed, 1, deviance), 100 * epsilon(deviance))
        gaussian = isinstance(data, FoldedGrams) or data.family.quadratic
        cost = self.rows / 2 * (jnp.log(deviance) if gaussian else deviance)
        return jnp.where(failed, jnp.inf, cost)

    @jax.jit
    def tune(self, lasso: Lasso) -> Tuned:
        """Choose the penalty with the least held-out loss."""
        choice, paths = self._tuner(lasso).cross_validate_keeping_paths(lasso.penalties)
        costs = self._cost(choice.loss)
        best = jnp.argmin(costs)
        coefs = paths.coef[:, best] * self.design.training_sets.scale
        status = unless_cut_short(choice.status[best], paths.status)
        return Tuned(coefs, lasso.penalties[best], costs[best], status)

    def fit(self, lasso: Lasso, penalty: ArrayLike | None) -> Tuned:
        """Fit at a given penalty, or tune it if that is None."""
        if penalty is None:
            return self.tune(lasso)
        penalties = jnp.full(1, penalty, lasso.penalties.dtype)
        coef, status, *_ = self._tuner(lasso).solve(self.design.n_folds, penalties)
        unknown = jnp.full_like(penalties[0], jnp.nan)
        return Tuned(coef * self.design.training_sets.scale[-1], penalties[0], unknown, status[0])

    def refit(self, fit: Tuned, free: np.ndarray) -> Tuned:
        """Fit the selected and the `free` columns again, with no penalty."""
        dropped = (self.group_sizes(fit.coefs[-1:])[0] == 0) & ~free
        infinite = jnp.full(1, jnp.inf, fit.coefs.dtype)
        again = self.fit(Lasso(infinite, dropped.astype(infinite.dtype)), infinite[0])
        return fit._replace(coefs=again.coefs, status=jnp.maximum(fit.status, again.status))


def _grid(top: Array, ratio: Array, count: int) -> Float[Array, " count"]:
    finite = geometric(jnp.where(top > 0, top, 1), ratio, count - 1)
    return jnp.append(jnp.full_like(top, jnp.inf), finite)
