"""Mapping a whole procedure over weight vectors: bootstrap draws, splits and folds."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh
from jaxtyping import Bool

from jaxite.core.runtime.chunks import LARGEST_CHUNK, MEMORY_BUDGET, Batching, entry, run_chunks
from jaxite.core.runtime.forking import refuse_if_forked
from jaxite.core.runtime.numerics import namespace
from jaxite.core.runtime.probe import transforming
from jaxite.core.runtime.progress import Progress
from jaxite.core.runtime.pytrees import concatenate


def failed_replicates(results: Any) -> Bool[Array, " replicates"]:
    """Say which replicates failed: by their `status` if they have one, and otherwise by any NaN.

    Args:
        results: What `map_replicates` returned. The status may be an attribute or a key.

    Returns:
        True for each that failed.

    Example:
        >>> failed_replicates(np.array([[1.0, 2.0], [np.nan, 2.0]])).tolist()
        [False, True]
    """
    xp = namespace(results)
    named = isinstance(results, dict)
    status = results.get("status") if named else getattr(results, "status", None)
    if status is None:
        faults = [xp.isnan(leaf) for leaf in jax.tree.leaves(results) if leaf.dtype != object]
    else:
        faults = [status != 0]
    by_replicate = [fault.any(axis=tuple(range(1, fault.ndim))) for fault in faults]
    return xp.any(xp.stack(by_replicate), axis=0)


def replicate_chunks[Result](
    function: Callable[[Any], Result],
    weights: Any,
    batching: Batching = Batching(),
    brief: bool = False,
    retry: Callable[[Any, Result], Result] | None = None,
) -> Iterator[Result]:
    """Yield the results of `map_replicates` a chunk at a time, as NumPy arrays.

    `weights` need only have a length and give slices, so it can draw them as they are needed.
    `retry` gives another result from the weights and the result of a replicate that failed.
    `brief` asks for `hardware.brief_compilation`.
    """
    refuse_if_forked()
    counts = {len(leaf) for leaf in jax.tree.leaves(weights)}
    if len(counts) != 1 or 0 in counts:
        raise ValueError(
            f"weights needs one leading entry for each replicate, not {sorted(counts)}."
        )
    if batching.chunk_size is not None and batching.chunk_size < 1:
        raise ValueError(f"chunk_size must be at least 1, not {batching.chunk_size}.")
    (count,) = counts
    line = Progress(count, batching.progress)
    for chunk in run_chunks(function, weights, count, batching, brief):
        if retry is not None and failed_replicates(chunk).any():
            chunk = jax.tree.map(np.array, chunk)
            for place in np.flatnonzero(failed_replicates(chunk)).tolist():
                again = retry(entry(weights, line.done + place), entry(chunk, place))
                for every, own in zip(*map(jax.tree.leaves, (chunk, again)), strict=True):
                    every[place] = own
        failed = failed_replicates(chunk)
        line.advance(len(failed), int(failed.sum()))
        yield chunk


def map_replicates[Result](
    function: Callable[[Any], Result],
    weights: Any,
    *,
    chunk_size: int | None = None,
    memory_budget: int = MEMORY_BUDGET,
    vectorize: bool | None = None,
    mesh: Mesh | None = None,
    jit: bool = True,
    progress: bool | None = None,
) -> Result:
    """Stack `function(weights[i])` over all replicates, as `jax.vmap` would, in bounded memory.

    The function is compiled once, and the results do not depend on the chunks. It warns of how
    many replicates failed; `failed_replicates` says which. Under `jit`, `vmap` or `grad` it is a
    plain loop that those can transform.

    Args:
        function: Any procedure. Bind large data with `jax.tree_util.Partial`: they then stay out
            of the compiled code, which other data of the same shape can reuse.
        weights: An array, or any pytree of arrays, with a leading entry for each replicate.
        chunk_size: How many replicates to hold at once. By default, what the budget allows.
        memory_budget: The bytes to work in, beyond the data and the results; 1 GiB by default.
        vectorize: Run a chunk under `vmap`. That is the default on an accelerator. On a CPU each
            core takes one replicate at a time, which is faster for all but the lightest functions.
        mesh: Share each chunk among all of these devices. Under `jax.distributed`, every host
            makes the same call, and gets all of the results.
        jit: False runs the function as it is, so that it may call NumPy or scikit-learn.
        progress: Whether to show progress. By default, after two seconds on a terminal.

    Returns:
        What the function returns, with a leading entry for each replicate in every array.

    Example:
        >>> weights = np.array([[1.0, 1.0], [0.0, 2.0]])
        >>> map_replicates(lambda w: w @ np.array([2.0, 4.0]) / w.sum(), weights).tolist()
        [3.0, 4.0]
    """
    batching = Batching(chunk_size, memory_budget, vectorize, mesh, jit, progress)
    if jit and transforming(if_unknown=mesh is None):
        size = chunk_size or LARGEST_CHUNK
        return lax.map(function, weights, batch_size=size if batching.vectorized else None)
    results = concatenate(replicate_chunks(function, weights, batching))
    failed = failed_replicates(results)
    if failed.any():
        message = f"{failed.sum()} of {len(failed)} replicates failed; see failed_replicates."
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return jax.device_put(results) if jit else results
