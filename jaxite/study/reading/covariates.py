"""Covariates as terms: numbers, indicators of categories, and indicators of missing values."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jaxite.errors import InputError, examples
from jaxite.inputs.cells import (
    advice_on_type,
    holds_dates,
    means_numbers,
    read_labels,
    read_numbers,
)

MOST_UNDECLARED_LEVELS = 50
MOST_LEVELS = 1000


@dataclass(frozen=True)
class Covariate:
    """How one column becomes terms. It holds no data but the names of the levels."""

    name: Hashable
    levels: tuple[str, ...] | None
    """None for a number. The first level is the reference."""
    marks: tuple[Any, ...] = ()
    """The user's own marks for a missing value."""
    missing: int = 0
    """How many subjects lacked it."""
    varies: bool = False
    """Whether it changes over time, so that only a baseline row can give it."""

    @property
    def terms(self) -> list[str]:
        terms = [str(self.name)] if self.levels is None else self._indicators(self.levels[1:])
        return terms + self._indicators(("missing",) * (self.missing > 0))

    def _indicators(self, levels: tuple[str, ...]) -> list[str]:
        return [f"{self.name}[{level}]" for level in levels]

    def read(self, column: pd.Series) -> np.ndarray:
        """Return each cell's number, or its level's place; NaN where it is missing."""
        if self.levels is None:
            advice = (
                "Correct those cells, name marks for missing values in missing=, or list the "
                "column in categorical=. Numbers take a decimal point and no thousands separator."
            )
            return read_numbers(column, self.marks, advice)
        codes, names, _ = read_labels(column, self.marks, False, self.levels)
        known = {level: place for place, level in enumerate(self.levels)}
        folded = {level.casefold(): place for level, place in known.items()}
        folded = folded if len(folded) == len(known) else {}
        places = [known.get(name, folded.get(name.casefold())) for name in names]
        if None in places:
            unseen = (name for name, place in zip(names, places, strict=True) if place is None)
            advice = f"It had {examples(self.levels, 10)}."
            if not holds_dates(column):  # Dates may well have been the categories.
                advice = advice_on_type(column) or advice
            raise InputError(
                f"Column {self.name!r} has categories that were not in the fitted study: "
                f"{examples(unseen)}. {advice}"
            )
        return np.array([*places, np.nan], float)[codes]

    def encode(self, values: np.ndarray) -> list[np.ndarray]:
        """Return a column for each term, with NaN left where the value is missing."""
        absent = np.isnan(values)
        columns = [values]
        if self.levels is not None:
            columns = [np.where(absent, np.nan, values == i) for i in range(1, len(self.levels))]
        return columns + [absent.astype(float)] * (self.missing > 0)

    def decode(self, terms: np.ndarray) -> np.ndarray:
        """Undo `encode`, given its columns side by side."""
        if self.levels is None:
            return terms[:, 0]
        codes = terms[:, : len(self.levels) - 1] @ np.arange(1.0, len(self.levels))
        return np.where(terms[:, -1] == 1, np.nan, codes) if self.missing else codes


def inspect(column: pd.Series, declared: bool, marks: tuple[Any, ...]) -> Covariate:
    """Decide whether a column is a number or a category."""
    if not declared and means_numbers(column, marks):
        return Covariate(column.name, None, marks)
    levels = read_labels(column, marks).names
    declared = declared or isinstance(column.dtype, pd.CategoricalDtype)
    if len(levels) > (MOST_LEVELS if declared else MOST_UNDECLARED_LEVELS):
        advice = advice_on_type(column) or "If it really is a category, list it in categorical=."
        raise InputError(
            f"Column {column.name!r} has {len(levels)} different labels, such as "
            f"{examples(levels)}. "
            + (f"The limit is {MOST_LEVELS}; merge some." if declared else advice)
        )
    return Covariate(column.name, tuple(levels), marks)
