"""What JAX does not promise. Each gain is looked for once, and done without if it is gone."""

import sys
from functools import cache
from importlib import import_module
from typing import Any

import jax
from jax import Array

# XLA otherwise splits every sum into a tree of kernels, which only float32 needs for accuracy.
BRIEF_OPTIONS = {
    "xla_backend_optimization_level": 1,
    "xla_disable_hlo_passes": "tree_reduction_rewriter",
}


def _find(module: str, name: str) -> Any:
    try:
        return getattr(import_module(module), name, None)
    except ImportError:
        return None


# These load now, as loading a module of JAX later can make it compile everything again.
TRACE_STATE = _find("jax.extend.core", "get_opaque_trace_state")
OUTSIDE = _find("jax.core", "eval_context")
HINT = _find("jax.experimental.xla_metadata", "set_xla_metadata")


def is_traced(tree: Any) -> bool:
    """Say whether any leaf is inside `jit`, `vmap` or `grad`, where Python cannot branch on it."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))  # pyright: ignore[reportAttributeAccessIssue]


def transforming(if_unknown: bool = True) -> bool:
    """Say whether this code may be inside a transform. What is safe there is safe outside too."""
    if TRACE_STATE is None or OUTSIDE is None:
        return if_unknown
    here = TRACE_STATE()
    with OUTSIDE():
        return here != TRACE_STATE()


def as_one_call(result: Array) -> Array:
    """Hint that the call which made this result should become one native function."""
    return result if HINT is None else HINT(result, xla_cpu_small_call="true", inlineable="false")


@cache
def known_brief_options() -> dict[str, Any]:
    try:
        jax.jit(lambda: None, compiler_options=BRIEF_OPTIONS).lower().compile()
    except jax.errors.JaxRuntimeError:
        return {}
    return BRIEF_OPTIONS


def has_started() -> bool:
    """Say whether JAX has started its threads. It has no public way that would not start them."""
    ask = getattr(sys.modules.get("jax._src.xla_bridge"), "backends_are_initialized", None)
    return ask is not None and ask()
