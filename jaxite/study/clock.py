"""Time: numbers, durations or dates, and which rows come before treatment."""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from jaxite.errors import InputError
from jaxite.study.cells import cited, label, number, read_labels, read_numbers, require_present
from jaxite.study.groups import Groups
from jaxite.study.table import Table

DAYS_PER_UNIT = {"hours": 1 / 24, "days": 1.0, "weeks": 7.0, "months": 30.4375, "years": 365.25}
_DATE_LIKE = (
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[- ]?[A-Za-z]{3,9}[- ]?\d{2}|[A-Za-z]{3,9} \d\d?,"
)


@dataclass(frozen=True)
class Clock:
    """How to read the time column, in the study and in new tables."""

    column: Hashable
    baseline: float | None = None
    origin: Hashable | None = None
    """Where times are dates, the column with each subject's baseline date."""
    unit: str | None = None
    """Set where times are dates or durations."""

    @staticmethod
    def of(table: Table, column: Hashable, baseline: Any, unit: str) -> "Clock":
        if unit not in DAYS_PER_UNIT:
            raise InputError(f"time_unit must be one of {tuple(DAYS_PER_UNIT)}, not {unit!r}.")
        if not _holds_dates(table[column]):
            durations = table[column].dtype.kind == "m"
            return Clock(column, baseline_time(baseline), None, unit if durations else None)
        if baseline not in table:
            raise InputError(
                f"Column {column!r} holds dates. Name the column with each subject's baseline date "
                "in baseline=; the first visit cannot stand in, because it may have been missed."
            )
        return Clock(column, 0.0, baseline, unit)

    def read(self, table: Table, subjects: Groups) -> np.ndarray:
        column = table[self.column]
        if self.origin is not None:
            days = _days_since(column, table[self.origin], subjects)
        elif self.unit is not None and column.dtype.kind == "m":
            days = (column / pd.Timedelta(days=1)).to_numpy(float)
        else:
            days = None
        if days is None:
            times = read_numbers(column, advice="Give each visit as a number, such as its week.")
        else:
            times = days / DAYS_PER_UNIT[self.unit or "days"]
        return times

    def after_baseline(self, times: np.ndarray) -> np.ndarray:
        return ~(times <= (-np.inf if self.baseline is None else self.baseline))

    def at_baseline(self, times: np.ndarray, subjects: Groups) -> np.ndarray:
        """With dates, the baseline visit is the last one on or before the baseline date."""
        if self.origin is None:
            return times == (np.nan if self.baseline is None else self.baseline)
        latest = np.full(len(subjects), -np.inf)
        np.maximum.at(latest, subjects.codes, np.where(times <= 0, times, -np.inf))
        return times == latest[subjects.codes]


def baseline_time(baseline: Any) -> float | None:
    if baseline is None or baseline == "none":
        return None
    if np.isnan(number(baseline)) or isinstance(baseline, bool):
        raise InputError(
            f"baseline must be the time of the baseline visit or 'none', not {baseline!r}. "
            "It names a column only where times are dates."
        )
    return number(baseline)


def _holds_dates(column: pd.Series) -> bool:
    if column.dtype.kind != "O":
        return column.dtype.kind == "M"
    some = column.dropna().iloc[:100]
    spelled = some.map(label).astype(str).str.match(_DATE_LIKE)
    return bool(spelled.mean() > 0.5 or any(isinstance(value, date) for value in some))


def _read_dates(column: pd.Series) -> pd.DatetimeIndex:
    if column.dtype.kind == "M":
        return pd.DatetimeIndex(column)
    if not _holds_dates(column):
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
        unread = np.append(best.isna(), False)[codes]
        raise InputError(
            f"Column {column.name!r} has unreadable dates: {cited(column, unread)}. {advice}"
        )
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
