"""Which columns a reader is after. They find the header, and say which cells may be numbers."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxite.errors import InputError
from jaxite.inputs.cells import label

MOST_TITLE_ROWS = 50
ROW_NAMES = "rownames"


class Request(NamedTuple):
    columns: list[str]
    text: list[str]
    numeric: list[str]
    decimal: str | None
    missing: Any

    @property
    def wanted(self) -> set[str]:
        return {*self.columns, *self.text, *self.numeric}

    def names(self, header: Iterable[Any]) -> pd.Index:
        """Tidy a header, and spell as asked a name that differs from the request only by case."""
        names = [label(name) for name in header]
        if not names[0] and ROW_NAMES not in names:  # As R and pandas write their rows' names.
            names[0] = ROW_NAMES
        wanted = self.wanted
        asked = {name.casefold(): name for name in wanted - {*names}}
        shared = pd.Index([name.casefold() for name in names]).duplicated(keep=False)
        for place, name in enumerate(names):
            if not shared[place] and name not in wanted:
                names[place] = asked.get(name.casefold(), name)
        return pd.Index(names)

    def count_named(self, row: Sequence[Any]) -> int:
        cells = {str(cell).strip().casefold() for cell in row}
        return len(cells & {name.casefold() for name in self.wanted})

    def header_row(self, rows: Sequence[Sequence[Any]]) -> int:
        """Take the row that names the most of the columns, or else the first well-filled one."""
        cells = [[cell for cell in row if str(cell).strip()] for row in rows]
        fullest = max(map(len, cells), default=0)
        if not fullest:
            raise InputError("it is empty")
        scores = [(self.count_named(row), 2 * len(row) > fullest) for row in cells]
        return scores.index(max(scores))

    def may_be_numbers(self, names: pd.Index) -> np.ndarray:
        used = names.isin(self.wanted) if self.columns else names != ROW_NAMES
        return np.asarray(used & ~names.isin(self.text))
