"""Harrell's concordance, without forming all pairs."""

import numpy as np

from jaxite.errors import InputError
from jaxite.inputs.responses import stratum_of


def _later_and_lower(order: np.ndarray, rank: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row, sum the weights of rows with a greater `order` and a smaller `rank`."""
    total, width = np.zeros(len(order)), int(rank.max()) + 1
    # A greater number first differs from a smaller one at a bit that it has and the other lacks.
    for bit in range(int(order.max()).bit_length()):
        prefix, later = order >> (bit + 1), (order >> bit) & 1 == 1
        keys = prefix * width + rank
        by_key = np.argsort(keys[later])
        sums, ordered = np.append(0, np.cumsum(weights[later][by_key])), keys[later][by_key]
        start, end = np.searchsorted(ordered, prefix * width), np.searchsorted(ordered, keys)
        total += np.where(later, 0, sums[end] - sums[start])
    return total


def concordance(y: np.ndarray, risk: np.ndarray, weights: np.ndarray) -> float:
    """Tied risks count as half. A subject censored at an event's time outlived it."""
    time, event, stratum = y[:, 0], y[:, 1] > 0, stratum_of(y)
    order = 2 * np.unique(time, return_inverse=True)[1] + ~event
    rank, failed = np.unique(risk, return_inverse=True)[1], weights * event

    def later_and_lower(rank: np.ndarray) -> np.ndarray:
        """Strata lie above one another in both senses, so no pair across two counts."""
        keys = (stratum * (each.max() + 1) + each for each in (order, rank))
        first, second = (np.unique(key, return_inverse=True)[1] for key in keys)
        return _later_and_lower(first, second, weights)

    pairs = failed @ later_and_lower(order.max() - order)
    if pairs <= 0:
        raise InputError("Concordance needs an event that some other subject outlives.")
    right, wrong = failed @ later_and_lower(rank), failed @ later_and_lower(rank.max() - rank)
    return float(0.5 + (right - wrong) / (2 * pairs))
