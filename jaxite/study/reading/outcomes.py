"""The outcome's cells: numbers, or two levels of which one is the event."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxite.errors import InputError, examples
from jaxite.inputs.cells import Labels, find_label, means_numbers, number, read_labels, read_numbers
from jaxite.inputs.table import Table
from jaxite.study.reading.roles import Roles


class Outcomes(NamedTuple):
    values: np.ndarray
    """A wide table's columns follow one another."""
    levels: tuple[str, str] | None
    """Where an event was named, the labels of zero and of one."""


def _pooled_labels(table: Table, roles: Roles, check_case: bool) -> Labels:
    """Read the columns together, as one visit may show only one of the levels."""

    def cells(name: Hashable) -> pd.Series:
        found = read_labels(table[name], roles.marks(name), check_case=False)
        return pd.Series(np.array([*found.values, None], object)[found.codes], dtype=object)

    pooled = pd.concat(map(cells, roles.outcomes)).rename(roles.outcomes[0])
    return read_labels(pooled, check_case=check_case)


def _read_events(table: Table, roles: Roles) -> Outcomes:
    found = _pooled_labels(table, roles, check_case=True)
    if len(found.names) != 2:
        raise InputError(
            f"event= needs an outcome with two levels, but {examples(roles.outcomes)} has "
            f"{len(found.names)}: {examples(found.values, 10)}. Merge levels, or name marks for "
            "missing values in missing=."
        )
    event = find_label(found, roles.event, roles.outcomes[0], "event")
    values = np.where(found.codes < 0, np.nan, found.codes == event)
    return Outcomes(values, (found.names[1 - event], found.names[event]))


def read_outcomes(table: Table, roles: Roles) -> Outcomes:
    if roles.status is not None:  # Then `event` is a level of the status.
        return Outcomes(
            read_numbers(table[roles.outcomes[0]], roles.marks(roles.outcomes[0])), None
        )
    if roles.event is not None:
        return _read_events(table, roles)
    if not all(means_numbers(table[name], roles.marks(name)) for name in roles.outcomes):
        levels = _pooled_labels(table, roles, check_case=False).names
        if len(set(map(str.casefold, levels))) == 2 and np.isnan([*map(number, levels)]).all():
            raise InputError(
                f"The outcome {examples(roles.outcomes)} has the levels {examples(levels)}. Say "
                "which counts as 1 with event=."
            )
    columns = [read_numbers(table[name], roles.marks(name)) for name in roles.outcomes]
    return Outcomes(np.concatenate(columns), None)
