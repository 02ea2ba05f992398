"""Checks of arguments that the estimators share."""

from collections.abc import Hashable, Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from jaxite.errors import InputError


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_count(name: str, value: Any, least: int, most: int = 2**31 - 1) -> None:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most}, not {value!r}.")


def check_between(name: str, value: Any, low: float, high: float = np.inf) -> None:
    if not isinstance(value, Real) or not low <= float(value) <= high:
        raise InputError(f"{name} must be a number from {low} to {high}, not {value!r}.")


def as_tuple(value: Any) -> tuple[Any, ...]:
    """Accept nothing, one item or several."""
    if value is None:
        return ()
    if isinstance(value, set | frozenset):
        return tuple(sorted(value, key=str))
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def marks_of(missing: Any, column: Hashable) -> tuple[Any, ...]:
    """Return a column's marks for a missing value, from a list for all or a mapping by column."""
    try:
        return as_tuple(missing[column] if isinstance(missing, Mapping) else missing)
    except KeyError:
        return ()
