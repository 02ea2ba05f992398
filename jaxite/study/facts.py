"""What a summary says of a study. It holds counts, never rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxite.study.cells import label
from jaxite.study.cohort import Cohort

MOST_VISITS_SHOWN = 12


@dataclass(frozen=True)
class Facts:
    outcome: str
    assignment: str
    """What was assigned a treatment: "subject" or "cluster"."""
    propensity: str
    counts: pd.DataFrame
    """By arm: clusters, subjects, subjects with an outcome, outcomes used and outcomes missing."""
    missing_by_visit: pd.DataFrame | None
    """The number of subjects with no outcome, by visit and arm."""
    notes: tuple[str, ...]


def count_by_arm(cohort: Cohort, arm: np.ndarray) -> pd.DataFrame:
    """Count the study, given each subject's arm."""
    visits, n_arms = cohort.visits, len(cohort.arms.labels)
    subject, absent, later = visits.subjects.codes, np.isnan(visits.outcome), visits.follow_up()
    groups = {
        "subjects": arm,
        "subjects with an outcome": arm[np.unique(subject[later & ~absent])],
        "outcomes used": arm[subject[later & ~absent]],
        "outcomes missing": arm[subject[later & absent]],
    }
    if cohort.clusters is not None:
        groups = {
            "clusters": np.unique(cohort.clusters.codes * n_arms + cohort.arm) % n_arms
        } | groups
    counts = {name: np.bincount(arms, minlength=n_arms) for name, arms in groups.items()}
    return pd.DataFrame(counts, index=pd.Index(cohort.arms.labels, dtype=object)).T


def missing_by_visit(cohort: Cohort, arm: np.ndarray) -> pd.DataFrame | None:
    visits, n_arms = cohort.visits, len(cohort.arms.labels)
    if visits.time is None:
        return None
    times = np.unique(visits.time[visits.follow_up() & ~np.isnan(visits.time)])
    if len(times) > MOST_VISITS_SHOWN:
        return None
    seen = [
        visits.subjects.codes[(visits.time == time) & ~np.isnan(visits.outcome)] for time in times
    ]
    absent = [
        np.bincount(arm, minlength=n_arms) - np.bincount(arm[s], minlength=n_arms) for s in seen
    ]
    return pd.DataFrame(
        absent, pd.Index(map(label, times)), pd.Index(cohort.arms.labels, dtype=object)
    )
