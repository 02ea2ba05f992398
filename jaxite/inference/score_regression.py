"""Regressions of doubly robust scores, with standard errors by sampling unit."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from jaxite.core.causal.population import in_population, tilt, tilted
from jaxite.core.causal.propensity import SMALLEST_RELATIVE_PROPENSITY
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
        """Return each coefficient, or these combinations, as splits by terms by responses."""
        contrasts = np.eye(self.regression.basis.shape[-1]) if contrasts is None else contrasts
        estimate, stderr, df = (part[..., 0] for part in self.regression.estimates(contrasts))
        if self.rare is not None:
            stderr = self.rare.widen(stderr, contrasts @ self.regression.to_basis)
        return Estimates(estimate.mT, stderr.mT, df.mT)

    def influence(self, contrasts: np.ndarray) -> np.ndarray:
        """Return each unit's part in their errors: splits by responses by units by contrasts."""
        return self.regression.scores[..., 0, :] @ (contrasts @ self.regression.to_basis).mT


@dataclass(frozen=True)
class ScoredSubjects:
    """Scores in NumPy with a leading axis of splits, or of one, and who they belong to."""

    scores: Any
    weights: np.ndarray
    """By split, or once for all, and by subject."""
    unit: np.ndarray
    unit_order: np.ndarray
    """For random draws that do not depend on ids."""
    visits: np.ndarray
    """What each visit counts for in an average."""
    events: Events | None
    corrected: bool = True
    noise: np.ndarray | float = 1.0
    """What each subject's working variance is multiplied by."""

    @classmethod
    def of(cls, arrays: Any, scores: Scores) -> Self:
        """Give every subject of the study their survey weight, or one."""
        unit, survey = arrays.unit[arrays.layout.block_of_subjects], arrays.survey_weights
        weights = np.ones(len(unit)) if survey is None else survey
        events = Events.of(arrays.outcome)
        return cls(scores, weights[None], unit, arrays.unit_order, arrays.visit_shares, events)

    def at(self, visits: np.ndarray) -> Self:
        return replace(self, visits=visits)

    def in_population(self, population: str, estimated: bool) -> Self:
        scores, weights = in_population(self.scores, population, estimated)
        return replace(self, scores=scores, weights=self.weights * weights)

    def who_had(self, arm: int) -> Self:
        """Control's propensity gets its floor, which another population may have done without."""
        propensity, in_arm = self.scores.propensity.copy(), self.scores.in_arm
        floor = SMALLEST_RELATIVE_PROPENSITY * np.average(in_arm[0, :, 0], weights=self.weights[0])
        propensity[..., 0] = np.maximum(propensity[..., 0], floor)
        scores = self.scores._replace(propensity=propensity)
        scores, weights = tilted(scores, propensity[..., arm], in_arm[..., arm])
        return replace(self, scores=scores, weights=self.weights * weights)

    def sum_by_unit(self, values: np.ndarray, axis: int = 0) -> np.ndarray:
        order, starts = runs(self.unit)
        return np.add.reduceat(values.take(order, axis), starts, axis)

    def shares_of_effect(self, center: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean effects, and what each unit adds to their distance from a `center`."""
        effects = self.visits @ self.scores.effects()[0]
        weights = self.weights[0] / self.weights.sum()
        mean = weights @ effects
        distances = effects - (mean if center is None else center)
        return mean, self.sum_by_unit(weights[:, None] * distances)

    def mean(self, arms: np.ndarray | None = None) -> ScoreRegression:
        """Average the scores with these weights on the arms, as responses by arms."""
        arms = None if arms is None else arms[None, :, None, None]
        return self.regress(np.ones((len(self.unit), 1, 1)), arms)

    @property
    def arm(self) -> np.ndarray:
        return self.scores.in_arm[0].argmax(axis=1)

    @property
    def precision(self) -> np.ndarray:
        """That of each subject's score, as their propensities tell it before any tilt."""
        return tilt("overlap", self.scores.propensity)

    @property
    def n_visits(self) -> int:
        return self.scores.outcomes.shape[2]

    def regress(
        self,
        X: np.ndarray,
        arms: np.ndarray | None = None,
        visits: np.ndarray | None = None,
        added: np.ndarray | float = 0.0,
    ) -> ScoreRegression:
        """Regress weighted sums of each subject's scores, of which a subject may have `m`.

        Args:
            X: Subjects by `m` by terms, perhaps after an axis of splits.
            arms: The weights on the arms, as splits by responses by subjects by `m` by arms; any
                may be of length one. By default the responses are the contrasts with control.
            visits: The weights on the visits, as `m` by visits. By default, `self.visits`.
            added: What to add to each of those sums.
        """
        scores, (n, m, width) = self.scores, X.shape[-3:]
        if arms is None:
            arms = against_control(scores.in_arm.shape[2])[None, :, None, None]
        visits = np.tile(self.visits, (m, 1)) if visits is None else visits
        values = np.sum(arms * (visits @ scores.by_arm())[:, None], axis=-1) + added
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
            by_unit = self.sum_by_unit(indirect[..., None, :], axis=-3)
            regression = replace(regression, scores=regression.scores + by_unit)
        return ScoreRegression(regression, rare and RareEvents.of(rare, self, visits, loadings))
