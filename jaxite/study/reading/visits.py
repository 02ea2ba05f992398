"""The outcome as one list of visits, from a long or a wide table."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxite.errors import InputError, examples
from jaxite.inputs.cells import require_present
from jaxite.inputs.table import Table
from jaxite.study.reading.clock import Clock
from jaxite.study.reading.groups import Groups
from jaxite.study.reading.outcomes import read_outcomes
from jaxite.study.reading.repeats import refuse_repeats, spare_rows
from jaxite.study.reading.roles import Roles

MOST_ROUNDS = 12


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


def _are_planned(time: np.ndarray, status: np.ndarray, clustered: bool) -> bool:
    """Say whether the times are one visit's window, or rounds that each see new subjects."""
    rounds, sizes = np.unique(time, return_counts=True)
    if len(rounds) == 1 or rounds[0] >= rounds[-1] * 2 / 3:
        return True
    even = sizes.min() >= max(3, sizes.max() / (10 if clustered else 3))
    # Where follow-up ends at a fixed time, every earlier time is an event's.
    return bool(len(rounds) <= MOST_ROUNDS and even and np.ptp(status[time < rounds[-1]]) > 0)


def _refuse_censored_times(
    roles: Roles, subject: np.ndarray, outcome: np.ndarray, time: np.ndarray
) -> None:
    """Refuse a status with its follow-up time, passed as an outcome and its visit."""
    seen = ~np.isnan(outcome)
    if not seen.any() or np.bincount(subject[~np.isnan(time)]).max() > 1:
        return
    codes = set(np.unique(outcome[seen]))
    is_status = len(codes) == 2 or codes == {0, 1, 2}
    if is_status and not _are_planned(time[seen], outcome[seen], bool(roles.cluster)):
        raise InputError(
            f"Each subject has one row, with a status in {roles.outcome!r} and a time of its own "
            f"in {roles.time!r}, such as {examples(time[seen], 3)}. These are censored times, not "
            "visits. For a treatment's effect, give the time as the outcome, with status= and "
            "horizon=. For prediction, use GroupAdaptiveCox or the Cox family of "
            "cv_elastic_net; on the command line, adaptive-net with --event."
        )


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
        clock = Clock.of(table, roles.time, baseline, unit, ~np.isnan(outcome))
        times = clock.read(table, subjects)
        # A missed visit often has neither a time nor an outcome.
        require_present(table[roles.time], np.isnan(times) & ~np.isnan(outcome), "time")
        _refuse_censored_times(roles, subjects.codes, outcome, times)
    if times is not None:
        refuse_repeats(table, roles, subjects, outcome, times)
    return Visits(subjects, outcome, times, clock, spare_rows(subjects, outcome, times), levels)
