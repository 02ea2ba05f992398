"""Samples whose columns are in two files, or whose features are in rows."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jaxite
from jaxite.cli.command import working
from jaxite.cli.options import Source, Text, for_file
from jaxite.cli.values import columns_of
from jaxite.errors import DataWarning, InputError, examples, warn

ROW_NAMES = "rownames"
SAMPLES = for_file("A second file, with more columns for the same samples.", "FILE")
SAMPLE_ID = for_file("The samples' id, which also matches the two files.", "COLUMN")
MISSING = for_file("Labelled Stata or SPSS codes that mean missing, as in 999 or age=999.", "CODES")


@dataclass(frozen=True)
class Orientation:
    features_in_rows: bool = for_file(
        "FILE has a row for each feature and a column for each sample.", default=False
    )
    feature_id: Text = for_file(
        "Its column of the features' names; by default the first.", "COLUMN"
    )

    @property
    def is_turned(self) -> bool:
        return self.features_in_rows or bool(self.feature_id)

    def read(
        self, source: Source, subject: Text, ignore: list[str], columns: list[str], **roles: Any
    ) -> Any:
        """Return a row for each sample. Turning the file leaves out what `ignore` names."""
        if not self.is_turned:
            return source.read(columns, **roles)
        with working("Reading"):
            table = jaxite.read_features(source.file, self.feature_id, ignore=ignore, **source.form)
        table.insert(0, subject or ROW_NAMES, table.index, allow_duplicates=True)
        return table


def _ids(table: Any, name: str) -> Any:
    name = ROW_NAMES if name not in table and ROW_NAMES in table else name
    return columns_of(table, [name])[name].astype(str).str.strip()


def _holding(samples: Any, ids: Any) -> str | None:
    """Return the column that holds most of these ids, unless they only number the rows."""
    shares = {name: ids.isin(each.astype(str).str.strip()).mean() for name, each in samples.items()}
    best = max(shares, key=shares.__getitem__)
    return best if shares[best] > 0.5 and not _is_counter(ids) else None


def _is_counter(ids: Any) -> bool:
    return any(list(ids) == [str(start + row) for row in range(len(ids))] for start in (0, 1))


def _in_order(samples: Any, table: Any, subject: str | None) -> Any:
    if subject is None and ROW_NAMES in table and ROW_NAMES in samples:
        subject = ROW_NAMES if _ids(table, ROW_NAMES).isin(_ids(samples, ROW_NAMES)).any() else None
    for name, column in samples.select_dtypes(exclude="number").items():
        if column.is_unique and column.isin(table.columns).mean() > 0.5:
            raise InputError(
                f"The samples in {name!r} are the first file's columns. Give --features-in-rows."
            )
    if subject is None and ROW_NAMES in table:
        subject = _holding(samples, _ids(table, ROW_NAMES))
    if subject is not None:
        ids, others = _ids(table, subject), _ids(samples, subject)
        if odd := [*others[others.duplicated()], *ids[~ids.isin(others)]]:
            raise InputError(f"The samples file needs exactly one row for each of {examples(odd)}.")
        return samples.set_axis(others).loc[ids]
    advice = "To match them by id, give --subject."
    if len(samples) != len(table):
        raise InputError(f"The files have {len(table)} and {len(samples)} rows. {advice}")
    own = {name.casefold(): column for name, column in table.items() if name != ROW_NAMES}
    for name, column in samples.items():
        twin = own.get(name.casefold())
        if twin is not None and not twin.set_axis(column.index).equals(column):
            raise InputError(f"The files' rows differ in {name!r}. {advice}")
    warn(f"The two files' rows are paired by their order. {advice}", DataWarning)
    return samples


def with_samples(
    table: Any, source: Source, samples: Path | None, subject: Text, **roles: Any
) -> Any:
    """Put the columns of the second file beside those of `table`."""
    if samples is None:
        return table
    more = _in_order(replace(source, file=samples, sheet=None).read(**roles), table, subject)
    more, shared = more.set_axis(table.index), more.columns.isin(table.columns)
    used = {name for role in ("columns", "text", "numeric") for name in roles.get(role, ())}
    for name in sorted(used.intersection(more.columns[shared]) - {subject}):
        one, other = (columns_of(each, [name])[name] for each in (table, more))
        if not ((one == other) | (one.isna() & other.isna())).all():
            raise InputError(f"Both files have a column {name!r}, and they differ. Rename one.")
    return table.join(more.loc[:, ~shared])
