"""How well a group-adaptive estimator predicts the rows that it did not see."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import roc_auc_score

from jaxite.errors import InputError
from jaxite.estimators.nets.concordance import concordance
from jaxite.inputs.matrix import read_offset
from jaxite.inputs.responses import Response, read_response


class Scorer(NamedTuple):
    response: Response
    weights: np.ndarray
    offset: np.ndarray
    of_counts: bool

    @staticmethod
    def of(model: Any, y: Any, weights: np.ndarray, offset: Any) -> Scorer:
        family = "multinomial" if is_classifier(model) else getattr(model, "family", "cox")
        response = read_response(y, family, weights > 0)
        offset = read_offset(offset, len(weights), required=False)
        return Scorer(response, weights, offset, family == "poisson")

    @property
    def chance(self) -> dict[str, float]:
        """Each score's name, and its value for a prediction that knows nothing of the features."""
        y, weights = self.response.values, self.weights
        if self.response.classes is not None:
            shares = np.bincount(y.astype(int), weights) / weights.sum()
            return {"AUC": 0.5, "Brier score": self(np.tile(shares, (len(y), 1)), weights > 0)[1]}
        if y.ndim == 2:
            return {"concordance": 0.5}
        null = self.offset + np.average(y - self.offset, weights=weights)
        if self.of_counts:
            null = np.exp(self.offset) * (weights @ y) / (weights @ np.exp(self.offset))
        explained, error = self(null, weights > 0)
        return {"R²": round(explained, 12) + 0.0, "mean squared error": error}

    def __call__(self, predicted: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Score these rows; NaN where they lack a class or a comparable pair."""
        rows = rows & (self.weights > 0)
        y, weights, predicted = self.response.values[rows], self.weights[rows], predicted[rows]
        if self.response.classes is not None:
            return _of_classes(y, predicted, weights)
        if y.ndim == 2:
            try:
                return np.array([concordance(y, predicted, weights)])
            except InputError, ValueError:
                return np.array([np.nan])
        if len(np.unique(y)) < 2:
            return np.full(2, np.nan)
        error = np.average((y - predicted) ** 2, weights=weights)
        return np.array([1 - error / np.cov(y, aweights=weights, ddof=0), error])


def _of_classes(codes: np.ndarray, chances: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """With several classes, the AUC is the mean of each against the rest.

    The Brier score is half the sum over the classes, which for two is the usual one.
    """
    marks = codes[:, None] == np.arange(chances.shape[1])
    if not marks.any(axis=0).all():
        return np.full(2, np.nan)
    brier = np.average(np.sum((marks - chances) ** 2, axis=1), weights=weights) / 2
    return np.array([roc_auc_score(marks, chances, sample_weight=weights), brier])
