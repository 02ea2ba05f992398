"""What makes the tests and doctests quick. Most of their time goes on compiling."""

import gc
import os
import time
from collections.abc import Iterator

import pytest

QUICK_COMPILATION = [
    "--xla_backend_optimization_level=0",
    "--xla_llvm_disable_expensive_passes=true",
    "--xla_cpu_parallel_codegen_split_count=1",
]
os.environ.setdefault("XLA_FLAGS", " ".join(QUICK_COMPILATION))
# The matrices are small and the workers fill the cores, so more threads would only spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Tracing makes many objects, and little garbage.
gc.set_threshold(100_000)

# A test that ends sooner has compiled next to nothing.
SHORTEST_COMPILATION = 0.1


def pytest_configure(config: pytest.Config) -> None:
    # Otherwise xdist keeps the files with few tests for last, and some of those are long.
    config.option.loadscopereorder = False
    if (cache := getattr(config, "cache", None)) is not None:
        import jax

        # Workers and later runs need many of the same programs.
        jax.config.update("jax_compilation_cache_dir", str(cache.mkdir("compiled")))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Each example has shapes of its own, and so a program of its own."""
    for item in items:
        if isinstance(item, pytest.DoctestItem):
            item.add_marker(pytest.mark.slow)


def pytest_unconfigure() -> None:
    """Spare Python a last search for garbage among all that JAX has cached."""
    gc.freeze()


@pytest.fixture(autouse=True)
def room_to_compile() -> Iterator[None]:
    """The suite compiles more than one process can hold, and the core leaves JAX's caches alone."""
    from jaxite.core.runtime.hardware import release_compiled_code

    start = time.monotonic()
    yield
    if time.monotonic() - start > SHORTEST_COMPILATION:  # Counting the memory maps takes time too.
        release_compiled_code()
