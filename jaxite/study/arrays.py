"""From a cohort to the core's arrays."""

from typing import Any

import numpy as np
import pandas as pd

from jaxite.core import StudyArrays
from jaxite.study.design.assignment import Assignment, read_assignment
from jaxite.study.design.selection import Selection
from jaxite.study.origin import Origin
from jaxite.study.reading.cohort import Cohort
from jaxite.study.reading.endpoint import Endpoint
from jaxite.study.reading.roles import Roles
from jaxite.study.schema import Schema


def _names_the_sites(terms: np.ndarray, site: np.ndarray) -> bool:
    """Say whether at least half of the sites have a term that singles them out."""
    sizes, named = np.bincount(site), set()
    for extreme in np.nanmin(terms, axis=0), np.nanmax(terms, axis=0):
        marked = terms == extreme
        for term in np.flatnonzero(np.isin(marked.sum(axis=0), sizes)):
            own = site[marked[:, term]][0]
            if np.array_equal(marked[:, term], site == own) and len(np.unique(terms[:, term])) == 2:
                named.add(own)
    return 2 * len(named) >= len(sizes)


def make_arrays(
    cohort: Cohort,
    roles: Roles,
    schema: Schema,
    terms: np.ndarray,
    selection: Selection,
    propensity: Any,
    endpoint: Endpoint,
    survey_weights: np.ndarray | None,
    primary_visit: int | None,
) -> tuple[StudyArrays, Assignment, Origin]:
    """Build the arrays from the outcomes selected, in an order that ignores the table's."""
    subjects, units, visits = cohort.subjects, cohort.units, cohort.visits
    used, schedule = selection.used, selection.schedule
    one_arm_per_unit = not len(units.varying(cohort.arm.astype(float)))
    blocks = units if one_arm_per_unit else subjects
    subject_unit = subjects.pick_code(units.codes)

    within = visits.outcome if visits.time is None else visits.time
    rows = np.flatnonzero(used)[np.lexsort([within[used], visits.subjects.codes[used]])]
    outcome, subject = visits.outcome[rows], visits.subjects.codes[rows]
    time = None if visits.time is None else visits.time[rows]

    inside = (terms > np.nanmin(terms, axis=0)) & (terms < np.nanmax(terms, axis=0))
    by_block = pd.DataFrame(terms, columns=schema.covariate_terms, copy=False)
    if blocks is not subjects:
        by_block = pd.DataFrame(by_block.groupby(subject_unit).mean())
    assignment = read_assignment(cohort, roles, blocks, propensity, by_block)

    block = subjects.pick_code(blocks.codes)
    known = None if assignment.propensity is None else assignment.propensity[block]
    arrays = StudyArrays.of(
        outcome,
        terms,
        cohort.subject_arm,
        subject,
        time,
        None if cohort.clusters is None else subject_unit,
        "randomized" if assignment.randomized else known,
        n_arms=len(schema.arms.labels),
        visits=schedule and schedule.visits,
        stratum=None if assignment.stratum is None else assignment.stratum[block],
        continuous=np.flatnonzero(inside.any(axis=0)),
        folds_keep_clusters=one_arm_per_unit or not _names_the_sites(terms, subject_unit),
        survey_weights=survey_weights,
        primary_visit=primary_visit,
        **endpoint.arguments(rows),
    )
    return arrays, assignment, Origin.of(cohort, rows, schedule)
