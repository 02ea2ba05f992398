"""Time: numbers, labels, durations or dates, and which rows come before treatment."""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jaxite.errors import InputError, examples
from jaxite.inputs.cells import (
    cited,
    holds_dates,
    in_days,
    number,
    read_labels,
    read_numbers,
    require_present,
)
from jaxite.inputs.table import Table
from jaxite.study.reading.groups import Groups
from jaxite.study.reading.visit_labels import OtherVisits, label_times, learn_labels

DAYS_PER_UNIT = {"hours": 1 / 24, "days": 1.0, "weeks": 7.0, "months": 30.4375, "years": 365.25}
# A time this near to zero is a rounding error, and must not pass for a visit after baseline.
ROUNDING = 1e-12


@dataclass(frozen=True)
class Clock:
    """How to read the time column, in the study and in new tables."""

    column: Hashable
    baseline: float | None = None
    origin: Hashable | None = None
    """Where times are dates, the column with each subject's baseline date."""
    unit: str | None = None
    """Set where times are dates or durations."""
    wording: str | None = None
    """Where visits have labels, the words around their numbers, such as `week`."""
    other_visits: OtherVisits = ()
    """The labels of another wording, each with its time if it has one."""

    @staticmethod
    def of(table: Table, column: Hashable, baseline: Any, unit: str, measured: np.ndarray) -> Clock:
        """Learn from a study's table, in which `measured` marks the rows with an outcome."""
        if unit not in DAYS_PER_UNIT:
            raise InputError(f"time_unit must be one of {tuple(DAYS_PER_UNIT)}, not {unit!r}.")
        if in_days(table[column]) is not None:
            return Clock(column, _baseline_time(baseline), None, unit)
        if not holds_dates(table[column]):
            if table[column].dtype.kind in "iuf" and isinstance(baseline, str):
                _refuse_serial_dates(table, column, baseline)
            return Clock.of_visits(table[column], baseline, measured)
        table.refuse_index(baseline)
        if baseline not in table:
            raise InputError(
                f"Column {column!r} holds dates. Name the column with each subject's baseline date "
                "in baseline=; the first visit cannot stand in, because it may have been missed."
            )
        return Clock(column, 0.0, baseline, unit)

    @staticmethod
    def of_visits(column: pd.Series, baseline: Any, measured: np.ndarray) -> Clock:
        """Learn from times that are numbers or labels."""
        if column.dtype.kind in "biuf":
            return Clock(column.name, _baseline_time(baseline))
        codes, names, _ = read_labels(column, check_case=False)
        if not any(np.isnan(number(name)) for name in names):
            return Clock(column.name, _baseline_time(baseline))
        used = np.isin(np.arange(len(names)), codes[measured])
        wording, others = learn_labels(column.name, names, used, baseline)
        clock = Clock(column.name, wording=wording, other_visits=others)
        if isinstance(baseline, str) and baseline != "none":
            baseline = label_times(column.name, [baseline], wording, others).item()
        return replace(clock, baseline=_baseline_time(baseline))

    def read(self, table: Table, subjects: Groups) -> np.ndarray:
        column, days_per_unit = table[self.column], DAYS_PER_UNIT[self.unit or "days"]
        if self.origin is not None:
            return _days_since(column, table[self.origin], subjects) / days_per_unit
        if self.unit is not None and (days := in_days(column)) is not None:
            return read_numbers(days) / days_per_unit
        return self.read_visits(column)

    def read_visits(self, column: pd.Series) -> np.ndarray:
        """Read times that are numbers or labels."""
        if self.wording is None:
            times = read_numbers(column, advice="Give each visit as a number, such as its week.")
        else:
            codes, names, _ = read_labels(column, check_case=False)
            times = label_times(self.column, names, self.wording, self.other_visits)
            times = np.append(times, np.nan)[codes]
        return np.where(np.abs(times) < ROUNDING, 0, times)

    def after_baseline(self, times: np.ndarray) -> np.ndarray:
        return ~(times <= (-np.inf if self.baseline is None else self.baseline))

    def at_baseline(self, times: np.ndarray, subjects: Groups) -> np.ndarray:
        """With dates, the baseline visit is the last one on or before the baseline date."""
        if self.origin is None:
            return times == (np.nan if self.baseline is None else self.baseline)
        latest = np.full(len(subjects), -np.inf)
        np.maximum.at(latest, subjects.codes, np.where(times <= 0, times, -np.inf))
        return times == latest[subjects.codes]


def _baseline_time(baseline: Any) -> float | None:
    if baseline is None or baseline == "none":
        return None
    if np.isnan(number(baseline)) or isinstance(baseline, bool):
        raise InputError(
            f"baseline must be the time of the baseline visit or 'none', not {baseline!r}. "
            "It names a column only where times are dates."
        )
    return number(baseline)


def _refuse_serial_dates(table: Table, column: Hashable, baseline: str) -> None:
    if baseline in table and baseline != "none":
        raise InputError(
            f"baseline= names a column only where times are dates, but {column!r} holds numbers, "
            f"such as {examples(table[column].dropna(), 3)}. If a spreadsheet made those of "
            "dates, save them as dates. Otherwise give the time of the baseline visit."
        )


def _read_dates(column: pd.Series) -> pd.DatetimeIndex:
    if column.dtype.kind == "M":
        return pd.DatetimeIndex(column)
    if not holds_dates(column):
        raise InputError(
            f"Column {column.name!r} must hold dates. Convert it with pandas.to_datetime."
        )
    codes, names, _ = read_labels(column, check_case=False)
    readings = [pd.to_datetime(names, format="ISO8601", errors="coerce")]
    if readings[0].hasnans:
        with warnings.catch_warnings(action="ignore"):  # pandas warns of each guess at a format.
            readings += [
                pd.to_datetime(names, dayfirst=day, errors="coerce") for day in (False, True)
            ]
    best = min(readings, key=lambda dates: dates.isna().sum())
    advice = (
        "Convert the column with pandas.to_datetime and its format, or write dates as 2024-03-31."
    )
    if best.hasnans:
        unread = cited(column, np.append(best.isna(), False)[codes])
        raise InputError(f"Column {column.name!r} has unreadable dates: {unread}. {advice}")
    for other in readings:
        if not other.hasnans and (other != best).any():
            unsure = cited(column, np.append(other != best, False)[codes])
            raise InputError(
                f"In column {column.name!r}, day and month are ambiguous: {unsure}. {advice}"
            )
    return best.take(codes, fill_value=pd.NaT)


def _days_since(column: pd.Series, origin: pd.Series, subjects: Groups) -> np.ndarray:
    # Dates are compared on the local clock, so that a change to summer time adds no hour.
    visits, starts = (
        np.asarray((_read_dates(part).tz_localize(None) - pd.Timestamp(0)) / pd.Timedelta(days=1))
        for part in (column, origin)
    )
    subjects.refuse(subjects.varying(starts), f"have several dates in column {origin.name!r}")
    starts = subjects.pick(starts)[subjects.codes]
    require_present(origin, np.isnan(starts), "baseline date")
    # If either column has no time of day, a visit on the baseline date is at baseline.
    if not (starts % 1).any() or not np.nan_to_num(visits % 1).any():
        return np.floor(visits) - np.floor(starts)
    return visits - starts
