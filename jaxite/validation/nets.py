"""Refits of a group-adaptive estimator: an honest score, and how often each feature is selected.

A replicate is a vector of weights. Its fit repeats every step, from filling in missing values to
stacking, so the rows of weight zero are new to it.
"""

import warnings
from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxite.core import Status
from jaxite.core.resampling.replicates import replicate_chunks
from jaxite.core.runtime.chunks import Batching
from jaxite.errors import ConvergenceWarning, DataWarning, InputError
from jaxite.estimators.nets.folds import row_folds
from jaxite.estimators.summary import Summarized, Summary
from jaxite.inputs.arguments import check_count
from jaxite.inputs.copies import first_copies
from jaxite.inputs.matrix import read_weights
from jaxite.validation.refits import MOST_REPLICATES, count_failures
from jaxite.validation.scores import Scorer

# A stacked fit has every feature, so its bootstrap asks each replicate for this many.
PANEL = 25
MOST_SHOWN = 25


@dataclass(frozen=True, repr=False)
class NetValidation(Summarized):
    """What `validate` returns for a group-adaptive estimator.

    Attributes:
        scores: For each score, its `estimate`, its `stderr`, and its value `by chance`. The
            estimate is the mean over repeats of the score of all held-out predictions. The standard
            error is a jackknife over the folds, and so allows for the number of samples.
        predictions: Each sample's mean held-out prediction; for classes, a column of chances each.
        n_folds, n_repeats, n_failed: How many there were. A failed fold's rows are not scored.
        coef: That of the fit to all rows, which tells what this result is about.

    Example:
        >>> import numpy as np, jaxite
        >>> X = np.random.default_rng(0).normal(size=(60, 12))
        >>> y = X[:, 0] + np.random.default_rng(1).normal(size=60) / 2
        >>> checked = jaxite.validate(jaxite.GroupAdaptiveRegressor(), (X, y), 5)
        >>> bool(checked.scores.estimate["R²"] > 0.5)
        True
    """

    scores: pd.DataFrame
    predictions: np.ndarray
    n_folds: int
    n_repeats: int
    n_failed: int
    coef: np.ndarray

    def summary(self) -> Summary:
        often = "once" if self.n_repeats == 1 else f"{self.n_repeats} times"
        count = f"{self.n_folds} folds, dealt {often}. Of their fits, {self.n_failed} failed."
        return Summary({"Held-out scores": [count, self.scores]})


@dataclass(frozen=True, repr=False)
class NetBootstrap(Summarized):
    """What `bootstrap` returns for a group-adaptive estimator.

    Attributes:
        selection_frequency: The share of replicates that select each penalised feature.
        n_selected: How many features a replicate selects, on average.
        scores: Each replicate's scores on the samples that it did not draw. They are low, as a
            replicate sees under two thirds of the samples: `validate` gives better ones.
        n_failed: How many replicates failed. They count in none of the shares.
        coef: That of the fit to all rows, which tells what this result is about.

    Example:
        >>> import numpy as np, jaxite
        >>> X = np.random.default_rng(0).normal(size=(60, 12))
        >>> y = X[:, 0] + np.random.default_rng(1).normal(size=60) / 2
        >>> resampled = jaxite.bootstrap(jaxite.GroupAdaptiveRegressor(), (X, y), 5)
        >>> float(resampled.selection_frequency[0])
        1.0
    """

    selection_frequency: pd.Series
    n_selected: float
    scores: pd.DataFrame
    n_failed: int
    coef: np.ndarray

    def summary(self) -> Summary:
        often = self.selection_frequency.nlargest(MOST_SHOWN).to_frame("share of replicates")
        count = (
            f"{len(self.scores)} replicates, of which {self.n_failed} failed. Each selects "
            f"{self.n_selected:.3g} features on average."
        )
        undrawn = self.scores.mean().to_frame("mean on the samples not drawn")
        return Summary({"Bootstrap": [count, undrawn], "The features selected most often": [often]})


class _Refit(NamedTuple):
    selected: np.ndarray
    predicted: np.ndarray
    status: np.ndarray


