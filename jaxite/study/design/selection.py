"""Which outcomes count: those at a scheduled visit at which the arms can be compared."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxite.errors import InputError, examples
from jaxite.inputs.cells import number
from jaxite.study.design.schedule import Schedule, comparable_visits, find_schedule
from jaxite.study.reading.cohort import Cohort
from jaxite.study.reading.visit_labels import label_times


class Selection(NamedTuple):
    used: np.ndarray
    """For each of the cohort's visits."""
    schedule: Schedule | None
    exclusions: list[str]
    """What was left out, and why. Any second line holds values that are single subjects' own."""


def spell_times(times: np.ndarray) -> list[str]:
    """Give three significant digits, or as many more as tell the times apart."""
    spell = partial(np.format_float_positional, fractional=False, trim="-")
    for digits in range(3, 18):
        names = [spell(time, max(digits, len(f"{abs(time):.0f}"))) for time in times]
        if len(set(names)) == len(names):
            return names
    return list(map(str, times))


def _refuse_early_ends(
    subject: np.ndarray, visit: np.ndarray, outcome: np.ndarray, n_visits: int
) -> None:
    """If an event always ends the record, nobody who stays can stand for those who had it."""
    last = np.zeros(subject.max() + 1, int)
    np.maximum.at(last, subject, visit)
    early, goes_on, values = visit < n_visits - 1, visit < last[subject], np.unique(outcome)
    for value in values if len(values) == 2 else ():
        had = early & (outcome == value)
        # By chance alone, all of them would have left only once in a thousand studies.
        if had.any() and not goes_on[had].any() and np.mean(~goes_on[early]) ** had.sum() < 1e-3:
            raise InputError(
                f"The outcome is {value:g} before the last visit for {had.sum()} subjects, and "
                "none has an outcome after that. If it is an event that ends follow-up, such as "
                f"death, give those subjects {value:g} at every later visit too."
            )


def find_primary_visit(cohort: Cohort, selection: Selection, wanted: Any) -> int:
    """Return the place of the visit that a time or a label names."""
    clock, time, schedule = cohort.visits.clock, cohort.visits.time, selection.schedule
    if clock is None or time is None or schedule is None:
        raise InputError("primary_visit= picks out a visit by its time, so it needs time= as well.")
    at = np.nan if isinstance(wanted, bool) else number(wanted)
    if isinstance(wanted, str) and clock.wording is not None and np.isnan(at):
        at = label_times(clock.column, [wanted], clock.wording, clock.other_visits).item()
    place, names = int(schedule.nearest(np.array(at))), spell_times(schedule.visits)
    own = time[selection.used][schedule.nearest(time[selection.used]) == place]
    # Where times are jittered, the planned one lies among the usual ones of its visit.
    low, high = np.quantile(own, [0.025, 0.975])
    if not (
        low <= at <= high
        or at == float(names[place])
        or np.isclose(at, schedule.visits[place], atol=0)
    ):
        raise InputError(
            f"No visit after baseline is at primary_visit={wanted!r}. They are at "
            f"{', '.join(names)}."
        )
    return place


def select_outcomes(cohort: Cohort, recorded: np.ndarray, wide: bool) -> Selection:
    """Choose among the `recorded` visits: those after baseline that have an outcome."""
    if cohort.visits.time is None:
        return Selection(recorded, None, [])
    subject, time = cohort.visits.subjects.codes[recorded], cohort.visits.time[recorded]
    schedule, exclusions = find_schedule(subject, time, wide), []
    near = ~schedule.strays(subject, time)
    if not near.all():  # They must not move the visits either.
        schedule = find_schedule(subject[near], time[near], wide)
        near &= schedule.holds(time)
    visit, n_visits = schedule.nearest(time), len(schedule.visits)
    _refuse_early_ends(subject[near], visit[near], cohort.visits.outcome[recorded][near], n_visits)
    if not near.all():
        exclusions.append(
            f"Outcomes far from every scheduled visit are left out: {np.sum(~near)}.\n"
            f"They are at the times {examples(np.unique(time[~near]))}."
        )
    arm, unit = cohort.subject_arm[subject], cohort.subjects.pick_code(cohort.units.codes)[subject]
    comparable = comparable_visits(visit, arm, unit, near, n_visits)
    names = np.array(spell_times(schedule.visits))
    if not comparable.any():
        raise InputError(
            f"The arms cannot be compared at any of the visits {', '.join(names)}: at each, an arm "
            "has outcomes from fewer than 2 clusters or subjects. Check that time= is counted "
            "alike in every arm."
        )
    if not comparable.all():
        exclusions.append(
            f"The arms cannot be compared at the visits {', '.join(names[~comparable])}, where one "
            "has outcomes from fewer than 2 clusters or subjects. Outcomes there are left out: "
            f"{np.sum(near & ~comparable[visit])}. Effects are over the visits "
            f"{', '.join(names[comparable])}."
        )
    used = recorded.copy()
    used[recorded] = near & comparable[visit]
    return Selection(used, schedule.only(comparable), exclusions)
