"""A feature matrix and the vectors that go with it, from arrays or tables."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy.sparse import issparse

from jaxite.errors import InputError, examples, no_column
from jaxite.inputs.arguments import as_tuple
from jaxite.inputs.cells import cited, read_labels, read_numbers
from jaxite.inputs.table import Table

MOST_VALUES = 1_000_000_000
_ADVICE = "Correct those cells, or encode categories with pandas.get_dummies."


def is_table(X: Any) -> bool:
    return nw.dependencies.is_into_dataframe(X)


def column_names(X: Any) -> list[Any] | None:
    """Return None for an array. A pyarrow table's own `columns` are its data, not their names."""
    return Table.of(X).names if is_table(X) else None


def read_matrix(
    X: Any, gaps: bool = False, advice: str = _ADVICE
) -> tuple[np.ndarray, list[Any] | None]:
    """Return finite float64 features, or NaN if `gaps`, and their names if they came in a table."""
    if not hasattr(X, "shape"):
        X = np.asarray(X)
    if len(X.shape) != 2 or 0 in X.shape:
        raise InputError(f"X must have rows and columns, but its shape is {X.shape}.")
    if X.shape[0] * X.shape[1] > MOST_VALUES:
        raise InputError(f"X has shape {X.shape}, past the limit of {MOST_VALUES:,} values.")
    names = column_names(X)
    values = np.asarray(X.toarray() if issparse(X) else X)
    if values.dtype.kind not in "biuf":
        table = Table.of(pd.DataFrame(values) if names is None else X)
        columns = range(values.shape[1]) if names is None else names
        values = np.column_stack([read_numbers(table[name], advice=advice) for name in columns])
    values = values.astype(float, copy=False)
    # A sum is not finite if any of its terms is not, and costs one fast pass.
    with np.errstate(invalid="ignore", over="ignore"):
        suspects = np.flatnonzero(~np.isfinite(np.einsum("ij->j", values)))
    if gaps:
        suspects = suspects[np.isinf(values[:, suspects]).any(axis=0)]
    if len(suspects):
        column = pd.Series(values[:, suspects[0]], getattr(X, "index", None))
        bad = np.isinf(column.to_numpy()) if gaps else ~np.isfinite(column.to_numpy())
        raise InputError(
            f"X has {'' if gaps else 'missing or '}infinite values in the columns "
            f"{examples(suspects if names is None else (names[place] for place in suspects))}, "
            f"first {cited(column, bad)}. Fill them in or drop them."
        )
    return values, names


def as_column(name: str, values: Any, length: int) -> pd.Series:
    if not isinstance(values, pd.Series):
        array = np.asarray(values)
        array = array[:, 0] if array.shape[1:] == (1,) else array
        if array.ndim != 1:
            shape = array.shape
            raise InputError(f"{name} must be a vector of length {length}, not of shape {shape}.")
        values = pd.Series(array)
    if len(values) != length:
        raise InputError(f"{name} has {len(values)} entries, but needs {length}.")
    return values.rename(name)


def read_vector(name: str, values: Any, length: int, least: float = -np.inf) -> np.ndarray:
    column = as_column(name, values, length)
    numbers = read_numbers(column, advice="Correct those cells.")
    if (bad := ~(numbers >= least)).any():
        wrong = "missing" if least == -np.inf else f"missing or below {least:g}"
        raise InputError(f"{name} must not be {wrong}, but has {cited(column, bad)}.")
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
    values = np.full(length, offset) if np.ndim(offset) == 0 else offset
    return read_vector("offset", values, length)


def in_another_order(vector: Any, index: pd.Index) -> bool:
    """Say whether a pandas object has just the rows of this index, but not in its order."""
    if not isinstance(vector, pd.Series | pd.DataFrame) or len(vector) != len(index):
        return False
    return not vector.index.equals(index) and bool(vector.index.isin(index).all())


def require_aligned(X: Any, **vectors: Any) -> None:
    """Rows are paired by position, which is wrong if pandas' labels show another order."""
    for name, given in vectors.items():
        is_split = isinstance(given, tuple) and len(given) <= 3  # As of times, events and strata.
        parts = (
            {f"{name}[{i}]": each for i, each in enumerate(given)} if is_split else {name: given}
        )
        for own, vector in parts.items():
            if isinstance(X, pd.DataFrame) and in_another_order(vector, X.index):
                raise InputError(
                    f"{own} has the rows of X in another order. Use {own}.loc[X.index], or pass "
                    "an array to pair them by position."
                )


