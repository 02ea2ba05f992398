"""Which visit each outcome belongs to, whether times are exact, jittered or irregular.

A subject comes once to each visit. So visits are the stretches of time in which few subjects have
two outcomes, and which most of those who are still in the study attend.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

MOST_VISITS = 24
MOST_IRREGULAR_WINDOWS = 6
MOST_BINS = 256
# If no subject keeps this much of a list of times, it is only jitter around fewer visits.
LEAST_ATTENDANCE = 0.6
# Neighbouring windows are two visits if this share of the smaller one's subjects come to both.
LEAST_SHARED = 1 / 3
# A visit has this share of the subjects of any later one, and this share of the one before.
LEAST_OF_LATER, LEAST_OF_EARLIER = 0.2, 0.1
# Up to this share of outcomes may be from extra, unscheduled visits. More are a way of measuring.
MOST_UNSCHEDULED = 0.15


class Schedule(NamedTuple):
    """Each visit's time, and the window of times that count toward it."""

    visits: np.ndarray
    opens: np.ndarray
    closes: np.ndarray

    @staticmethod
    def around(visits: np.ndarray) -> Schedule:
        """The end windows reach as far as their neighbours, or half the length of the study."""
        gaps = np.diff(visits) if len(visits) > 1 else np.abs(visits)
        before, after = np.maximum(gaps[[0, -1]], np.ptp(visits) / 2)
        middles = (visits[1:] + visits[:-1]) / 2
        opens = np.append(visits[0] - before, middles)
        closes = np.append(middles, visits[-1] + after)
        return Schedule(visits, opens, closes)

    def nearest(self, times: np.ndarray) -> np.ndarray:
        return np.searchsorted((self.visits[1:] + self.visits[:-1]) / 2, times)

    def holds(self, times: np.ndarray) -> np.ndarray:
        visit = self.nearest(times)
        return (times >= self.opens[visit]) & (times <= self.closes[visit])

    def only(self, kept: np.ndarray) -> Schedule:
        return Schedule(*(part[kept] for part in self))

    def strays(self, subject: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Mark outcomes outside every window, and unscheduled ones far from their visit."""
        visit, gaps, outside = self.nearest(times), np.diff(self.visits), ~self.holds(times)
        lateness = times - self.visits[visit]
        # Each subject's distance from each visit, with one made up at either end that all attend.
        closest = np.zeros((subject.max() + 1, len(self.visits) + 2))
        closest[:, 1:-1] = np.inf
        np.minimum.at(closest, (subject, visit + 1), np.abs(lateness))
        extra = np.abs(lateness) > closest[subject, visit + 1]
        if not len(gaps) or extra.mean() > MOST_UNSCHEDULED:
            return outside
        # One that leans toward a visit which its subject lacks may be that visit, early or late.
        extra &= np.isfinite(closest[subject, visit + 1 + np.sign(lateness).astype(int)])
        gap = gaps[np.clip(np.searchsorted(self.visits, times) - 1, 0, len(gaps) - 1)]
        return outside | (extra & (np.abs(lateness) > gap / 4))

    def span(self, times: np.ndarray) -> tuple[float, float]:
        """Return a range that just holds these times, in steps that reveal none of them."""
        ends = self.visits[[0, -1]]
        steps = (np.diff(self.visits)[[0, -1]] if len(self.visits) > 1 else np.abs(ends)) / 4
        beyond = np.array([ends[0] - times.min(), times.max() - ends[1]])
        before, after = steps * np.maximum(np.ceil(beyond / np.where(steps > 0, steps, 1)), 1)
        return float(ends[0] - before), float(ends[1] + after)


def _typical(times: np.ndarray) -> float:
    """The mean of the middle half: stray times do not move it, and it is no one subject's own."""
    middle = np.sort(times)[len(times) // 4 : len(times) - len(times) // 4]
    return middle[0] + np.mean(middle - middle[0])


def _cut(subject: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return each row's window, so that the fewest subjects have two outcomes in one.

    Rows are sorted by subject and time. Of equally good cuts, those in the widest gaps are taken.
    """
    starts = np.unique(times)
    if len(starts) > MOST_BINS:
        gaps = np.argsort(-np.diff(starts), kind="stable")[:MOST_VISITS] + 1
        even = np.quantile(times, np.arange(MOST_BINS) / MOST_BINS, method="lower")
        starts = np.union1d(even, starts[gaps])
    place, count = np.searchsorted(starts, times, side="right") - 1, len(starts)
    follows, pairs = subject[1:] == subject[:-1], np.zeros((count, count))
    np.add.at(pairs, (place[:-1][follows], place[1:][follows]), 1)
    # The successive outcomes of a subject that both lie in the bins from one to another.
    repeats = np.cumsum(np.cumsum(pairs[::-1], axis=0)[::-1], axis=1)
    ends = np.full(count, -np.inf)
    np.maximum.at(ends, place, times)
    widths = np.append(0, starts[1:] - ends[:-1]) / (np.ptp(times) or 1)
    price = 0.5 + np.sum(~follows) / 100 - np.round(widths, 9) / 4
    least, first = np.zeros(count + 1), np.zeros(count, int)
    for last in range(count):
        costs = (least[:count] + repeats[:, last] + price)[: last + 1]
        first[last], least[last + 1] = np.argmin(costs), costs.min()
    cuts = [first[-1]]
    while cuts[-1] > 0:
        cuts.append(first[cuts[-1] - 1])
    return np.searchsorted(cuts[::-1], place, side="right") - 1


def _shared(attends: list[Any]) -> np.ndarray:
    shares = [np.sum(one & two) / min(one.sum(), two.sum()) for one, two in pairwise(attends)]
    return np.array(shares)


def _merge(windows: list[list[int]], attended: np.ndarray) -> list[list[int]]:
    """Join neighbours that different subjects attend, as those are the parts of one visit."""
    attends = [attended[each].any(axis=0) for each in windows]
    while len(windows) > 1 and (shared := _shared(attends)).min() < LEAST_SHARED:
        place = int(np.argmin(shared))
        windows[place : place + 2] = [windows[place] + windows[place + 1]]
        attends[place : place + 2] = [attends[place] | attends[place + 1]]
    return windows


def _attended(windows: list[list[int]], attended: np.ndarray) -> list[list[int]]:
    """Keep the windows that enough subjects attend, allowing for those who drop out."""
    sizes = np.array([attended[each].any(axis=0).sum() for each in windows])
    largest_to_come = np.maximum.accumulate(sizes[::-1])[::-1]
    kept, earlier = [], 0
    for window, size, later in zip(windows, sizes, largest_to_come, strict=True):
        if size >= max(LEAST_OF_LATER * later, LEAST_OF_EARLIER * earlier):
            kept, earlier = [*kept, window], size
    return kept


def find_schedule(subject: np.ndarray, times: np.ndarray, declared: bool = False) -> Schedule:
    """Find the visits from each outcome's subject and time. A wide table's are `declared`."""
    order = np.lexsort([times, subject])
    subject, times = np.unique(subject[order], return_inverse=True)[1], times[order]
    distinct, window = np.unique(times, return_inverse=True)
    sizes, most = np.bincount(window), np.bincount(subject).max() / LEAST_ATTENDANCE
    exact = len(distinct) <= most and sizes.min() >= LEAST_OF_EARLIER * sizes.max()
    if len(distinct) <= MOST_VISITS and (declared or exact):
        return Schedule.around(distinct)
    window = _cut(subject, times)
    attended = np.zeros((window.max() + 1, subject[-1] + 1), bool)
    attended[window, subject] = True
    windows = _merge([[each] for each in range(len(attended))], attended)
    windows = _merge(_attended(windows, attended), attended)
    if len(windows) > MOST_IRREGULAR_WINDOWS:
        shared = _shared([attended[each].any(axis=0) for each in windows])
        if len(windows) > MOST_VISITS or np.median(shared) < LEAST_ATTENDANCE:
            groups = np.array_split(np.arange(len(windows)), MOST_IRREGULAR_WINDOWS)
            windows = [[part for place in group for part in windows[place]] for group in groups]
    by_visit = [times[np.isin(window, each)] for each in windows]
    schedule = Schedule.around(np.array([_typical(each) for each in by_visit]))
    # Tukey's far fences keep the tails of a wide window, such as a lone visit's.
    first, last = np.quantile(by_visit[0], [0.25, 0.75]), np.quantile(by_visit[-1], [0.25, 0.75])
    schedule.opens[0] = min(schedule.opens[0], first[0] - 3 * np.ptp(first))
    schedule.closes[-1] = max(schedule.closes[-1], last[1] + 3 * np.ptp(last))
    return schedule


def comparable_visits(
    visit: np.ndarray, arm: np.ndarray, unit: np.ndarray, counted: np.ndarray, n_visits: int
) -> np.ndarray:
    """Say at which visits every arm has `counted` outcomes from two units, or from all its own."""
    comparable = np.ones(n_visits, bool)
    for own in (arm == each for each in np.unique(arm)):
        pairs = np.unique(unit[own & counted].astype(np.int64) * n_visits + visit[own & counted])
        units = np.bincount(pairs % n_visits, minlength=n_visits)
        comparable &= units >= min(2, len(np.unique(unit[own])))
    return comparable
