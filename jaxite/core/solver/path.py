"""The solver's entry: one penalised problem, or a warm-started path of them.

`working_set.py` slides a `window.py` of penalties down the path. Each step minimises a quadratic
`model.py` by `coordinate.py` or `accelerated.py` steps, with `newton.py` steps where those stall.
`problem.py` holds the stopping rule, `implicit.py` the derivative, and `homotopy.py` a shortcut.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float

from jaxite.core.objectives.losses import FunctionLoss, GramLoss, Loss, RowLoss
from jaxite.core.objectives.penalties import Penalty
from jaxite.core.runtime.execution import when
from jaxite.core.runtime.hardware import scalar_loops_are_fast
from jaxite.core.runtime.numerics import floats, safe_divide
from jaxite.core.runtime.probe import is_traced
from jaxite.core.runtime.pytrees import pytree, static
from jaxite.core.runtime.status import Status
from jaxite.core.runtime.threads import stop_if_abandoned
from jaxite.core.solver.homotopy import lasso_path
from jaxite.core.solver.implicit import coef_tangent
from jaxite.core.solver.problem import Problem, Solution, StoppingRule
from jaxite.core.solver.separation import may_separate, separates
from jaxite.core.solver.window import Window
from jaxite.core.solver.working_set import Progress, WorkingSet, advance, working_set_sizes

Inner = Literal["auto", "coordinate", "gradient"]

MAX_STEPS = 200
PATH_TOL = 1e-4
SINGLE_TOL = 1e-11
# One product serves eight vectors at little more than the cost of one.
WINDOW = 8
# A step holds a dozen vectors for each entry of the window, which beyond this rival the data.
MOST_FOR_FULL_WINDOW = 2**18
LEAD_IN = 8


@pytree
class Solver:
    """The solver's settings.

    Attributes:
        tol: Bounds the optimality residual, relative to the largest useful lasso penalty. It
            tightens for penalties below 1% of that, and stops at the dtype's rounding error.
            The default is 1e-4 for a path and 1e-11 for one penalty. It may be one per penalty.
        max_steps: The most outer steps that one penalty may take.
        max_working_set: The most coefficients to work on at once. Under `jit` every size up to
            this is compiled, so a bound saves compile time. Outgrowing it is flagged.
        inner: `"coordinate"` or `"gradient"` steps. `"auto"` takes the first for a separable
            penalty on a CPU.
        homotopy: On a CPU, try the exact path of a lasso first, where the loss is a Gram matrix.
            `"only"` compiles nothing else for that case, and flags any rest as `CUT_SHORT`.

    Example:
        >>> from jaxite import core
        >>> X = jnp.array([[-1.0], [1.0], [-1.0], [1.0]])
        >>> y = 2 * X[:, 0]
        >>> loss, scales = core.make_design(X, y).training(1), jnp.array([2.0, 1.0])
        >>> solve_path(loss, core.ElasticNet(), scales, solver=Solver(tol=1e-6)).status.tolist()
        [0, 0]
    """

    tol: ArrayLike | None = None
    max_steps: ArrayLike = MAX_STEPS
    max_working_set: int | None = static(default=None)
    inner: Inner = static(default="auto")
    homotopy: bool | Literal["only"] = static(default=False)


class _Plan(NamedTuple):
    homotopy: bool
    sizes: tuple[int, ...]
    """Of the working sets. There are none where the exact path must do."""
    by_coordinates: bool
    width: int
    lead_in: int


def _plan(loss: Loss, penalty: Penalty, solver: Solver, length: int) -> _Plan:
    if solver.inner not in ("auto", "coordinate", "gradient"):
        raise ValueError(f"inner must be 'auto', 'coordinate' or 'gradient', not {solver.inner!r}.")
    if solver.inner == "coordinate" and not penalty.separable:
        raise ValueError("Coordinate steps need a separable penalty; use inner='gradient'.")
    sizes = (len(loss.norms),)
    if penalty.divisible:
        sizes = tuple(working_set_sizes(loss, solver.max_working_set))
    automatic = solver.inner == "auto" and penalty.separable and scalar_loops_are_fast()
    width = WINDOW if length >= 2 * WINDOW else 1
    if len(loss.norms) > MOST_FOR_FULL_WINDOW:
        width = min(width, WINDOW // 4)
    lead_in = LEAD_IN if len(sizes) > 1 and width == 1 else 0
    homotopy = bool(solver.homotopy) and isinstance(loss, GramLoss) and scalar_loops_are_fast()
    sizes = () if homotopy and solver.homotopy == "only" else sizes
    return _Plan(homotopy, sizes, automatic or solver.inner == "coordinate", width, lead_in)


@partial(jax.jit, static_argnames="plan")
def _begin(
    problem: Problem, start: Array, solver: Solver, plan: _Plan
) -> tuple[Array, StoppingRule, Progress]:
    value, gradient = problem.loss.evaluate(start[None])
    scales = problem.scales
    usual_tol = SINGLE_TOL if len(scales) == 1 else PATH_TOL
    tol = jnp.full_like(scales, usual_tol if solver.tol is None else solver.tol)
    if plan.lead_in:
        # A jump straight to a small penalty would pass through a huge support.
        entry = problem.penalty.entry_strength(gradient[0])
        top = jnp.maximum(jnp.max(safe_divide(entry, problem.factors)), scales[0])
        share = jnp.linspace(0, 1, plan.lead_in + 2, dtype=scales.dtype)[1:-1]
        lead = top ** (1 - share) * jnp.maximum(scales[0], 1e-4 * top) ** share
        scales = jnp.concatenate([lead, scales])
        tol = jnp.concatenate([jnp.full_like(lead, 10 * PATH_TOL), tol])
    rule = StoppingRule.of(problem, gradient[0], tol, jnp.asarray(solver.max_steps))
    spare = len(scales) + plan.width
    coefs = jnp.zeros((spare, len(start)), start.dtype)
    status, steps = jnp.zeros((2, spare), jnp.int32)
    unsolved = Solution(coefs, status, steps, residual=jnp.full(spare, jnp.inf, start.dtype))
    window = Window.at(start, gradient[0], value[0], plan.width)
    return scales, rule, Progress(jnp.int32(0), window, jnp.zeros(plan.width, jnp.int32), unsolved)


@jax.jit
def _take_shortcut(problem: Problem, rule: StoppingRule, progress: Progress) -> Progress:
    """Accept the exact path as far as it meets the stopping rule."""
    assert isinstance(problem.loss, GramLoss)
    coefs = lasso_path(problem.loss, problem.scales, problem.factors, problem.fixed)
    values, gradients = problem.loss.evaluate(coefs)
    entries, strengths = jnp.arange(len(coefs)), problem.strengths(problem.scales)
    residuals = jax.vmap(problem.penalty.residual)(coefs, gradients, strengths)
    solved = jnp.all(residuals <= rule.limits(entries, coefs, strengths), axis=1)
    head = jnp.min(jnp.where(solved, len(coefs), entries)).astype(jnp.int32)
    solution, last = progress.solution, jnp.maximum(head - 1, 0)
    coef = solution.coef.at[: len(coefs)].set(coefs)
    residual = solution.residual.at[: len(coefs)].set(jnp.max(residuals, axis=1))
    solution = solution._replace(coef=coef, residual=residual)
    window = Window.at(coefs[last], gradients[last], values[last], len(progress.ages))
    window = jax.tree.map(partial(jnp.where, head > 0), window, progress.window)
    return Progress(head, window, progress.ages, solution)


def _flag(problem: Problem, solution: Solution, free: Array, fault: Array) -> Solution:
    """Give the fault of the path's `free` coefficients to every entry that leaves them free."""
    tuned_is_free = jnp.any(free & (problem.factors > 0))
    affected = ~tuned_is_free | (problem.scales <= problem.scales[-1])
    status = jnp.maximum(solution.status, jnp.where(affected, fault, Status.CONVERGED))
    return solution._replace(status=status.astype(jnp.int32))


