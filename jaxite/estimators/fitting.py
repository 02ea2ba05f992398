"""The way into the core, for estimators."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from importlib import import_module

import jax
from threadpoolctl import ThreadpoolController

from jaxite.core.runtime.forking import refuse_if_forked
from jaxite.core.runtime.hardware import release_compiled_code

SHORTEST_COMPILATION = 0.5


class _OneBlasThread:
    """Fits in several threads share one limit, so that the last to end restores the user's own."""

    def __init__(self) -> None:
        self.lock, self.users, self.limit = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                self.limit.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self.limit.close()


@cache  # Finding them takes milliseconds.
def _thread_pools() -> ThreadpoolController:
    import_module("scipy.linalg")  # JAX factorises with its BLAS.
    return ThreadpoolController()


_ONE_BLAS_THREAD = _OneBlasThread()


@contextmanager
def fitting(small_matrices: bool = True) -> Iterator[None]:
    """Compute in double precision. After what may have been a compilation, keep room for more.

    Folds and replicates use the cores already, and BLAS's own threads slow a small factorisation.
    """
    refuse_if_forked()
    start = time.monotonic()
    with jax.enable_x64(True), _ONE_BLAS_THREAD if small_matrices else nullcontext():
        yield
    if time.monotonic() - start > SHORTEST_COMPILATION:
        release_compiled_code()
