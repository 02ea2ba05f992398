"""From the text of a flag to names, numbers and columns."""

import csv
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from jaxite.errors import InputError, examples, no_column


def names(listed: list[str] | None) -> list[str]:
    """Split each use of a flag at commas. A name that holds one goes in double quotes."""
    rows = csv.reader(listed or [], skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


def marks_by_column(
    listed: list[str] | None, columns: Iterable[str] | None = None
) -> dict[Any, list[Any]]:
    """Read `--missing`, in which a mark with no column's name is for all of `columns`.

    Where those are not known yet, the result gives such marks for any name.
    """
    entries = [entry.rpartition("=")[::2] for entry in names(listed)]

    def marks(name: str = "") -> list[str]:
        return [mark for column, mark in entries if column in ("", name)]

    named = {column: marks(column) for column, _ in entries if column}
    if columns is None:
        return defaultdict(marks, named)
    return {name: marks(name) for name in columns} | named


def columns_of(table: Any, wanted: list[str]) -> Any:
    for name in wanted:
        if name not in table:
            raise no_column(name, table.columns)
    if len(repeated := table.columns[table.columns.duplicated()].intersection(wanted)):
        raise InputError(
            f"The file has several columns named {examples(repeated)}. Rename or drop one."
        )
    return table[wanted]


def number_or_text(value: str) -> Any:
    try:
        return float(value)
    except ValueError:
        return value


def is_word(value: str | None) -> bool:
    """Say whether a level is named by its label, where a file may have both labels and codes."""
    return bool(value and isinstance(number_or_text(value), str))
