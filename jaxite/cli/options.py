"""Options that several commands share."""

import os
from dataclasses import dataclass
from functools import partial
from os.path import getsize
from pathlib import Path
from typing import Any, Literal

import typer

import jaxite
from jaxite.cli.command import working
from jaxite.errors import InputError

Text = str | None
Listed = list[str] | None


def _option(panel: str, explanation: str, metavar: Text = None, default: Any = None) -> Any:
    """Declare an option, as a parameter's default. A `default` of `...` makes it required."""
    return typer.Option(default, help=explanation, metavar=metavar, rich_help_panel=panel)


# One for each panel of the help.
for_file = partial(_option, "File")
for_study = partial(_option, "Study")
for_data = partial(_option, "Data")
for_codata = partial(_option, "Co-data")
for_model = partial(_option, "Model")
for_subgroups = partial(_option, "Subgroups")
for_checks = partial(_option, "Checks")
for_output = partial(_option, "Output")
SEED = for_model("Decides every random choice.", default=0)
Dropout = Literal["auto", "weight", "ignore"]
DROPOUT = for_model(
    "auto allows for dropout that follows earlier outcomes; ignore does not.", default="auto"
)
VALIDATE = for_checks("Judge the rule on this many splits of the study.", "SPLITS", default=0)


@dataclass(frozen=True)
class Source:
    file: Path = typer.Argument(
        metavar="FILE", help="A CSV, TSV, Excel, Parquet, Stata, SAS or SPSS file."
    )
    sheet: Text = for_file("The sheet of a workbook.", "NAME")
    decimal: Text = for_file("The decimal mark, where 1,234 could mean either.", ".|,")
    encoding: Text = for_file("If not UTF-8, UTF-16 or Windows-1252.", "NAME")

    @property
    def form(self) -> dict[str, Any]:
        return dict(sheet=self.sheet, decimal=self.decimal, encoding=self.encoding)

    def read(self, columns: list[str], **roles: Any) -> Any:
        with working("Reading"):
            return jaxite.read_table(self.file, columns, **roles, **self.form)


def _is_same_file(one: Path, other: Path) -> bool:
    is_linked = one.exists() and other.exists() and one.samefile(other)
    return is_linked or one.resolve() == other.resolve()


def check_outputs(outputs: list[Path | None], inputs: list[Path | None]) -> None:
    """Refuse before the work is done, and never write over an input."""
    taken = [path for path in inputs if path is not None]
    for path in filter(None, outputs):
        if any(_is_same_file(path, other) for other in taken):
            raise InputError(
                f"Writing {str(path)!r} would replace another file of this command. Choose a new "
                "name."
            )
        if path.is_dir() or not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
            raise InputError(
                f"Cannot write {str(path)!r}. Name a file in a folder that you can write to."
            )
        taken.append(path)


@dataclass(frozen=True)
class Outputs:
    report: Path | None = for_output("Write an HTML report here.", "FILE.html")
    save: Path | None = for_output("Save the model here.", "FILE.jaxite")

    def check(self, *inputs: Path | None) -> None:
        check_outputs([self.report, self.save], list(inputs))
        # A shell pattern such as `--report *.csv` must not cost anyone a data file.
        for path, suffixes in (self.report, (".html", ".htm")), (self.save, (".jaxite",)):
            if path and path.suffix.lower() not in suffixes and path.exists() and getsize(path):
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
