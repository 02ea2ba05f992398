"""Columns by name, from a pandas, polars or pyarrow table."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from jaxite.errors import InputError, no_column


@dataclass(frozen=True)
class Table:
    """A view of some rows of the user's table. Columns are converted only when asked for."""

    source: Any
    rows: np.ndarray | None = None

    @staticmethod
    def of(table: Any) -> Table:
        if isinstance(table, pd.DataFrame):
            return Table(table)
        try:
            return Table(nw.from_native(table, eager_only=True))
        except TypeError:
            raise InputError(
                f"Expected a pandas or polars DataFrame, not {type(table).__name__}."
            ) from None

    def __len__(self) -> int:
        return len(self.source if self.rows is None else self.rows)

    def __contains__(self, name: Hashable) -> bool:
        return name in self.source.columns

    @property
    def names(self) -> list[Any]:
        return list(self.source.columns)

    @property
    def index(self) -> pd.Index:
        """The labels of all the source's rows, in the view or not."""
        is_pandas = isinstance(self.source, pd.DataFrame)
        return self.source.index if is_pandas else pd.RangeIndex(len(self.source))

    def refuse_index(self, name: Hashable) -> None:
        """Raise if what should be a column is in the index."""
        if name is not None and name not in self and name in self.index.names:
            raise InputError(
                f"{name!r} is in the table's index, not among its columns. Pass "
                "table.reset_index()."
            )

    def where(self, keep: np.ndarray) -> Table:
        if keep.all():
            return self
        return replace(self, rows=np.flatnonzero(keep) if self.rows is None else self.rows[keep])

    def __getitem__(self, name: Hashable) -> pd.Series:
        if name not in self:
            self.refuse_index(name)
            raise no_column(name, self.source.columns)
        column = self.source[name]
        if isinstance(column, pd.DataFrame):
            raise InputError(f"The table has several columns named {name!r}. Rename or drop one.")
        if not isinstance(column, pd.Series):
            column = _to_pandas(column)
        return column if self.rows is None else column.iloc[self.rows]


def _to_pandas(column: nw.Series) -> pd.Series:
    """Convert without pyarrow, which polars' own conversion needs."""
    if isinstance(column.dtype, nw.Enum):
        categories = pd.Categorical(column.to_list(), column.dtype.categories)
        return pd.Series(categories, name=column.name)
    if column.dtype == nw.Categorical:
        return pd.Series(column.to_list(), dtype="category", name=column.name)
    if column.dtype.is_float() or (column.dtype.is_integer() and not column.null_count()):
        return pd.Series(column.to_numpy(), name=column.name)
    return pd.Series(column.to_list(), dtype=object, name=column.name).infer_objects()
