"""Wild values: the few in a column that lie so far from the rest that they would decide a fit."""

import numpy as np

# A tail this full is a feature of the column, and not an accident.
LARGEST_WILD_SHARE = 0.05
FEWEST_VALUES = 20
CODES_FOR_MISSING = 10.0 ** np.arange(1, 10) - 1
VALUES_AT_ONCE = 2**20


def _fence(low: np.ndarray, mean: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return how high a further value may plausibly lie: one range beyond the highest.

    A tail that is longer than the other reaches that many times as far, as a lognormal's does.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        skew = np.fmax((high - mean) / (mean - low), 1)
        return np.where(high > low, high + (high - low) * skew, np.inf)


def _highest_tame(ordered: np.ndarray) -> np.ndarray:
    """Return each column's highest value that is not wild, given its values in rising order."""
    most = int(LARGEST_WILD_SHARE * len(ordered))
    # The other tail is cut off, so that a wild value there cannot hide one here.
    values = ordered[most:] - ordered[most]
    means = np.cumsum(values, axis=0) / np.arange(1, len(values) + 1)[:, None]
    below = slice(-most - 1, -1)
    beyond = values[-most:] > _fence(0 * values[0], means[below], values[below])
    first = np.where(beyond.any(axis=0), beyond.argmax(axis=0), most)
    return np.take_along_axis(ordered[-most - 1 :], first[None], axis=0)[0]


def _isolated(values: np.ndarray) -> np.ndarray:
    ordered = np.sort(values, axis=0)
    return (values > _highest_tame(ordered)) | (values < -_highest_tame(-ordered[::-1]))


def _stands_out(outcome: np.ndarray, suspect: np.ndarray) -> np.ndarray:
    """Say whose outcome is more than a standard deviation outside the range of the others'."""
    others = outcome[~suspect & ~np.isnan(outcome)]
    if not len(others):
        return np.zeros(len(outcome), bool)
    return (outcome > others.max() + others.std()) | (outcome < others.min() - others.std())


def find_wild(values: np.ndarray, outcome: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and the columns of the wild cells. Either array may hold NaN.

    A value stands if its row's outcome is extreme too, as then the outcome bears it out. Where
    it is not, a line through the other values does not reach that far, typing error or not.
    More than a few are a group of real subjects, unless they are all nines.
    """
    rows, columns = [np.zeros(0, int)], [np.zeros(0, int)]
    width = max(1, VALUES_AT_ONCE // len(values))
    for start in range(0, values.shape[1] * (len(values) >= FEWEST_VALUES), width):
        part = np.asfortranarray(values[:, start : start + width])
        gaps, suspect = np.isnan(part).any(axis=0), _isolated(part)
        for column in np.flatnonzero(gaps):
            seen, suspect[:, column] = ~np.isnan(part[:, column]), False
            if seen.sum() >= FEWEST_VALUES:
                suspect[seen, column] = _isolated(part[seen, column, None])[:, 0]
        for column in np.flatnonzero(suspect.any(axis=0)):
            wild = suspect[:, column]
            wild = wild if outcome is None else wild & ~_stands_out(outcome, wild)
            # Taking this few as missing biases no effect by more than a part of its standard error.
            if wild.sum() > max(1, len(values) ** 0.5 / 5):
                wild = wild & np.isin(np.abs(part[:, column]), CODES_FOR_MISSING)
            rows.append(np.flatnonzero(wild))
            columns.append(np.full(wild.sum(), start + column))
    return np.concatenate(rows), np.concatenate(columns)


def plausible_range(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's fences, for new rows. A constant column has none.

    They are a whole number of standard deviations from the mean, so they reveal no one's value.
    """
    low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
    parts = np.array_split(values, 1 + values.size // VALUES_AT_ONCE, axis=1)
    mean, deviation = np.hstack([[np.nanmean(part, 0), np.nanstd(part, 0)] for part in parts])
    reach = np.stack([_fence(-high, -mean, -low) + mean, _fence(low, mean, high) - mean])
    step = np.where(deviation > 0, deviation, 1)
    below, above = step * np.ceil(reach / step)
    return mean - below, mean + above
