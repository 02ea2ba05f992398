"""A table from a file, as people really save it."""

import csv
import gzip
import io
import warnings
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxite.errors import InputError, examples
from jaxite.files.decimals import has_decimal_commas, read_decimals
from jaxite.study.cells import label

LARGEST_FILE = 2**32
MOST_TITLE_ROWS = 50
SNIFFED_CHARACTERS = 2**16
# What spreadsheets write in Western locales. Any other must be named.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
WORKBOOKS = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"
LABELLED = {
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
    ".sav": "read_sav",
}


class _Request(NamedTuple):
    columns: list[str]
    text: list[str]
    numeric: list[str]
    decimal: str | None

    def names(self, header: Iterable[Any]) -> list[str]:
        """Tidy a header, and spell as asked a name that differs from the request only by case."""
        names = [label(name) for name in header]
        folded = pd.Index([name.casefold() for name in names])
        asked = {name.casefold(): name for name in {*self.columns} - {*names}}
        shared = folded.duplicated(keep=False)
        return [
            name if repeated else asked.get(name.casefold(), name)
            for name, repeated in zip(names, shared, strict=True)
        ]

    def header_row(self, rows: Sequence[Sequence[Any]]) -> int:
        """Take the row that names the most of the columns, or else the first well-filled one."""
        asked = {name.casefold() for name in self.columns}
        cells = [[label(cell).casefold() for cell in row if label(cell)] for row in rows]
        fullest = max(map(len, cells), default=0)
        if not fullest:
            raise InputError("it is empty")
        scores = [(len(asked.intersection(row)), 2 * len(row) > fullest) for row in cells]
        return scores.index(max(scores))

    def may_be_numbers(self, names: pd.Index) -> np.ndarray:
        return (names.isin(self.columns) | (not self.columns)) & ~names.isin(self.text)


def _require_size(size: int) -> None:
    if size > LARGEST_FILE:
        raise InputError(f"it is past the limit of {LARGEST_FILE // 2**30} GiB")


def _decode(path: Path, encoding: str | None) -> str:
    from charset_normalizer import from_bytes

    data = path.read_bytes()
    if path.suffix.lower() == ".gz":
        _require_size(len(data := gzip.GzipFile(fileobj=io.BytesIO(data)).read(LARGEST_FILE + 1)))
    if encoding is not None:
        return data.decode(encoding)
    text = from_bytes(data, threshold=1, cp_isolation=ENCODINGS).best()
    if text is None:
        raise InputError("it is not text in UTF-8, UTF-16 or Windows-1252. Give its encoding=")
    return str(text)


def _read_delimited(text: str, request: _Request) -> pd.DataFrame:
    from clevercsv import Detector

    sample = "\n".join(text[:SNIFFED_CHARACTERS].splitlines()[: 2 * MOST_TITLE_ROWS])
    dialect = Detector().detect(sample, delimiters=list(",;\t|"), method="consistency")
    form: Any = dict(delimiter=(dialect and dialect.delimiter) or ",", skipinitialspace=True)
    data = text.removeprefix("\ufeff").replace("\0", "").encode()
    lines = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")
    top = list(islice(csv.reader(lines, **form), MOST_TITLE_ROWS))
    header = request.header_row(top)
    names = pd.Index(request.names(top[header]))

    def parse(dtype: Any) -> pd.DataFrame:
        # pandas would only warn as it cut off a row's extra cells.
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            table = pd.read_csv(
                io.BytesIO(data), **form, skiprows=header + 1, header=None,
                names=range(len(names)), index_col=False, dtype=dtype, skip_blank_lines=False,
                keep_default_na=False, na_values=[""], low_memory=False,
            )  # fmt: skip
        return table.set_axis(names, axis=1).set_axis(table.index + header + 2)

    table = parse(dict.fromkeys(np.flatnonzero(names.isin(request.text)).tolist(), str))
    # Semicolons are what a spreadsheet writes where the comma is the decimal mark.
    continental, open_to = form["delimiter"] == ";", request.may_be_numbers(names)
    if continental or request.decimal == "," or has_decimal_commas(table.loc[:, open_to]):
        return read_decimals(table, parse(object), open_to, request.decimal, continental)
    return table


