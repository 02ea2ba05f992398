"""More rows than visits: spare rows with no outcome, and outcomes that claim the same visit."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from jaxite.errors import examples
from jaxite.inputs.table import Table
from jaxite.study.reading.groups import Groups
from jaxite.study.reading.roles import Roles

MOST_PARAMETERS = 200
MOST_COLUMNS_SEARCHED = 200


def _repeated(*keys: np.ndarray) -> np.ndarray:
    """Mark each row that has the keys of an earlier one."""
    return pd.DataFrame(dict(enumerate(keys))).duplicated().to_numpy()


def spare_rows(subjects: Groups, outcome: np.ndarray, time: np.ndarray | None) -> np.ndarray:
    """Mark the rows with no outcome that are no missed visit, such as REDCap's for other forms."""
    blank, spare = np.isnan(outcome), np.zeros(len(outcome), bool)
    if not blank.any():
        return spare
    untimed = blank if time is None else np.isnan(time)
    if time is not None:
        order = np.concatenate([np.flatnonzero(~blank), np.flatnonzero(blank & ~untimed)])
        spare[order] = _repeated(subjects.codes[order], time[order]) & blank[order]
        if blank[time <= 0].all():  # Enrolment, at which the outcome was not measured.
            spare |= time <= 0
    # A row with no time stands for a missed visit only while its subject is short of visits.
    visits = np.bincount(subjects.codes[~untimed & ~spare], minlength=len(subjects))
    owners = subjects.codes[untimed]
    earlier = pd.Series(owners).groupby(owners).cumcount().to_numpy()
    spare[untimed] = visits[owners] + earlier >= visits.max()
    return spare


def _telling_column(
    table: Table, roles: Roles, rows: np.ndarray, *keys: np.ndarray
) -> tuple[Hashable, pd.Index] | None:
    """Find the column with the fewest values that tells apart these rows of equal keys."""
    found = []
    for name in table.names[:MOST_COLUMNS_SEARCHED]:
        if name in roles.outcomes or table.names.count(name) > 1:
            continue
        column = table[name]
        codes, values = pd.factorize(column.iloc[rows].astype(str))
        few = len(values) <= min(MOST_PARAMETERS, len(rows) / 4)
        if few and not _repeated(*keys, codes).any():
            found.append(((column.dtype.kind != "O", len(values)), (name, values)))
    return min(found, key=lambda pair: pair[0])[1] if found else None


def refuse_repeats(
    table: Table, roles: Roles, subjects: Groups, outcome: np.ndarray, time: np.ndarray
) -> None:
    """Refuse two outcomes of a subject at one time. `subjects` has a code for each outcome."""
    rows = np.flatnonzero(~np.isnan(outcome))
    keys = subjects.codes[rows], time[rows]
    offenders = np.unique(keys[0][_repeated(*keys)])
    if not len(offenders):
        return
    advice = None
    if subjects.are_many(offenders):
        if telling := _telling_column(table, roles, rows % len(table), *keys):
            advice = (
                f"Those rows differ in column {telling[0]!r}, which has {examples(telling[1])}. If "
                "these are parameters stacked in one column, keep the rows of just one. If they "
                "tell subjects apart, as centres do, add that column to subject=."
            )
        elif (_repeated(*keys) == _repeated(*keys, outcome[rows])).all():
            advice = "Their outcomes are the same too, so drop the copies."
    if roles.wide:
        subjects.refuse(offenders, "have several rows in a wide table", advice)
    else:
        subjects.refuse(offenders, f"have a time repeated in column {roles.time!r}", advice)
