"""What suits a CPU and what an accelerator. Nothing here changes a result."""

import functools
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import jax
import numpy as np
from jax import Array, lax
from jax.custom_batching import sequential_vmap

from jaxite.core.runtime.probe import as_one_call, known_brief_options

MAPS, MAP_LIMIT = Path("/proc/self/maps"), Path("/proc/sys/vm/max_map_count")


def release_compiled_code() -> None:
    """Empty JAX's caches if their code has taken most of the memory maps that Linux allows.

    Each compiled kernel takes a few, and XLA crashes the process when there are none left.
    """
    if MAP_LIMIT.exists() and MAPS.read_bytes().count(b"\n") > 0.7 * int(MAP_LIMIT.read_bytes()):
        jax.clear_caches()


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def scalar_loops_are_fast() -> bool:
    """An accelerator launches a kernel for every step of a loop, so it wants few large steps."""
    return on_cpu()


def shares_host_memory() -> bool:
    return on_cpu()


def brief_compilation() -> dict[str, Any]:
    """Return options that compile many small float64 steps a quarter sooner, to run no slower."""
    options, chosen = known_brief_options() if on_cpu() else {}, os.environ.get("XLA_FLAGS", "")
    return {name: value for name, value in options.items() if name not in chosen}


def pin[Arrays](arrays: Arrays) -> Arrays:
    """Stop XLA from folding the work that makes these arrays into the work that uses them."""
    return lax.optimization_barrier(arrays)


def item(array: Array, index: Array) -> Array:
    """Index the first axis without the bounds arithmetic that would dominate a scalar step."""
    return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def shareable_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Allocate an array on a 64-byte boundary, which JAX on a CPU can adopt without a copy."""
    size = math.prod(shape) * dtype.itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def unbatched[Function: Callable[..., Any]](function: Function) -> Function:
    """On a CPU, make `vmap` run this function's members in turn.

    A batched `while_loop` runs every member until the slowest ends and copies its whole state at
    each step. That pays off only on an accelerator.
    """
    return cast(Function, sequential_vmap(function)) if on_cpu() else function


def single_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """On a CPU, ask XLA to compile a loop of scalar steps as one native function.

    Otherwise XLA may dispatch each operation of each step on its own, at five times the cost.
    The function must not be batched: use it inside `unbatched`. It must use every
    argument, or XLA may abort; the barrier stops XLA from folding constant ones away.
    """
    compiled = jax.jit(function)

    @functools.wraps(function)
    def hinted(*args: Any) -> Any:
        first, *rest = compiled(*pin(args))
        return as_one_call(first) if on_cpu() else first, *rest

    return cast(Function, hinted)
