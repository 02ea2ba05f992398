"""Harrell's concordance, without forming all pairs."""

import numpy as np

from jaxite.errors import InputError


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


def concordance(
    time: np.ndarray, event: np.ndarray, risk: np.ndarray, weights: np.ndarray
) -> float:
    """Tied risks count as half. A subject censored at an event's time outlived it."""
    order = 2 * np.unique(time, return_inverse=True)[1] + ~event
    rank, failed = np.unique(risk, return_inverse=True)[1], weights * event
    running = np.cumsum(np.bincount(order, weights))
    pairs = failed @ (running[-1] - running[order])
    if pairs <= 0:
        raise InputError("Concordance needs an event that some other subject outlives.")
    right = failed @ _later_and_lower(order, rank, weights)
    wrong = failed @ _later_and_lower(order, rank.max() - rank, weights)
    return float(0.5 + (right - wrong) / (2 * pairs))
