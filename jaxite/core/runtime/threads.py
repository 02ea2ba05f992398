"""Running whole jobs in threads, which see the caller's settings and let Ctrl-C through."""

import atexit
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any

import jax

# Each thread holds a whole path and its working set, so memory bounds their number.
MAX_THREADS = 8
# On Windows, a wait without an end cannot be interrupted.
WAIT_SECONDS = 0.2
# JAX's public settings, such as `default_device`. Each is a context manager, local to a thread.
JAX_SETTINGS: list[Any] = [
    each for each in vars(jax).values() if isinstance(each, type(jax.default_device))
]

_cores_are_busy = ContextVar("cores_are_busy", default=False)
_abandoned = ContextVar[tuple[threading.Event, ...]]("abandoned", default=())


def usable_cores() -> int:
    """A container or a job scheduler may allow fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def stop_if_abandoned() -> None:
    """End a job that nobody waits for any more. A compiled call cannot end early, so ask before."""
    if any(event.is_set() for event in _abandoned.get()):
        raise KeyboardInterrupt


def _callers_settings() -> Callable[[], AbstractContextManager[None]]:
    """Return a context manager that gives another thread this one's settings."""
    values = [(setting, setting.value) for setting in JAX_SETTINGS]
    no_jit = jax.config.jax_disable_jit  # pyright: ignore[reportAttributeAccessIssue]
    # Whoever has configured scikit-learn has loaded it, so the core never has to.
    sklearn: Any = sys.modules.get("sklearn")
    config = sklearn.get_config() if hasattr(sklearn, "config_context") else None

    @contextmanager
    def entered() -> Iterator[None]:
        with jax.disable_jit(no_jit), ExitStack() as stack:
            for setting, value in values:
                if setting.value != value:
                    stack.enter_context(setting(value))
            if config is not None:
                stack.enter_context(sklearn.config_context(**config))
            yield

    return entered


class _Unfinished:
    """Abandoned threads. XLA aborts the process if one is still in a call as Python shuts down.

    Only `atexit` holds this, and lets go of it after every handler has run.
    """

    def __init__(self, ends: list[threading.Event]) -> None:
        self.ends, self.process = ends, os.getpid()

    def __del__(self) -> None:
        if self.process != os.getpid() or all(end.wait(WAIT_SECONDS) for end in self.ends):
            return
        if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
            # Nothing caught Ctrl-C, so this is how Python was about to end anyway.
            sys.stdout.flush()
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.raise_signal(signal.SIGINT)
        for end in self.ends:
            end.wait()


def _share_out[Result](jobs: Sequence[Callable[[], Result]], count: int) -> list[Result]:
    settings, abandoned, waiting = _callers_settings(), threading.Event(), enumerate(jobs)
    results: dict[int, Result] = {}
    errors: list[BaseException] = []

    def work(end: threading.Event) -> None:
        _cores_are_busy.set(count > 1 or _cores_are_busy.get())
        _abandoned.set((*_abandoned.get(), abandoned))
        try:
            with settings():
                for place, job in waiting:
                    stop_if_abandoned()
                    results[place] = jax.block_until_ready(job())
        except BaseException as error:
            errors.append(error)
            abandoned.set()
        finally:
            end.set()

    ends = []
    try:
        for end in (threading.Event() for _ in range(count)):
            # Python would wait for a pool's threads on its way out, but not for daemons.
            threading.Thread(target=copy_context().run, args=(work, end), daemon=True).start()
            ends.append(end)
        while not all(end.wait(WAIT_SECONDS) for end in ends):
            pass
    except BaseException:
        abandoned.set()
        atexit.register(id, _Unfinished(ends))
        raise
    if errors:
        raise errors[0]
    return [results[place] for place in range(len(jobs))]


def in_threads[Result](
    jobs: Sequence[Callable[[], Result]], most: int = MAX_THREADS
) -> list[Result]:
    """Share jobs among the cores, since XLA runs a solver's loop or a compilation on one.

    The jobs of a job stay in its thread if the cores are busy already. The main thread only waits,
    as Python handles Ctrl-C there alone, and not during a compiled call.
    """
    count = 1 if _cores_are_busy.get() else min(len(jobs), most, usable_cores(), MAX_THREADS)
    if count <= 1 and threading.current_thread() is not threading.main_thread():
        return [jax.block_until_ready(job()) for job in jobs]
    return _share_out(jobs, max(count, 1))


def interruptibly[Result](function: Callable[..., Result], /, *args: Any, **options: Any) -> Result:
    """Call a function, outside any transform, so that Ctrl-C returns at once.

    A compiled call that is under way then runs to its end in the background.
    """
    return in_threads([partial(function, *args, **options)])[0]
