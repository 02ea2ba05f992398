"""Options that several commands share."""

import csv
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

import jaxite
from jaxite.cli.command import working
from jaxite.errors import InputError, examples, no_column


def option(panel: str, explanation: str, metavar: str | None = None) -> Any:
    return typer.Option(help=explanation, metavar=metavar, rich_help_panel=panel)


Text = str | None
Listed = list[str] | None
MissingCodes = Annotated[
    Listed,
    option(
        "File", "Labelled Stata or SPSS codes that mean missing, as in 999 or age=999.", "CODES"
    ),
]
Seed = Annotated[int, option("Model", "Decides every random choice.")]


def names(listed: Listed) -> list[str]:
    """Split each use of a flag at commas. A name that holds one goes in double quotes."""
    rows = csv.reader(listed or [], skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


def marks_by_column(listed: Listed, columns: Iterable[str] | None = None) -> dict[Any, list[Any]]:
    """Read `--missing`, in which a mark with no column's name is for all of `columns`.

    Where those are not known yet, the result gives such marks for any name.
    """
    entries = [entry.rpartition("=")[::2] for entry in names(listed)]

    def marks(name: str = "") -> list[str]:
        return [mark for column, mark in entries if column in ("", name)]

    named = {column: marks(column) for column, _ in entries if column}
    return (
        defaultdict(marks, named)
        if columns is None
        else {name: marks(name) for name in columns} | named
    )


def columns_of(table: Any, wanted: list[str]) -> Any:
    for name in wanted:
        if name not in table:
            raise no_column(name, table.columns)
    if (repeated := table.columns[table.columns.duplicated()].intersection(wanted)).size:
        raise InputError(
            f"The file has several columns named {examples(repeated)}. Rename or drop one."
        )
    return table[wanted]


def number_or_text(value: str) -> Any:
    try:
        return float(value)
    except ValueError:
        return value


def is_word(value: Text) -> bool:
    """Say whether a level is named by its label, where a file may have both labels and codes."""
    return bool(value and isinstance(number_or_text(value), str))


@dataclass(frozen=True)
class Source:
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="A CSV, TSV, Excel, Parquet, Stata, SAS or SPSS file."),
    ]
    sheet: Annotated[str | None, option("File", "The sheet of a workbook.", "NAME")] = None
    decimal: Annotated[
        str | None, option("File", "The decimal mark, where 1,234 could mean either.", ".|,")
    ] = None
    encoding: Annotated[
        str | None, option("File", "If not UTF-8, UTF-16 or Windows-1252.", "NAME")
    ] = None

    def read(self, columns: list[str], **roles: Any) -> Any:
        with working("Reading"):
            return jaxite.read_table(
                self.file,
                columns,
                **roles,
                sheet=self.sheet,
                decimal=self.decimal,
                encoding=self.encoding,
            )


def check_outputs(outputs: list[Path | None], inputs: list[Path | None]) -> None:
    """Refuse before the work is done, and never write over an input."""
    taken = [path for path in inputs if path is not None]
    for path in filter(None, outputs):
        for other in taken:
            if path.resolve() == other.resolve() or (
                path.exists() and other.exists() and path.samefile(other)
            ):
                raise InputError(
                    f"Writing {str(path)!r} would replace another file of this command. Choose a "
                    "new name."
                )
        if path.is_dir() or not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
            raise InputError(
                f"Cannot write {str(path)!r}. Name a file in a folder that you can write to."
            )
        taken.append(path)


@dataclass(frozen=True)
class Outputs:
    report: Annotated[Path | None, option("Output", "Write an HTML report here.", "FILE.html")] = (
        None
    )
    save: Annotated[Path | None, option("Output", "Save the model here.", "FILE.jaxite")] = None

    def check(self, *inputs: Path | None) -> None:
        check_outputs([self.report, self.save], list(inputs))
        # A shell pattern such as `--report *.csv` must not cost anyone a data file.
        for path, suffixes in (self.report, (".html", ".htm")), (self.save, (".jaxite",)):
            if (
                path is not None
                and path.exists()
                and path.stat().st_size
                and path.suffix.lower() not in suffixes
            ):
                raise InputError(
                    f"{str(path)!r} exists, and does not end in {suffixes[0]}. Choose a new name."
                )

    def write(self, model: Any, data: Any, **results: Any) -> list[str]:
        """Return what to tell the user."""
        lines = []
        if self.save is not None:
            jaxite.save(model, self.save)
            lines.append(f"The model is in {str(self.save)!r}.")
        if self.report is not None:
            with working("Checking the fit, for the report"):
                lines += jaxite.write_report(self.report, model, data, **results)[1:]
            lines.append(f"The report is in {str(self.report)!r}.")
        return lines
