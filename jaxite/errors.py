"""What the library raises and warns of."""

import math
import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from inspect import currentframe
from itertools import islice
from typing import Any


class InputError(ValueError):
    """The data or an argument cannot be used. The message names the cause and the way out.

    Example:
        >>> import jaxite
        >>> try:
        ...     jaxite.simulate(scenario=4)
        ... except jaxite.InputError as error:
        ...     print(error)
        scenario must be a whole number from 1 to 3, not 4.
    """


class DataWarning(UserWarning):
    """The data can be used, but something in it deserves a look.

    To stop at one, make it an error.

    Example:
        >>> import warnings, jaxite
        >>> with warnings.catch_warnings(action="error", category=jaxite.DataWarning):
        ...     study = jaxite.simulate().study()
    """


class ConvergenceWarning(UserWarning):
    """A fit did not converge, so its result is not to be trusted.

    To stop at one, make it an error.

    Example:
        >>> import warnings, jaxite
        >>> with warnings.catch_warnings(action="error", category=jaxite.ConvergenceWarning):
        ...     ite = jaxite.ITE().fit(jaxite.simulate().study())
    """


def warn(message: str, category: type[Warning]) -> None:
    """Warn from the user's own line, however deep in the library this is called."""
    frame, level = currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("jaxite."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def plain(value: Any) -> Any:
    """Turn NumPy's scalars into Python's, which print without their type."""
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    return value.item() if hasattr(value, "item") else value


def examples(values: Iterable[Any], limit: int = 5) -> str:
    """Quote the first few values for a message."""
    shown = [repr(plain(value))[:80] for value in islice(values, limit + 1)]
    return ", ".join(shown[:limit]) + (", ..." if len(shown) > limit else "")


def first_few(phrases: Iterable[str], total: int) -> str:
    """List three of `total` phrases, and count the rest."""
    return ", ".join(islice(phrases, 3)) + (f" and {total - 3} more" if total > 3 else "")


def no_column(name: Any, columns: Iterable[Any]) -> InputError:
    names = [str(column) for column in columns]
    close = [other for other in names if other.strip().lower() == str(name).lower()]
    close = close or get_close_matches(str(name), names, 3)
    hint = f"Did you mean {examples(close)}?" if close else f"It has {examples(names, 10)}."
    return InputError(f"The table has no column {name!r}. {hint}")


def visible(text: object) -> str:
    """Spell out control characters, so that a label cannot steer the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def rounded_interval(estimate: float, low: float, high: float, width: float = math.nan) -> str:
    """Give all three to two digits of the interval's width, or of a `width` shared with others."""
    size = next(each for each in (width, high - low, abs(estimate), 1) if 0 < each < math.inf)
    places = max(1 - math.floor(math.log10(size)), 0)
    text, start, end = (f"{each:z,.{places}f}" for each in (estimate, low, high))
    if math.isnan(estimate):
        return "unknown"
    return f"{text} ({start} to {end})" if high > low else f"{text}, with no interval"
