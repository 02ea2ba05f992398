"""The steps of a Cox model's baseline hazard, pooled so that none is one subject's own."""

import numpy as np

# Of two, each could work out the other's time from the mean.
FEWEST_POOLED = 3


def _pool_ends(events: np.ndarray) -> list[int]:
    """Cut the times into runs with enough events. A short last run joins the one before it."""
    ends, held = [], 0
    for end, count in enumerate(events.tolist(), 1):
        held += count
        if held >= FEWEST_POOLED:
            ends.append(end)
            held = 0
    return [*ends[:-1], len(events)]


def pooled_steps(
    time: np.ndarray, event: np.ndarray, counts: np.ndarray, log_hazard: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the steps' times and the log cumulative hazard after each, given it at every row.

    A step lies at its events' mean time, weighted by their hazards so that the area under the
    cumulative hazard is kept. A time that enough subjects share is nobody's own, and stays.
    """
    rows = np.flatnonzero(event * counts > 0)
    times, first, place = np.unique(time[rows], return_index=True, return_inverse=True)
    events, log_hazard = np.bincount(place, counts[rows]), log_hazard[rows[first]]
    if events.sum() < FEWEST_POOLED:
        return np.array([np.average(time, weights=counts)]), log_hazard[-1:]
    ends = np.array(_pool_ends(events))
    starts = np.append(0, ends[:-1])
    # Each run's hazards are relative to its last, since the first and last runs' may be far apart.
    last = np.repeat(log_hazard[ends - 1], ends - starts)
    rises = np.exp(log_hazard - last) - np.exp(np.append(-np.inf, log_hazard[:-1]) - last)
    rises = np.maximum(rises, np.finfo(float).eps)
    means = np.add.reduceat(rises * times, starts) / np.add.reduceat(rises, starts)
    shared = np.maximum.reduceat(np.where(events >= FEWEST_POOLED, times, -np.inf), starts)
    return np.where(np.isfinite(shared), shared, means), log_hazard[ends - 1]


def steps_by_stratum(
    time: np.ndarray,
    event: np.ndarray,
    counts: np.ndarray,
    log_hazard: np.ndarray,
    stratum: np.ndarray,
) -> list[np.ndarray]:
    """Return each stratum's `pooled_steps` in turn, and the stratum of each step."""
    steps = []
    for each in np.unique(stratum[event * counts > 0]):
        own = stratum == each
        times, hazards = pooled_steps(time[own], event[own], counts[own], log_hazard[own])
        steps.append((times, hazards, np.full(len(times), each)))
    return [np.concatenate(parts) for parts in zip(*steps, strict=True)]
