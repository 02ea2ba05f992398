"""What the outcome measures: itself, a count over an exposure, or a censored time."""

from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxite.core.causal.follow_up import MEASURES
from jaxite.errors import InputError, examples
from jaxite.inputs.arguments import check_choice
from jaxite.inputs.cells import cited, find_label, label, number, read_labels, read_numbers
from jaxite.inputs.responses import may_mark_censoring
from jaxite.study.reading.cohort import Cohort
from jaxite.study.reading.roles import Roles

FEW_AT_RISK = 10


class Endpoint(NamedTuple):
    """Its arrays have an entry for each of the cohort's visits."""

    measure: str
    description: str
    recorded: np.ndarray
    """Which visits follow treatment and have an outcome."""
    exposure: np.ndarray | None = None
    status: np.ndarray | None = None
    horizon: float | None = None
    concerns: tuple[str, ...] = ()

    def arguments(self, rows: np.ndarray) -> dict[str, Any]:
        """Return what `StudyArrays.of` needs to know of these visits."""
        if self.status is not None:
            return dict(status=self.status[rows], horizon=self.horizon, measure=self.measure)
        return {} if self.exposure is None else dict(exposure=self.exposure[rows])

    def totals(self, outcome: np.ndarray) -> dict[str, np.ndarray]:
        """Return what to add up by arm, for each visit."""
        if self.status is None or self.horizon is None:
            return {} if self.exposure is None else {"events": outcome}
        return {
            "events by the horizon": (self.status == 1) & (outcome <= self.horizon),
            "censored before it": (self.status == 0) & (outcome < self.horizon),
        }


def _refuse_cells(cohort: Cohort, columns: Any, bad: np.ndarray, rule: str, advice: str) -> None:
    """A wide table's `columns` follow one another in `bad`."""
    for name, own in zip(columns, np.split(bad, len(columns)), strict=True):
        if own.any():
            cells = cited(cohort.table[name], own) if name in cohort.table else name
            raise InputError(f"{rule}, but column {name!r} has {cells}. {advice}")


