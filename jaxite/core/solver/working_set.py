"""The outer loop: slide a window down the path, solving it on a working set of fixed size."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxite.core.objectives.losses import Loss, RowLoss
from jaxite.core.runtime.hardware import unbatched
from jaxite.core.runtime.probe import is_traced
from jaxite.core.runtime.status import Status
from jaxite.core.solver.model import Hessian, hessian_of
from jaxite.core.solver.problem import Problem, Solution, StoppingRule
from jaxite.core.solver.window import Goal, Window, proximal_newton_step

# Up to this many coefficients, choosing among them costs more than it saves.
MOST_WITHOUT_SETS = 256
NEWTON_STEPS_PER_SET = 6
# After this many steps on one penalty the Hessian is formed anew, and then at every step.
STALE_STEPS = 3
STRUGGLING_STEPS = 5


class WorkingSet(NamedTuple):
    """One compiled form of the loop."""

    size: int
    room: int
    """It hands over to the next size when fewer places than this are left for new coefficients."""
    by_coordinates: bool


class Progress(NamedTuple):
    head: Array
    """How many entries of the path are finished."""
    window: Window
    ages: Array
    solution: Solution
    """The path so far, with a window's worth of spare entries at its end."""


def working_set_sizes(loss: Loss, largest: int | None) -> list[int]:
    """Return the sizes to try in turn. Each costs a compilation, so they are far apart."""
    if not isinstance(loss, RowLoss):
        return [len(loss.norms)]
    n_coef, n_rows = loss.columns.shape
    largest = min(largest or n_coef, n_coef)
    if largest <= MOST_WITHOUT_SETS:
        return [largest]
    # A lasso selects at most as many features as there are rows, so one size sits just above that.
    size = min(32 * -(-5 * n_rows // 128), largest)
    while size >= MOST_WITHOUT_SETS:
        size = 32 * -(-size // 96)
    size = max(size, 64)
    sizes = []
    while size < 0.75 * largest:
        sizes.append(size)
        size *= 3
    return [*sizes, largest]


def _in_use(problem: Problem, window: Window, strengths: Array) -> Array:
    used = jnp.any((window.coef != 0) | (window.forecast()[0] != 0) | (strengths == 0), axis=0)
    return problem.penalty.block_max(used.astype(jnp.int32)) > 0


class _Targets(NamedTuple):
    """What one outer step must solve the window to."""

    strengths: Array
    limits: Array
    struggling: Array
    """Whether the first entry has taken so many steps that it needs a Hessian of its own."""

    def hessian(self, loss: Loss, window: Window) -> Hessian:
        width = len(window.value)
        point = window.forecast()[0][jnp.where(self.struggling, 0, width // 2)]
        return hessian_of(loss, point, ~self.struggling if width > 1 else None)


def _step_on_working_set(
    problem: Problem, window: Window, targets: _Targets, working_set: WorkingSet
) -> Window:
    """Solve on the coefficients in use and those nearest to entering; update every gradient."""
    assert isinstance(problem.loss, RowLoss)
    entry = jax.vmap(problem.penalty.entry_strength)(window.forecast()[1]) / targets.strengths
    in_use = _in_use(problem, window, targets.strengths)
    priority = jnp.where(in_use, jnp.inf, jnp.max(entry, axis=0))
    _, index = lax.top_k(priority.astype(jnp.float32), working_set.size)  # Only float32's is fast.

    loss, penalty = problem.loss.take(index), problem.penalty.take(index)
    goal = Goal(penalty, targets.strengths[:, index], targets.limits[:, index])
    part = window.take(index).with_new_hessian()
    hessian = targets.hessian(loss, part)

    def step(part: Window) -> Window:
        return proximal_newton_step(part, loss, hessian, goal, working_set.by_coordinates)

    if loss.quadratic:
        part = step(part)
    else:
        _, part = lax.while_loop(
            lambda state: (state[0] < NEWTON_STEPS_PER_SET) & ~state[1].meets(goal).all(),
            lambda state: (state[0] + 1, step(state[1])),
            (0, part),
        )
    coef = jnp.zeros_like(window.coef).at[:, index].set(part.coef, unique_indices=True)
    gradient = problem.loss.gradients_at(loss.predictors(part.coef))
    return part._replace(coef=coef, gradient=gradient, trend=window.trend)


def _entries(problem: Problem, progress: Progress) -> Array:
    offsets = jnp.arange(len(progress.ages), dtype=jnp.int32)
    return jnp.minimum(progress.head + offsets, len(problem.scales) - 1)


def _targets(problem: Problem, rule: StoppingRule, progress: Progress) -> _Targets:
    entries = _entries(problem, progress)
    strengths = problem.strengths(problem.scales[entries])
    limits = rule.limits(entries, progress.window.coef, strengths)
    return _Targets(strengths, limits, progress.ages[0] >= STRUGGLING_STEPS)


def _record_and_slide(
    problem: Problem, rule: StoppingRule, progress: Progress, window: Window, targets: _Targets
) -> Progress:
    """Store the window in the path, then move past its leading finished entries."""
    width, ages = len(window.value), progress.ages + 1
    residuals = jax.vmap(problem.penalty.residual)(window.coef, window.gradient, targets.strengths)
    solved = jnp.all(residuals <= targets.limits, axis=1)
    residual = jnp.max(residuals, axis=1)
    failure = jnp.where(jnp.isfinite(residual), Status.STEP_LIMIT, Status.NOT_FINITE)
    status = jnp.where(solved, Status.CONVERGED, failure).astype(jnp.int32)

    def store(path: Array, part: Array) -> Array:
        return lax.dynamic_update_slice_in_dim(path, part, progress.head, 0)

    solution = jax.tree.map(store, progress.solution, Solution(window.coef, status, ages, residual))
    finished = (status != Status.STEP_LIMIT) | (ages >= rule.max_steps)
    shift = jnp.min(jnp.where(finished, width, jnp.arange(width))).astype(jnp.int32)
    ages = lax.dynamic_slice_in_dim(jnp.pad(ages, (0, width)), shift, width)
    moved = Progress(progress.head + shift, window, ages, solution)
    old, new = (problem.scales[_entries(problem, place)] for place in (progress, moved))
    return moved._replace(window=window.slide(shift, old, new))


def _advance_by_sets(
    problem: Problem, rule: StoppingRule, start: Progress, working_set: WorkingSet
) -> Progress:
    def has_room(progress: Progress) -> Array:
        strengths = problem.strengths(problem.scales[_entries(problem, progress)])
        in_use = jnp.sum(_in_use(problem, progress.window, strengths))
        unfinished = progress.head < len(problem.scales)
        return unfinished & (in_use <= working_set.size - working_set.room)

    def step(progress: Progress) -> Progress:
        targets = _targets(problem, rule, progress)
        window = _step_on_working_set(problem, progress.window, targets, working_set)
        return _record_and_slide(problem, rule, progress, window, targets)

    return lax.while_loop(has_room, step, start)


def _advance_all(
    problem: Problem, rule: StoppingRule, start: Progress, working_set: WorkingSet
) -> Progress:
    """With every coefficient in the set, a Hessian is kept until progress slows."""
    loss = problem.loss

    def step(state: tuple[Progress, Hessian, Array]) -> tuple[Progress, Hessian, Array]:
        progress, hessian, stale = state
        window, targets = progress.window, _targets(problem, rule, progress)
        if not loss.quadratic:
            hessian, window = lax.cond(
                stale | targets.struggling,
                lambda: (targets.hessian(loss, window), window.with_new_hessian()),
                lambda: (hessian, window),
            )
        goal = Goal(problem.penalty, targets.strengths, targets.limits)
        window = proximal_newton_step(window, loss, hessian, goal, working_set.by_coordinates)
        progress = _record_and_slide(problem, rule, progress, window, targets)
        return progress, hessian, (progress.ages[0] >= STALE_STEPS) & ~stale

    hessian = hessian_of(loss, start.window.coef[0])
    if not loss.quadratic:  # The first step replaces it, so XLA need not compute it.
        hessian = jax.tree.map(jnp.zeros_like, hessian)
    first = start, hessian, jnp.asarray(True)
    return lax.while_loop(lambda state: state[0].head < len(problem.scales), step, first)[0]


def _advance(
    problem: Problem, rule: StoppingRule, progress: Progress, working_set: WorkingSet
) -> Progress:
    run = _advance_all if working_set.size == len(problem.factors) else _advance_by_sets
    return unbatched(partial(run, working_set=working_set))(problem, rule, progress)


_copying = jax.jit(_advance, static_argnames="working_set")
_in_place = jax.jit(_advance, static_argnames="working_set", donate_argnames="progress")


def advance(
    problem: Problem, rule: StoppingRule, progress: Progress, working_set: WorkingSet
) -> Progress:
    """Go down the path until it ends or the working set is out of room."""
    # Under `vmap` the buffers change shape, so they cannot be reused.
    run = _copying if is_traced((problem, rule, progress)) else _in_place
    return run(problem, rule, progress, working_set)
