"""A baseline visit left among the outcomes would dilute the effect, so it is never guessed."""

import re
from typing import Any

import numpy as np

from jaxite.errors import DataWarning, InputError, examples, warn
from jaxite.inputs.cells import label
from jaxite.study.reading.clock import Clock
from jaxite.study.reading.visits import Visits

_LONGER_OR_SHORTER = re.compile(r"week|wk|month|year|hour|minute", re.IGNORECASE)


def _starts_on_day_one(time: np.ndarray, clock: Clock) -> bool:
    """Say whether time 1 looks like the first day of treatment, which trials number so."""
    unit = f"{clock.wording or clock.unit or clock.column}"
    if not (time > 1).any() or _LONGER_OR_SHORTER.search(unit):
        return False
    if unit.endswith("DY"):  # CDISC's study days, which have no day 0.
        return True
    next_visit = np.quantile(time[time > 1], 0.1)
    return bool(next_visit > 2 if "day" in unit.lower() or unit == "d" else next_visit >= 7)


def _likely_baseline(subject: np.ndarray, time: np.ndarray, clock: Clock) -> float | None:
    """Return a time that may precede treatment, if at least half of the subjects have one."""

    def common(rows: np.ndarray) -> bool:
        return bool(2 * np.count_nonzero(np.bincount(subject[rows])) >= n_subjects)

    n_subjects = np.count_nonzero(np.bincount(subject))
    if common(time == 0):
        return 0
    if common(time == 1) and _starts_on_day_one(time, clock):
        return 1
    return time[time <= 0].max() if common(time <= 0) else None


def check_baseline(visits: Visits, baseline: Any) -> None:
    clock, seen = visits.clock, ~np.isnan(visits.outcome)
    if visits.time is None or clock is None:
        if baseline not in (None, "none"):
            raise InputError("baseline= picks out a visit by its time, so it needs time= as well.")
        return
    if clock.baseline is not None and clock.origin is None and not visits.baseline().any():
        raise InputError(
            f"No visit is at baseline={baseline!r}. The times are "
            f"{examples(np.unique(visits.time), 10)}."
        )
    if baseline is not None or not seen.any():
        return
    time = visits.time[seen]
    if (start := _likely_baseline(visits.subjects.codes[seen], time, clock)) is not None:
        raise InputError(
            f"Subjects have a visit at {clock.column!r} {label(start)}. If it comes before "
            f"treatment, pass baseline={label(start)} to use it as a covariate. If it follows "
            "treatment, pass baseline='none'."
        )
    if np.sum(time <= 0) >= len(visits.subjects) / 10:
        warn(
            f"{np.sum(time <= 0)} visits at {clock.column!r} 0 or before count as outcomes. If "
            "they come before treatment, give their time as baseline=; if not, pass "
            "baseline='none'.",
            DataWarning,
        )
