"""scikit-learn learners in place of the core's own models. They run on the host."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxite.errors import InputError


def is_learner(model: Any) -> bool:
    return hasattr(model, "fit") and hasattr(model, "predict")


def filled(covariates: Any, counts: np.ndarray) -> np.ndarray:
    """Fill missing values with the means of those who count. No covariates become one of zeros."""
    values = np.asarray(covariates) if covariates.shape[1] else np.zeros((len(covariates), 1))
    totals = np.maximum(counts @ ~np.isnan(values), 1e-300)
    return np.where(np.isnan(values), counts @ np.nan_to_num(values) / totals, values)


def fitted_copy(model: Any, X: np.ndarray, y: np.ndarray, weights: np.ndarray, seed: int) -> Any:
    """Fit a copy to the rows with weight. The seed settles whatever the user left to chance."""
    from sklearn.base import clone
    from sklearn.dummy import DummyClassifier, DummyRegressor
    from sklearn.utils.validation import has_fit_parameter

    if hasattr(model, "predict_proba") and ((y > 0) & (y < 1)).any():
        # A subject's share of events becomes a row with the event and a row without.
        X, y, weights = (
            np.vstack([X, X]),
            np.repeat([1, 0], len(y)),
            np.append(weights * y, weights * (1 - y)),
        )
    rows = np.flatnonzero(weights > 0)
    if np.ptp(y[rows]) == 0:  # Most classifiers refuse a single class.
        model = DummyClassifier() if hasattr(model, "predict_proba") else DummyRegressor()
    model = clone(model)
    unset = (
        name
        for name, value in model.get_params().items()
        if name.endswith("random_state") and value is None
    )
    model.set_params(**dict.fromkeys(unset, seed))
    weights = weights[rows]
    if np.ptp(weights) <= 1e-12 * weights[0]:
        return model.fit(X[rows], y[rows])
    if has_fit_parameter(model, "sample_weight"):
        return model.fit(X[rows], y[rows], sample_weight=weights / weights.mean())
    if hasattr(model, "steps") and has_fit_parameter(model[-1], "sample_weight"):
        return model.fit(
            X[rows], y[rows], **{f"{model.steps[-1][0]}__sample_weight": weights / weights.mean()}
        )
    if (weights % 1).any():
        raise InputError(f"{type(model).__name__} takes no sample_weight, which this fit needs.")
    rows = np.repeat(rows, weights.astype(int))
    return model.fit(X[rows], y[rows])


def expected(model: Any, X: np.ndarray) -> np.ndarray:
    """Return a regressor's prediction, or a classifier's mean outcome."""
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X) @ np.asarray(model.classes_, float)
    return np.ravel(model.predict(X))


def arm_chances(model: Any, arrays: Any, counts: np.ndarray, seed: int) -> np.ndarray:
    """Return every block's chance of each arm, from a classifier of the blocks with `counts`."""
    block = arrays.layout.block_of_subjects
    features = filled(arrays.covariates, counts[block])
    means = np.zeros((len(counts), features.shape[1]))
    np.add.at(means, block, features / np.bincount(block)[block, None])
    if arrays.stratum is not None:
        # Shares, not indicators, so that they serve for a stratum that is held out whole.
        totals = np.full((arrays.stratum.max() + 1, arrays.n_arms), 0.5)
        np.add.at(totals, (arrays.stratum, arrays.arm), 1)
        means = np.column_stack([means, np.log(totals[:, 1:] / totals[:, :1])[arrays.stratum]])
    fit, chances = (
        fitted_copy(model, means, arrays.arm, counts, seed),
        np.zeros((len(counts), arrays.n_arms)),
    )
    chances[:, fit.classes_] = fit.predict_proba(means)
    return chances


def outcomes_by_arm(
    model: Any,
    X: np.ndarray,
    y: np.ndarray,
    in_arm: np.ndarray,
    counts: np.ndarray,
    coupling: str,
    seed: int,
) -> np.ndarray:
    """Return every row's expected outcome under each arm."""
    if coupling in ("auto", "separate"):
        # A small training set may lack an arm, which then gets the fit of the others.
        by_arm = (counts * own if counts[own].any() else counts for own in in_arm.T)
        fits = (fitted_copy(model, X, y, own, seed) for own in by_arm)
        return np.column_stack([expected(fit, X) for fit in fits])

    def design(in_arm: np.ndarray) -> np.ndarray:
        others = np.broadcast_to(in_arm, (len(X), in_arm.shape[-1]))[:, 1:]
        crossed = [X * own[:, None] for own in others.T] if coupling == "interaction" else []
        return np.column_stack([others, X, *crossed])

    fit = fitted_copy(model, design(in_arm), y, counts, seed)
    return np.column_stack([expected(fit, design(arm)) for arm in np.eye(in_arm.shape[1])])


@dataclass(frozen=True)
class LearnedEffect:
    """A regressor of each contrast's average over visits, plus a common slope in time."""

    models: list[Any]
    fill: np.ndarray
    slope: np.ndarray
    mean_time: float

    def predict(self, covariates: np.ndarray, time: Any = None, subject: Any = None) -> np.ndarray:
        if not len(covariates):
            return np.zeros((0, len(self.models)))
        values = np.where(np.isnan(covariates), self.fill, covariates)
        level = np.column_stack([expected(model, values) for model in self.models])
        if time is None:
            return level
        return (level if subject is None else level[subject]) + np.outer(
            time - self.mean_time, self.slope
        )