def in_order(X: Any, names: Any) -> Any:
    """Return a table's columns in the order of these names. Anything else is left as it is."""
    if names is None or (own := column_names(X)) is None:
        return X
    wanted, columns = pd.Index(names), pd.Index(own)
    for name in wanted.difference(columns, sort=False):
        Table.of(X).refuse_index(name)
        raise no_column(name, own)
    places = np.flatnonzero(columns.isin(wanted))
    found = columns[places]
    if not found.equals(wanted):
        if repeated := [*wanted[wanted.duplicated()], *found[found.duplicated()]]:
            raise InputError(
                f"Several columns are named {examples(dict.fromkeys(repeated))}, so only their "
                "order can tell them apart. Give X the columns of the fit, in the same order."
            )
        places = places[found.get_indexer(wanted)]
    if isinstance(X, pd.DataFrame):
        return X.iloc[:, places]
    return nw.from_native(X, eager_only=True)[:, places].to_native()


@dataclass(frozen=True)
class Features:
    """The columns of a matrix, for matching to them whatever is given by feature."""

    count: int
    names: list[Any] | None
    unpenalized: np.ndarray

    @staticmethod
    def of(X: Any, count: int, unpenalized: Any = None) -> Features:
        features = Features(count, column_names(X), np.zeros(0, int))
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

    @cached_property
    def _numbers(self) -> pd.Index:
        """The names that are whole numbers, which members that are numbers may mean."""
        return pd.Index([name for name in self.names or [] if isinstance(name, Integral)])

    def find(self, what: str, members: Any) -> tuple[np.ndarray, pd.Index]:
        """Find columns by name, by place from zero, or by a mask; also return unknown names."""
        members = pd.Index(list(members))
        if members.empty or (members.dtype.kind == "b" and len(members) == self.count):
            return np.flatnonzero(members), members[:0]
        if members.dtype.kind in "iu" and not members.isin(self._numbers).any():
            self._refuse_unknown(what, members[(members < 0) | (members >= self.count)])
            return members.to_numpy(), members[:0]
        self.require_names(what, members)
        found = self._index.get_indexer(members)
        return found[found >= 0], members[found < 0]

    def places(self, what: str, members: Any) -> np.ndarray:
        """Find columns that must all be there."""
        found, unknown = self.find(what, members)
        self._refuse_unknown(what, unknown)
        return found

    def _refuse_unknown(self, what: str, unknown: Any) -> None:
        if len(unknown):
            raise InputError(
                f"{what} lists {examples(unknown)}, which X does not have. "
                f"Give columns by name, or by place from 0 to {self.count - 1}."
            )

    def require_names(self, what: str, keys: Iterable[Any]) -> None:
        """Raise if X has no names to match these with. Pairing by position would be a guess."""
        if self.names is None:
            raise InputError(
                f"{what} is keyed by name, such as {examples(keys, 3)}, but X has no column names. "
                "Pass X as a table; a Pipeline keeps the names after "
                ".set_output(transform='pandas'). Or give it by position, with no names: "
                "an array in the order of X's columns, or lists of their places."
            )

    def are_named_by(self, values: Any) -> bool:
        """Say whether `values` is keyed by feature. Row numbers left in an index are not keys."""
        if not isinstance(values, pd.Series):
            return isinstance(values, Mapping)
        index = values.index
        if index.dtype.kind not in "iu":
            return True
        if self.names is None:  # Ids such as Entrez's, unlike row numbers, come in no order.
            return not index.is_monotonic_increasing
        if index.isin(self.names).all():
            return True
        if np.array_equal(index - index.min(), np.arange(len(index))):
            return False
        return bool(pd.Index(self.names).astype(str).isin(index.astype(str)).mean() > 0.5)

    def lookup(self, name: str, values: Any, places: np.ndarray | slice = slice(None)) -> pd.Series:
        """Return the values keyed by these columns, in their order."""
        column = pd.Series(values, name=name)
        self.require_names(name, column.index)
        keys, wanted = column.index, self._index[places]
        if keys.dtype.kind in "iu" and not keys.isin(wanted).any():  # A file's header is text.
            column = column.set_axis(keys.astype(str))
        column = column.loc[column.index.isin(wanted)]
        if len(repeated := column.index[column.index.duplicated()]):
            raise InputError(f"{name} has several entries for {examples(repeated)}.")
        absent = wanted[~wanted.isin(column.index)]
        if len(absent):
            raise InputError(
                f"{name} has no entry for the columns {examples(absent)}. Its entries are named "
                f"like {examples(keys, 3)}."
            )
        return column.reindex(wanted)

    def match(self, name: str, values: Any) -> Any:
        return self.lookup(name, values) if self.are_named_by(values) else values
