"""From a cohort to the core's arrays."""

from typing import Any

import numpy as np
import pandas as pd

from jaxite.core import Layout, StudyArrays
from jaxite.study.design.assignment import Assignment, read_assignment
from jaxite.study.design.selection import Selection
from jaxite.study.ordering import order_units
from jaxite.study.origin import Origin
from jaxite.study.reading.cohort import Cohort
from jaxite.study.reading.groups import Groups
from jaxite.study.reading.roles import Roles
from jaxite.study.schema import Schema


def _containing(inner: Groups, outer: Groups) -> np.ndarray:
    """Return the outer group of each inner one."""
    return inner.pick(outer.codes.astype(float)).astype(np.int32)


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


def _unbalanced(subject: np.ndarray, time: np.ndarray | None) -> bool:
    """Say whether the subjects who have outcomes have them at different times."""
    return time is not None and len(time) != len(np.unique(subject)) * len(np.unique(time))


def _complete(layout: Any, time: np.ndarray | None) -> bool:
    if time is None:
        return len(np.unique(layout.subject)) == layout.n_subjects
    full = len(time) == layout.n_subjects * layout.n_visits
    return full and np.array_equal(layout.visit_times[layout.visit], time)


def make_arrays(
    cohort: Cohort,
    roles: Roles,
    schema: Schema,
    terms: np.ndarray,
    selection: Selection,
    propensity: Any,
) -> tuple[StudyArrays, Assignment, Origin]:
    """Build the arrays from the outcomes selected, in an order that ignores the table's."""
    subjects, visits, (used, schedule, _) = cohort.subjects, cohort.visits, selection
    units = cohort.clusters or subjects
    one_arm_per_unit = not len(units.varying(cohort.arm.astype(float)))
    blocks, subject_unit = units if one_arm_per_unit else subjects, _containing(subjects, units)

    within = visits.outcome if visits.time is None else visits.time
    rows = np.flatnonzero(used)[np.lexsort([within[used], visits.subjects.codes[used]])]
    outcome, subject = visits.outcome[rows], visits.subjects.codes[rows]
    time = None if visits.time is None else visits.time[rows]

    inside = (terms > np.nanmin(terms, axis=0)) & (terms < np.nanmax(terms, axis=0))
    by_block = pd.DataFrame(terms, columns=schema.covariate_terms, copy=False)
    if blocks is not subjects:
        by_block = pd.DataFrame(by_block.groupby(subject_unit).mean())
    assignment = read_assignment(cohort, roles, blocks, propensity, by_block)

    cards = units if blocks is units or not _names_the_sites(terms, subject_unit) else subjects

    def order(groups: Groups) -> np.ndarray:
        group = _containing(subjects, groups)
        return order_units(len(groups), group[subject], outcome, time, group, terms)

    def arms(groups: Groups) -> np.ndarray:
        return assignment.arm if groups is blocks else np.zeros(len(groups), np.int32)

    unit_order, cluster = order(units), None if blocks is subjects else subject_unit
    layout = Layout.of(subject, time, cluster, len(subjects), schedule and schedule.visits)

    # JAX takes NumPy arrays wherever it takes its own, and only these keep float64 by default.
    fields: dict[str, Any] = dict(
        outcome=outcome,
        time=time,
        layout=layout,
        covariates=terms,
        continuous=np.flatnonzero(inside.any(axis=0)).astype(np.int32),
        arm=assignment.arm,
        propensity=assignment.propensity,
        stratum=assignment.stratum,
        unit=_containing(blocks, units),
        unit_order=unit_order,
        unit_arm=arms(units),
        card=_containing(blocks, cards),
        card_order=unit_order if cards is units else order(cards),
        card_arm=arms(cards),
    )
    arrays = StudyArrays(
        **fields,
        n_arms=len(schema.arms.labels),
        unbalanced=_unbalanced(subject, time),
        complete=_complete(layout, time),
        randomized=assignment.randomized,
    )
    return arrays, assignment, Origin.of(cohort, rows, schedule)
