"""How the core's work is laid on the hardware. Nothing here changes a result."""

import functools
import math
import operator
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

import jax
import numpy as np
from jax import lax
from jax.custom_batching import sequential_vmap
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import get_opaque_trace_state

from jaxite.core.runtime.numerics import stack
from jaxite.core.runtime.threads import MAX_THREADS, in_threads

Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

# Beyond this, products with the data use every core anyway.
MOST_VALUES_FOR_THREADS = 50_000_000
MAPS, MAP_LIMIT = Path("/proc/self/maps"), Path("/proc/sys/vm/max_map_count")


def release_compiled_code() -> None:
    """Empty JAX's caches if their code has taken most of the memory maps that Linux allows.

    Each compiled kernel takes a few, and XLA crashes the process when there are none left.
    """
    if MAP_LIMIT.exists() and MAPS.read_bytes().count(b"\n") > 0.7 * int(MAP_LIMIT.read_bytes()):
        jax.clear_caches()


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def brief_compilation() -> dict[str, Any]:
    """Return options that compile many small float64 steps a quarter sooner, to run no slower.

    XLA otherwise splits every sum into a tree of kernels, which only float32 needs for accuracy.
    """
    options = {
        "xla_backend_optimization_level": 1,
        "xla_disable_hlo_passes": "tree_reduction_rewriter",
    }
    chosen = os.environ.get("XLA_FLAGS", "")
    return {name: value for name, value in options.items() if on_cpu() and name not in chosen}


def is_traced(tree: Any) -> bool:
    """Say whether any leaf is inside `jit`, `vmap` or `grad`, where Python cannot branch on it."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))  # pyright: ignore[reportAttributeAccessIssue]


def held_fixed(tree: Result) -> Result:
    """Stop derivatives, without the copy that doing so makes outside a transform."""
    return lax.stop_gradient(tree) if is_traced(tree) else tree


def when(condition: Any, compute: Callable[[], Result], otherwise: Result) -> Result:
    """Compute only if needed. Outside a transform, what is not needed is not compiled either."""
    return either(condition, compute, lambda: otherwise)


def either(condition: Any, first: Callable[[], Result], second: Callable[[], Result]) -> Result:
    """Compute the first if the condition holds, and else the second. See `when`."""
    if is_traced(condition):
        return lax.cond(condition, first, second)
    return first() if condition else second()


def shareable_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Allocate an array on a 64-byte boundary, which JAX on a CPU can adopt without a copy."""
    size = math.prod(shape) * dtype.itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def unbatched(function: Function) -> Function:
    """On a CPU, make `vmap` run this function's lanes in turn.

    A batched `while_loop` runs every lane until the slowest ends and copies its whole state at
    each step. That pays off only on an accelerator.
    """
    return cast(Function, sequential_vmap(function)) if on_cpu() else function


def single_kernel(function: Function) -> Function:
    """On a CPU, ask XLA to compile a loop of scalar steps as one native function.

    Otherwise XLA may dispatch each operation of each step on its own, at five times the cost.
    The function must not be batched: use it inside `one_lane_at_a_time`. It must use every
    argument, or XLA in JAX 0.10 aborts; the barrier stops XLA from folding constant ones away.
    """
    compiled = jax.jit(function)

    @functools.wraps(function)
    def hinted(*args: Any) -> Any:
        first, *rest = compiled(*lax.optimization_barrier(args))
        if on_cpu():
            first = set_xla_metadata(first, xla_cpu_small_call="true", inlineable="false")
        return first, *rest

    return cast(Function, hinted)


def transforming() -> bool:
    """Say whether this code runs inside any of JAX's transforms."""
    state = get_opaque_trace_state()
    with jax.core.eval_context():  # pyright: ignore[reportAttributeAccessIssue]
        return state != get_opaque_trace_state()


def side_by_side(shared: Any, jobs: Sequence[Callable[[], Any]]) -> list[Any]:
    """Run independent jobs that read `shared`; outside a transform, in threads."""
    if transforming():
        return [job() for job in jobs]
    large = max(np.size(leaf) for leaf in jax.tree.leaves(shared)) >= MOST_VALUES_FOR_THREADS
    return in_threads(jobs, 1 if large else MAX_THREADS)


def in_sequence(step: Callable[[Any, Any], tuple[Any, Result]], carry: Any, entries: Any) -> Result:
    """Stack the outputs of `lax.scan`. Outside a transform, the step may branch in Python."""
    if transforming():
        return lax.scan(step, carry, entries)[1]
    results = []
    for place in range(len(jax.tree.leaves(entries)[0])):
        carry, result = step(carry, jax.tree.map(operator.itemgetter(place), entries))
        results.append(result)
    return stack(results)


def map_folds(function: Callable[[Any, Any], Result], shared: Any, count: int) -> Result:
    """Stack `function(shared, lane)` over `count` lanes."""
    training_sets, run = np.arange(count, dtype=np.int32), functools.partial(function, shared)
    if transforming():
        return lax.map(run, training_sets, batch_size=None if on_cpu() else count)
    results = side_by_side(shared, [functools.partial(run, fold) for fold in training_sets])
    return jax.tree.map(lambda *leaves: jax.device_put(np.stack(leaves)), *results)
