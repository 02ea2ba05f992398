"""Stata, SAS and SPSS files, whose numbers come with labels and display formats."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxite.errors import InputError
from jaxite.files.request import Request
from jaxite.inputs.arguments import marks_of
from jaxite.inputs.cells import label, number

READERS = {
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
    ".sav": "read_sav",
}
# Only its display format marks a number as a date, and ReadStat knows just the commonest ones.
_DATES = re.compile(
    r"%-?t?d.*|([AEJS]?DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM)[BCDNPS]?|MONYY|YYMON|MOYR|[QW]K?YR"
    r"|(WEEK|WORD)DAT[EX]|NLDATE[A-Z]*|(B|E|IS)8601DA)[\d.]*"
)
_DATETIMES = re.compile(
    r"%-?t[cC].*|(DATETIME|DATEAMPM|DTDATE|MDYAMPM|YMDHMS|NLDATM[A-Z]*|(B|E|IS)8601D[NTZ])[\d.]*"
)
# Stata also counts weeks, months, quarters and half-years, from 1960.
_PERIODS = re.compile(r"%-?t([wmqh]).*")
_PERIODS_IN_A_YEAR = {"w": 52, "m": 12, "q": 4, "h": 2}
_NO_ANSWER = re.compile(
    r"unknown|missing|refus|declin|no (answer|response|data)|(n.t|not) (know|sure)"
    r"|not (a[pv]|answer|ask|assess|done|measur|record|report|stated)|inapplic|^(n/?a|dk|unk)$",
    re.IGNORECASE,
)
_SENTINEL = re.compile(r"-?(9|9+[5-9]|77+|88+)")
NO_OTHERS = "none"


def _first_days(periods: pd.Series, in_a_year: int) -> pd.Series:
    years, within = divmod(periods.astype(float), in_a_year)
    months, weeks = (0, within) if in_a_year == 52 else (within * 12 // in_a_year, 0 * within)
    parts = pd.DataFrame({"year": 1960 + years, "month": 1 + months, "day": 1}).dropna()
    return pd.to_datetime(parts) + pd.to_timedelta(7 * weeks, "D")


def _doubtful_codes(column: pd.Series, labels: dict[Any, str]) -> list[Any]:
    """Return the labelled codes that seem not to be measurements, unlike the ends of a scale."""
    values = np.unique(column.dropna().to_numpy(float))
    codes = [code for code in labels if not isinstance(code, str) and code in values]
    sentinels = [code for code in codes if _SENTINEL.fullmatch(label(code))]
    rest, unlabelled = np.setdiff1d(values, sentinels), np.setdiff1d(values, codes)
    return [
        code
        for code in codes
        if _NO_ANSWER.search(labels[code])
        or (code in sentinels and len(rest) and not rest[0] - 1 <= code <= rest[-1] + 1)
        or (code < 0 and len(unlabelled) and unlabelled[0] > 0 and len(rest) > 10)
    ]


def _refuse_doubtful_codes(column: pd.Series, labels: dict[Any, str]) -> None:
    if codes := _doubtful_codes(column, labels):
        found = ", ".join(f"{label(code)} labelled {labels[code]!r}" for code in codes[:5])
        marks = ", ".join(map(label, codes))
        raise InputError(
            f"column {column.name!r} has {found} among its numbers. If that means missing, list "
            f"{marks} in missing=. If it is a real value, list {NO_OTHERS!r} there for this column"
        )


def read_labelled(path: Path, encoding: str | None, request: Request) -> pd.DataFrame:
    """A column whose every value has a label becomes a category, in the order of its codes."""
    import pyreadstat

    read = getattr(pyreadstat, READERS[path.suffix.lower()])
    about = read(path, encoding=encoding, metadataonly=True)[1]
    formats = set(filter(None, about.original_variable_types.values()))
    table, about = read(
        path,
        encoding=encoding,
        extra_date_formats=list(filter(_DATES.fullmatch, formats)),
        extra_datetime_formats=list(filter(_DATETIMES.fullmatch, formats)),
    )
    for own, shown in about.original_variable_types.items():
        if period := _PERIODS.fullmatch(shown or ""):
            table[own] = _first_days(table[own], _PERIODS_IN_A_YEAR[period[1]])
    names = request.names(table.columns)
    measured = request.may_be_numbers(names)
    for own, labels in about.variable_value_labels.items():
        place = table.columns.get_loc(own)
        name, marks = names[place], marks_of(request.missing, names[place])
        column = table[own].rename(name)
        column = column.mask(column.isin([number(mark) for mark in marks]) & column.isin(labels))
        if name not in request.numeric and column.dropna().isin(labels).all():
            column = pd.Categorical(column.map(labels), list(dict.fromkeys(labels.values())))
        elif measured[place] and column.dtype.kind in "iuf" and NO_OTHERS not in marks:
            _refuse_doubtful_codes(column, labels)
        table[own] = column
    return table.set_axis(names, axis=1).set_axis(table.index + 1)
