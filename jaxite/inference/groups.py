"""The effect in each of several groups of subjects, and whether it differs between them."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from jaxite.inference.ratios import LINKS
from jaxite.inference.sandwich import NEGLIGIBLE, Estimates, comparable
from jaxite.inference.score_regression import ScoredSubjects, ScoreRegression, against_control


class GroupEffects(NamedTuple):
    estimates: Estimates
    """Groups by contrasts. A ratio is given by its log, and what does not exist by NaN."""
    regression: ScoreRegression

    @staticmethod
    def of(
        subjects: ScoredSubjects, member: np.ndarray, scale: str, observed: np.ndarray
    ) -> GroupEffects:
        """Compare each arm with control.

        `member` is subjects by groups that do not overlap, and `observed` the outcomes as subjects
        by visits, with NaN for none. A ratio does not exist where an arm has no events.
        """
        enough = comparable(member, subjects.unit, subjects.arm)
        if scale == "difference":
            regression = subjects.regress(member[:, None])
            return GroupEffects(regression.estimates().single().where(enough), regression)
        link, in_arm = LINKS[scale], subjects.scores.in_arm[0]
        weights, counted = subjects.weights[0] * member.T, observed[:, subjects.visits > 0]
        means = weights @ (subjects.visits @ subjects.scores.by_arm()[0])
        means /= np.maximum(weights.sum(axis=1), 1e-300)[:, None]
        exists = (means > 0) & (means < link.largest)
        # An adjusted mean is never exactly zero, though no event was seen.
        for inside in counted > 0, counted < link.largest:
            exists &= (member.T * inside.any(axis=1)) @ in_arm > 0
        means, contrasts = np.where(exists, means, 0.5), against_control(in_arm.shape[1])
        slopes = contrasts[:, None] * (member @ link.slope(means))
        regression = subjects.regress(member[:, None], slopes[None, :, :, None])
        found = regression.estimates().single()
        found = found._replace(estimate=link.function(means) @ contrasts.T)
        return GroupEffects(found.where(enough & exists[:, 1:] & exists[:, :1]), regression)

    def interaction(self, among: np.ndarray) -> np.ndarray:
        """Return each contrast's p-value against the same effect in all of these groups.

        It is Wald's test, referred to Hotelling's distribution with the harmonic mean of the
        differences' degrees of freedom. For two groups that is the t-test of their difference.
        """
        influence = self.regression.influence(np.eye(len(among)))[0]
        return np.array([self._test(among, *each) for each in enumerate(influence)])

    def _test(self, among: np.ndarray, contrast: int, influence: np.ndarray) -> float:
        estimate, stderr, _ = (part[:, contrast] for part in self.estimates)
        known = among & np.isfinite(stderr)
        if (rank := known.sum() - 1) < 1:
            return np.nan
        covariance = influence[:, known].T @ influence[:, known]
        np.fill_diagonal(covariance, stderr[known] ** 2)  # It may be wider, for rare events.
        differences = np.linalg.svd(np.ones((1, rank + 1)))[2][1:]
        values, vectors = np.linalg.eigh(differences @ covariance @ differences.T)
        if values[0] <= NEGLIGIBLE * values[-1]:
            return np.nan
        whitened = (vectors / np.sqrt(values)).T @ differences
        wald = np.sum((whitened @ estimate[known]) ** 2)
        each = self.regression.estimates(whitened @ np.eye(len(known))[known]).df[0, :, contrast]
        if np.isinf(each).all():
            return float(chdtrc(rank, wald))
        df = 1 / np.mean(1 / each)
        spare = df - rank + 1
        return float(fdtrc(rank, spare, wald * spare / (df * rank))) if spare > 0 else np.nan
