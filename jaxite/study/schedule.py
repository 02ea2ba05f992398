"""Which visit each outcome belongs to, whether times are exact, jittered or irregular."""

from typing import NamedTuple

import numpy as np

MOST_VISITS = 24
MOST_IRREGULAR_WINDOWS = 6
# If no subject keeps this much of a schedule, it is only jitter around fewer visits.
LEAST_ATTENDANCE = 0.6
# Times are bunched if this share of them are nearest to their own visit.
LEAST_BUNCHED = 0.8


class Schedule(NamedTuple):
    """Each visit's time, and the window of times that count toward it."""

    visits: np.ndarray
    opens: np.ndarray
    closes: np.ndarray

    def nearest(self, times: np.ndarray) -> np.ndarray:
        return np.searchsorted((self.visits[1:] + self.visits[:-1]) / 2, times)

    def holds(self, times: np.ndarray) -> np.ndarray:
        visit = self.nearest(times)
        return (times >= self.opens[visit]) & (times <= self.closes[visit])

    def only(self, kept: np.ndarray) -> "Schedule":
        return Schedule(*(part[kept] for part in self))


def _exact(times: np.ndarray, most: float) -> Schedule | None:
    """Return the few times that most outcomes were taken at, if there are such."""
    distinct, counts = np.unique(times, return_counts=True)
    common = counts >= counts.max() / 10
    covered = counts[common].sum() >= 0.8 * len(times)
    if not covered or np.median(counts[common]) < counts.max() / 4 or common.sum() > most:
        return None
    visits = distinct[common]
    gaps = np.diff(visits) if len(visits) > 1 else np.abs(visits)
    before, after = (
        np.append(gaps[0], gaps)[: len(visits)],
        np.append(gaps, gaps[-1])[: len(visits)],
    )
    return Schedule(visits, visits - before / 4, visits + after / 4)


def _typical(times: np.ndarray) -> float:
    """The mean of the middle half: stray times do not move it, and it is no one subject's own."""
    middle = np.sort(times, axis=None)[times.size // 4 : times.size - times.size // 4]
    return middle[0] + np.mean(middle - middle[0])


def _windows(courses: np.ndarray) -> Schedule:
    """Take each visit from those with a full course: their first times, their second, and so on."""

    def of_groups(count: int) -> Schedule:
        groups = np.array_split(courses, count, axis=1)
        visits = np.array([_typical(group) for group in groups])
        gaps = np.diff(visits) if count > 1 else np.zeros(1)
        # Tukey's far fence for the end visits, or else as far again as their neighbours.
        first, last = (3.5 * np.ptp(np.quantile(groups[end], [0.25, 0.75])) for end in (0, -1))
        ends = visits[0] - max(first, gaps[0]), visits[-1] + max(last, gaps[-1])
        edges = np.concatenate([ends[:1], (visits[1:] + visits[:-1]) / 2, ends[1:]])
        return Schedule(visits, edges[:-1], edges[1:])

    count = courses.shape[1]
    if count <= MOST_VISITS:
        each = of_groups(count)
        if np.mean(each.nearest(courses) == np.arange(count)) >= LEAST_BUNCHED:
            return each
    return of_groups(min(count, MOST_IRREGULAR_WINDOWS))


def find_schedule(subject: np.ndarray, times: np.ndarray) -> Schedule:
    """Find the visits from the subject and the time of each outcome."""
    order = np.lexsort([times, subject])
    sizes = np.unique(subject, return_counts=True)[1]
    if exact := _exact(times, min(MOST_VISITS, sizes.max() / LEAST_ATTENDANCE)):
        return exact
    full = int(np.quantile(sizes, 0.9, method="lower"))
    return _windows(times[order][np.repeat(sizes == full, sizes)].reshape(-1, full))


def comparable_visits(
    visit: np.ndarray, arm: np.ndarray, unit: np.ndarray, n_visits: int
) -> np.ndarray:
    """Say at which visits every arm has outcomes from two units, or from all that it has."""
    comparable = np.ones(n_visits, bool)
    for own in (arm == each for each in np.unique(arm)):
        pairs = np.unique(unit[own].astype(np.int64) * n_visits + visit[own])
        units = np.bincount(pairs % n_visits, minlength=n_visits)
        comparable &= units >= min(2, len(np.unique(unit[own])))
    return comparable
