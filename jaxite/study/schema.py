"""What a fitted model remembers of its study, in order to read new tables the same way."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jaxite.core.runtime.hardware import shareable_empty
from jaxite.errors import DataWarning, InputError, examples, plain, warn
from jaxite.inputs.table import Table
from jaxite.study.reading.arms import Arms
from jaxite.study.reading.clock import Clock
from jaxite.study.reading.covariates import Covariate
from jaxite.study.reading.groups import Groups

# Writing whole columns into rows would miss the cache at every value.
ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Schema:
    arms: Arms
    covariates: tuple[Covariate, ...]
    subject: tuple[Hashable, ...]
    time_term: str | None
    clock: Clock | None
    """None where new tables cannot give a time."""
    mean_time: float
    """The mean time of the study's visits."""
    baseline_outcome: Hashable | None
    """In a long table, the outcome column whose baseline rows give the last covariate."""
    higher_is_better: bool | None
    limits: dict[str, tuple[float, float]] | None
    """For time and each numeric covariate, the range beyond which nothing is extrapolated."""
    largest_effect: float
    """The gap between the values of an outcome that has only two, a horizon, or infinity."""
    measure: str = "mean"
    """What is compared: the outcome's "mean", a count's "rate", a "restricted-mean" or a "risk"."""
    horizon: float | None = None
    primary_visit: float | None = None

    @property
    def terms(self) -> list[str]:
        lead = ["intercept"] if self.time_term is None else ["intercept", self.time_term]
        return lead + self.covariate_terms

    @property
    def covariate_terms(self) -> list[str]:
        return [term for covariate in self.covariates for term in covariate.terms]

    @property
    def scale(self) -> str:
        if self.measure == "restricted-mean":
            return "in time without the event"
        if self.measure == "rate":
            return "as a difference of rates"
        return "as a difference of risks" if self.largest_effect == 1 else "in the outcome's units"

    @property
    def is_risk(self) -> bool:
        return self.measure == "risk"

    @property
    def trend_term(self) -> str | None:
        """What a modifier may change with."""
        return self.time_term if self.horizon is None else "period"

    @property
    def when(self) -> str:
        """Which visits an overall effect is for, to follow a noun."""
        if self.primary_visit is not None:
            return f" at the primary visit ({self.time_term} {self.primary_visit:.4g})"
        return "" if self.time_term is None else " over all visits"

    def direction(self, purpose: str) -> int:
        """Return the sign that makes higher better."""
        if self.higher_is_better is None:
            raise InputError(f"To {purpose}, give the Study higher_is_better=True or False.")
        return 1 if self.higher_is_better else -1

    def without_time(self) -> Schema:
        """The clock stays, as it finds the baseline rows."""
        return replace(self, time_term=None)

    def encode(self, values: list[np.ndarray], length: int) -> np.ndarray:
        """Return the covariates' terms side by side."""
        pairs = zip(self.covariates, values, strict=True)
        columns = [column for covariate, value in pairs for column in covariate.encode(value)]
        terms = shareable_empty((length, len(columns)), np.dtype(float))
        for start in range(0, length * bool(columns), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            terms[rows] = np.array([column[rows] for column in columns]).T
        return terms

    def by_covariate(self, terms: Any) -> Iterator[tuple[Covariate, np.ndarray]]:
        """Yield each covariate with its own columns of `terms`."""
        start = 0
        for covariate in self.covariates:
            yield covariate, terms[:, start : (start := start + len(covariate.terms))]

    def decode(self, terms: Any) -> list[np.ndarray]:
        """Undo `encode`."""
        return [covariate.decode(own) for covariate, own in self.by_covariate(terms)]

    def with_references(self, terms: Any, least_levels: int = 1) -> dict[str, np.ndarray]:
        """Name the terms, and add the reference level's of each category with this many levels."""
        columns = {}
        for covariate, own in self.by_covariate(terms):
            if covariate.levels is not None and len(covariate.levels) >= least_levels:
                others = own[:, : len(covariate.levels) - 1]
                columns[f"{covariate.name}[{covariate.levels[0]}]"] = 1 - others.sum(axis=1)
            columns |= dict(zip(covariate.terms, own.T, strict=True))
        return columns

    def subjects_of(self, table: Table) -> Groups:
        """Without their ids, each new row is a subject."""
        named = all(name in table and table[name].notna().all() for name in self.subject)
        if self.subject and named:
            return Groups.read(table, self.subject, "subject")
        return Groups.singletons(pd.RangeIndex(len(table)))

    def read(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """Return each new row's terms, and its time if it is a follow-up or else NaN."""
        subjects = self.subjects_of(table)
        times, baseline_rows = np.full(len(table), np.nan), None
        if self.clock is not None:
            table.refuse_index(self.clock.column)
        if self.clock is not None and self.clock.column in table:
            given = self.clock.read(table, subjects)
            times = np.where(self.clock.after_baseline(given) & ~np.isnan(given), given, times)
            if self.clock.baseline is not None and not np.isnan(given).all():
                baseline_rows = self.clock.at_baseline(given, subjects)

        values = [self._values(table, each, subjects, baseline_rows) for each in self.covariates]
        pairs = zip(self.covariates, values, strict=True)
        gaps = [each.name for each, value in pairs if not each.missing and np.isnan(value).any()]
        if gaps:
            warn(
                f"Missing values in {examples(gaps)} were filled with the study's means. "
                "The study itself had none there.",
                DataWarning,
            )
        rows = table.index
        terms = self.within_limits(self.encode(values, len(table)), self.covariate_terms, rows)
        return terms, self.within_limits(times[:, None], [self.time_term], rows)[:, 0]

    def within_limits(self, values: np.ndarray, terms: list[Any], rows: Any) -> np.ndarray:
        """Move values far outside the study's to its limits, and point out their `rows`."""
        limits = [(self.limits or {}).get(term, (-np.inf, np.inf)) for term in terms]
        low, high = np.reshape(limits, (-1, 2)).T
        beyond = (values < low) | (values > high)
        if not beyond.any():
            return values
        row, column = np.nonzero(beyond)
        cells = ", ".join(
            f"{terms[j]!r} is {values[i, j]:g} in row {plain(rows[i])!r}, and is taken as "
            f"{np.clip(values[i, j], low[j], high[j]):.3g}"
            for i, j in zip(row[:3], column[:3], strict=True)
        )
        warn(
            f"The study cannot tell the effect far outside its own range, where {len(set(row))} of "
            f"these rows lie: {cells}{', ...' * (len(row) > 3)}. Check them and their units.",
            DataWarning,
        )
        return np.clip(values, low, high)

    def _values(
        self, table: Table, covariate: Covariate, subjects: Groups, baseline_rows: np.ndarray | None
    ) -> np.ndarray:
        name = covariate.name
        derived = self.baseline_outcome is not None and covariate is self.covariates[-1]
        if derived and name not in table:
            name = self.baseline_outcome
            if name not in table or baseline_rows is None or not baseline_rows.any():
                raise InputError(
                    f"The model needs each subject's baseline {name!r}. Give it in a column "
                    f"{covariate.name!r}, or include the baseline rows with their subject and time."
                )
        values = covariate.read(table[name])
        from_rows = covariate.varies and not (derived and name == covariate.name)
        if from_rows and baseline_rows is not None:
            if not baseline_rows.any():
                raise InputError(
                    f"Covariate {name!r} changes over time, so the model needs its baseline "
                    "value. Include the baseline rows, or give baseline values in a table with "
                    "no time column."
                )
            return subjects.pick(values, baseline_rows)[subjects.codes]
        # As in the study, a value given on one of a subject's rows serves for their blank ones.
        shared = subjects.pick(values)
        shared[subjects.varying(values)] = np.nan
        return np.where(np.isnan(values), shared[subjects.codes], values)
