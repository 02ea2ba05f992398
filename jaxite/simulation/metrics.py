"""Quan's three scores of estimated effects against the truth."""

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
    """Score the signs of estimated effects: their accuracy.

    Args:
        estimated: An effect for each subject, or a row of effects over the visits.
        true: The true effects, in the same shape.

    Returns:
        The share of subjects whose effect, averaged over visits, has the right sign.

    Example:
        >>> import jaxite
        >>> jaxite.acc([1.0, 2.0], [3.0, -1.0])
        0.5

    References:
        Quan (2023), *Novel Statistical Methods on Identifying Subgroups and Predicting
        Individualized Treatment Effects with Clustered/Longitudinal Data* (talk).
    """
    first, second = (np.sign(_totals(part)) for part in _pair(estimated, true))
    return float(np.mean(first == second))


def scc(estimated: ArrayLike, true: ArrayLike) -> float:
    """Score the ranking of estimated effects: Spearman's correlation coefficient.

    Args:
        estimated: An effect for each subject, or a row of effects over the visits.
        true: The true effects, in the same shape.

    Returns:
        The rank correlation of the averages over visits, or zero if either is constant.

    Example:
        >>> import jaxite
        >>> jaxite.scc([1.0, 2.0, 30.0], [3.0, 2.0, 1.0])
        -1.0

    References:
        Quan (2023), *Novel Statistical Methods on Identifying Subgroups and Predicting
        Individualized Treatment Effects with Clustered/Longitudinal Data* (talk).
    """
    first, second = (_centered_ranks(_totals(part)) for part in _pair(estimated, true))
    scale = np.sqrt((first @ first) * (second @ second))
    return float(first @ second / scale) if scale else 0.0


def ape(estimated: ArrayLike, true: ArrayLike) -> float:
    """Score the size of estimated effects' errors.

    Args:
        estimated: An effect for each subject, or a row of effects over the visits.
        true: The true effects, in the same shape.

    Returns:
        The mean over subjects of the Euclidean distance between their two rows of effects.

    Example:
        >>> import jaxite
        >>> jaxite.ape([[3.0, 4.0]], [[0.0, 0.0]])
        5.0

    References:
        Quan (2023), *Novel Statistical Methods on Identifying Subgroups and Predicting
        Individualized Treatment Effects with Clustered/Longitudinal Data* (talk).
    """
    return float(np.sqrt(_totals(np.subtract(*_pair(estimated, true)) ** 2)).mean())
