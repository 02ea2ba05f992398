"""Reading a column's cells as numbers or as labels, the way people type them."""

import re
import unicodedata
from collections.abc import Collection, Hashable
from datetime import date, timedelta
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxite.errors import InputError, examples, first_few, plain

MISSING_MARKS = frozenset({"", ".", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "<NA>", "NULL"})
# Whole numbers stored as text are codes when they have at most this many values.
MOST_CODES = 10
_NUMBER_LIKE = re.compile(r"[-+\u2212$€£ ]*[.,]?\d[\d.,' ]*([eE][-+]?\d+)? ?%?")
_DATE_LIKE = (
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[- ]?[A-Za-z]{3,9}[- ]?\d{2}|[A-Za-z]{3,9} \d\d?,"
)
# What pandas.read_sas makes of a zero in a transport file.
SAS_ZERO = 2.0**-260


class Labels(NamedTuple):
    codes: np.ndarray
    """Each cell's place in `names`, or -1 where it is missing."""
    names: list[str]
    values: list[Any]
    """Each label in its own type."""


def label(value: Any) -> str:
    """Spell a value so that `2`, `2.0` and `" 2 "` are one label."""
    value = plain(value)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return " ".join(unicodedata.normalize("NFC", str(value)).split())


def _distinct(column: pd.Series, missing: Collection[Any], known: Collection[str] = ()) -> Labels:
    """Return the column's distinct labels, in order of appearance."""
    codes, values = pd.factorize(column)
    marks = MISSING_MARKS.difference(known) | {label(mark) for mark in missing}
    found: dict[str, tuple[int, Any]] = {}
    places = []
    for value in values:
        value = 0.0 if isinstance(value, float) and value == SAS_ZERO else value
        name = label(value)
        own = name if isinstance(value, str) else plain(value)
        places.append(-1 if name in marks else found.setdefault(name, (len(found), own))[0])
    recoded = np.array([*places, -1])[codes]
    return Labels(recoded, list(found), [own for _, own in found.values()])


def number(value: Any) -> float:
    """Return the number that a value spells, or NaN."""
    if isinstance(value, date | timedelta) or "_" in str(value):
        return np.nan
    if str(value).lower() in ("true", "false"):
        return float(str(value).lower() == "true")
    try:
        return float(value.replace("\u2212", "-") if isinstance(value, str) else value)
    except TypeError, ValueError:
        return np.nan


def cited(column: pd.Series, bad: np.ndarray) -> str:
    """Point to the first few of these cells."""
    rows = np.flatnonzero(bad).tolist()
    cells = (f"{examples([column.iloc[row]])} in row {plain(column.index[row])!r}" for row in rows)
    return first_few(cells, len(rows))


def read_labels(
    column: pd.Series,
    missing: Collection[Any] = (),
    check_case: bool = True,
    known: Collection[str] = (),
) -> Labels:
    """Read labels in a fixed order: a categorical dtype's own, or else sorted.

    `NA` is a label, such as North America, where it is `known` or a categorical dtype declares it.
    """
    cells = _distinct(column, missing, ["NA"] if column.dtype == "category" else known)
    if any(isinstance(value, Real) and abs(value) == np.inf for value in cells.values):
        raise InputError(f"Column {column.name!r} holds an infinite value. Correct it.")
    if isinstance(column.dtype, pd.CategoricalDtype):
        declared = {label(name): place for place, name in enumerate(column.cat.categories)}
        keys: Any = [declared[name] for name in cells.names]
    else:
        if check_case:
            _refuse_mixed_case(column, cells.names)
        numbers = [number(value) for value in cells.values]
        numbered = list(zip(numbers, cells.names, strict=True))
        keys = cells.names if np.isnan(numbers).any() else numbered
    order = sorted(range(len(keys)), key=keys.__getitem__)
    codes = np.append(np.argsort(order), -1).astype(int)[cells.codes]
    return Labels(codes, [cells.names[i] for i in order], [cells.values[i] for i in order])


def find_label(found: Labels, wanted: Any, column: Hashable, argument: str) -> int:
    """Return the place of the label that an argument names."""
    for place, (name, value) in enumerate(zip(found.names, found.values, strict=True)):
        if name == label(wanted) or value == wanted:
            return place
    raise InputError(
        f"{argument}={wanted!r} is not in column {column!r}, which has "
        f"{examples(found.values, 10)}."
    )


