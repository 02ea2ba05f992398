"""Numbers as people type them. `1,234` is never guessed, and a leading zero marks a code.

pandas can be told the marks of decimals and thousands, but would then read `1.5` as 15 and a date
as a number.
"""

import numpy as np
import pandas as pd

from jaxite.errors import InputError

OTHER = {".": ",", ",": "."}
SPACERS = " '\u00a0\u202f"


def _pattern(mark: str) -> str:
    integer = rf"[1-9]\d{{0,2}}([{OTHER[mark]}{SPACERS}]\d{{3}})+|\d+"
    return rf"[-+]?(({integer})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?"


def _cells(table: pd.DataFrame) -> pd.Series:
    """Return all cells in one column of text, in which those of other types are empty."""
    cells = (cell if isinstance(cell, str) else "" for cell in table.to_numpy(object).ravel())
    return pd.Series(list(cells), dtype="string[pyarrow]").str.strip().str.replace("\u2212", "-")


def has_decimal_commas(table: pd.DataFrame) -> bool:
    """Say whether any text may be a number that pandas could not read for its marks."""
    cells = _cells(table.select_dtypes(exclude=["number", "bool"]))
    return bool(cells.str.fullmatch(rf"[-+]?[\d.]*[,{SPACERS}]\d[\d.,eE+{SPACERS}-]*").any())


def _mark(
    cells: pd.Series, valid: dict[str, np.ndarray], table: pd.DataFrame, continental: bool
) -> str:
    def cite(chosen: np.ndarray) -> str:
        row, column = divmod(int(np.argmax(chosen)), table.shape[1])
        return f"{table.iat[row, column]!r} in row {table.index[row]} of {table.columns[column]!r}"

    has = {mark: cells.str.contains(mark, regex=False).to_numpy(bool) for mark in OTHER}
    only = {mark: valid[mark] & ~valid[other] for mark, other in OTHER.items()}
    if only["."].any() and only[","].any():
        both = f"{cite(only['.'])} and {cite(only[','])}"
        raise InputError(f"it mixes decimal marks, as in {both}. Spell them alike")
    mark = "," if only[","].any() else "."
    shows_thousands = (only[mark] & has[OTHER[mark]]).any()
    doubtful = has[OTHER[mark]] & ~shows_thousands | has[mark] & continental & ~only[mark].any()
    if (unsure := valid["."] & valid[","] & doubtful).any():
        advice = "Give the decimal mark in decimal="
        raise InputError(f"{cite(unsure)} may be a decimal or thousands. {advice}")
    return mark


def read_decimals(
    table: pd.DataFrame,
    typed: pd.DataFrame,
    chosen: np.ndarray,
    mark: str | None,
    continental: bool,
) -> pd.DataFrame:
    """Read the `chosen` columns again from their cells as `typed`, where marks matter."""
    typed = typed.loc[:, chosen]
    cells = _cells(typed)
    valid = {each: cells.str.fullmatch(_pattern(each)).to_numpy(bool) for each in OTHER}
    mark = mark or _mark(cells, valid, typed, continental)
    plain = cells.str.replace(f"[{OTHER[mark]}{SPACERS}]", "", regex=True).str.replace(mark, ".")
    changed = valid[mark] & (plain != cells).to_numpy(bool)
    values = typed.to_numpy(object, copy=True).ravel()
    values[valid[mark]] = plain[valid[mark]].astype(float)
    columns = dict(enumerate(column for _, column in table.items()))
    for own in np.flatnonzero(changed.reshape(typed.shape).any(axis=0)):
        column = pd.Series(values[own :: typed.shape[1]], table.index)
        columns[int(np.flatnonzero(chosen)[own])] = column.infer_objects()
    return pd.DataFrame(columns).set_axis(table.columns, axis=1)


def zero_padded(cells: pd.DataFrame) -> np.ndarray:
    """Say of each column whether a cell is digits with a leading zero."""
    codes, values = pd.factorize(cells.to_numpy(object).ravel())
    text = pd.Series(values, dtype="string[pyarrow]")
    padded = np.append(text.str.fullmatch(r"\s*0\d+\s*").to_numpy(bool), False)
    return np.asarray(padded[codes].reshape(cells.shape).any(axis=0))


def integer_columns(table: pd.DataFrame) -> list[int]:
    numeric = np.flatnonzero([dtype.kind in "iuf" for dtype in table.dtypes])
    values = table.iloc[:, numeric].to_numpy(float)
    return numeric[~(values > np.floor(values)).any(axis=0)].tolist()


def read_digits(table: pd.DataFrame, chosen: np.ndarray) -> pd.DataFrame:
    """Read text as numbers in the `chosen` columns, as it would be in a CSV file."""
    table = table.copy()
    for place in np.flatnonzero(chosen & ~zero_padded(table)).tolist():
        if (column := table.iloc[:, place]).dtype.kind == "O":
            numbers = pd.Series(pd.to_numeric(column, errors="coerce"))
            if numbers.count() == column.count():
                table.isetitem(place, numbers.array)
    return table
