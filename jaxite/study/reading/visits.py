"""The outcome as one list of visits, from a long or a wide table."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxite.errors import InputError, examples
from jaxite.inputs.cells import require_present
from jaxite.inputs.censoring import refuse_censored_times
from jaxite.inputs.table import Table
from jaxite.study.reading.clock import Clock
from jaxite.study.reading.groups import Groups
from jaxite.study.reading.outcomes import read_outcomes
from jaxite.study.reading.repeats import refuse_repeats, spare_rows
from jaxite.study.reading.roles import Roles


class Visits(NamedTuple):
    """Every recorded visit, whether or not it has an outcome or follows treatment."""

    subjects: Groups
    outcome: np.ndarray
    time: np.ndarray | None
    clock: Clock | None
    spare: np.ndarray
    """The rows with no outcome that are no missed visit either. They may still give covariates."""
    levels: tuple[str, str] | None
    """Where an event was named, the outcome's labels of zero and of one."""

    def follow_up(self) -> np.ndarray:
        if self.clock is None or self.time is None:
            return ~self.spare
        return self.clock.after_baseline(self.time) & ~self.spare

    def baseline(self) -> np.ndarray:
        if self.clock is None or self.time is None:
            return np.zeros(len(self.outcome), bool)
        return self.clock.at_baseline(self.time, self.subjects)


def _long_times(
    table: Table, roles: Roles, subjects: Groups, outcome: np.ndarray, baseline: Any, unit: str
) -> tuple[Clock, np.ndarray]:
    clock = Clock.of(table, roles.time, baseline, unit, ~np.isnan(outcome))
    times = clock.read(table, subjects)
    # A missed visit often has neither a time nor an outcome.
    require_present(table[clock.column], np.isnan(times) & ~np.isnan(outcome), "time")
    names = roles.outcomes[0], roles.time
    refuse_censored_times(subjects.codes, outcome, times, names, bool(roles.cluster))
    return clock, times


def _wide_times(columns: Mapping[Any, Any], baseline: Any) -> tuple[Clock, np.ndarray]:
    keys = pd.Series(list(columns), name="time")
    clock = Clock.of_visits(keys, baseline, np.ones(len(keys), bool))
    times = clock.read_visits(keys)
    distinct = len(set(times)) == len(set(columns.values())) == len(columns)
    if not columns or not distinct or np.isnan(times).any():
        raise InputError(
            "outcome must map each time, a number or a label such as 'Week 4', to its own "
            f"column; got {examples(columns.items())}."
        )
    return clock, times


def read_visits(table: Table, roles: Roles, subjects: Groups, baseline: Any, unit: str) -> Visits:
    clock, times = None, None
    if isinstance(roles.outcome, Mapping):
        clock, keys = _wide_times(roles.outcome, baseline)
        subjects = Groups(np.tile(subjects.codes, len(keys)), subjects.ids)
        times = np.repeat(keys, len(table))
    outcome, levels = read_outcomes(table, roles)
    if roles.time is not None and not roles.wide:
        clock, times = _long_times(table, roles, subjects, outcome, baseline, unit)
    if times is not None:
        refuse_repeats(table, roles, subjects, outcome, times)
    return Visits(subjects, outcome, times, clock, spare_rows(subjects, outcome, times), levels)
