"""CSV and its kin. CleverCSV finds the separator, and pandas reads the cells."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from clevercsv import Detector

from jaxite.errors import InputError
from jaxite.files.numerals import has_decimal_commas, integer_columns, read_decimals, zero_padded
from jaxite.files.request import MOST_TITLE_ROWS, Request

SNIFFED_CHARACTERS = 2**16
# The look behind comes after the zero, so that the search can skip from one zero to the next.
_LEADING_ZERO = re.compile(rb"0(?<![\w.:/-]0)\d")


def _refuse_ragged(rows: Iterator[list[str]], first: int, names: pd.Index) -> None:
    """pandas would pad a short row, and so move its cells to other columns unseen."""
    least = np.flatnonzero(names != "")[-1] + 1
    for number, row in enumerate(rows, first):
        if not least <= len(row) <= len(names) and any(cell.strip() for cell in row):
            raise InputError(
                f"row {number} has {len(row)} cells, but the header has {len(names)}. Give every "
                "row a cell for each column, with quotes around any that holds the separator"
            )


def read_delimited(text: str, request: Request) -> pd.DataFrame:
    text = text.removeprefix("\ufeff").replace("\0", "")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    sample = "\n".join(text[:SNIFFED_CHARACTERS].split("\n")[: 2 * MOST_TITLE_ROWS])
    dialect = Detector().detect(sample, delimiters=list(",;\t|"), method="consistency")
    form: Any = dict(delimiter=(dialect and dialect.delimiter) or ",", skipinitialspace=True)
    data = text.encode()

    def reader() -> Any:
        return csv.reader(map(bytes.decode, io.BytesIO(data)), **form)

    def rows(start: int, stop: int | None = None) -> Iterator[list[str]]:
        return islice(reader(), start, stop)

    place = request.header_row(top := list(rows(0, MOST_TITLE_ROWS)))
    header, top = top[place], [row for row in top[place + 1 :] if row]
    if len(header) == 1 and len(request.wanted & set(header[0].replace('"', "").split())) > 1:
        raise InputError("spaces separate its columns. Save it with commas, semicolons or tabs")
    # R's write.table gives the rows' names no cell in the header.
    if any(row[-1] for row in top) and all(len(row) == len(header) + 1 for row in top):
        header = ["", *header]
    names = request.names(header)
    _refuse_ragged(rows(place + 1, MOST_TITLE_ROWS), place + 2, names)

    # pandas counts the rows to skip in its own way, so it is handed only those under the header.
    next(islice(heading := reader(), place, None))
    start = sum(map(len, islice(io.BytesIO(data), heading.line_num)))

    def parse(dtype: Any, columns: list[int] | None = None) -> pd.DataFrame:
        (body := io.BytesIO(data)).seek(start)
        table = pd.read_csv(
            body,
            **form,
            header=None,
            names=range(len(names)),
            usecols=columns,
            index_col=False,
            dtype=dtype,
            skip_blank_lines=False,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )
        table = table.copy()  # It joins the columns, which are slow one by one if there are many.
        return table.set_axis(names[table.columns], axis=1).set_axis(table.index + place + 2)

    try:
        table = parse(dict.fromkeys(np.flatnonzero(names.isin(request.text)).tolist(), str))
    except pd.errors.ParserError:
        _refuse_ragged(rows(place + 1), place + 2, names)
        raise
    if table.iloc[:, np.flatnonzero(names != "")[-1]].hasnans:
        _refuse_ragged(rows(place + 1), place + 2, names)
    if _LEADING_ZERO.search(data, start) and (integers := integer_columns(table)):
        typed = parse(object, integers)
        for own in np.flatnonzero(zero_padded(typed)).tolist():
            table.isetitem(integers[own], typed.iloc[:, own].infer_objects().array)
    # Semicolons are what a spreadsheet writes where the comma is the decimal mark.
    continental, open_to = form["delimiter"] == ";", request.may_be_numbers(names)
    if continental or request.decimal == "," or has_decimal_commas(table.loc[:, open_to]):
        return read_decimals(table, parse(object), open_to, request.decimal, continental)
    return table