def _refuse_mixed_case(column: pd.Series, names: list[str]) -> None:
    """Such labels are not merged, because genotypes like `Aa` and `AA` really differ."""
    folded = pd.Index([name.casefold() for name in names])
    if folded.has_duplicates:
        alike = sorted(np.array(names)[folded.duplicated(keep=False)], key=str.casefold)
        raise InputError(
            f"Column {column.name!r} has labels that differ only by case: {examples(alike, 6)}. "
            "Spell them alike, or give the column a categorical dtype if they really differ."
        )


def holds_dates(column: pd.Series) -> bool:
    if column.dtype.kind not in "OU":
        return column.dtype.kind == "M"
    some = column.dropna().iloc[:100].astype(object)
    spelled = some.map(label).astype(str).str.match(_DATE_LIKE)
    return bool(spelled.mean() > 0.5 or any(isinstance(value, date) for value in some))


def in_days(column: pd.Series) -> pd.Series | None:
    """Return durations as numbers of days, or None if the column holds anything else."""
    column = column.infer_objects() if column.dtype == object else column
    return column / pd.Timedelta(days=1) if column.dtype.kind == "m" else None


def advice_on_type(column: pd.Series) -> str | None:
    """Say what to do with a column whose cells are neither numbers nor labels."""
    if holds_dates(column):
        return "These are dates. Give a number in their place, such as days since a fixed date."
    if in_days(column) is not None:
        return "These are durations. Give them as numbers, such as of days."
    if any(isinstance(value, bytes) for value in column.dropna().iloc[:100]):
        return (
            "These are bytes, not text. Decode them with the column's .str.decode('utf-8'), or "
            "give pandas.read_sas an encoding."
        )
    return None


def read_numbers(column: pd.Series, missing: Collection[Any] = (), advice: str = "") -> np.ndarray:
    """Read finite numbers, with NaN where a cell is missing."""
    if column.dtype.kind in "biuf":
        numbers = column.to_numpy(float, na_value=np.nan)
        if missing:
            marks = [number(mark) for mark in missing]
            numbers = np.where(np.isin(numbers, marks), np.nan, numbers)
    else:
        cells = _distinct(column, missing)
        numbers = np.array([*map(number, cells.values), np.nan])[cells.codes]
        stray = np.isnan(numbers) & (cells.codes >= 0)
        if stray.any():
            advice = advice_on_type(column.loc[stray]) or advice
            raise InputError(
                f"Column {column.name!r} must hold numbers, but has {cited(column, stray)}. "
                + (advice or "Correct those cells, or name marks for missing values in missing=.")
            )
    if (zeros := numbers == SAS_ZERO).any():
        numbers = np.where(zeros, 0, numbers)
    if np.isinf(numbers).any():
        raise InputError(
            f"Column {column.name!r} has {cited(column, np.isinf(numbers))}. "
            "Correct infinite values, or leave those cells blank."
        )
    return numbers


def means_numbers(column: pd.Series, missing: Collection[Any] = ()) -> bool:
    """Say whether a column is meant as numbers, even if some of its cells are not."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return False
    if column.dtype.kind in "biufmM":
        return True
    cells = _distinct(column, missing)
    if not any(isinstance(value, str) for value in cells.values):
        return True
    if all(name.isdecimal() for name in cells.names):
        # Text of digits was made text on purpose, unless a mark for missing is what made it so.
        marked = ((cells.codes < 0) & column.notna().to_numpy()).any()
        few = len(cells.names) <= MOST_CODES and not set(cells.names) <= {"0", "1"}
        padded = any(len(name) > 1 and name[0] == "0" for name in cells.names)
        return not padded and (bool(marked) or not few)
    numeric = np.array([bool(_NUMBER_LIKE.fullmatch(name)) for name in cells.names])
    return bool(numeric.mean() > 0.5 or numeric[cells.codes[cells.codes >= 0]].mean() > 0.5)


def require_present(column: pd.Series, absent: np.ndarray, role: str) -> None:
    if absent.any():
        raise InputError(
            f"Column {column.name!r} gives the {role}, but is missing in {absent.sum()} of its "
            f"rows: {examples(column.index[absent])}. Fill it in or drop those rows."
        )
