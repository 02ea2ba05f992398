"""What a summary says of a study. It holds counts, never rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxite.study.design.selection import Selection, spell_times
from jaxite.study.reading.cohort import Cohort


@dataclass(frozen=True)
class Facts:
    outcome: str
    assignment: str
    """What was assigned a treatment: "subject" or "cluster"."""
    propensity: str
    randomized: bool
    """Whether the design gave everyone, or everyone in a stratum, the same chances."""
    counts: pd.DataFrame
    """By arm: clusters, subjects, subjects with an outcome, and outcomes used, missing and left
    out. A visit that has no row is missing too."""
    missing_by_visit: pd.DataFrame | None
    """The number of subjects with no outcome, by arm, at each visit that counts."""
    notes: tuple[str, ...]


def count_outcomes(
    cohort: Cohort, recorded: np.ndarray, selection: Selection
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Return the `counts` and the `missing_by_visit` of the facts."""
    visits, (used, schedule, _) = cohort.visits, selection
    arm, arms = cohort.subjects.pick(cohort.arm.astype(float)).astype(int), cohort.arms.labels
    subject, columns = visits.subjects.codes, pd.Index(arms, dtype=object)
    groups = {
        "subjects": arm,
        "subjects with an outcome": arm[np.unique(subject[used])],
        "outcomes used": arm[subject[used]],
        "outcomes missing": arm[subject[visits.follow_up() & ~recorded]],
    }
    by_visit = None
    if schedule is not None and visits.time is not None:
        missed = np.ones((len(arm), len(schedule.visits)), int)
        missed[subject[used], schedule.nearest(visits.time[used])] = 0
        groups["outcomes missing"] = np.repeat(arm, missed.sum(axis=1))
        by_arm = missed.T @ (arm[:, None] == np.arange(len(arms)))
        by_visit = pd.DataFrame(by_arm, pd.Index(spell_times(schedule.visits)), columns)
    if (recorded & ~used).any():
        groups["outcomes left out"] = arm[subject[recorded & ~used]]
    if cohort.clusters is not None:
        clusters = np.unique(cohort.clusters.codes * len(arms) + cohort.arm) % len(arms)
        groups = {"clusters": clusters} | groups
    counts = {name: np.bincount(each, minlength=len(arms)) for name, each in groups.items()}
    return pd.DataFrame(counts, index=columns).T, by_visit
