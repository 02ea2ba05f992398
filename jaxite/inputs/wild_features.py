"""Missing cells of a feature matrix, and wild ones such as a 999. Both get the column's mean.

A wild cell would inflate its column's standard deviation, and so hide the column from the penalty.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxite.core.runtime.numerics import rounding_error
from jaxite.errors import DataWarning, examples, first_few, warn
from jaxite.inputs.wild import FEWEST_VALUES, LARGEST_WILD_SHARE, find_wild

# An exponential distribution's, which stands for a long but ordinary tail.
KURTOSIS = 9
# A tile of about this many values stays in the cache.
TILE_VALUES = 2**16
MOST_GATHERED = 2**22


class Screened(NamedTuple):
    values: np.ndarray
    """With the missing and wild cells filled in. It is a copy only if there are any."""
    missing: np.ndarray
    """How many of the rows with weight lack each column."""
    rows: np.ndarray
    columns: np.ndarray
    means: np.ndarray
    limits: np.ndarray
    """The least and the greatest value that each column may have in new rows."""


class _Moments(NamedTuple):
    """How each column lies around its mean."""

    mean: np.ndarray
    sides: np.ndarray
    """The distances to the least and to the greatest value."""
    absolute_deviation: np.ndarray
    standard_deviation: np.ndarray

    @property
    def varies(self) -> np.ndarray:
        return self.sides.min(axis=0) > rounding_error(self.mean)

    def limits(self, reach: np.ndarray) -> np.ndarray:
        """Go this far below and above the mean; in the longer tail, as many times as it is longer.

        That is rounded up to whole standard deviations, so that it reveals no subject's value.
        """
        with np.errstate(divide="ignore", invalid="ignore"):
            reach = reach * np.maximum(self.sides / self.sides[::-1], 1)
            reach = self.standard_deviation * np.ceil(reach / self.standard_deviation)
        return self.mean + np.array([[-1], [1]]) * np.where(self.varies, reach, np.inf)


def _tiles(values: np.ndarray) -> Iterator[tuple[slice, slice]]:
    """Yield the rows and columns of tiles that lie together in memory."""
    by_columns = values.flags.f_contiguous
    length, across = values.shape[::-1] if by_columns else values.shape
    step = max(8, TILE_VALUES // across)
    for part in (slice(start, start + step) for start in range(0, length, step)):
        yield (slice(None), part) if by_columns else (part, slice(None))


def _moments(values: np.ndarray, present: np.ndarray) -> _Moments:
    count = np.count_nonzero(present)
    mean = np.einsum("i,ij->j", present / count, values)
    sides, sums = np.zeros((2, 2, len(mean)))
    for rows, columns in _tiles(values):
        tile = values[rows, columns] - mean[columns]
        tile[~present[rows]] = 0
        sides[:, columns] = np.maximum(sides[:, columns], [-tile.min(axis=0), tile.max(axis=0)])
        sums[1, columns] += np.einsum("ij,ij->j", tile, tile)
        sums[0, columns] += np.einsum("ij->j", np.abs(tile, out=tile))
    return _Moments(mean, sides, sums[0] / count, np.sqrt(sums[1] / count))


def _suspects(moments: _Moments, distance: float) -> np.ndarray:
    """Return columns that include all with a wild cell, which spares sorting the others.

    With a share `s` of cells at most `d` standard deviations of the rest away on either side, the
    mean absolute deviation is at most `2 s d + 1` of those, and the largest about `(1 - s) d`.
    """
    share = LARGEST_WILD_SHARE
    least = (1 - share) / (2 * share + 1 / distance) * moments.absolute_deviation
    return np.flatnonzero(moments.varies & (moments.sides.max(axis=0) > least))


def _wild_cells(values: np.ndarray, outcome: np.ndarray | None, distance: float) -> np.ndarray:
    found = np.zeros(values.shape, bool)
    found[find_wild(values, outcome)] = True
    for column in np.flatnonzero(found.any(axis=0)):
        own = values[:, [column]]
        rest = _moments(own, ~found[:, column])
        low, high = rest.limits(distance * rest.standard_deviation)
        found[:, column] &= ((own < low) | (own > high))[:, 0]
    return found


def _filled(values: np.ndarray, present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    missing = np.zeros(values.shape[1], int)
    if len(columns := np.flatnonzero(np.isnan(np.einsum("ij->j", values)))):
        values, part = values.copy("K"), values[:, columns]
        missing[columns] = np.isnan(part[present]).sum(axis=0)
        means = np.nansum(part[present], axis=0) / np.maximum(present.sum() - missing[columns], 1)
        values[:, columns] = np.where(np.isnan(part), means, part)
    return values, missing


def screen(given: np.ndarray, outcome: np.ndarray | None, weights: np.ndarray) -> Screened:
    """Fill the missing cells, and the wild ones of the rows that have weight, from those rows.

    Among thousands of columns, some have an isolated value by chance. So a wild cell must also be
    so many standard deviations out that Markov's inequality, on fourth powers, expects at most one
    such cell in the whole matrix.
    """
    present, cells = weights > 0, [np.zeros((0, 2), int)]
    values, missing = _filled(given, present)
    kept, moments = np.flatnonzero(present), _moments(values, present)
    outcome = None if outcome is None else outcome[kept]
    distance = (KURTOSIS * len(kept) * values.shape[1]) ** 0.25
    distance = distance if len(kept) >= FEWEST_VALUES else np.inf
    suspects, step = _suspects(moments, distance), max(1, MOST_GATHERED // len(kept))
    suspects = suspects[2 * missing[suspects] <= len(kept)]  # Any value is far from so many means.
    for part in (suspects[start : start + step] for start in range(0, len(suspects), step)):
        rows, places = np.nonzero(_wild_cells(values.T[np.ix_(part, kept)].T, outcome, distance))
        cells.append(np.column_stack([kept[rows], part[places]]))
    rows, columns = np.concatenate(cells).T
    if len(rows):
        values = given.copy("K")
        values[rows, columns] = np.nan
        values, _ = _filled(values, present)
        moments = _moments(values, present)
    # A constant column's mean is not needed, and would be every subject's own value.
    means = np.where(moments.varies, moments.mean, 0)
    # A new value has no outcome to bear it out, so it may lie two ranges further.
    with np.errstate(invalid="ignore"):
        reach = distance * moments.standard_deviation + 2 * moments.sides.sum(axis=0)
    return Screened(values, missing, rows, columns, means, moments.limits(reach))


def warn_of_wild(
    X: Any, names: Any, values: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> None:
    """Name the first few cells, by the rows' labels in `X` and any `names` of the columns."""
    if not len(rows):
        return
    index = X.index if hasattr(X, "iloc") else range(len(values))
    names = names or range(values.shape[1])
    cells = (
        f"{values[i, j]:g} in row {examples([index[i]])} of column {examples([names[j]])}"
        for i, j in zip(rows, columns, strict=True)
    )
    cited = first_few(cells, len(rows))
    warn(
        f"X has values far from all the others that the model was fitted to: {cited}. Each "
        "counts as missing, and gets its column's mean. Correct it if it is an error; if not, "
        "take that column's logarithm or ranks.",
        DataWarning,
    )
