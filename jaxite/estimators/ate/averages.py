"""What is worked out from the scores when a model is fitted. It holds no subject, and is saved."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxite.core.runtime.pytrees import concatenate
from jaxite.estimators.ate.scores import AverageScores
from jaxite.inference.bias import Biased, from_confounding, from_dropout
from jaxite.inference.ratios import SCALES
from jaxite.inference.sandwich import Estimates
from jaxite.inference.score_regression import ScoredSubjects

CURVE_POINTS = 200


class Averages(NamedTuple):
    """The effects are by scale. A model that was saved before a part existed has None for it."""

    overall: dict[str, Estimates]
    on_treated: dict[str, Estimates]
    by_visit: dict[str, Estimates] | None
    arm_means: Estimates | None = None
    dropout: Biased | None = None
    confounding: Biased | None = None
    survival: np.ndarray | None = None

    @staticmethod
    def of(scores: AverageScores, arrays: Any) -> Averages:
        subjects, everyone = scores.subjects, scores.everyone
        visits = np.eye(subjects.n_visits)

        def by_scale(parts: list[ScoredSubjects]) -> dict[str, Estimates]:
            scales = SCALES if scores.schema.is_risk else SCALES[:2]
            return {
                each: concatenate(scores.effects(part, each) for part in parts) for each in scales
            }

        def own_contrast(part: np.ndarray) -> np.ndarray:
            return part.reshape(arrays.n_arms - 1, -1).diagonal()

        treated = by_scale([everyone.who_had(arm) for arm in range(1, arrays.n_arms)])
        means = subjects.mean(np.eye(arrays.n_arms)).estimates().single()
        return Averages(
            overall=by_scale([subjects]),
            on_treated={
                name: each._make(map(own_contrast, each)) for name, each in treated.items()
            },
            by_visit=None if arrays.time is None else by_scale([*map(subjects.at, visits)]),
            arm_means=means._make(part[0] for part in means),
            dropout=from_dropout(subjects),
            confounding=from_confounding(subjects, everyone.weights[0]),
            survival=None if arrays.follow_up is None else _survival(subjects, arrays),
        )


def curve_times(horizon: float) -> pd.Index:
    return pd.Index(np.linspace(0, horizon, CURVE_POINTS + 1), name="time")


def _survival(subjects: ScoredSubjects, arrays: Any) -> np.ndarray:
    """Weigh those who were seen to the end, for the arm and for censoring. Return times by arms."""
    scores, follow_up, subject = subjects.scores, arrays.follow_up, arrays.layout.subject
    weights = (subjects.weights[0] * scores.dropout_weights[0, :, 0])[:, None]
    weights = (weights * scores.in_arm[0] / scores.propensity[0])[subject]
    lost = np.zeros((CURVE_POINTS + 1, arrays.n_arms))
    place = np.searchsorted(curve_times(follow_up.horizon), follow_up.time)
    np.add.at(lost, place, weights * follow_up.event[:, None])
    return 1 - lost.cumsum(axis=0) / weights.sum(axis=0)