class _Refitter:
    def __init__(self, model: Any, data: Any, seed: int, batching: Batching) -> None:
        more = data[2] if isinstance(data, tuple) and len(data) == 3 else {}
        if not (isinstance(data, tuple) and len(data) in (2, 3) and isinstance(more, Mapping)):
            raise InputError(
                "A group-adaptive estimator needs its data as (X, y), or with more arguments of "
                "its fit as (X, y, {'offset': ...})."
            )
        if batching.vectorize or batching.mesh is not None:
            raise InputError(
                "A net's replicates fill in and screen their own data, so they take neither "
                "vectorize= nor mesh=. Map core.fit_stacked over weights for that."
            )
        check_count("seed", seed, 0, 2**32 - 1)
        self.model, (self.X, self.y), self.offset = copy(model), data[:2], dict(more)
        self.own = copy(model).fit(self.X, self.y, **more)
        values, given = self.own._read(self.X), self.offset.pop("sample_weight", None)
        self.weights = read_weights("sample_weight", given, len(values))
        self.scorer = Scorer.of(model, self.y, self.weights, self.offset.get("offset"))
        # A row's copies are held out, or drawn, with it.
        owner = first_copies(values, self.scorer.response.values, self.weights > 0)
        self.owner = np.arange(len(self.weights)) if owner is None else owner
        self.batching, self.random = batching._replace(jit=False), np.random.default_rng(seed)
        self.has_labels = np.ndim(model.folds) > 0

    def folds(self) -> np.ndarray:
        """Labels may be keeping one patient's samples together, so they are followed."""
        first = (self.weights > 0) & (self.owner == np.arange(len(self.owner)))
        shuffled, seed = np.zeros((len(first), 1)), int(self.random.integers(2**32))
        shuffled[first] = self.random.random((np.count_nonzero(first), 1))
        return row_folds(shuffled, self.scorer.response, first, self.model.folds, seed)[self.owner]

    def _answers(self, fit: Any) -> _Refit:
        predicted = getattr(fit, "predict_proba", fit.predict)(self.X, **self.offset)
        # A rare category often separates a resample. Its overconfident predictions must count.
        status = Status.CONVERGED if fit.status_ == Status.SEPARATED else fit.status_
        return _Refit(np.atleast_2d(fit.coef_).any(axis=0), predicted, np.array(status, int))

    def _refit(self, counts: np.ndarray) -> _Refit:
        try:
            model, weights = copy(self.model), counts * self.weights
            return self._answers(model.fit(self.X, self.y, sample_weight=weights, **self.offset))
        except InputError:  # Such as a class that this replicate lacks.
            return self._answers(self.own)._replace(status=np.array(Status.UNDETERMINED, int))

    def over(self, counts: Any) -> Iterator[_Refit]:
        """The fit to all rows has warned of these data, and failures are counted."""
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            warnings.simplefilter("ignore", ConvergenceWarning)
            chunks = list(replicate_chunks(self._refit, counts, self.batching))
        return (_Refit(*parts) for chunk in chunks for parts in zip(*chunk, strict=True))


def _pooled(scorer: Scorer, predicted: np.ndarray, folds: np.ndarray) -> list[np.ndarray]:
    """Return the scores of all rows that have a fold, and their jackknife variances."""
    kept = folds >= 0
    without = np.array([scorer(predicted, kept & (folds != k)) for k in np.unique(folds[kept])])
    return [scorer(predicted, kept), (len(without) - 1) * without.var(axis=0)]


def validate_net(model: Any, data: Any, splits: int, seed: int, batching: Batching) -> Any:
    check_count("splits", splits, 1, MOST_REPLICATES)
    refitter = _Refitter(model, data, seed, batching)
    dealt, present = [refitter.folds()], refitter.weights > 0
    labels = np.unique(dealt[0][present])
    repeats = 1 if refitter.has_labels else -(-splits // len(labels))
    dealt += [refitter.folds() for _ in range(repeats - 1)]
    fits = list(refitter.over(np.array([folds != k for folds in dealt for k in labels])))
    failed = count_failures(np.array([fit.status for fit in fits]), "folds")

    predicted, found = np.full((repeats, *fits[0].predicted.shape), np.nan), []
    for repeat, folds in enumerate(dealt):
        for fold, fit in zip(labels, fits[repeat * len(labels) :], strict=False):
            rows = (folds == fold) & present
            if fit.status:
                folds[rows] = -1
            else:
                predicted[repeat, rows] = fit.predicted[rows]
        if (folds[present] >= 0).any():
            found.append(_pooled(refitter.scorer, predicted[repeat], np.where(present, folds, -1)))
    (estimate, variance), chance = np.array(found).mean(axis=0), refitter.scorer.chance
    columns = {"estimate": estimate, "stderr": np.sqrt(variance), "by chance": [*chance.values()]}
    means = np.ma.masked_invalid(predicted).mean(axis=0).filled(np.nan)
    scores = pd.DataFrame(columns, list(chance))
    return NetValidation(scores, means, len(labels), repeats, failed, refitter.own.coef_)


def _draws(refitter: _Refitter, replicates: int) -> np.ndarray:
    """Draw within classes, or events and censored times, so that none is lost; or whole folds."""
    response, present = refitter.scorer.response, refitter.weights > 0
    unit, kind = refitter.owner, np.zeros(len(present), int)
    if refitter.has_labels:
        unit = refitter.folds()
    else:
        kind = sum((2**i * members for i, members in enumerate(response.needed.values())), kind)
    counts = np.zeros((replicates, unit.max() + 1), np.int32)
    for each in np.unique(kind[present]):
        units = np.unique(unit[present & (kind == each)])
        even = np.full(len(units), 1 / len(units))
        counts[:, units] = refitter.random.multinomial(len(units), even, replicates)
    return counts[:, unit]


def bootstrap_net(model: Any, data: Any, replicates: int, seed: int, batching: Batching) -> Any:
    check_count("replicates", replicates, 1, MOST_REPLICATES)
    refitter = _Refitter(model, data, seed, batching)
    own, counts = refitter.own, _draws(refitter, replicates)
    penalized = own.feature_ridge_penalties_ > 0
    if own.stack_ is not None and own.n_selected is None:
        refitter.model.n_selected = min(PANEL, -(-np.count_nonzero(penalized) // 4))
    chance, statuses, selected = refitter.scorer.chance, [], np.zeros(len(penalized))
    scores = np.full((replicates, len(chance)), np.nan)
    for place, fit in enumerate(refitter.over(counts)):
        statuses.append(fit.status)
        if not fit.status:
            selected += fit.selected
            scores[place] = refitter.scorer(fit.predicted, counts[place] == 0)
    failed = count_failures(np.array(statuses), "replicates")
    frequency = pd.Series(selected / (replicates - failed), own.terms_, name="selection_frequency")
    frequency, table = frequency.loc[penalized], pd.DataFrame(scores, columns=list(chance))
    return NetBootstrap(frequency, float(frequency.sum()), table, failed, own.coef_)
