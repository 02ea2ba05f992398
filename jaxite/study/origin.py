"""Where the arrays' entries lie in the user's table, for reading more values by table row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jaxite.errors import InputError, examples
from jaxite.inputs.matrix import read_codes, require_aligned
from jaxite.study.design.schedule import Schedule
from jaxite.study.reading.cohort import Cohort
from jaxite.study.reading.groups import Groups
from jaxite.study.reading.visits import Visits


@dataclass(frozen=True)
class Origin:
    blank: pd.DataFrame
    """The table's index, with no columns."""
    kept: np.ndarray
    """The places of the rows that the study uses."""
    subjects: Groups
    """Of those rows."""
    outcomes: np.ndarray
    """For each outcome of the arrays, its place among those rows; a wide table's columns follow
    one another."""
    visits: Visits
    """All of them, with an outcome or not."""
    scheduled: np.ndarray
    """Which of those count, or would if they had an outcome."""

    @staticmethod
    def of(cohort: Cohort, outcomes: np.ndarray, schedule: Schedule | None) -> Origin:
        index, rows = cohort.table.index, cohort.table.rows
        kept = np.arange(len(index)) if rows is None else rows
        visits, scheduled = cohort.visits, cohort.visits.follow_up()
        if schedule is not None and visits.time is not None:
            scheduled &= schedule.holds(visits.time)
        return Origin(pd.DataFrame(index=index), kept, cohort.subjects, outcomes, visits, scheduled)

    def _kept(self, name: str, values: Any, columns: int = 1) -> np.ndarray:
        require_aligned(self.blank, **{name: values})
        array, length = np.asarray(values), len(self.blank)
        if array.shape not in ((length,), (length, columns)):
            wide = f", or one for each of its {columns} outcome columns" * (columns > 1)
            raise InputError(
                f"{name} needs a value for each of the table's {length} rows{wide}, but its shape "
                f"is {array.shape}."
            )
        return array.reshape(length, -1)[self.kept]

    def by_visit(self, name: str, values: Any) -> np.ndarray:
        """Return a number for each of `visits`. Only those with no outcome may lack one."""
        columns = len(self.visits.outcome) // len(self.kept)
        table = np.broadcast_to(self._kept(name, values, columns), (len(self.kept), columns))
        numbers = np.asarray(pd.to_numeric(pd.Series(table.T.ravel()), errors="coerce"), float)
        lacking = self.outcomes[~np.isfinite(numbers[self.outcomes])]
        if len(lacking):
            raise InputError(
                f"{name} needs a finite number wherever there is an outcome, but has none in the "
                f"rows {examples(self.blank.index[self.kept[lacking % len(self.kept)]])}."
            )
        return np.where(np.isfinite(numbers), numbers, np.nan)

    def by_outcome(self, name: str, values: Any) -> np.ndarray:
        """Return a number for each outcome of the arrays."""
        return self.by_visit(name, values)[self.outcomes]

    def codes(
        self, name: str, labels: Any, group: np.ndarray, kind: str
    ) -> tuple[np.ndarray, list[Any]]:
        """Number the labels, and return one for each group. `group` is each subject's."""
        codes, found = read_codes(name, self._kept(name, labels)[:, 0], len(self.kept))
        groups = Groups(group[self.subjects.codes], pd.RangeIndex(group.max() + 1))
        torn = np.isin(group, groups.varying(codes))
        if torn.any():
            raise InputError(
                f"{name} must be the same within each {kind}, but differs for the subjects "
                f"{examples(self.subjects.ids[torn])}."
            )
        return groups.pick_code(codes), found
