"""Mapping a whole procedure over weight vectors: bootstrap draws, splits and folds."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from typing import Any, TypeVar

import jax
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.tree_util import Partial
from jaxtyping import Bool

from jaxite.core.runtime.execution import brief_compilation, on_cpu, transforming
from jaxite.core.runtime.forking import refuse_if_forked
from jaxite.core.runtime.numerics import namespace
from jaxite.core.runtime.progress import Progress
from jaxite.core.runtime.threads import in_threads, interruptibly

Result = TypeVar("Result")

MEMORY_BUDGET = 2**30
# Larger chunks gain no speed, and make progress coarse.
LARGEST_CHUNK = 64
LARGEST_VECTORIZED_CHUNK = 1024


def _apply(function: Partial, weights: Any) -> Any:
    return function(weights)


@lru_cache
def caller(brief: bool = False) -> Any:
    """Return what runs one replicate, with the same compiled code as a run of them on a CPU."""
    return jax.jit(_apply, compiler_options=brief_compilation() if brief else None)


@lru_cache
def _chunk_runner(mesh: Mesh | None, vectorize: bool) -> Any:
    """Return compiled code for a whole chunk. Over a mesh, every host gets all of the results."""

    def run(function: Partial, weights: Any) -> Any:
        return jax.vmap(function)(weights) if vectorize else lax.map(function, weights)

    if mesh is None:
        return jax.jit(run)
    whole, split = PartitionSpec(), PartitionSpec(mesh.axis_names)
    shared, shares = NamedSharding(mesh, whole), NamedSharding(mesh, split)
    each = jax.shard_map(run, mesh=mesh, in_specs=(whole, split), out_specs=split, check_vma=False)
    return jax.jit(each, in_shardings=(shared, shares), out_shardings=shared)


def _spread(tree: Any, mesh: Mesh | None, split: bool) -> Any:
    """Place arrays that every host holds on the devices, whole or split by replicate."""
    if mesh is None:
        return jax.device_put(tree)
    sharding = NamedSharding(mesh, PartitionSpec(mesh.axis_names) if split else PartitionSpec())

    def place(leaf: Any) -> Array:
        return jax.make_array_from_callback(np.shape(leaf), sharding, np.asarray(leaf).__getitem__)

    return jax.tree.map(place, tree)


def failed_replicates(results: Any) -> Bool[Array, " replicates"]:
    """Say which failed: by the results' `status` if they have one, and otherwise by any NaN."""
    status = (
        results.get("status") if isinstance(results, dict) else getattr(results, "status", None)
    )
    xp = namespace(results)
    faults = (
        [status != 0]
        if status is not None
        else [xp.isnan(leaf) for leaf in jax.tree.leaves(results) if leaf.dtype != object]
    )
    return xp.any(
        xp.stack([fault.any(axis=tuple(range(1, fault.ndim))) for fault in faults]), axis=0
    )


def _bytes(tree: Any) -> int:
    return sum(np.size(leaf) * np.dtype(leaf.dtype).itemsize for leaf in jax.tree.leaves(tree))


def _working_bytes(compiled: Any, *arguments: Any) -> int:
    leaves, structure = jax.tree.flatten(arguments)
    return interruptibly(_analyze, compiled, structure, tuple(map(jax.typeof, leaves)))


@lru_cache(256)
def _analyze(compiled: Any, structure: Any, types: tuple[Any, ...]) -> int:
    """XLA takes as long over this as over several replicates, so it is kept."""
    shapes = (
        jax.ShapeDtypeStruct(each.shape, each.dtype, weak_type=each.weak_type) for each in types
    )
    analysis = compiled.lower(*jax.tree.unflatten(structure, shapes)).compile().memory_analysis()
    return max(1, analysis.temp_size_in_bytes + analysis.output_size_in_bytes)


def _take(weights: Any, start: int, stop: int) -> Any:
    return jax.tree.map(lambda leaf: np.asarray(leaf[start:stop]), weights)


def _entry(chunk: Any, place: int) -> Any:
    return jax.tree.map(lambda leaf: leaf[place], chunk)