@partial(jax.jit, static_argnames="plan")
def _finish(
    problem: Problem, rule: StoppingRule, progress: Progress, plan: _Plan
) -> tuple[Solution, Array, Array]:
    """Trim the path; also return its free coefficients, and whether they may separate."""
    loss, wanted = problem.loss, slice(plan.lead_in, plan.lead_in + len(problem.scales))
    solution = Solution(*(part[wanted] for part in progress.solution))
    reached = jnp.arange(wanted.start, wanted.stop) < progress.head
    unreached = Status.WORKING_SET_FULL if plan.sizes else Status.CUT_SHORT
    status = jnp.where(reached, solution.status, unreached)
    valid = (problem.scales >= 0) & jnp.all((problem.factors >= 0) & (problem.fixed >= 0))
    solution = solution._replace(status=jnp.where(valid, status, Status.NOT_FINITE))

    # A path descends, so what is free anywhere is free at its end.
    last, strength = solution.coef[-1], problem.strengths(problem.scales[-1:])[0]
    free = (strength <= rule.rounding(last[None])[0]) & (rule.norms > 0)
    fault = jnp.where(jnp.sum(free) > loss.rows, Status.UNDETERMINED, Status.CONVERGED)
    suspect = jnp.asarray(False)
    if isinstance(loss, RowLoss) and not loss.quadratic:
        suspect = may_separate(loss, last, free)
    return _flag(problem, solution, free, fault), free, suspect


