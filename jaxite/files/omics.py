"""The files of an omics study: a matrix with its features in rows, and gene sets."""

import io
import re
from collections.abc import Collection
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxite.errors import InputError, examples
from jaxite.files.reading import decode, read_table, reading
from jaxite.files.request import ROW_NAMES
from jaxite.inputs.cells import label, means_numbers, number, read_numbers, require_present
from jaxite.inputs.sets import GeneSets
from jaxite.inputs.table import Table

# The names of numbers about a gene, which featureCounts and its kin write beside the samples.
ANNOTATIONS = re.compile(r"chr|start|end|strand|width|(\w+[_ .])?length|entrez.*|gene.?id", re.I)
IDS = re.compile(r"id$|gene|entrez|probe|feature|name", re.I)
# The rows in which HTSeq and STAR count the reads that belong to no gene.
UNASSIGNED = r"__|N_(?:unmapped|multimapping|noFeature|ambiguous)$"


def _id_column(table: pd.DataFrame) -> str:
    """It is the first, unless that holds numbers that are no ids and another column has text."""
    first = str(table.columns[0])
    counts = first == ROW_NAMES and table.iloc[0, 0] in (0, 1)
    if _is_sample(table.iloc[:, 0]) and (counts or not IDS.search(first)):
        return next((str(name) for name, each in table.items() if not _is_sample(each)), first)
    return first


def _is_sample(column: pd.Series) -> bool:
    """Among annotations, a spreadsheet may have turned a few names into numbers."""
    return means_numbers(column) or column.map(number).notna().mean() > 0.1


def read_features(
    path: str | PathLike[str],
    feature_id: str | None = None,
    *,
    ignore: Collection[str] = (),
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    r"""Read a matrix that has a row for each feature and a column for each sample, and turn it.

    Columns of text are annotations and are left out, as are a gene's `Chr`, `Start`, `End` and
    `Length`, and the rows in which HTSeq and STAR count unassigned reads.

    Args:
        path: Any file that `read_table` reads.
        feature_id: The column of the features' names. By default it is the first, or the
            first of text where that holds a sample or numbers the rows.
        ignore: Other columns that are not samples, or features to leave out.
        sheet, decimal, encoding: As for `read_table`.

    Returns:
        Samples by features, both named by text, with NaN where a value is missing.

    Example:
        >>> import pathlib, tempfile, jaxite
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "counts.csv")
        ...     _ = path.write_text("gene,Length,s1,s2\nTP53,2579,10,0\nMYC,4518,7,3\n")
        ...     X = jaxite.read_features(path)
        >>> X.loc["s1"].to_dict()
        {'TP53': 10.0, 'MYC': 7.0}
    """
    form: dict[str, Any] = dict(sheet=sheet, decimal=decimal, encoding=encoding)
    table = read_table(path, text=[*filter(None, [feature_id]), *ignore], **form)
    if feature_id is None and table[feature_id := _id_column(table)].dtypes != "str":
        table = read_table(path, text=[feature_id, *ignore], **form)  # Else 1.10 would be 1.1.
    with reading(Path(path)):
        columns = Table.of(table)
        ids = columns[feature_id]
        require_present(ids, ids.isna().to_numpy(), "features' names")
        names = pd.Index(ids.map(label), name=None)
        if unknown := [name for name in ignore if name not in table and name not in names]:
            raise InputError(f"it has no sample or feature {examples(unknown)} to ignore")
        kept = ~(names.str.match(UNASSIGNED) | names.isin(list(ignore)))
        if len(repeated := names[kept & names.duplicated()].unique()):
            raise InputError(
                f"several rows are named {examples(repeated)}. Add them up or name them apart, or "
                "give a column of unique names in feature_id="
            )
        others = [name for name in table if name not in (feature_id, ROW_NAMES, *ignore)]
        others = [name for name in others if not ANNOTATIONS.fullmatch(name)]
        if not (samples := [name for name in others if _is_sample(columns[name])]):
            raise InputError("it has no column of numbers beside the features' names")
        values = [read_numbers(columns[name], advice="Correct those cells") for name in samples]
    return pd.DataFrame(np.stack(values)[:, kept], samples, names[kept].rename(None))


def read_gmt(path: str | PathLike[str], encoding: str | None = None) -> dict[str, list[str]]:
    r"""Read gene sets from a GMT file: on each line a name, a description and the members.

    Args:
        path: The file, with tabs between its cells; `.gz` if compressed.
        encoding: As for `read_table`.

    Returns:
        Each set's members, to pass as `groups`. They match columns in any letter case, and a set
        with no member among the columns is left out.

    Example:
        >>> import pathlib, tempfile, jaxite
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "sets.gmt")
        ...     _ = path.write_text("APOPTOSIS\tna\tTP53\tBAX\n")
        ...     jaxite.read_gmt(path)
        {'APOPTOSIS': ['TP53', 'BAX']}
    """
    sets = GeneSets()
    with reading(Path(path)):
        text = io.StringIO(decode(Path(path), encoding).removeprefix("\ufeff"), newline=None)
        for row, line in enumerate(text, 1):
            # Line by line, so that a stray quote in a description cannot swallow other sets.
            name, *rest = (label(cell).strip('"') for cell in line.split("\t"))
            members = list(dict.fromkeys(filter(None, rest[1:])))
            if name.startswith("#") or not (name or members):
                continue
            if not (name and rest):
                raise InputError(
                    f"line {row} needs a name, a description and members, with tabs between them"
                )
            if sets.setdefault(name, members) != members:
                raise InputError(f"line {row} names a second set {examples([name])}")
        if not any(sets.values()):
            raise InputError("it has no set with members")
    return sets
