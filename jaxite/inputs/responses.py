"""A response for each family, from the forms in which users hold it."""

import re
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxite.errors import InputError, examples
from jaxite.inputs.arguments import check_choice
from jaxite.inputs.cells import cited, in_days
from jaxite.inputs.matrix import as_column, in_another_order, read_codes, read_vector
from jaxite.inputs.table import Table

MOST_CLASSES = 20
STRATA = "stratum", "strata"
_CENSORING = re.compile(r"cnsr|(?<!un)(?<!not)(?<!not.)censor|(?<![a-z])cens(?![a-z])")


class Response(NamedTuple):
    values: np.ndarray
    """A vector; for survival, a column of times, one of events, and any of strata."""
    classes: list[Any] | None
    needed: dict[str, np.ndarray]
    """Kinds of row without which no fit exists, so that every training set needs some."""
    strata: list[Any] | None = None


def cox_family(ties: Any) -> str:
    """Return the core's name for Cox's family with this rule for ties."""
    check_choice("ties", ties, ("breslow", "efron"))
    return "cox-efron" if ties == "efron" else "cox"


def read_response(y: Any, family: str, present: np.ndarray) -> Response:
    """Read the response. `present` marks the rows that have weight."""
    if family.startswith("cox"):
        values, strata = read_survival(y, len(present))
        if not values[present, 1].any():
            raise InputError(f"There are no events in the {present.sum()} rows: nothing to fit.")
        return Response(values, None, {"with an event": values[:, 1] == 1}, strata)
    if family in ("logistic", "binomial", "multinomial"):
        codes, classes = read_codes("y", y, len(present))
        counts = np.bincount(codes[present], minlength=len(classes))
        most = MOST_CLASSES if family == "multinomial" else 2
        if not (2 <= len(classes) <= most and counts.all()):
            needs = (
                f"2 to {most} classes"
                if most > 2
                else "2 classes (family='multinomial' takes more)"
            )
            raise InputError(
                f"The fit needs {needs}, with each class present, but y has these labels and "
                f"counts: {examples(zip(classes, counts, strict=True))}."
            )
        needed = {f"of class {name!r}": codes == code for code, name in enumerate(classes)}
        return Response(codes.astype(float), classes, needed)
    values = read_vector("y", y, len(present), least=0 if family == "poisson" else -np.inf)
    if np.ptp(values[present]) == 0:
        constant = values[present][0]
        raise InputError(f"y is {constant:g} in all {present.sum()} rows: nothing to fit.")
    needed = {"with a count above zero": values > 0} if family == "poisson" else {}
    return Response(values, None, needed)


def _survival_columns(y: Any, length: int) -> list[pd.Series]:
    if isinstance(y, tuple) and len(y) in (2, 3):
        if isinstance(y[0], pd.Series) and any(in_another_order(part, y[0].index) for part in y):
            raise InputError(
                "The times and events of y have their rows in different orders. Sort them alike, "
                "or pass arrays to pair them by position."
            )
        return [as_column("y", part, length).rename(getattr(part, "name", None)) for part in y]
    table = Table.of(y if hasattr(y, "columns") else pd.DataFrame(np.asarray(y)))
    names = table.names
    strata = [2] if names == [0, 1, 2] else [each for each in names if str(each).lower() in STRATA]
    names = [name for name in names if name not in strata]
    if "time" in names and "event" in names:
        names = ["time", "event"]
    if len(names) != 2 or len(strata) > 1:
        raise InputError(
            "For survival, y needs two columns: the time, and whether the event was seen. A third, "
            "named 'stratum', may give strata."
        )
    return [table[name] for name in names + strata]


def read_times(name: str, values: Any, length: int, least: float = -np.inf) -> np.ndarray:
    """Read times that are numbers, or durations as days."""
    days = in_days(column := as_column(name, values, length))
    return read_vector(name, column if days is None else days, length, least)


def timed_in_days(y: Any, length: int) -> bool:
    """Say whether survival times are durations. Numbers have a unit that only the user knows."""
    return any(in_days(column) is not None for column in _survival_columns(y, length)[:2])


def may_mark_censoring(name: Hashable) -> bool:
    """CDISC's `CNSR` is 1 where censored, but `cens` in many R data sets is 1 at an event."""
    return bool(_CENSORING.search(str(name).lower()))


def _refuse_censoring_name(name: Hashable) -> None:
    if may_mark_censoring(name):
        raise InputError(
            f"By its name, column {name!r} may be 1 where the time is censored. Say which is "
            "meant by giving a column named 'event', which is 1 where the event was seen and 0 "
            f"where censored; or, on the command line, the event's code, as in --event {name}=0."
        )


def read_survival(y: Any, length: int) -> tuple[np.ndarray, list[Any] | None]:
    """Read columns, or a structured array's fields, as times, events and any numbered strata.

    Also return the strata's labels.
    """
    every = _survival_columns(y, length)
    columns = every[:2]
    first, second = (read_times("y", column, length, least=0) for column in columns)
    if np.isin(first, (0, 1)).all() and not np.isin(second, (0, 1)).all():
        first, second, columns = second, first, columns[::-1]
    _refuse_censoring_name(columns[1].name)
    if not np.isin(second, (0, 1)).all():
        raise InputError(
            "Events must be 1 where seen and 0 where censored, but y has "
            f"{cited(columns[1], ~np.isin(second, (0, 1)))}."
        )
    if len(every) == 2:
        return np.column_stack([first, second]), None
    codes, strata = read_codes("The stratum", every[2], length)
    return np.column_stack([first, second, codes]), strata


def stratum_of(y: np.ndarray) -> np.ndarray:
    """Return each row's stratum from zero, given what `read_survival` read."""
    return y[:, 2].astype(int) if y.shape[1] > 2 else np.zeros(len(y), int)
