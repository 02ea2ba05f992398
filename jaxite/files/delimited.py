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
from jaxite.files.decimals import has_decimal_commas, read_decimals
from jaxite.files.request import MOST_TITLE_ROWS, Request

SNIFFED_CHARACTERS = 2**16
_ZERO_PADDED = re.compile(r"0\d+")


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
    sample = "\n".join(text[:SNIFFED_CHARACTERS].splitlines()[: 2 * MOST_TITLE_ROWS])
    dialect = Detector().detect(sample, delimiters=list(",;\t|"), method="consistency")
    form: Any = dict(delimiter=(dialect and dialect.delimiter) or ",", skipinitialspace=True)
    data = text.encode()

    def rows(start: int, stop: int | None = None) -> Iterator[list[str]]:
        return islice(
            csv.reader(io.TextIOWrapper(io.BytesIO(data), "utf-8", newline=""), **form), start, stop
        )

    place = request.header_row(top := list(rows(0, MOST_TITLE_ROWS)))
    header, top = top[place], [row for row in top[place + 1 :] if row]
    if (
        len(header) == 1
        and len(request.wanted.intersection(header[0].replace('"', "").split())) > 1
    ):
        raise InputError("spaces separate its columns. Save it with commas, semicolons or tabs")
    # R's write.table gives the rows' names no cell in the header.
    if any(row[-1] for row in top) and all(len(row) == len(header) + 1 for row in top):
        header = ["", *header]
    names = request.names(header)
    _refuse_ragged(rows(place + 1, MOST_TITLE_ROWS), place + 2, names)

    def parse(dtype: Any) -> pd.DataFrame:
        table = pd.read_csv(
            io.BytesIO(data), **form, skiprows=place + 1, header=None, names=range(len(names)),
            index_col=False, dtype=dtype, skip_blank_lines=False, keep_default_na=False,
            na_values=[""], low_memory=False,
        )  # fmt: skip
        table = table.copy()  # It joins the columns, which are slow one by one if there are many.
        return table.set_axis(names, axis=1).set_axis(table.index + place + 2)

    codes = {
        column
        for row in top
        for column, cell in enumerate(row[: len(names)])
        if _ZERO_PADDED.fullmatch(cell)
    }
    codes.update(np.flatnonzero(names.isin(request.text)).tolist())
    try:
        table = parse(dict.fromkeys(codes, str))
    except pd.errors.ParserError:
        _refuse_ragged(rows(place + 1), place + 2, names)
        raise
    if table.iloc[:, np.flatnonzero(names != "")[-1]].hasnans:
        _refuse_ragged(rows(place + 1), place + 2, names)
    # Semicolons are what a spreadsheet writes where the comma is the decimal mark.
    continental, open_to = form["delimiter"] == ";", request.may_be_numbers(names)
    if continental or request.decimal == "," or has_decimal_commas(table.loc[:, open_to]):
        return read_decimals(table, parse(object), open_to, request.decimal, continental)
    return table
