"""Classes whose instances pass through `jit`, `vmap` and `grad`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np


def static(**options: Any) -> Any:
    """Mark a field of a `pytree` class as fixed at compile time."""
    return field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static, field))
def pytree[T](cls: type[T]) -> type[T]:
    """Make a frozen dataclass that passes through `jit`, `vmap` and `grad`."""
    return jax.tree_util.register_dataclass(dataclass(frozen=True, eq=False)(cls))


class Pytree:
    """The base of what users extend. An instance's attributes are traced, and the class's fixed."""

    def __init_subclass__(cls) -> None:
        def flatten(instance: Any) -> tuple[tuple, tuple]:
            return tuple(vars(instance).values()), tuple(vars(instance))

        def unflatten(names: tuple, values: Any) -> Any:
            instance = object.__new__(cls)
            vars(instance).update(zip(names, values, strict=True))
            return instance

        jax.tree_util.register_pytree_node(cls, flatten, unflatten)


def stack[T](trees: Sequence[T]) -> T:
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)


def concatenate[T](chunks: Iterable[T]) -> T:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *chunks)
