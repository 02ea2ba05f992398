"""Decimal commas and separators of thousands. `1,234` is never guessed.

pandas can be told both marks, but would then read `1.5` as 15 and a date as a number.
"""

import numpy as np
import pandas as pd

from jaxite.errors import InputError

OTHER = {".": ",", ",": "."}
SPACERS = " '\u00a0\u202f"
_ADVICE = "Give the decimal mark in decimal="


def _pattern(mark: str) -> str:
    whole = rf"[1-9]\d{{0,2}}([{OTHER[mark]}{SPACERS}]\d{{3}})+|\d+"
    return rf"[-+]?(({whole})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?"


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
        raise InputError(
            f"it mixes decimal marks, as in {cite(only['.'])} and {cite(only[','])}. Spell them "
            "alike"
        )
    mark = "," if only[","].any() else "."
    shows_thousands = (only[mark] & has[OTHER[mark]]).any()
    doubtful = has[OTHER[mark]] & ~shows_thousands | has[mark] & continental & ~only[mark].any()
    if (unsure := valid["."] & valid[","] & doubtful).any():
        raise InputError(f"{cite(unsure)} may be a decimal or thousands. {_ADVICE}")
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
        columns[np.flatnonzero(chosen)[own]] = column.infer_objects()
    return pd.DataFrame(columns).set_axis(table.columns, axis=1)
