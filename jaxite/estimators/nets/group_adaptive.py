"""The group-adaptive elastic net for numbers, counts, classes and survival times."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from jaxite import core
from jaxite.errors import InputError, examples
from jaxite.estimators.fitting import fitting
from jaxite.estimators.group_adaptive_base import GroupAdaptive
from jaxite.estimators.nets.baseline_hazard import steps_by_stratum
from jaxite.estimators.nets.concordance import concordance
from jaxite.inputs.arguments import check_between, check_choice
from jaxite.inputs.cells import label
from jaxite.inputs.matrix import read_codes, read_offset, read_vector, read_weights, require_aligned
from jaxite.inputs.responses import cox_family, read_survival, read_times, stratum_of, timed_in_days


@dataclass(eq=False, repr=False)
class GroupAdaptiveRegressor(RegressorMixin, GroupAdaptive):
    """The group-adaptive elastic net for a Gaussian or Poisson response.

    It takes the arguments of `GroupAdaptive`, and these:

    Args:
        family: `"gaussian"` or `"poisson"`.
        noise_variance: The Gaussian noise's variance, if known. `noise_variance_` gives the
            estimate, by REML.

    Example:
        >>> import numpy as np, jaxite
        >>> random = np.random.default_rng(0)
        >>> X = random.normal(size=(60, 12))
        >>> y = X[:, :4].sum(axis=1) + random.normal(size=60)
        >>> model = jaxite.GroupAdaptiveRegressor(["known"] * 4 + ["other"] * 8).fit(X, y)
        >>> model.score(X, y) > 0.7
        True
    """

    _: KW_ONLY
    family: str = "gaussian"
    noise_variance: float | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Learn the penalties and the coefficients.

        Args:
            X: An array or table of rows by features.
            y: Each row's number or count.
            sample_weight: Each row's weight.
            offset: What is added to each row's linear predictor, such as a log exposure.

        Returns:
            This estimator, fitted.
        """
        check_choice("family", self.family, ("gaussian", "poisson"))
        if self.noise_variance is not None:
            check_between("noise_variance", self.noise_variance, 1e-300)
            if self.family != "gaussian":
                raise InputError("noise_variance belongs to the Gaussian family.")
        require_aligned(X, y=y)
        y = y if isinstance(y, pd.Series) else column_or_1d(y, warn=True)  # Errors cite its index.
        fit, _ = self._fit(X, y, self.family, sample_weight, offset, self.noise_variance)
        self.has_offset_ = offset is not None
        if self.family == "gaussian":
            self.noise_variance_ = float(fit.noise_variance)
        return self

    def predict(self, X: Any, offset: Any = None, ridge: bool = False) -> np.ndarray:
        """Predict the response.

        Args:
            X: Rows with the features of the fit.
            offset: These rows' own, which is needed after a fit with one.
            ridge: Use the ridge fit in place of the sparse one.

        Returns:
            Each row's mean response.
        """
        require_aligned(X, offset=offset)
        predictor = self._predictor(X, ridge)
        predictor += read_offset(offset, len(predictor), self.has_offset_)
        return np.exp(predictor) if self.family == "poisson" else predictor

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Judge the predictions.

        Args:
            X, y, sample_weight, offset: As for `fit`.

        Returns:
            R², the share of variance explained.
        """
        require_aligned(X, y=y, sample_weight=sample_weight)
        return float(r2_score(y, self.predict(X, offset), sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family == "poisson"
        return tags


class GroupAdaptiveClassifier(ClassifierMixin, GroupAdaptive):
    """The group-adaptive elastic net for classes. It takes the arguments of `GroupAdaptive`.

    With two, coefficients are log odds of the second of the sorted `classes_`. With more, the fit
    is multinomial, and `coef_` has a row for each. Its `score` is the accuracy.

    Example:
        >>> import numpy as np, jaxite
        >>> X = np.random.default_rng(0).normal(size=(60, 12))
        >>> y = np.where(X[:, :4].sum(axis=1) > 0, "yes", "no")
        >>> model = jaxite.GroupAdaptiveClassifier(["known"] * 4 + ["other"] * 8).fit(X, y)
        >>> model.predict([[1.0] * 12, [-1.0] * 12]).tolist()
        ['yes', 'no']
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the penalties and the coefficients.

        Args:
            X: An array or table of rows by features.
            y: Each row's class.
            sample_weight: Each row's weight.

        Returns:
            This estimator, fitted.
        """
        require_aligned(X, y=y)
        labels = column_or_1d(y, warn=True)
        if labels.dtype.kind == "f" and np.isfinite(labels).all():
            check_classification_targets(labels)
        y = y if isinstance(y, pd.Series) else labels  # Errors cite its index.
        _, training = self._fit(X, y, "multinomial", sample_weight)
        self.classes_ = labels[np.unique(training.response.values, return_index=True)[1]]
        return self

    def decision_function(self, X: Any, ridge: bool = False) -> np.ndarray:
        """Score rows.

        Args:
            X, ridge: As for `predict`.

        Returns:
            Each row's log odds of the second class; with more classes, a column for each.
        """
        return self._predictor(X, ridge)

    def predict_proba(self, X: Any, ridge: bool = False) -> np.ndarray:
        """Predict each class's probability.

        Args:
            X, ridge: As for `predict`.

        Returns:
            Rows by `classes_`.
        """
        scores = self._predictor(X, ridge)
        return softmax(scores, axis=1) if scores.ndim == 2 else expit(np.outer(scores, [-1, 1]))

    def predict(self, X: Any, ridge: bool = False) -> np.ndarray:
        """Classify rows.

        Args:
            X: Rows with the features of the fit.
            ridge: Use the ridge fit in place of the sparse one.

        Returns:
            Each row's likeliest class.
        """
        best = self.predict_proba(X, ridge).argmax(axis=1)
        return self.classes_[best]


@dataclass(eq=False, repr=False)
class GroupAdaptiveCox(GroupAdaptive):
    """The group-adaptive elastic net for survival. `intercept_` only centres the predictor.

    It takes the arguments of `GroupAdaptive`, and this:

    Args:
        ties: The rule for events at the same time: `"breslow"`, or the more exact `"efron"`.

    Attributes:
        event_times_: The times at which the survival curves step down. Each stands for at least
            three neighbouring events, so that the model reveals no subject's own time.
        log_baseline_hazard_: The log cumulative hazard after each, for a predictor of zero.
        strata_, event_strata_: Any strata's sorted labels, and each step's place among them.
        timed_in_days_: Whether the times were durations, which are counted in days.

    Example:
        >>> import numpy as np, jaxite
        >>> random = np.random.default_rng(0)
        >>> X = random.normal(size=(60, 12))
        >>> time = random.exponential(np.exp(-X[:, :4].sum(axis=1)))
        >>> y = np.column_stack([time.clip(max=5), time < 5])
        >>> model = jaxite.GroupAdaptiveCox(["known"] * 4 + ["other"] * 8).fit(X, y)
        >>> model.score(X, y) > 0.75
        True
    """

    _: KW_ONLY
    ties: str = "breslow"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the penalties, the coefficients and the baseline hazard.

        Args:
            X: An array or table of rows by features.
            y: A column of times and one of events, or a structured array of the two. A third,
                named `stratum`, gives each stratum a baseline hazard of its own.
            sample_weight: Each row's weight.

        Returns:
            This estimator, fitted.
        """
        _, (values, response, weights, counts) = self._fit(
            X, y, cox_family(self.ties), sample_weight
        )
        y_read, (time, event) = response.values, response.values.T[:2]
        self.timed_in_days_ = timed_in_days(y, len(time))
        with fitting(small_matrices=False):
            predictor = values @ self.coef_ + self.intercept_
            hazard = np.asarray(core.log_baseline_hazard(predictor, y_read, weights, self.ties))
        steps = steps_by_stratum(time, event, counts, hazard, stratum_of(y_read))
        self.event_times_, self.log_baseline_hazard_, self.event_strata_ = steps
        self.strata_ = response.strata
        return self

    def predict(self, X: Any, ridge: bool = False) -> np.ndarray:
        """Predict the risk.

        Args:
            X: Rows with the features of the fit.
            ridge: Use the ridge fit in place of the sparse one.

        Returns:
            Each row's log hazard relative to an average subject: higher means earlier events.
        """
        return self._predictor(X, ridge)

    def predict_survival(self, X: Any, times: Any = None, strata: Any = None) -> np.ndarray:
        """Predict survival curves.

        Args:
            X: Rows with the features of the fit.
            times: Where to read the curves; by default, at the distinct `event_times_`.
            strata: After a stratified fit, each row's stratum, or one for all.

        Returns:
            The probability of no event yet, as rows by times.
        """
        require_aligned(X, strata=strata)
        predictor, asked = self.predict(X), np.unique(self.event_times_)
        if times is not None:
            # Durations can be asked for only if the unit of the fitted times is known.
            read = read_times if getattr(self, "timed_in_days_", False) else read_vector
            asked = read("times", np.atleast_1d(times), np.size(times))
        stratum = self._places(strata, len(predictor))
        hazard = np.zeros((len(predictor), len(asked)))
        for each in np.unique(stratum):
            own = slice(None) if self.strata_ is None else self.event_strata_ == each
            steps = np.searchsorted(self.event_times_[own], asked, "right")
            hazard[stratum == each] = np.append(-np.inf, self.log_baseline_hazard_[own])[steps]
        with np.errstate(over="ignore"):
            return np.exp(-np.exp(predictor[:, None] + hazard))

    def _places(self, strata: Any, length: int) -> np.ndarray:
        if (strata is None) != (self.strata_ is None):
            raise InputError("Give strata= if, and only if, the model was fitted with strata.")
        if self.strata_ is None:
            return np.zeros(length, int)
        codes, found = read_codes(
            "strata", strata if np.ndim(strata) else [strata] * length, length
        )
        places = pd.Index(map(label, self.strata_)).get_indexer([label(each) for each in found])
        if unseen := [each for each, place in zip(found, places, strict=True) if place < 0]:
            raise InputError(f"The fit had no stratum {examples(unseen)}.")
        return places[codes]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Judge the predicted risks.

        Args:
            X, y, sample_weight: As for `fit`.

        Returns:
            Harrell's concordance: how often the first of two to fail had the higher risk. With
            strata, only pairs within one are compared.
        """
        require_aligned(X, y=y, sample_weight=sample_weight)
        risk = self.predict(X)
        weights = read_weights("sample_weight", sample_weight, len(risk))
        return concordance(read_survival(y, len(risk))[0], risk, weights)
