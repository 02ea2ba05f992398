"""Which arm is which."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jaxite.errors import InputError, examples
from jaxite.inputs.cells import find_label, number, read_labels, require_present
from jaxite.study.reading.groups import Groups


@dataclass(frozen=True)
class Arms:
    column: Any
    labels: tuple[Any, ...]
    """Control first."""

    def describe_contrast(self) -> str:
        control, *others = self.labels
        return f"{examples(others, 20)} minus {control!r}, in column {self.column!r}"

    def named(self, arms: np.ndarray) -> np.ndarray:
        return pd.Index(self.labels).to_numpy()[arms]

    def by_contrast(self, values: np.ndarray, index: Any = None, name: str | None = None) -> Any:
        """Label values whose last axis is each other arm minus control. Two arms lose that axis."""
        others = list(self.labels[1:])
        if index is None:
            return float(values[0]) if len(others) == 1 else pd.Series(values, others)
        if len(others) == 1:
            return pd.Series(values[:, 0], index, name=name)
        return pd.DataFrame(values, index, others)


def read_arms(
    column: pd.Series, treated: Any, control: Any, subjects: Groups
) -> tuple[Arms, np.ndarray, np.ndarray]:
    """Return the arms in use, each row's arm among all arms, and each row's among those in use.

    The last is -1 for a row of an arm that is left out. One of a subject's rows may give the
    arm for them all.
    """
    found = read_labels(column)
    given = subjects.fill(found.codes)
    require_present(column, given < 0, "arm")
    count, listed = len(found.names), examples(found.values, 10)
    if count < 2:
        raise InputError(
            f"Column {column.name!r} has only one arm, {listed}. A comparison needs two."
        )
    if treated is None and control is None:
        codes = [number(name) for name in found.names]
        if sorted(codes) not in ([0, 1], [-1, 1]):
            more = " and control=" if count > 2 else ""
            raise InputError(
                f"Column {column.name!r} has the arms {listed}. Say which is which with "
                f"treated={more}."
            )
        treated = found.names[codes.index(1)]
    if control is None and count > 2:
        raise InputError(
            f"Column {column.name!r} has {count} arms: {listed}. "
            f"Name the one to compare {treated!r} against with control=."
        )

    chosen = None if treated is None else find_label(found, treated, column.name, "treated")
    base = 1 - (chosen or 0)
    if control is not None:
        base = find_label(found, control, column.name, "control")
    if chosen == base:
        raise InputError(f"treated and control are both {treated!r}. They must differ.")
    order = [base, *(arm for arm in range(count) if arm != base and chosen in (None, arm))]
    recoded = np.full(count, -1)
    recoded[order] = np.arange(len(order))
    arms = Arms(column.name, tuple(found.values[arm] for arm in order))
    return arms, given, recoded[given]
