"""Branches and loops that are plain Python outside a transform, and traced inside one."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax

from jaxite.core.runtime.hardware import on_cpu
from jaxite.core.runtime.probe import is_traced, transforming
from jaxite.core.runtime.pytrees import stack
from jaxite.core.runtime.threads import MAX_THREADS, in_threads

# Beyond this, products with the data use every core anyway.
MOST_VALUES_FOR_THREADS = 50_000_000


def held_fixed[Result](tree: Result) -> Result:
    """Stop derivatives, without the copy that doing so makes outside a transform."""
    return lax.stop_gradient(tree) if is_traced(tree) else tree


def when[Result](condition: Any, compute: Callable[[], Result], otherwise: Result) -> Result:
    """Compute only if needed. Outside a transform, what is not needed is not compiled either."""
    return either(condition, compute, lambda: otherwise)


def either[Result](
    condition: Any, first: Callable[[], Result], second: Callable[[], Result]
) -> Result:
    """Compute the first if the condition holds, and else the second. See `when`."""
    if is_traced(condition):
        return lax.cond(condition, first, second)
    return first() if condition else second()


def side_by_side(shared: Any, jobs: Sequence[Callable[[], Any]]) -> list[Any]:
    """Run independent jobs that read `shared`; outside a transform, in threads."""
    if transforming():
        return [job() for job in jobs]
    large = max(np.size(leaf) for leaf in jax.tree.leaves(shared)) >= MOST_VALUES_FOR_THREADS
    return in_threads(jobs, 1 if large else MAX_THREADS)


def in_sequence[Result](
    step: Callable[[Any, Any], tuple[Any, Result]], carry: Any, entries: Any
) -> Result:
    """Stack the outputs of `lax.scan`. Outside a transform, the step may branch in Python."""
    if transforming():
        return lax.scan(step, carry, entries)[1]
    results = []
    for place in range(len(jax.tree.leaves(entries)[0])):
        carry, result = step(carry, jax.tree.map(operator.itemgetter(place), entries))
        results.append(result)
    return stack(results)


def map_folds[Result](function: Callable[[Any, Any], Result], shared: Any, count: int) -> Result:
    """Stack `function(shared, fold)` over `count` folds."""
    folds, run = np.arange(count, dtype=np.int32), functools.partial(function, shared)
    if transforming():
        return lax.map(run, folds, batch_size=None if on_cpu() else count)
    results = side_by_side(shared, [functools.partial(run, fold) for fold in folds])
    return jax.tree.map(lambda *leaves: jax.device_put(np.stack(leaves)), *results)
