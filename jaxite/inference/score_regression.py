"""Regressions of doubly robust scores, with standard errors by sampling unit."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from jaxite.core.causal.scores import Scores
from jaxite.inference.rare_events import Events, RareEvents
from jaxite.inference.sandwich import Estimates, Regression, runs


def against_control(n_arms: int) -> np.ndarray:
    """Return the weights on the arms that give each other arm minus control."""
    return np.eye(n_arms)[1:] - np.eye(n_arms)[0]


class ScoreRegression(NamedTuple):
    regression: Regression
    rare: RareEvents | None

    def estimates(self, contrasts: np.ndarray | None = None) -> Estimates:
        """Return each coefficient, or these combinations, as repeats by terms by responses."""
        contrasts = np.eye(self.regression.basis.shape[-1]) if contrasts is None else contrasts
        estimate, stderr, df = (part[..., 0] for part in self.regression.estimates(contrasts))
        if self.rare is not None:
            stderr = self.rare.widen(stderr, contrasts @ self.regression.to_basis)
        return Estimates(estimate.mT, stderr.mT, df.mT)


@dataclass(frozen=True)
class ScoredSubjects:
    """Scores in NumPy with a leading axis of repeats or splits, and who they belong to."""

    scores: Any
    weights: np.ndarray
    """By repeat, or once for all, and by subject."""
    unit: np.ndarray
    events: Events | None
    corrected: bool = True
    noise: np.ndarray | float = 1.0
    """What each subject's working variance is multiplied by."""

    @classmethod
    def of(cls, arrays: Any, scores: Scores) -> Self:
        """Give every subject of the study a weight of one."""
        unit = arrays.unit[arrays.layout.block_of_subjects]
        return cls(scores, np.ones((1, len(unit))), unit, Events.of(arrays.outcome))

    @property
    def arm(self) -> np.ndarray:
        return self.scores.in_arm[0].argmax(axis=1)

    @property
    def n_visits(self) -> int:
        return self.scores.outcomes.shape[2]

    def regress(
        self,
        X: np.ndarray,
        arms: np.ndarray | None = None,
        visits: np.ndarray | None = None,
        values: Any = None,
    ) -> ScoreRegression:
        """Regress weighted sums of each subject's scores, of which a subject may have `m`.

        Args:
            X: Subjects by `m` by terms, perhaps after an axis of repeats.
            arms: The weights on the arms, as repeats by responses by subjects by `m` by arms; any
                may be of length one. By default the responses are the contrasts with control.
            visits: The weights on the visits, as `m` by visits. By default, their mean.
            values: The sums themselves, if they use the predictions in some other way.
        """
        scores, (n, m, width) = self.scores, X.shape[-3:]
        if arms is None:
            arms = against_control(scores.in_arm.shape[2])[None, :, None, None]
        visits = np.full((m, self.n_visits), 1 / self.n_visits) if visits is None else visits
        if values is None:
            values = np.sum(arms * (visits @ scores.by_arm())[:, None], axis=-1)
        # What a subject's own outcomes are multiplied by.
        own = np.sum(arms * (scores.in_arm / scores.propensity)[:, None, :, None], axis=-1)
        own = np.broadcast_to(own, values.shape)

        def rows(part: np.ndarray) -> np.ndarray:
            return np.broadcast_to(part, (*part.shape[:2], n, m)).reshape(*part.shape[:2], n * m)

        X, weights = X.reshape(-1, 1, n * m, width), rows(self.weights[:, None, :, None])
        noise = (own * (scores.dropout_weights @ visits.T)[:, None]) ** 2
        variances = rows((noise + 1e-3) * np.reshape(self.noise, (-1, 1)))
        y, cluster = rows(values)[..., None], np.repeat(self.unit, m)
        regression = Regression.of(X, y, weights, cluster, variances, self.corrected)
        rare = self.events if self.corrected else None
        if scores.linearization is None and rare is None:
            return ScoreRegression(regression, None)

        loadings = (weights * rows(own))[..., None] * (X @ regression.to_basis)
        if scores.linearization is not None:
            by_visit = visits.T @ loadings.reshape(*loadings.shape[:2], n, m, width)
            indirect = scores.indirect_influence(by_visit.swapaxes(0, 1)).swapaxes(0, 1)
            indirect *= self.weights[:, None, :, None] > 0
            order, starts = runs(self.unit)
            by_unit = np.add.reduceat(indirect[..., order, None, :], starts, axis=-3)
            regression = replace(regression, scores=regression.scores + by_unit)
        return ScoreRegression(regression, rare and RareEvents.of(rare, self, visits, loadings))
