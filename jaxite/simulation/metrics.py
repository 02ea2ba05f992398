"""Quan's three scores of estimated effects against the truth.

Each takes one effect for each subject, or a row of effects over the visits.
"""

from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from jaxite.errors import InputError


def _pair(estimated: ArrayLike, true: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    first, second = np.asarray(estimated, float), np.asarray(true, float)
    if first.shape != second.shape or first.ndim not in (1, 2) or not first.size:
        raise InputError(
            "The estimated and true effects must both be subjects, or subjects by visits; their "
            f"shapes are {first.shape} and {second.shape}."
        )
    if not (np.isfinite(first).all() and np.isfinite(second).all()):
        raise InputError("The effects must all be finite.")
    return first.reshape(len(first), -1), second.reshape(len(first), -1)


def _totals(effects: np.ndarray) -> np.ndarray:
    """Sum over visits. Only signs and ranks matter, and those are the averages' too."""
    return reduce(np.add, effects.T)


def _centered_ranks(values: np.ndarray) -> np.ndarray:
    _, place, ties = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(ties) - (ties + len(values)) / 2)[place]


def acc(estimated: ArrayLike, true: ArrayLike) -> float:
    """Return the share of subjects whose effect, averaged over visits, has the right sign.

    >>> acc([1.0, 2.0], [3.0, -1.0])
    0.5
    """
    first, second = (np.sign(_totals(part)) for part in _pair(estimated, true))
    return float(np.mean(first == second))


def scc(estimated: ArrayLike, true: ArrayLike) -> float:
    """Return Spearman's correlation of the averages over visits; zero if either is constant.

    >>> scc([1.0, 2.0, 30.0], [3.0, 2.0, 1.0])
    -1.0
    """
    first, second = (_centered_ranks(_totals(part)) for part in _pair(estimated, true))
    scale = np.sqrt((first @ first) * (second @ second))
    return float(first @ second / scale) if scale else 0.0


def ape(estimated: ArrayLike, true: ArrayLike) -> float:
    """Return the mean over subjects of the Euclidean distance between their rows of effects.

    >>> ape([[3.0, 4.0]], [[0.0, 0.0]])
    5.0
    """
    return float(np.sqrt(_totals(np.subtract(*_pair(estimated, true)) ** 2)).mean())