@jax.jit
def _flag_separation(problem: Problem, solution: Solution, free: Array) -> Array:
    assert isinstance(problem.loss, RowLoss)
    separated = separates(problem.loss, solution.coef[-1], free)
    return _flag(problem, solution, free, separated * Status.SEPARATED).status


def _iterate(plan: _Plan, problem: Problem, start: Array, solver: Solver) -> Solution:
    scales, rule, progress = _begin(problem, start, solver, plan)
    if plan.homotopy:
        progress = _take_shortcut(problem, rule, progress)
    for size in plan.sizes:
        stop_if_abandoned()
        room = 1 if size == plan.sizes[-1] else size // 8
        working_set = WorkingSet(size, room, plan.by_coordinates)
        progress = advance(replace(problem, scales=scales), rule, progress, working_set)
        # Outside a transform, sizes that are never needed are never compiled.
        if size < plan.sizes[-1] and not is_traced(progress) and int(progress.head) >= len(scales):
            break
    solution, free, suspect = _finish(problem, rule, progress, plan)
    if problem.loss.quadratic or not isinstance(problem.loss, RowLoss):
        return solution
    status = when(suspect, lambda: _flag_separation(problem, solution, free), solution.status)
    return solution._replace(status=status)


_solve = jax.custom_jvp(_iterate, nondiff_argnums=(0,))


@_solve.defjvp
def _solve_jvp(plan: _Plan, primals: tuple, tangents: tuple) -> tuple[Solution, Solution]:
    solution = _solve(plan, *primals)
    none = np.zeros(solution.status.shape, jax.dtypes.float0)
    coef = coef_tangent(primals[0], tangents[0], solution)
    return solution, Solution(coef, none, none, jnp.zeros_like(solution.residual))  # pyright: ignore[reportArgumentType]


@jax.jit
def _pose(
    like: Array, penalty: Penalty, scales: Any, factors: Any, fixed: Any, start: Array | None
) -> tuple[Array, Penalty, Array, Array, Array]:
    """Give every input the loss's dtype. The loss stays outside, as `jit` would copy it."""

    def cast(values: Any) -> Array:
        floating = jnp.issubdtype(values.dtype, jnp.floating)
        return values.astype(like.dtype) if floating else values

    penalty = jax.tree.map(cast, penalty)
    factors, fixed = (penalty.block_max(jnp.full_like(like, part)) for part in (factors, fixed))
    start = jnp.zeros_like(like) if start is None else cast(start)
    return start, penalty, jnp.asarray(scales, like.dtype), factors, fixed


def solve_path(
    loss: Loss | Callable[[Array], Array],
    penalty: Penalty,
    scales: Float[ArrayLike, " path"],
    factors: Float[ArrayLike, "*p"] = 1.0,
    *,
    fixed: Float[ArrayLike, "*p"] = 0.0,
    start: Float[Array, " p"] | None = None,
    solver: Solver = Solver(),
) -> Solution:
    """Minimise `loss(coef) + penalty.value(coef, fixed + scale * factors)` for each scale.

    Args:
        loss: A `GramLoss` or a `RowLoss`, as from `Design.training`; or, if `start` is given, any
            smooth convex function of the coefficients.
        penalty: A `Penalty`.
        scales: They must not increase.
        factors, fixed: A number, or one per coefficient. Infinity holds a coefficient at zero.
        start: The fit at an infinite scale, zero by default. The gradient there sets the unit of
            the tolerance.
        solver: The `Solver`'s settings.

    Returns:
        A `Solution` with an entry for each scale. It is differentiable in the loss, the penalty
        and the strengths, and the derivative of a failed entry is NaN.

    Example:
        >>> from jaxite import core
        >>> X = jnp.array([[-1.0], [1.0], [-1.0], [1.0]])
        >>> y = 2 * X[:, 0]
        >>> loss = core.make_design(X, y).training(1)
        >>> solve_path(loss, core.ElasticNet(), jnp.array([2.0, 1.0])).coef[:, 1].tolist()
        [0.0, 1.0]
    """
    if not isinstance(loss, Loss):
        if start is None:
            raise ValueError("A loss that is a function needs start=, such as jnp.zeros(p).")
        loss = FunctionLoss.of(loss, jnp.asarray(start, floats(start)))
    origin, *posed = _pose(loss.norms, penalty, scales, factors, fixed, start)
    problem = Problem(loss, *posed)
    solve = _solve if is_traced((problem, origin, solver)) else _iterate
    return solve(_plan(loss, penalty, solver, len(problem.scales)), problem, origin, solver)
