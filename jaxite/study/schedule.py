"""Which visit each outcome belongs to, whether times are exact, jittered or irregular."""

import numpy as np

MOST_VISITS = 24
MOST_IRREGULAR_WINDOWS = 6
# If no subject keeps this much of a schedule, it is only jitter around fewer visits.
LEAST_ATTENDANCE = 0.6


def _common_times(times: np.ndarray) -> np.ndarray | None:
    """Return the times that most outcomes were taken at, if there are such."""
    distinct, counts = np.unique(times, return_counts=True)
    common = counts >= counts.max() / 10
    covered = counts[common].sum() >= 0.8 * len(times)
    return distinct[common] if covered and np.median(counts[common]) >= counts.max() / 4 else None


def mean_visit_time(times: np.ndarray) -> float:
    """Count each scheduled visit once, whatever its dropout. With no schedule, count each row."""
    common = _common_times(times)
    return float(np.mean(times if common is None else common))


def _windows(times: np.ndarray, count: int) -> np.ndarray:
    """Return the mean time of each bunch; with no clear bunches, of equally full windows."""
    distinct = np.unique(times)
    widest = np.sort(np.argsort(-np.diff(distinct))[: min(count, MOST_VISITS) - 1])
    window = np.searchsorted(distinct[widest], times)
    spans = distinct[np.append(widest, -1)] - distinct[np.append(0, widest + 1)]
    if len(widest) and np.diff(distinct)[widest].min() < spans.max() / 4:
        count = min(count, MOST_IRREGULAR_WINDOWS)
        cuts = np.quantile(times, np.arange(1, count) / count)
        window = np.unique(np.searchsorted(cuts, times), return_inverse=True)[1]
    return np.bincount(window, times) / np.bincount(window)


def find_visits(subject: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the visits' times, and which outcomes lie too far from a scheduled visit to be its."""
    common, each = _common_times(times), np.unique(subject, return_counts=True)[1]
    if common is None or len(common) > min(MOST_VISITS, each.max() / LEAST_ATTENDANCE):
        return _windows(times, int(np.quantile(each, 0.9))), np.zeros(len(times), bool)
    gaps = np.diff(common) if len(common) > 1 else np.abs(common)
    gap = gaps[np.clip(np.searchsorted(common, times) - 1, 0, len(gaps) - 1)]
    nearest = common[np.searchsorted((common[1:] + common[:-1]) / 2, times)]
    return common, np.abs(times - nearest) > gap / 4
