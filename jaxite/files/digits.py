"""Whole numbers and codes, which both are digits. A leading zero marks a code."""

import numpy as np
import pandas as pd


def zero_padded(cells: pd.DataFrame) -> np.ndarray:
    """Say of each column whether a cell is digits with a leading zero."""
    codes, values = pd.factorize(cells.to_numpy(object).ravel())
    text = pd.Series(values, dtype="string[pyarrow]")
    padded = np.append(text.str.fullmatch(r"\s*0\d+\s*").to_numpy(bool), False)
    return np.asarray(padded[codes].reshape(cells.shape).any(axis=0))


def whole_number_columns(table: pd.DataFrame) -> list[int]:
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
