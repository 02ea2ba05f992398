"""What is gained by treating subjects in the order of their predicted benefit.

Each result is the mean of the scores times a weight that depends on a subject's place in that
order, from zero to one. Subjects who tie share their places, as if the tie were broken at random.
"""

import numpy as np
from scipy.special import xlogy

from jaxite.inference.sandwich import Estimates
from jaxite.inference.score_regression import ScoredSubjects

SHARES = np.arange(1, 11) / 10
AREAS = "Qini", "AUTOC"


def _weight_at(place: np.ndarray) -> np.ndarray:
    """Return a row for each share treated, and then for each area."""
    return np.vstack([place < SHARES[:, None], 0.5 - place, -np.log(np.maximum(place, 1e-300)) - 1])


def _weight_up_to(place: np.ndarray) -> np.ndarray:
    areas = place * (1 - place) / 2, -xlogy(place, place)
    return np.vstack([np.minimum(place, SHARES[:, None]), *areas])


def _loadings(benefit: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each subject's weights, and what they add to the errors by moving others' places."""
    counted, loadings = weights > 0, np.zeros((2, len(SHARES) + len(AREAS), len(weights)))
    benefit, scores, weights = benefit[counted], scores[counted], weights[counted] / weights.sum()
    levels, tie = np.unique(
        np.round(-benefit / (np.abs(benefit).max() or 1), 9), return_inverse=True
    )
    ends = np.append(0, np.cumsum(np.bincount(tie, weights)))
    shared = np.diff(_weight_up_to(ends)) / np.diff(ends)
    # A prediction need only rank, so the true benefit at each place is taken from a line in it.
    levels = levels - weights @ levels[tie]
    slope = (weights * scores) @ levels[tie] / (weights @ levels[tie] ** 2 or 1)
    true = weights @ scores + slope * levels
    moved = np.pad(np.diff(true) * _weight_at(ends[1:-1]), ((0, 0), (1, 0))).cumsum(axis=1)
    moved = (moved - shared * true)[:, tie]
    loadings[:, :, counted] = shared[:, tie], moved - moved @ weights[:, None]
    return loadings


def gains_in_order(subjects: ScoredSubjects, benefits: np.ndarray, sign: int) -> Estimates:
    """Return, by split, the mean gain over control for all at each share, and then each area.

    `benefits` are splits by subjects by treated arms. Whoever is treated gets their best.
    """
    every = np.eye(benefits.shape[2] + 1)
    arms = sign * (every[1 + benefits.argmax(axis=2)] - every[0])
    scores = np.sum(arms * (subjects.visits @ subjects.scores.by_arm()), axis=2)
    each = map(_loadings, benefits.max(axis=2), scores, subjects.weights, strict=True)
    weights, moved = np.stack(list(each), axis=1)[..., None]
    ones = np.ones((scores.shape[1], 1, 1))
    found = subjects.regress(ones, weights[..., None] * arms[:, None, :, None], added=moved)
    return Estimates(*(part[:, 0] for part in found.estimates()))
