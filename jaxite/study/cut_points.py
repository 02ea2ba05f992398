"""Round numbers at which to cut a covariate."""

from typing import Any

import numpy as np

# A cut may move within this share of the subjects on either side, to become a round number.
LEEWAY = 0.025


def cut_points(values: np.ndarray, shares: Any) -> np.ndarray:
    """Return one near each of these quantiles. Each leaves other subjects at or below it."""
    ordered = np.sort(values[~np.isnan(values)])
    if not len(ordered):
        return ordered
    places = np.clip(np.add.outer([-LEEWAY, 0, LEEWAY], shares), 0, 1) * (len(ordered) - 1)
    low, cuts, high = ordered[places.astype(int)]
    digits = -np.floor(np.log10(np.where(high > low, high - low, 1))).astype(int)
    rounded = [round(cut, count) for cut, count in zip(cuts.tolist(), digits.tolist(), strict=True)]
    # A value that many share, such as a score's, is round already.
    shared = np.searchsorted(ordered, cuts, "right") - np.searchsorted(ordered, cuts)
    cuts = np.where(shared > max(LEEWAY * len(ordered), 1), cuts, rounded) + 0.0
    below, first = np.unique(np.searchsorted(ordered, cuts, "right"), return_index=True)
    return cuts[first[(below > 0) & (below < len(ordered))]]


def describe_range(low: float, high: float) -> str:
    """Say, to follow a name, that it is above `low` and at most `high`."""
    ends = [f"> {low:.10g}"] * bool(low > -np.inf) + [f"<= {high:.10g}"] * bool(high < np.inf)
    return " and ".join(ends)
