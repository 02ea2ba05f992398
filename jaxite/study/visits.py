"""The outcome as one list of visits, from a long or a wide table."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxite.errors import DataWarning, InputError, examples, warn
from jaxite.study.cells import read_numbers, require_present
from jaxite.study.clock import Clock, baseline_time
from jaxite.study.groups import Groups
from jaxite.study.table import Table

Marks = Callable[[Hashable], tuple[Any, ...]]
_ADVICE = (
    "Correct those cells, or name marks for missing values in missing=. Code yes and no as 1 and 0."
)


class Visits(NamedTuple):
    """Every recorded visit, whether or not it has an outcome or follows treatment."""

    subjects: Groups
    outcome: np.ndarray
    time: np.ndarray | None
    clock: Clock | None

    def follow_up(self) -> np.ndarray:
        if self.clock is None or self.time is None:
            return np.ones(len(self.outcome), bool)
        return self.clock.after_baseline(self.time)

    def baseline(self) -> np.ndarray:
        if self.clock is None or self.time is None:
            return np.zeros(len(self.outcome), bool)
        return self.clock.at_baseline(self.time, self.subjects)


def read_long(
    table: Table, subjects: Groups, outcome: Hashable, clock: Clock | None, marks: Marks
) -> Visits:
    values = read_numbers(table[outcome], marks(outcome), _ADVICE)
    if clock is None:
        return Visits(subjects, values, None, None)
    times = clock.read(table, subjects)
    # A missed visit often has neither a time nor an outcome.
    require_present(table[clock.column], np.isnan(times) & ~np.isnan(values), "time")
    visits = pd.DataFrame({"subject": subjects.codes, "time": times})
    repeated = visits.duplicated().to_numpy() & ~np.isnan(times)
    subjects.refuse(
        np.unique(subjects.codes[repeated]), f"have a time repeated in column {clock.column!r}"
    )
    return Visits(subjects, values, times, clock)


def read_wide(
    table: Table, subjects: Groups, outcome: Mapping[Any, Hashable], baseline: Any, marks: Marks
) -> Visits:
    times = np.asarray(pd.to_numeric(pd.Series(list(outcome)), errors="coerce"), float)
    distinct = len(set(times)) == len(set(outcome.values())) == len(outcome)
    if not outcome or not distinct or not np.isfinite(times).all():
        raise InputError(
            "outcome must map each time, a number, to its own column; got "
            f"{examples(outcome.items())}."
        )
    subjects.refuse(
        np.flatnonzero(np.bincount(subjects.codes) > 1), "have several rows in a wide table"
    )
    values = np.concatenate(
        [read_numbers(table[name], marks(name), _ADVICE) for name in outcome.values()]
    )
    stacked = Groups(np.tile(subjects.codes, len(times)), subjects.ids)
    return Visits(
        stacked, values, np.repeat(times, len(table)), Clock("time", baseline_time(baseline))
    )


def check_baseline(visits: Visits, baseline: Any) -> None:
    """A baseline visit left among the outcomes would dilute the effect, so it is never guessed."""
    if visits.time is None or visits.clock is None:
        if baseline not in (None, "none"):
            raise InputError("baseline= picks out a visit by its time, so it needs time= as well.")
        return
    if baseline is None and np.sum(visits.time == 0) >= len(visits.subjects) / 2:
        raise InputError(
            f"Subjects have a visit at {visits.clock.column!r} 0. If it comes before treatment, "
            "pass baseline=0 to use it as a covariate. If it follows treatment, pass "
            "baseline='none'."
        )
    if baseline is None and np.sum(visits.time <= 0) >= len(visits.subjects) / 10:
        warn(
            f"{np.sum(visits.time <= 0)} visits at {visits.clock.column!r} 0 or before count as "
            "outcomes. If they come before treatment, give their time as baseline=; if not, pass "
            "baseline='none'.",
            DataWarning,
        )
    if (
        visits.clock.baseline is not None
        and visits.clock.origin is None
        and not visits.baseline().any()
    ):
        raise InputError(
            f"No visit is at baseline={baseline!r}. The times are "
            f"{examples(np.unique(visits.time), 10)}."
        )
