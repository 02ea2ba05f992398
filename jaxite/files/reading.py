"""A table from a file, as people really save it."""

import gzip
import io
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from bs4.dammit import UnicodeDammit

from jaxite.errors import InputError, examples
from jaxite.files.delimited import read_delimited
from jaxite.files.labelled import READERS, read_labelled
from jaxite.files.numerals import read_decimals, read_digits
from jaxite.files.request import MOST_TITLE_ROWS, ROW_NAMES, Request
from jaxite.inputs.cells import number

LARGEST_FILE = 2**32
SUMMED_COLUMNS = 50
# What spreadsheets write in Western locales; UTF-16 has a byte-order mark. Others must be named.
ENCODINGS = ["utf-8", "windows-1252"]
WORKBOOKS = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"


def _require_size(size: int) -> None:
    if not size:
        raise InputError("it is empty")
    if size > LARGEST_FILE:
        raise InputError(f"it is past the limit of {LARGEST_FILE // 2**30} GiB")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn any failure into an error that names the file."""
    try:
        _require_size(path.stat().st_size)
        yield
    except Exception as error:  # Each reader has kinds of its own for a damaged file.
        reason = getattr(error, "strerror", None) or str(error).strip().rstrip(".")
        raise InputError(f"Cannot read {str(path)!r}: {reason}.") from error


def decode(path: Path, encoding: str | None) -> str:
    data = path.read_bytes()
    if path.suffix.lower() == ".gz":
        _require_size(len(data := gzip.GzipFile(fileobj=io.BytesIO(data)).read(LARGEST_FILE + 1)))
    if encoding is not None:
        return data.decode(encoding)
    return UnicodeDammit(data, user_encodings=ENCODINGS).unicode_markup or ""


def _read_workbook(path: Path, sheet: str | None, request: Request) -> pd.DataFrame:
    sheets = pd.read_excel(
        path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine"
    )
    tops = {name: cells.head(MOST_TITLE_ROWS).to_numpy().tolist() for name, cells in sheets.items()}
    named = {name: max(map(request.count_named, rows)) for name, rows in tops.items() if rows}
    filled = [name for name, count in named.items() if count == max(named.values())]
    if sheet not in sheets and (sheet is not None or len(filled) != 1):
        raise InputError(f"its sheets are {examples(sheets, 10)}. Name one in sheet=")
    cells = sheets[filled[0] if sheet is None else sheet]
    header = request.header_row(cells.head(MOST_TITLE_ROWS).to_numpy().tolist())
    names, cells = request.names(cells.iloc[header]), cells.iloc[header + 1 :]
    cells = cells.mask(cells == "").set_axis(names, axis=1).set_axis(cells.index + 1)
    open_to = request.may_be_numbers(names)
    table = read_decimals(cells.infer_objects(), cells, open_to, request.decimal, False)
    # Digits typed as text are codes, unless the sheet was exported with every number as text.
    has_numbers = any(isinstance(cell, Real) for cell in cells.to_numpy()[cells.notna().to_numpy()])
    return table if has_numbers else read_digits(table, open_to)


def _read_parquet(path: Path, request: Request) -> pd.DataFrame:
    table = pd.read_parquet(path)
    table = table.reset_index(drop=not any(table.index.names))
    return table.set_axis(request.names(table.columns), axis=1).set_axis(table.index + 1)


def _ends_in_totals(table: pd.DataFrame) -> bool:
    """One column may add up by chance, so most of those that the last row fills must."""
    adds_up = []
    for _, column in table.iloc[:, :SUMMED_COLUMNS].items():
        if np.nan_to_num(number(column.iloc[-1])) != 0:
            values = np.nan_to_num(np.asarray(pd.to_numeric(column, errors="coerce"), float))
            last, others = values[-1], values[:-1]
            is_sum = np.isclose(last, others.sum(), 1e-6, 0) and last not in others
            adds_up.append(is_sum and np.count_nonzero(values) > 3)
    return bool(2 * sum(adds_up) > len(adds_up))


def _tidy(table: pd.DataFrame, request: Request) -> pd.DataFrame:
    table = table.loc[:, table.columns != ""].dropna(how="all")
    if ROW_NAMES in table.columns[:1] and table.iloc[:, 0].isna().all():
        table = table.iloc[:, 1:]
    lone = table.loc[table.notna().sum(axis=1) == 1]  # Such as a line of spaces.
    cells = lone.to_numpy(object)[lone.notna().to_numpy(bool)]
    table = table.drop(lone.index[[isinstance(cell, str) and cell.isspace() for cell in cells]])
    if table.empty:
        raise InputError("it has no rows of data")
    for place in np.flatnonzero(table.columns.isin(request.text)):  # An id may be saved as 12.0.
        ids = table.iloc[:, place].replace(r"^\s*(\d+)[.,]0\s*$", r"\1", regex=True)
        table.isetitem(place, ids)
    for place in np.flatnonzero(table.columns.isin(request.wanted) & (table.dtypes == "float64")):
        # Empty rows, and some formats, make floats of whole numbers.
        if ((column := table.iloc[:, place]) % 1 == 0).all() and column.abs().max() < 2**53:
            table.isetitem(place, column.astype(int))
    if _ends_in_totals(table):
        raise InputError(f"row {table.index[-1]} holds the totals of the others. Delete it")
    return table


def read_table(
    path: str | PathLike[str],
    columns: Collection[str] = (),
    *,
    text: Collection[str] = (),
    numeric: Collection[str] = (),
    missing: Any = None,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    r"""Read a CSV, TSV, Excel, Parquet, Stata, SAS or SPSS file.

    Titles above the header, empty rows and unnamed columns are left out, but an unnamed first
    column is kept as `rownames`. Only an empty cell is missing here; `Study` knows the other marks.

    Args:
        path: The file, whose suffix gives its format. Any other is read as delimited text.
        columns: Those that you will use. They are found in any letter case, and only their numbers
            need be unambiguous. All columns are returned.
        text: Columns to keep as typed, such as ids with leading zeros.
        numeric: Columns to keep as codes, where Stata or SPSS labels their values.
        missing: The labelled codes of a Stata or SPSS file that mean missing, such as 999: a list,
            or a mapping by column. `"none"` among them says that all others are real values.
        sheet: Needed if several sheets have as many of the columns.
        decimal: `"."` or `","`. It is needed where the file does not show which `1,234` means.
        encoding: Needed for text in anything but UTF-8, UTF-16 or Windows-1252.

    Returns:
        The table, indexed by each row's number in the file.

    Example:
        >>> import pathlib, tempfile, jaxite
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "trial.csv")
        ...     _ = path.write_text("id;pain\n007;1,5\n008;2,25\n")
        ...     table = jaxite.read_table(path, ["pain"], text=["id"])
        >>> table.to_dict("list")
        {'id': ['007', '008'], 'pain': [1.5, 2.25]}
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}.")
    path, request = Path(path), Request(list(columns), list(text), list(numeric), decimal, missing)
    suffix = path.suffix.lower()
    with reading(path):
        if suffix in WORKBOOKS:
            table = _read_workbook(path, sheet, request)
        elif suffix in READERS:
            table = read_labelled(path, encoding, request)
        elif suffix in (".parquet", ".pq"):
            table = _read_parquet(path, request)
        else:
            table = read_delimited(decode(path, encoding), request)
        return _tidy(table, request)
