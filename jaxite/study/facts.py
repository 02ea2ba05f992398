"""What a summary says of a study. It holds counts and means, never rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxite.study.design.selection import Selection, spell_times
from jaxite.study.reading.cohort import Cohort
from jaxite.study.reading.endpoint import Endpoint


@dataclass(frozen=True)
class Facts:
    outcome: str
    assignment: str
    """What was assigned a treatment: "subject" or "cluster"."""
    propensity: str
    randomized: bool
    """Whether the design gave everyone, or everyone in a stratum, the same propensities."""
    counts: pd.DataFrame
    """By arm: clusters, subjects, subjects with an outcome, and outcomes used, missing and left
    out. A visit that has no row is missing too."""
    missing_by_visit: pd.DataFrame | None
    """The number of subjects with no outcome, by arm, at each visit that counts."""
    notes: tuple[str, ...]
    weights: str | None = None
    """Any survey weights, in words."""


def count_outcomes(
    cohort: Cohort, endpoint: Endpoint, selection: Selection
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Return the `counts` and the `missing_by_visit` of the facts."""
    visits, (used, schedule, _) = cohort.visits, selection
    arm, arms, recorded = cohort.subject_arm, cohort.arms.labels, endpoint.recorded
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
    for name, values in endpoint.totals(visits.outcome).items():
        counts[name] = np.bincount(arm[subject[used]], values[used], len(arms)).round().astype(int)
    return pd.DataFrame(counts, index=columns).T, by_visit


def standardized_differences(
    values: np.ndarray, in_arm: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return each term's largest difference from control, in pooled standard deviations."""
    seen, in_arm = ~np.isnan(values), 1.0 * in_arm
    values = np.nan_to_num(values - np.fmax.reduce(values))  # Makes constants exactly zero.

    def means(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
        return weights.T @ values / np.maximum(weights.T @ seen, 1e-300)

    squares = seen * (values - in_arm @ means(in_arm, values)) ** 2
    pooled_sd = np.sqrt(np.mean(means(in_arm, squares), axis=0))
    by_arm = means(in_arm * weights, values)
    gaps = (by_arm[1:] - by_arm[0]) / np.where(pooled_sd > 0, pooled_sd, np.inf)
    return gaps[np.argmax(np.abs(gaps), axis=0), np.arange(len(pooled_sd))]
