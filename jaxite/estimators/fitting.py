"""The way into the core, for estimators."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import jax

from jaxite.core.runtime.forking import refuse_if_forked
from jaxite.core.runtime.hardware import release_compiled_code

SHORTEST_COMPILATION = 0.5


@contextmanager
def fitting() -> Iterator[None]:
    """Compute in double precision. After what may have been a compilation, keep room for more."""
    refuse_if_forked()
    start = time.monotonic()
    with jax.enable_x64(True):
        yield
    if time.monotonic() - start > SHORTEST_COMPILATION:
        release_compiled_code()
