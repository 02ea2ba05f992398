"""Running many calls of one function on the cores or devices, in bounded memory."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.tree_util import Partial

from jaxite.core.runtime.hardware import brief_compilation, on_cpu
from jaxite.core.runtime.threads import in_threads, interruptibly

MEMORY_BUDGET = 2**30
# Larger chunks gain no speed, and make progress coarse.
LARGEST_CHUNK = 64
LARGEST_VECTORIZED_CHUNK = 1024


class Batching(NamedTuple):
    """The options of `map_replicates`."""

    chunk_size: int | None = None
    memory_budget: int = MEMORY_BUDGET
    vectorize: bool | None = None
    mesh: Mesh | None = None
    jit: bool = True
    progress: bool | None = None

    @property
    def vectorized(self) -> bool:
        return not on_cpu() if self.vectorize is None else self.vectorize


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
    every, split = PartitionSpec(), PartitionSpec(mesh.axis_names)
    shared, shares = NamedSharding(mesh, every), NamedSharding(mesh, split)
    each = jax.shard_map(run, mesh=mesh, in_specs=(every, split), out_specs=split, check_vma=False)
    return jax.jit(each, in_shardings=(shared, shares), out_shardings=shared)


def _place(tree: Any, mesh: Mesh | None, split: bool) -> Any:
    """Place arrays that every host holds on the devices, whole or split by replicate."""
    if mesh is None:
        return jax.device_put(tree)
    sharding = NamedSharding(mesh, PartitionSpec(mesh.axis_names) if split else PartitionSpec())

    def place(leaf: Any) -> Array:
        return jax.make_array_from_callback(np.shape(leaf), sharding, np.asarray(leaf).__getitem__)

    return jax.tree.map(place, tree)


def _bytes(tree: Any) -> int:
    return sum(np.size(leaf) * np.dtype(leaf.dtype).itemsize for leaf in jax.tree.leaves(tree))


def _working_bytes(compiled: Any, *arguments: Any) -> int:
    leaves, structure = jax.tree.flatten(arguments)
    return interruptibly(_analyze, compiled, structure, tuple(map(jax.typeof, leaves)))


@lru_cache(256)
def _analyze(compiled: Any, structure: Any, types: tuple[Any, ...]) -> int:
    """XLA takes as long over this as over several replicates, so it is kept."""
    shapes = [jax.ShapeDtypeStruct(of.shape, of.dtype, weak_type=of.weak_type) for of in types]
    analysis = compiled.lower(*jax.tree.unflatten(structure, shapes)).compile().memory_analysis()
    return max(1, analysis.temp_size_in_bytes + analysis.output_size_in_bytes)


def _take(weights: Any, start: int, stop: int) -> Any:
    return jax.tree.map(lambda leaf: np.asarray(leaf[start:stop]), weights)


def entry(tree: Any, place: int) -> Any:
    return jax.tree.map(lambda leaf: np.asarray(leaf[place : place + 1])[0], tree)


def _in_turn(
    function: Any, weights: Any, count: int, batching: Batching, call: Any
) -> Iterator[Any]:
    """Give each core one replicate at a time. None then waits for a slower one, as under `vmap`."""
    size, budget = batching.chunk_size, batching.memory_budget
    run = partial(call, jax.device_put(function)) if call else function
    first, working = entry(weights, 0), 1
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
        jobs = [partial(one, entry(chunk, place)) for place in range(stop - start)]
        results += in_threads(jobs, budget // (2 * working))
        yield jax.tree.map(lambda *leaves: np.stack(leaves), *results)
        results, start = [], stop


def _together(function: Any, weights: Any, count: int, batching: Batching) -> Iterator[Any]:
    """Run a chunk at a time. The last is filled with copies, so that one shape is compiled."""
    size, mesh, vectorize = batching.chunk_size, batching.mesh, batching.vectorized
    devices = 1 if mesh is None else mesh.size
    mesh = None if mesh is None else Mesh(mesh.devices.ravel(), "replicates")
    run, function = _chunk_runner(mesh, vectorize), _place(function, mesh, False)

    def filled(start: int, size: int) -> Any:
        places = np.minimum(np.arange(size), count - start - 1)
        chunk = _take(weights, start, min(count, start + size))
        return jax.tree.map(lambda leaf: leaf[places], chunk)

    each = -(-min(size or count, count) // devices)
    if size is None:
        each = min(each, LARGEST_VECTORIZED_CHUNK if vectorize else LARGEST_CHUNK)
        needed = _working_bytes(run, function, filled(0, each * devices))
        each = int(np.clip(each * batching.memory_budget // needed, 1, each))
    for start in range(0, count, each * devices):
        results = interruptibly(run, function, _place(filled(start, each * devices), mesh, True))
        yield _take(jax.tree.map(np.asarray, results), 0, count - start)


def run_chunks(
    function: Any, weights: Any, count: int, batching: Batching, brief: bool
) -> Iterator[Any]:
    """Yield stacked results as NumPy arrays. `brief` asks for `brief_compilation`."""
    if batching.jit and not isinstance(function, Partial):
        function = Partial(function)
    if batching.jit and (batching.vectorized or batching.mesh is not None):
        return _together(function, weights, count, batching)
    if batching.mesh is not None:
        raise ValueError("Only compiled functions run over a mesh, and scikit-learn's are not.")
    return _in_turn(function, weights, count, batching, batching.jit and caller(brief))