def _is_positive(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 < float(value) < np.inf


def _exposure_sources(roles: Roles) -> list[Any]:
    """Return a column or a number for each of the outcome's columns."""
    given = roles.exposure
    if not isinstance(given, Mapping):
        return [given] * len(roles.outcomes)
    if not isinstance(roles.outcome, Mapping) or set(given) != set(roles.outcome):
        raise InputError("An exposure by time needs a wide table, and the same times as outcome=.")
    return [given[time] for time in roles.outcome]


def _count(cohort: Cohort, roles: Roles, recorded: np.ndarray) -> Endpoint:
    counts, sources, table = cohort.visits.outcome, _exposure_sources(roles), cohort.table
    unsound = (counts < 0) | (np.abs(counts - np.round(counts)) > 1e-6)
    advice = "Correct those cells, or name marks for missing values in missing=."
    _refuse_cells(cohort, roles.outcomes, unsound, "A count is a whole number from zero up", advice)

    def read(source: Any) -> np.ndarray:
        if _is_positive(source):
            return np.full(len(table), float(source))
        if isinstance(source, Real) or not isinstance(source, Hashable):
            raise InputError(f"exposure must be a column or a positive number, not {source!r:.60}.")
        return read_numbers(table[source], roles.marks(source))

    exposure = np.concatenate([read(source) for source in sources])
    # No events in no time is a visit that was missed.
    recorded = recorded & ~((exposure == 0) & (counts == 0))
    rule, advice = "A count needs a positive exposure", "Correct it, or leave that count blank."
    _refuse_cells(cohort, sources, recorded & ~(exposure > 0), rule, advice)
    names = [source for source in dict.fromkeys(sources) if not isinstance(source, Real)]
    per = (
        examples(names)
        if names
        else f"exposure, of which a count has {', '.join(map(label, set(sources)))}"
    )
    description = f"{examples(roles.outcomes, 10)}, as a rate per unit of {per}"
    return Endpoint("rate", description, recorded, exposure=exposure)


def _read_status(column: pd.Series, roles: Roles) -> np.ndarray:
    found = read_labels(column, roles.marks(column.name))
    if len(found.names) > 2:
        raise InputError(
            f"The status {column.name!r} must say whether the event came or the time is censored, "
            f"but has {examples(found.values, 10)}. Merge levels, or name marks for missing values "
            "in missing=. A competing event cannot count as censoring: make it part of the event."
        )
    if roles.event is not None:
        happened = found.codes == find_label(found, roles.event, column.name, "event")
    elif set(numbers := list(map(number, found.values))) <= {0, 1} and not may_mark_censoring(
        column.name
    ):
        happened = np.array([*numbers, 0])[found.codes]
    else:
        raise InputError(
            f"The status {column.name!r} has the levels {examples(found.values)}. Say which is the "
            "event, and not a censored time, with event=."
        )
    return np.where(found.codes < 0, np.nan, happened)


def _check_follow_up(
    cohort: Cohort, time: np.ndarray, status: np.ndarray, horizon: float
) -> tuple[str, ...]:
    """Refuse a horizon that an arm does not reach, and point out one that few do."""
    names, in_arm = cohort.arms.labels, cohort.arm == np.arange(len(cohort.arms.labels))[:, None]
    # An arm with no times at all is refused later, for that.
    longest = np.array([np.fmax.reduce(time[own]) for own in in_arm])
    longest = np.where(np.isnan(longest), np.inf, longest)
    if horizon > longest.min():
        raise InputError(
            f"horizon={label(horizon)} is past the follow-up of the arm "
            f"{names[longest.argmin()]!r}, which ends at {label(longest.min())}. "
            "Choose an earlier one, in the outcome's units."
        )
    if not np.any((status == 1) & (time <= horizon)):
        raise InputError(f"No event comes by horizon={label(horizon)}. Choose a later one.")
    reach = np.sum(in_arm & (time >= horizon), axis=1)
    censored = np.sum(in_arm & (status == 0) & (time < horizon), axis=1)
    return tuple(
        f"Only {reach[arm]} subjects of the arm {names[arm]!r} are followed to the horizon, and "
        "they stand for all who would have reached it. An earlier horizon would be more reliable."
        for arm in np.flatnonzero((reach < FEW_AT_RISK) & (censored > reach))
    )


def _censored(
    cohort: Cohort, roles: Roles, recorded: np.ndarray, horizon: Any, measure: str
) -> Endpoint:
    check_choice("measure", measure, MEASURES)
    if not _is_positive(horizon):
        raise InputError(
            f"horizon must be the positive time up to which to compare the arms, not {horizon!r}. "
            "Choose it before seeing the results."
        )
    time, subjects = cohort.visits.outcome, cohort.subjects
    advice = "Correct those cells, or name marks for missing values in missing=."
    _refuse_cells(cohort, roles.outcomes, time < 0, "A time cannot be negative", advice)
    status = _read_status(cohort.table[roles.status], roles)
    partial = np.sum(recorded == np.isnan(status))
    recorded = recorded & ~np.isnan(status)
    lacking = f"{partial} subjects have only one of {roles.outcome!r} and {roles.status!r}"
    if partial and status[recorded].all():
        raise InputError(
            f"{lacking}, and nobody else is censored. If a blank means no event, give those "
            "subjects their time of follow-up and a status of their own; if not, drop them."
        )
    advice = "Keep one row for each, with the time to the first event of one kind."
    several = np.flatnonzero(np.bincount(subjects.codes[recorded]) > 1)
    subjects.refuse(several, "have several censored times", advice)
    concerns = _check_follow_up(cohort, np.where(recorded, time, np.nan), status, horizon)
    concerns += (f"{lacking}, and count as censored at the start.",) * bool(partial)
    what = "the risk by" if measure == "risk" else "the restricted mean up to"
    event = f"{roles.status!r} is {1 if roles.event is None else roles.event!r}"
    description = f"{roles.outcome!r} until {event}, as {what} {label(horizon)}"
    return Endpoint(measure, description, recorded, None, status, float(horizon), concerns)


def read_endpoint(cohort: Cohort, roles: Roles, horizon: Any, measure: str) -> Endpoint:
    recorded = cohort.visits.follow_up() & ~np.isnan(cohort.visits.outcome)
    if roles.status is not None:
        return _censored(cohort, roles, recorded, horizon, measure)
    if horizon is not None or measure != MEASURES[0]:
        raise InputError("horizon= and measure= are for a censored time, so they need status= too.")
    if roles.exposure is not None:
        return _count(cohort, roles, recorded)
    level = "" if roles.event is None else f", as the chance of {roles.event!r}"
    is_risk = np.isin(cohort.visits.outcome[recorded], (0, 1)).all()
    return Endpoint("risk" if is_risk else "mean", examples(roles.outcomes, 10) + level, recorded)
