"""A feature matrix and the vectors that go with it, from arrays or tables."""

from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy.sparse import issparse

from jaxite.errors import InputError, examples
from jaxite.study.cells import cited, read_labels, read_numbers
from jaxite.study.table import Table

MOST_VALUES = 1_000_000_000
_ADVICE = "Correct those cells, or encode categories with pandas.get_dummies."


def read_matrix(X: Any) -> tuple[np.ndarray, list[Any] | None]:
    """Return finite float64 features, and their names if they came in a table."""
    if not hasattr(X, "shape"):
        X = np.asarray(X)
    if len(X.shape) != 2 or 0 in X.shape:
        raise InputError(f"X must have rows and columns, but its shape is {X.shape}.")
    if X.shape[0] * X.shape[1] > MOST_VALUES:
        raise InputError(f"X has shape {X.shape}, past the limit of {MOST_VALUES:,} values.")
    names = list(X.columns) if nw.dependencies.is_into_dataframe(X) else None
    values = np.asarray(X.toarray() if issparse(X) else X)
    if values.dtype.kind not in "biuf":
        table = Table.of(pd.DataFrame(values) if names is None else X)
        columns = range(values.shape[1]) if names is None else names
        values = np.column_stack([read_numbers(table[name], advice=_ADVICE) for name in columns])
    values = values.astype(float, copy=False)
    # A sum is not finite if any of its terms is not, and costs one fast pass.
    with np.errstate(invalid="ignore", over="ignore"):
        suspects = np.flatnonzero(~np.isfinite(np.einsum("ij->j", values)))
    if len(suspects):
        column = pd.Series(values[:, suspects[0]], getattr(X, "index", None))
        raise InputError(
            f"X has missing or infinite values in the columns "
            f"{examples(suspects if names is None else (names[place] for place in suspects))}, "
            f"first {cited(column, ~np.isfinite(column.to_numpy()))}. Fill them in or drop them."
        )
    return values, names


def as_column(name: str, values: Any, length: int) -> pd.Series:
    if not isinstance(values, pd.Series):
        array = np.asarray(values)
        array = array[:, 0] if array.shape[1:] == (1,) else array
        if array.ndim != 1:
            raise InputError(
                f"{name} must be a vector of length {length}, not of shape {array.shape}."
            )
        values = pd.Series(array)
    if len(values) != length:
        raise InputError(f"{name} has {len(values)} entries, but needs {length}.")
    return values.rename(name)


def read_vector(name: str, values: Any, length: int, least: float = -np.inf) -> np.ndarray:
    column = as_column(name, values, length)
    numbers = read_numbers(column, advice="Correct those cells.")
    if not (numbers >= least).all():
        wrong = "missing" if least == -np.inf else f"missing or below {least:g}"
        raise InputError(
            f"{name} must not be {wrong}, but has {cited(column, ~(numbers >= least))}."
        )
    return numbers


def read_codes(name: str, values: Any, length: int) -> tuple[np.ndarray, list[Any]]:
    """Number the labels from zero, in sorted order."""
    column = as_column(name, values, length)
    codes, _, labels = read_labels(column)
    if (codes < 0).any():
        raise InputError(f"{name} must not be missing, but has {cited(column, codes < 0)}.")
    return codes.astype(np.int32), labels


def by_feature(name: str, values: Any, features: list[Any] | None) -> Any:
    """Put a mapping or Series in the order of the features, matching by name."""
    if not isinstance(values, dict | pd.Series) or features is None:
        return values
    if isinstance(values, pd.Series) and isinstance(values.index, pd.RangeIndex):
        return values
    absent = [feature for feature in features if feature not in values]
    if absent:
        raise InputError(f"{name} has no entry for the columns {examples(absent)}.")
    return pd.Series(values).loc[features]
