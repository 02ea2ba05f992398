"""Standard errors that stay honest when an arm has few events, or none.

A sandwich sees no variance where it sees no events. As in Agresti and Coull's interval, each arm's
variance is instead taken at a risk with two more events and two more non-events. That changes
nothing at a risk of one half, and little wherever events are many.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxite.inference.sandwich import BATCH_VALUES

ADDED_EVENTS = 2


class Events(NamedTuple):
    """An outcome that is mostly at one end of its range, as a 0/1 outcome or a rare count is."""

    none: float
    size: float
    """What a typical event adds to that."""

    @staticmethod
    def of(outcome: np.ndarray) -> Events | None:
        for none in outcome.min(), outcome.max():
            if np.mean(outcome == none) >= 0.5:
                return Events(none, np.sum((outcome - none) ** 2) / np.sum(outcome - none))
        return None


def _smoothed(risk: np.ndarray, one_event: np.ndarray) -> np.ndarray:
    risk = (risk + ADDED_EVENTS * one_event) / (1 + 2 * ADDED_EVENTS * one_event)
    return risk * (1 - risk)


class RareEvents(NamedTuple):
    """The outcomes behind a regression's rows. Leading axes are splits and responses."""

    loadings: np.ndarray
    """What each row's share of events adds to the coefficients, in the regression's basis."""
    risks: np.ndarray
    """That share."""
    inverse_counts: np.ndarray
    """One over the number of outcomes that it rests on."""
    in_arm: np.ndarray

    @staticmethod
    def of(events: Events, subjects: Any, visits: np.ndarray, loadings: np.ndarray) -> RareEvents:
        scores, counted = subjects.scores, subjects.weights[..., None] * subjects.scores.in_arm
        totals = np.maximum(counted.sum(axis=1), 1e-300)[..., None]
        inflation = np.maximum(counted.mT @ scores.dropout_weights**2 / totals, 1)
        risks = (scores.outcomes - events.none) / events.size @ visits.T
        inverse_counts = scores.in_arm @ inflation @ visits.T**2
        risks = risks.reshape(len(risks), 1, 1, -1)
        inverse_counts = inverse_counts.reshape(len(inverse_counts), 1, 1, -1)
        in_arm = np.repeat(scores.in_arm[0], len(visits), axis=0)
        return RareEvents(events.size * loadings, risks, inverse_counts, in_arm)

    def widen(self, stderr: np.ndarray, directions: np.ndarray) -> np.ndarray:
        step = max(1, BATCH_VALUES // self.loadings[..., 0].size)
        starts = range(step, directions.shape[-2], step)
        parts = zip(np.split(stderr, starts, -1), np.split(directions, starts, -2), strict=True)
        return np.concatenate([self._widen(*part) for part in parts], axis=-1)

    def _widen(self, stderr: np.ndarray, directions: np.ndarray) -> np.ndarray:
        shares = (directions @ self.loadings.mT) ** 2 * self.inverse_counts
        total = shares @ self.in_arm
        divisor = np.where(total > 0, total, 1)
        risk = np.clip(shares * self.risks @ self.in_arm / divisor, 0, 1)
        one_event = (shares**2 * self.inverse_counts) @ self.in_arm / divisor**2
        # Events that come together, in a subject or a cluster, count as that many at once.
        independent = np.sum(total * _smoothed(risk, one_event), axis=-1)
        burst = np.fmax(stderr**2 / np.where(independent > 0, independent, np.inf), 1)
        gain = _smoothed(risk, burst[..., None] * one_event) - risk * (1 - risk)
        return np.sqrt(stderr**2 + burst * np.sum(total * gain, axis=-1))
