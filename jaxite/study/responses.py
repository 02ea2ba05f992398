"""A response for each family, from the forms in which users hold it."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxite.errors import InputError, examples
from jaxite.study.cells import cited
from jaxite.study.matrix import read_codes, read_vector
from jaxite.study.table import Table


class Response(NamedTuple):
    values: np.ndarray
    """A vector; for survival, a column of times and one of events."""
    classes: list[Any] | None
    needed: dict[str, np.ndarray]
    """Kinds of row without which no fit exists, so that every training set needs some."""


def read_response(y: Any, family: str, present: np.ndarray) -> Response:
    """Read the response. `present` marks the rows that have weight."""
    if family == "cox":
        values = read_survival(y, len(present))
        if not values[present, 1].any():
            raise InputError(f"There are no events in the {present.sum()} rows: nothing to fit.")
        return Response(values, None, {"with an event": values[:, 1] == 1})
    if family in ("logistic", "binomial"):
        codes, classes = read_codes("y", y, len(present))
        counts = np.bincount(codes[present], minlength=len(classes))
        if len(classes) != 2 or not counts.all():
            raise InputError(
                "Only binary classification is supported, with each class present, but y has these "
                f"labels and counts: {examples(zip(classes, counts, strict=True))}."
            )
        needed = {f"of class {name!r}": codes == code for code, name in enumerate(classes)}
        return Response(codes.astype(float), classes, needed)
    values = read_vector("y", y, len(present), least=0 if family == "poisson" else -np.inf)
    if np.ptp(values[present]) == 0:
        raise InputError(
            f"y is {values[present][0]:g} in all {present.sum()} rows: nothing to fit."
        )
    return Response(
        values, None, {"with a count above zero": values > 0} if family == "poisson" else {}
    )


def read_survival(y: Any, length: int) -> np.ndarray:
    """Read two columns, or a structured array of two fields, as times and events."""
    if isinstance(y, tuple) and len(y) == 2:
        y = pd.DataFrame({"time": np.asarray(y[0]), "event": np.asarray(y[1])})
    if not hasattr(y, "columns"):
        y = pd.DataFrame(np.asarray(y))
    table = Table.of(y)
    names = list(table.source.columns)
    if "time" in names and "event" in names:
        names = ["time", "event"]
    if len(names) != 2:
        raise InputError(
            "For survival, y needs two columns: the time, and whether the event was seen."
        )
    first, second = (read_vector("y", table[name], length, least=0) for name in names)
    if np.isin(first, (0, 1)).all() and not np.isin(second, (0, 1)).all():
        first, second, names = second, first, names[::-1]
    if not np.isin(second, (0, 1)).all():
        raise InputError(
            "Events must be 1 where seen and 0 where censored, but y has "
            f"{cited(table[names[1]], ~np.isin(second, (0, 1)))}."
        )
    return np.column_stack([first, second])
