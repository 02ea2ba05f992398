"""Any column of a study's table by subject, to form subgroups from what is not a covariate."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jaxite.errors import InputError, examples
from jaxite.inputs.table import Table
from jaxite.study.reading.cohort import Cohort, read_covariate
from jaxite.study.reading.covariates import Covariate, inspect
from jaxite.study.reading.groups import Groups
from jaxite.study.reading.roles import Roles


@dataclass(frozen=True)
class SubjectColumns:
    table: Table | None
    roles: Roles
    subjects: Groups
    baseline_rows: np.ndarray

    @staticmethod
    def of(cohort: Cohort, roles: Roles) -> SubjectColumns:
        table = cohort.table
        if isinstance(table.source, pd.DataFrame):  # Later edits to the user's own stay there.
            table = replace(table, source=table.source.copy(deep=False))
        rows = np.zeros(len(table), bool) if roles.wide else cohort.visits.baseline()
        return SubjectColumns(table, roles, cohort.subjects, rows)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled study or model must not carry columns that it never used, such as names."""
        return SubjectColumns, (None, self.roles, self.subjects, self.baseline_rows)

    def __contains__(self, name: Hashable) -> bool:
        return self.table is not None and name in self.table

    def before_treatment(self, name: Hashable) -> tuple[Covariate, np.ndarray]:
        """Read it as a covariate is read. Sites and strata are categories, also if numbered."""
        roles = self.roles
        roles = replace(roles, covariates=(), categorical=(), missing=roles.marks(name))
        labels = name in (*roles.cluster, *roles.strata)
        table = self._table(name)
        levels = inspect(table[name], True, roles.missing).levels if labels else None
        return read_covariate(table, roles, name, self.subjects, self.baseline_rows, levels)

    def after_treatment(self, name: Hashable) -> tuple[Covariate, np.ndarray]:
        if name in self.roles.covariates:
            raise InputError(
                f"{name!r} is a covariate, and so must precede treatment. If it follows treatment, "
                "take it out of covariates, where it biases the effect."
            )
        column = self._table(name)[name]
        covariate = inspect(column, False, self.roles.marks(name))
        values = np.where(self.baseline_rows, np.nan, covariate.read(column))
        advice = "Give one value for each, such as their mean."
        self.subjects.refuse(self.subjects.varying(values), f"have several {name!r}", advice)
        if len(covariate.levels or ()) > 2:
            raise InputError(
                f"{name!r} must be a number or have two levels, but has "
                f"{examples(covariate.levels or ())}."
            )
        return covariate, self.subjects.pick(values)

    def _table(self, name: Hashable) -> Table:
        roles = self.roles
        if name in (roles.treatment, roles.status, roles.time, *roles.outcomes):
            raise InputError(
                f"Column {name!r} gives the arm, the outcome or the time, so it cannot define "
                "subgroups."
            )
        if self.table is None:
            raise InputError(
                f"{name!r} is not a covariate, and a pickled study holds no other column. Make "
                "the Study again."
            )
        return self.table