def _read_workbook(path: Path, sheet: str | None, request: _Request) -> pd.DataFrame:
    sheets = pd.read_excel(
        path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine"
    )
    filled = [name for name, cells in sheets.items() if cells.size]
    if sheet not in sheets and (sheet is not None or len(filled) != 1):
        raise InputError(f"its sheets are {examples(filled or sheets, 10)}. Name one in sheet=")
    cells = sheets[filled[0] if sheet is None else sheet]
    header = request.header_row(cells.head(MOST_TITLE_ROWS).to_numpy().tolist())
    names, cells = pd.Index(request.names(cells.iloc[header])), cells.iloc[header + 1 :]
    cells = cells.mask(cells == "").set_axis(names, axis=1).set_axis(cells.index + 1)
    open_to = request.may_be_numbers(names)
    return read_decimals(cells.infer_objects(), cells, open_to, request.decimal, False)


def _read_labelled(path: Path, encoding: str | None, request: _Request) -> pd.DataFrame:
    """A column whose every value has a label becomes a category, in the order of its codes."""
    import pyreadstat

    table, about = getattr(pyreadstat, LABELLED[path.suffix.lower()])(path, encoding=encoding)
    names = dict(zip(table.columns, request.names(table.columns), strict=True))
    for name, labels in about.variable_value_labels.items():
        if names[name] not in request.numeric and table[name].dropna().isin(labels).all():
            levels = list(dict.fromkeys(labels.values()))
            table[name] = pd.Categorical(table[name].map(labels), levels)
    return table.rename(columns=names).set_axis(table.index + 1)


def _read_parquet(path: Path, request: _Request) -> pd.DataFrame:
    table = pd.read_parquet(path)
    table = table.reset_index(drop=not any(table.index.names))
    return table.set_axis(request.names(table.columns), axis=1).set_axis(table.index + 1)


def _tidy(table: pd.DataFrame, request: _Request) -> pd.DataFrame:
    table = table.loc[:, table.columns != ""].dropna(how="all")
    blank = table.index[table.notna().sum(axis=1) == 1]  # Such as a line of spaces.
    table = table.drop([row for row in blank if not label(table.loc[row].dropna().iloc[0])])
    if table.empty:
        raise InputError("it has no rows of data")
    for place in np.flatnonzero(table.columns.isin(request.text)):  # An id may be saved as 12.0.
        table.isetitem(
            place, table.iloc[:, place].replace(r"^\s*(\d+)[.,]0\s*$", r"\1", regex=True)
        )
    for place in np.flatnonzero(table.columns.isin(request.columns) & (table.dtypes == "float64")):
        # Empty rows, and some formats, make floats of whole numbers.
        if ((column := table.iloc[:, place]) % 1 == 0).all() and column.abs().max() < 2**53:
            table.isetitem(place, column.astype(int))
    numbers = table.select_dtypes("float").iloc[:, :MOST_TITLE_ROWS]
    last, rest = numbers.iloc[-1], numbers.iloc[:-1].sum()
    if len(table) > 3 and (np.isclose(last, rest, 1e-9, 0) & (last % 1 > 0)).any():
        raise InputError(f"row {table.index[-1]} holds the totals of the others. Delete it")
    return table


def read_table(
    path: str | PathLike[str],
    columns: Collection[str] = (),
    *,
    text: Collection[str] = (),
    numeric: Collection[str] = (),
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, Stata, SAS or SPSS file. The index is each row's number.

    Titles above the header, empty rows and unnamed columns are left out. Only an empty cell is
    missing here; `Study` knows the other marks.

    Args:
        columns: Those that you will use. They are found in any letter case, and only their numbers
            need be unambiguous. All columns are returned.
        text: Columns to keep as typed, such as ids with leading zeros.
        numeric: Columns to keep as codes, where Stata or SPSS labels their values.
        sheet: Needed if a workbook has several with anything in them.
        decimal: `"."` or `","`. It is needed where the file does not show which `1,234` means.
        encoding: Needed for text in anything but UTF-8, UTF-16 or Windows-1252.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}.")
    path, request = Path(path), _Request(list(columns), list(text), list(numeric), decimal)
    suffix = path.suffix.lower()
    try:
        _require_size(path.stat().st_size)
        if suffix in WORKBOOKS:
            table = _read_workbook(path, sheet, request)
        elif suffix in LABELLED:
            table = _read_labelled(path, encoding, request)
        elif suffix in (".parquet", ".pq"):
            table = _read_parquet(path, request)
        else:
            table = _read_delimited(_decode(path, encoding), request)
        return _tidy(table, request)
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        raise InputError(
            f"Cannot read {str(path)!r}: a row has more cells than its header, or an open quote. "
            f"Put quotes around any cell that holds the separator. ({str(error).strip()})"
        ) from error
    except Exception as error:  # Each reader has kinds of its own for a damaged file.
        reason = getattr(error, "strerror", None) or str(error).strip().rstrip(".")
        raise InputError(f"Cannot read {str(path)!r}: {reason}.") from error
