"""A forked process has none of JAX's threads, and would wait for them for ever."""

import os

from jaxite.core.runtime.probe import has_started


class _Fork:
    """Whether JAX had started, just before the latest fork and before the one that made us."""

    started = inherited = False


def _before() -> None:
    _Fork.started = _Fork.inherited or has_started()


def _in_child() -> None:
    _Fork.inherited = _Fork.started


def refuse_if_forked() -> None:
    if _Fork.inherited:
        raise RuntimeError(
            "This process was forked from one that had already used JAX, so a fit would hang. "
            "Start the workers afresh: use multiprocessing.get_context('spawn'), also as the "
            "mp_context of a ProcessPoolExecutor, or joblib's default backend."
        )


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_child=_in_child)
