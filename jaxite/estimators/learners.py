"""scikit-learn learners in place of the core's own models. They run on the host."""

from dataclasses import dataclass
from inspect import signature
from typing import Any

import jax
import numpy as np

from jaxite.core.causal.ite.effects import Effect
from jaxite.core.causal.propensity import stratum_offsets
from jaxite.errors import InputError
from jaxite.estimators.padding import PaddedStudy


def is_learner(model: Any) -> bool:
    return hasattr(model, "fit") and hasattr(model, "predict")


def filled(covariates: Any, counts: np.ndarray) -> np.ndarray:
    """Fill missing values with the means of those who count. No covariates become one of zeros."""
    values = np.asarray(covariates) if covariates.shape[1] else np.zeros((len(covariates), 1))
    totals = np.maximum(counts @ ~np.isnan(values), 1e-300)
    return np.where(np.isnan(values), counts @ np.nan_to_num(values) / totals, values)


def _weight_argument(model: Any) -> str | None:
    """Return the argument of `fit` that reaches the weights of the model inside, if any does."""
    from sklearn.utils.validation import has_fit_parameter

    if hasattr(model, "steps"):
        last = _weight_argument(model[-1])
        return last and f"{model.steps[-1][0]}__{last}"
    if has_fit_parameter(model, "sample_weight"):
        return "sample_weight"
    # A search, a stack or a vote passes its other arguments on to the models that it wraps.
    if not any(each.kind is each.VAR_KEYWORD for each in signature(model.fit).parameters.values()):
        return None
    inner = [each for _, each in getattr(model, "estimators", [])]
    inner += [getattr(model, name, None) for name in ("estimator", "regressor", "final_estimator")]
    names = {_weight_argument(each) for each in inner if is_learner(each)} or {"sample_weight"}
    return names.pop() if len(names) == 1 else None


def fitted_copy(model: Any, X: np.ndarray, y: np.ndarray, weights: np.ndarray, seed: int) -> Any:
    """Fit a copy to the rows with weight. The seed settles whatever the user left to chance."""
    from sklearn import config_context
    from sklearn.base import clone
    from sklearn.dummy import DummyClassifier, DummyRegressor

    if hasattr(model, "predict_proba") and ((y > 0) & (y < 1)).any():
        # A subject's share of events becomes a row with the event and a row without.
        weights = np.append(weights * y, weights * (1 - y))
        X, y = np.vstack([X, X]), np.repeat([1, 0], len(y))
    rows = np.flatnonzero(weights > 0)
    if np.ptp(y[rows]) == 0:  # Most classifiers refuse a single class.
        model = DummyClassifier() if hasattr(model, "predict_proba") else DummyRegressor()
    model = clone(model)
    unset = [name for name, value in model.get_params().items() if value is None]
    model.set_params(**{name: seed for name in unset if name.endswith("random_state")})
    weights = weights[rows]
    if np.ptp(weights) <= 1e-12 * weights[0]:
        return model.fit(X[rows], y[rows])
    if (name := _weight_argument(model)) is not None:
        # Routing would have each part ask for the weights, which are ours and not the user's.
        with config_context(enable_metadata_routing=False):
            return model.fit(X[rows], y[rows], **{name: weights / weights.mean()})
    if (weights % 1).any():
        raise InputError(f"{type(model).__name__} takes no sample_weight, which this fit needs.")
    rows = np.repeat(rows, weights.astype(int))
    return model.fit(X[rows], y[rows])


def expected(model: Any, X: np.ndarray) -> np.ndarray:
    """Return a regressor's prediction, or a classifier's mean outcome."""
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X) @ np.asarray(model.classes_, float)
    return np.ravel(model.predict(X))


_stratum_offsets = jax.jit(stratum_offsets)


def learned_propensities(
    model: Any, padded: PaddedStudy, seed: int, counts: np.ndarray
) -> np.ndarray:
    """Return each block's probability of each arm, by a classifier of those with `counts`."""
    arrays = padded.real
    block = arrays.layout.block_of_subjects
    features = filled(arrays.covariates, counts[block])
    means = np.zeros((len(counts), features.shape[1]))
    np.add.at(means, block, features / np.bincount(block)[block, None])
    if arrays.stratum is not None:
        # Shares, not indicators, so that they serve for a stratum that is held out whole.
        offsets = _stratum_offsets(padded.arrays, padded.pad("blocks", 1.0 * counts))
        means = np.column_stack([means, padded.trim("blocks", offsets, 1)[1:].T])
    fit = fitted_copy(model, means, arrays.arm, counts, seed)
    propensities = np.zeros((len(counts), arrays.n_arms))
    propensities[:, fit.classes_] = fit.predict_proba(means)
    return propensities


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


@dataclass(frozen=True, eq=False)
class LearnedEffect(Effect):
    """A regressor of each contrast's average over visits. The course is common to all."""

    models: list[Any]

    def at(self, covariates: Any, time: Any, subject: Any) -> Any:
        if not len(covariates):
            return np.zeros((0, len(self.models)))
        return np.column_stack([expected(model, covariates) for model in self.models])[subject]
