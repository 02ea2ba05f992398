"""How far an effect would move if an assumption that no data can check were wrong."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from jaxite.inference.sandwich import Estimates
from jaxite.inference.score_regression import ScoredSubjects, against_control
from jaxite.inputs.arguments import check_between


class Biased(NamedTuple):
    """By contrast, an effect and then its slope in each source of bias, estimated together."""

    estimates: np.ndarray
    covariance: np.ndarray
    df: np.ndarray

    @staticmethod
    def of(subjects: ScoredSubjects, slopes: np.ndarray, influence: np.ndarray) -> Biased:
        """`slopes` are contrasts by sources, and `influence` has a last axis of sampling units."""
        regression = subjects.mean()
        effect, own = regression.estimates().single(), regression.influence(np.eye(1))[0].mT
        parts = np.concatenate([own, influence], axis=1)
        covariance = parts @ parts.mT
        covariance[:, 0, 0] = effect.stderr[0] ** 2  # It may be wider, for rare events.
        return Biased(np.column_stack([effect.estimate[0], slopes]), covariance, effect.df[0])

    def at(self, amounts: Any) -> Estimates:
        """Return the effects at these amounts of each bias, with a last axis of contrasts."""
        amounts = np.asarray(amounts, float)
        weights = np.concatenate([np.ones((*amounts.shape[:-1], 1)), amounts], axis=-1)
        variance = np.einsum("...i,cij,...j->...c", weights, self.covariance, weights)
        estimate = weights @ self.estimates.T
        return Estimates(estimate, np.sqrt(variance), np.broadcast_to(self.df, estimate.shape))

    def to_zero(self, source: int) -> np.ndarray:
        """Return the amount of one bias at which each effect is zero."""
        slope = self.estimates[:, 1 + source]
        return -self.estimates[:, 0] / np.where(slope != 0, slope, np.nan)

    def to_significance(self, source: int, level: float) -> np.ndarray:
        """Return the least amount of one bias at which an end of each interval is zero."""
        check_between("level", level, 0.01, 0.999999)
        place, quantile = [0, 1 + source], stdtrit(self.df, (1 + level) / 2)
        values, covariance = self.estimates[:, place], self.covariance[:, place][..., place]
        form = values[..., None] * values[:, None] - quantile[:, None, None] ** 2 * covariance
        constant, middle, square = form[:, 0, 0], form[:, 0, 1], form[:, 1, 1]
        with np.errstate(invalid="ignore", divide="ignore"):
            root = np.copysign(np.sqrt(middle**2 - constant * square), middle)
            amount = -constant / (middle + root)
        return np.where(np.isfinite(amount), amount, np.nan)


def from_dropout(subjects: ScoredSubjects) -> Biased | None:
    """The sources are shifts in the outcomes of those who left control, and the other arm."""
    scores, weights = subjects.scores, subjects.weights[0]
    left = scores.left[0] @ subjects.visits
    if not left.any():
        return None
    standing = weights[:, None] * scores.in_arm[0] / scores.propensity[0]
    standing /= standing.sum(axis=0)
    shares = left @ standing
    influence = subjects.sum_by_unit(standing * (left[:, None] - shares)).T
    pairs = np.array([[0, arm] for arm in range(1, len(shares))])
    signs = np.array([-1, 1])
    return Biased.of(subjects, signs * shares[pairs], signs[:, None] * influence[pairs])


def from_confounding(subjects: ScoredSubjects, sampling: np.ndarray) -> Biased:
    """The bias is at most a strength times the root of two mean squares.

    They are those of the residuals, and of the weights that give the effect from the outcomes.
    `sampling` is each subject's weight apart from the population's.
    """
    scores, sampling = subjects.scores, sampling / sampling.sum()
    own = np.sum(scores.predicted[0] * scores.in_arm[0, :, None], axis=2)
    residuals = ((scores.outcomes[0] - own) @ subjects.visits)[:, None] ** 2
    tilt = (subjects.weights[0] / subjects.weights.sum() / sampling)[:, None]
    inverse, among = tilt / scores.propensity[0], against_control(scores.in_arm.shape[2]).T ** 2
    plain = (scores.in_arm[0] * inverse**2) @ among
    # This form does not feel small errors in the propensity, but large ones can make it negative.
    corrected = 2 * tilt * inverse @ among - plain
    squares = np.where(sampling @ corrected > 0, corrected, plain)
    noise, spread = sampling @ residuals, sampling @ squares
    scale = np.sqrt(noise * spread)
    influence = spread * (residuals - noise) + noise * (squares - spread)
    influence = sampling[:, None] * influence / (2 * np.where(scale > 0, scale, np.inf))
    return Biased.of(subjects, scale[:, None], subjects.sum_by_unit(influence).T[:, None])
