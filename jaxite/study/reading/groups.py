"""Subjects, clusters and strata: numbering them, and reading one value for each."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxite.errors import InputError, examples
from jaxite.inputs.cells import read_labels, require_present
from jaxite.inputs.table import Table


@dataclass(frozen=True)
class Groups:
    """A partition of rows, numbered in the order of the sorted ids."""

    codes: np.ndarray
    ids: pd.Index

    def __len__(self) -> int:
        return len(self.ids)

    @staticmethod
    def read(
        table: Table, columns: Sequence[Hashable], role: str, subjects: "Groups | None" = None
    ) -> Groups:
        """Read ids. With `subjects`, one of a subject's rows may give the id for them all."""
        parts = [_read_ids(table[name], role, subjects) for name in columns]
        if len(parts) == 1:
            return parts[0]
        codes = np.zeros(len(table), np.int64)
        for part in parts:
            codes = pd.factorize(codes * len(part) + part.codes, sort=True)[0]
        first = np.unique(codes, return_index=True)[1]
        ids = [part.ids[part.codes[first]] for part in parts]
        return Groups(codes, pd.MultiIndex.from_arrays(ids, names=columns))

    @staticmethod
    def singletons(ids: pd.Index) -> Groups:
        return Groups(np.arange(len(ids)), ids)

    def pick(self, values: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
        """Return one value for each group from `among` its rows, or NaN where those have none."""
        picked, seen = np.full(len(self), np.nan), ~np.isnan(values)
        seen = seen if among is None else seen & among
        seen = slice(None) if seen.all() else seen
        picked[self.codes[seen]] = values[seen]
        return picked

    def pick_code(self, codes: np.ndarray) -> np.ndarray:
        """Return the code that each group's rows share."""
        return self.pick(codes).astype(np.int32)

    def fill(self, codes: np.ndarray) -> np.ndarray:
        """Replace each code of -1, for a blank, by one from another row of its group."""
        if (codes >= 0).all():
            return codes
        known = np.full(len(self), -1)
        np.maximum.at(known, self.codes, codes)
        return np.where(codes < 0, known[self.codes], codes)

    def varying(self, values: np.ndarray) -> np.ndarray:
        """Return the numbers of the groups that hold several values."""
        return np.unique(self.codes[(values != self.pick(values)[self.codes]) & ~np.isnan(values)])

    def are_many(self, offenders: np.ndarray) -> bool:
        """Say whether a fault is too common to be a slip."""
        return len(offenders) > max(3, 0.05 * len(self))

    def refuse(self, offenders: np.ndarray, fault: str, advice: str | None = None) -> None:
        """Raise if any subject has this fault, with advice that depends on how common it is."""
        if not len(offenders):
            return
        if advice is None and self.are_many(offenders):
            advice = (
                "If ids repeat across centres or clusters, give a compound id, "
                "such as subject=['centre', 'id']."
            )
        raise InputError(
            f"{len(offenders)} of {len(self)} subjects {fault}: {examples(self.ids[offenders])}. "
            + (advice or "Correct those rows.")
        )


def _read_ids(column: pd.Series, role: str, subjects: Groups | None) -> Groups:
    if column.dtype.kind == "f" and (column.abs() >= 2**53).any():
        raise InputError(
            f"Column {column.name!r} has ids that are infinite or too large to be exact as floats. "
            "Read the column as text."
        )
    if column.dtype.kind in "iuf":
        codes, ids = pd.factorize(column, sort=True)
    else:
        codes, _, ids = read_labels(column)
    codes = codes if subjects is None else subjects.fill(codes)
    require_present(column, codes < 0, role)
    return Groups(codes, pd.Index(ids, name=column.name))
