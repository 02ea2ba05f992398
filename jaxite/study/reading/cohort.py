"""Reading a table into subjects, with their arms, covariates and visits."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxite.errors import InputError, examples
from jaxite.inputs.cells import read_labels
from jaxite.inputs.table import Table
from jaxite.study.reading.arms import Arms, read_arms
from jaxite.study.reading.baseline import check_baseline
from jaxite.study.reading.covariates import Covariate, inspect
from jaxite.study.reading.groups import Groups
from jaxite.study.reading.roles import Roles
from jaxite.study.reading.visits import Visits, read_visits

MOST_ROWS = 50_000_000
MOST_CELLS = 200_000_000


@dataclass(frozen=True)
class Cohort:
    table: Table
    """The rows of the arms in use."""
    arms: Arms
    subjects: Groups
    clusters: Groups | None
    arm: np.ndarray
    """For each row of the table; zero is control."""
    visits: Visits
    covariates: tuple[Covariate, ...]
    values: list[np.ndarray]
    """Each covariate's value for each subject."""
    derives_baseline: bool
    """Whether the last covariate is a long table's outcome at baseline."""

    @property
    def subject_arm(self) -> np.ndarray:
        return self.subjects.pick_code(self.arm)

    @property
    def units(self) -> Groups:
        """The sampling units."""
        return self.clusters or self.subjects


def _subjects(table: Table, roles: Roles) -> Groups:
    if roles.subject:
        return Groups.read(table, roles.subject, "subject")
    return Groups.singletons(table[roles.treatment].index)


def _without_empty_rows(table: Table, roles: Roles) -> Table:
    """Drop the blank rows that spreadsheets leave behind."""
    empty = read_labels(table[roles.treatment], check_case=False).codes < 0
    for name in (*roles.outcomes, *roles.subject, *roles.cluster, *roles.covariates):
        if empty.any():
            empty[empty] = read_labels(table.where(empty)[name], check_case=False).codes < 0
    return table.where(~empty)


def read_covariate(
    table: Table,
    roles: Roles,
    name: Any,
    subjects: Groups,
    baseline_rows: np.ndarray,
    levels: tuple[str, ...] | None,
) -> tuple[Covariate, np.ndarray]:
    """Read a covariate, whose `levels` are given only if they are known."""
    column, marks = table[name], roles.marks(name)
    if levels is None:
        covariate = inspect(column, name in roles.categorical, marks)
    else:
        covariate = Covariate(name, levels, marks)
    values = covariate.read(column)
    changing = subjects.varying(values) if len(subjects) < len(table) else []
    if len(changing) and not baseline_rows.any():
        raise InputError(
            f"Covariate {name!r} changes within {len(changing)} of {len(subjects)} subjects: "
            f"{examples(subjects.ids[changing])}. Covariates are measured before treatment: use "
            "baseline= to take them from the baseline visit, or correct those rows."
        )
    varies = len(changing) > 0
    if varies:
        torn = subjects.varying(np.where(baseline_rows, values, np.nan))
        subjects.refuse(torn, f"have several values of {name!r} at baseline", "Keep one for each.")
    values = subjects.pick(values, baseline_rows if varies else None)
    if covariate.levels is not None and varies:
        # A level seen only after baseline is no level of the covariate.
        used = np.unique(values[~np.isnan(values)]).astype(int)
        covariate = replace(covariate, levels=tuple(covariate.levels[place] for place in used))
        values = np.where(np.isnan(values), np.nan, np.searchsorted(used, values))
    if np.isnan(values).all():
        raise InputError(
            f"Covariate {name!r} is missing for every subject. Take it out of covariates."
        )
    return replace(covariate, missing=int(np.isnan(values).sum()), varies=varies), values


def _refuse_oversize(subjects: int, terms: int) -> None:
    if subjects * terms > MOST_CELLS:
        raise InputError(
            f"{subjects:,} subjects by {terms:,} terms is past the limit of {MOST_CELLS:,} values. "
            "Use fewer covariates or a sample of the subjects."
        )


def read_cohort(
    table: Table, roles: Roles, treated: Any, control: Any, baseline: Any, time_unit: str
) -> Cohort:
    if len(table) > MOST_ROWS:
        raise InputError(f"The table has {len(table):,} rows, past the limit of {MOST_ROWS:,}.")
    table = _without_empty_rows(table, roles)
    if not len(table):
        raise InputError("The table has no rows.")
    subjects = _subjects(table, roles)
    arms, any_arm, arm = read_arms(table[roles.treatment], treated, control, subjects)
    torn = np.intersect1d(subjects.varying(any_arm), subjects.codes[arm >= 0])
    subjects.refuse(torn, f"are in two arms of column {roles.treatment!r}")
    if (arm < 0).any():
        table, arm = table.where(arm >= 0), arm[arm >= 0]
        subjects = _subjects(table, roles)
    _refuse_oversize(len(subjects), len(roles.covariates))

    clusters = Groups.read(table, roles.cluster, "cluster", subjects) if roles.cluster else None
    if clusters is not None:
        subjects.refuse(subjects.varying(clusters.codes), "are in two clusters")

    visits = read_visits(table, roles, subjects, baseline, time_unit)
    check_baseline(visits, baseline)

    at_start = visits.baseline()
    names, baseline_rows, baseline_column = list(roles.covariates), at_start, None
    if roles.wide:
        baseline_rows = np.zeros(len(table), bool)
        if at_start.any():
            baseline_column = roles.outcomes[int(np.argmax(at_start)) // len(table)]
            names += [baseline_column] * (baseline_column not in names)
    elif at_start.any() and not roles.subject:
        raise InputError("baseline= needs subject=, to link each baseline row to the later visits.")
    roles.refuse_leaks(baseline_column)
    levels = {baseline_column: visits.levels}
    read = [
        read_covariate(table, roles, name, subjects, baseline_rows, levels.get(name))
        for name in names
    ]

    first_outcome = visits.subjects.pick(visits.outcome, at_start)
    derived = not roles.wide and not np.isnan(first_outcome).all()
    if derived:
        name, absent = f"baseline_{roles.outcome}", int(np.isnan(first_outcome).sum())
        marks = roles.marks(roles.outcomes[0])
        read.append((Covariate(name, visits.levels, marks, absent, True), first_outcome))
    covariates, values = tuple(pair[0] for pair in read), [pair[1] for pair in read]
    _refuse_oversize(len(subjects), sum(len(covariate.terms) for covariate in covariates))
    return Cohort(table, arms, subjects, clusters, arm, visits, covariates, values, derived)
