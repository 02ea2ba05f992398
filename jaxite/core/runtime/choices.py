"""Options that are given by name."""

from collections.abc import Iterable, Mapping
from typing import Any


def check_name(name: str, value: Any, choices: Iterable[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def chosen(name: str, value: Any, built_in: Mapping[Any, Any], kind: type) -> Any:
    """Return the built-in object of this name, or the user's own instance of `kind`."""
    if isinstance(value, kind):
        return value
    if isinstance(value, type) and issubclass(value, kind):
        raise ValueError(f"{name} takes an instance: write {value.__name__}().")
    check_name(name, value, built_in)
    return built_in[value]
