"""A feature matrix and the vectors that go with it, from arrays or tables."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy.sparse import issparse

from jaxite.errors import InputError, examples, no_column
from jaxite.study.cells import cited, read_labels, read_numbers
from jaxite.study.roles import as_tuple
from jaxite.study.table import Table

MOST_VALUES = 1_000_000_000
_ADVICE = "Correct those cells, or encode categories with pandas.get_dummies."


def is_table(X: Any) -> bool:
    return nw.dependencies.is_into_dataframe(X)


def read_matrix(X: Any) -> tuple[np.ndarray, list[Any] | None]:
    """Return finite float64 features, and their names if they came in a table."""
    if not hasattr(X, "shape"):
        X = np.asarray(X)
    if len(X.shape) != 2 or 0 in X.shape:
        raise InputError(f"X must have rows and columns, but its shape is {X.shape}.")
    if X.shape[0] * X.shape[1] > MOST_VALUES:
        raise InputError(f"X has shape {X.shape}, past the limit of {MOST_VALUES:,} values.")
    names = list(X.columns) if is_table(X) else None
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


def read_weights(name: str, weights: Any, length: int) -> np.ndarray:
    values = np.ones(length) if weights is None else read_vector(name, weights, length, least=0)
    if not values.any():
        raise InputError(f"All of {name} is zero, but some weights must be above zero.")
    if np.count_nonzero(values) < 2:
        raise InputError("A fit needs at least 2 rows with weight, but there is only 1 sample.")
    return values


def read_offset(offset: Any, length: int, required: bool) -> np.ndarray:
    if offset is None and required:
        raise InputError(
            "The model was fitted with an offset. Pass offset= here too; 0 leaves it out."
        )
    offset = 0 if offset is None else offset
    return read_vector(
        "offset", np.full(length, offset) if np.ndim(offset) == 0 else offset, length
    )


def require_aligned(X: Any, **vectors: Any) -> None:
    """Rows are paired by position, which is wrong if pandas' labels show another order."""
    for name, vector in vectors.items():
        if isinstance(X, pd.DataFrame) and isinstance(vector, pd.Series | pd.DataFrame):
            same_rows = len(vector) == len(X) and vector.index.isin(X.index).all()
            if same_rows and not vector.index.equals(X.index):
                raise InputError(
                    f"{name} has the rows of X in another order. Use {name}.loc[X.index], or pass "
                    "an array to pair them by position."
                )


def in_order(X: Any, names: Any) -> Any:
    """Return a table's columns in the order of these names. Anything else is left as it is."""
    if names is None or not is_table(X):
        return X
    for name in pd.Index(names).difference(list(X.columns), sort=False):
        raise no_column(name, X.columns)
    return X[list(names)]


@dataclass(frozen=True)
class Features:
    """The columns of a matrix, for matching to them whatever is given by feature."""

    count: int
    names: list[Any] | None
    unpenalized: np.ndarray

    @staticmethod
    def of(X: Any, count: int, unpenalized: Any = None) -> "Features":
        features = Features(count, list(X.columns) if is_table(X) else None, np.zeros(0, int))
        free = np.unique(features.places("unpenalized", as_tuple(unpenalized)))
        if len(free) == count:
            raise InputError("unpenalized lists every column, so there is no penalty to adapt.")
        return replace(features, unpenalized=free)

    @cached_property
    def penalized(self) -> np.ndarray:
        return np.delete(np.arange(self.count), self.unpenalized)

    @cached_property
    def _index(self) -> pd.Index:
        index = pd.Index(self.names or [])
        if index.has_duplicates:
            raise InputError(f"X has several columns named {examples(index[index.duplicated()])}.")
        return index

    def places(self, what: str, members: Any, skip_unknown: bool = False) -> np.ndarray:
        """Find columns given by name, by place from zero, or by a mask."""
        members = pd.Index(list(members))
        if members.dtype.kind == "b" and len(members) == self.count:
            return np.flatnonzero(members)
        found = self._index.get_indexer(members) if len(members) else np.zeros(0, int)
        if members.dtype.kind in "iu" and (found < 0).all():
            found, skip_unknown = np.where(members < self.count, members, -1), False
        if (found < 0).any() and not skip_unknown:
            raise InputError(
                f"{what} lists {examples(members[found < 0])}, which X does not have. "
                f"Give columns by name, or by place from 0 to {self.count - 1}."
            )
        return found[found >= 0]

    def are_named_by(self, values: Any) -> bool:
        """Say whether `values` is keyed by feature. Row numbers left in an index are not keys."""
        if self.names is None or not isinstance(values, Mapping | pd.Series):
            return False
        return (
            isinstance(values, Mapping)
            or values.index.dtype.kind not in "iu"
            or bool(values.index.isin(self.names).all())
        )

    def lookup(self, name: str, values: Any, places: np.ndarray | slice = slice(None)) -> pd.Series:
        """Return the values keyed by these columns, in their order."""
        column, wanted = pd.Series(values, name=name), self._index[places]
        column = column.loc[column.index.isin(wanted)]
        if column.index.has_duplicates:
            raise InputError(
                f"{name} has several entries for "
                f"{examples(column.index[column.index.duplicated()])}."
            )
        absent = wanted[~wanted.isin(column.index)]
        if len(absent):
            raise InputError(f"{name} has no entry for the columns {examples(absent)}.")
        return column.reindex(wanted)

    def match(self, name: str, values: Any) -> Any:
        return self.lookup(name, values) if self.are_named_by(values) else values
