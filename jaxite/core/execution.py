"""How the core's work is laid on the hardware. Nothing here changes a result."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast

import jax
import numpy as np
from jax import lax
from jax.custom_batching import sequential_vmap
from jax.experimental.xla_metadata import set_xla_metadata

Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

# Each thread holds a whole path and its working set, so memory bounds their number.
MAX_THREADS = 8


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def is_traced(tree: Any) -> bool:
    """Say whether any leaf is inside `jit`, `vmap` or `grad`, where Python cannot branch on it."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))  # pyright: ignore[reportAttributeAccessIssue]


def one_lane_at_a_time(function: Function) -> Function:
    """On a CPU, make `vmap` run this function's lanes in turn.

    A batched `while_loop` runs every lane until the slowest ends and copies its whole state at
    each step. That pays off only on an accelerator.
    """
    return cast(Function, sequential_vmap(function)) if on_cpu() else function


def single_kernel(function: Function) -> Function:
    """On a CPU, ask XLA to compile a loop of scalar steps as one native function.

    Otherwise XLA may dispatch each operation of each step on its own, at five times the cost.
    The function must not be batched: use it inside `one_lane_at_a_time`.
    """
    compiled = jax.jit(function)

    @functools.wraps(function)
    def hinted(*args: Any) -> Any:
        first, *rest = compiled(*args)
        if on_cpu():
            first = set_xla_metadata(first, xla_cpu_small_call="true", inlineable="false")
        return first, *rest

    return cast(Function, hinted)


def map_lanes(function: Callable[[Any, Any], Result], shared: Any, count: int) -> Result:
    """Stack `function(shared, lane)` over `count` lanes.

    XLA runs a solver's loop on one core, so outside a transform the lanes get a thread each.
    """
    lanes = np.arange(count, dtype=np.int32)
    if is_traced((shared, jax.device_put(lanes))):
        return lax.map(
            functools.partial(function, shared), lanes, batch_size=None if on_cpu() else count
        )

    double = jax.dtypes.canonicalize_dtype(float) == np.float64

    def run(lane: np.int32) -> Result:
        with jax.enable_x64(double):  # The setting is local to a thread.
            return jax.block_until_ready(function(shared, lane))

    with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS)) as pool:
        results = list(pool.map(run, lanes))
    return jax.tree.map(lambda *leaves: jax.device_put(np.stack(leaves)), *results)