def _in_turn(
    function: Any, weights: Any, count: int, size: int | None, budget: int, call: Any
) -> Iterator[Any]:
    """Give each core one replicate at a time. None then waits for a slower one, as under `vmap`."""
    run = partial(call, jax.device_put(function)) if call else function
    first, working = _entry(_take(weights, 0, 1), 0), 1
    if call and count > 1:
        working = _working_bytes(call, function, first)

    def one(weights: Any) -> Any:
        return jax.tree.map(np.asarray, run(weights))

    # Half of the budget is for the replicates under way, and half for a chunk's results.
    results, start = [interruptibly(one, first)], 1
    size = size or int(np.clip(budget // (4 * _bytes((first, results)) + 1), 1, LARGEST_CHUNK))
    while results or start < count:
        stop = min(count, start + size - len(results))
        chunk = _take(weights, start, stop) if stop > start else ()
        jobs = [partial(one, _entry(chunk, place)) for place in range(stop - start)]
        results += in_threads(jobs, budget // (2 * working))
        yield jax.tree.map(lambda *leaves: np.stack(leaves), *results)
        results, start = [], stop


def _together(
    function: Any,
    weights: Any,
    count: int,
    size: int | None,
    budget: int,
    mesh: Mesh | None,
    vectorize: bool,
) -> Iterator[Any]:
    """Run a chunk at a time. The last is filled with copies, so that one shape is compiled."""
    devices = 1 if mesh is None else mesh.size
    mesh = None if mesh is None else Mesh(mesh.devices.ravel(), "replicates")
    run, function = _chunk_runner(mesh, vectorize), _spread(function, mesh, False)

    def filled(start: int, size: int) -> Any:
        places = np.minimum(np.arange(size), count - start - 1)
        return jax.tree.map(
            lambda leaf: leaf[places], _take(weights, start, min(count, start + size))
        )

    each = -(-min(size or count, count) // devices)
    if size is None:
        each = min(each, LARGEST_VECTORIZED_CHUNK if vectorize else LARGEST_CHUNK)
        needed = _working_bytes(run, function, filled(0, each * devices))
        each = int(np.clip(each * budget // needed, 1, each))
    for start in range(0, count, each * devices):
        results = interruptibly(run, function, _spread(filled(start, each * devices), mesh, True))
        yield _take(jax.tree.map(np.asarray, results), 0, count - start)


def replicate_chunks(
    function: Callable[[Any], Result],
    weights: Any,
    *,
    chunk_size: int | None = None,
    memory_budget: int = MEMORY_BUDGET,
    vectorize: bool | None = None,
    mesh: Mesh | None = None,
    jit: bool = True,
    progress: bool | None = None,
    brief: bool = False,
    retry: Callable[[Any, Result], Result] | None = None,
) -> Iterator[Result]:
    """Yield the results of `map_replicates` a chunk at a time, as NumPy arrays.

    `weights` need only have a length and give slices, so it can draw them as they are needed.
    `retry` gives another result from the weights and the result of a replicate that failed.
    `brief` asks for `execution.brief_compilation`.
    """
    refuse_if_forked()
    counts = {len(leaf) for leaf in jax.tree.leaves(weights)}
    if len(counts) != 1 or 0 in counts:
        raise ValueError(
            f"weights needs one leading entry for each replicate, not {sorted(counts)}."
        )
    if chunk_size is not None and chunk_size < 1:
        raise ValueError(f"chunk_size must be at least 1, not {chunk_size}.")
    (count,) = counts
    if jit and not isinstance(function, Partial):
        function = Partial(function)
    vectorize = not on_cpu() if vectorize is None else vectorize
    if jit and (vectorize or mesh is not None):
        chunks = _together(function, weights, count, chunk_size, memory_budget, mesh, vectorize)
    elif mesh is None:
        chunks = _in_turn(
            function, weights, count, chunk_size, memory_budget, jit and caller(brief)
        )
    else:
        raise ValueError("Only compiled functions run over a mesh, and scikit-learn's are not.")
    line = Progress(count, progress)
    for chunk in chunks:
        if retry is not None and failed_replicates(chunk).any():
            chunk = jax.tree.map(np.array, chunk)
            for place in np.flatnonzero(failed_replicates(chunk)).tolist():
                again = retry(
                    _entry(_take(weights, line.done + place, line.done + place + 1), 0),
                    _entry(chunk, place),
                )
                for every, own in zip(*map(jax.tree.leaves, (chunk, again)), strict=True):
                    every[place] = own
        failed = failed_replicates(chunk)
        line.advance(len(failed), int(failed.sum()))
        yield chunk


def concatenate(chunks: Iterable[Result]) -> Result:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *chunks)


def map_replicates(function: Callable[[Any], Result], weights: Any, **options: Any) -> Result:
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

    >>> weights = np.array([[1.0, 1.0], [0.0, 2.0]])
    >>> map_replicates(lambda w: w @ np.array([2.0, 4.0]) / w.sum(), weights).tolist()
    [3.0, 4.0]
    """
    if options.get("jit", True) and transforming():
        together = options.get("vectorize", not on_cpu())
        return lax.map(
            function,
            weights,
            batch_size=options.get("chunk_size", LARGEST_CHUNK) if together else None,
        )
    results = concatenate(replicate_chunks(function, weights, **options))
    failed = failed_replicates(results)
    if failed.any():
        message = f"{failed.sum()} of {len(failed)} replicates failed; see failed_replicates."
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return jax.device_put(results) if options.get("jit", True) else results
