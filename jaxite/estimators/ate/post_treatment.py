"""Something measured after treatment as a modifier, through the value that was to be expected."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jaxite.errors import InputError, examples
from jaxite.estimators.ate.scores import AverageScores
from jaxite.estimators.ate.subgroups import Factor, factor_rows, for_forest
from jaxite.estimators.projection import centered_terms
from jaxite.estimators.summary import Passage, Summarized, Summary
from jaxite.inference.sandwich import Regression
from jaxite.study.reading.covariates import Covariate

FOLDS = 5
LEAST_UNITS = 20
# Stock and Yogo's bound for a strong instrument. Below it, noise would pass for a modifier.
LEAST_F = 16.4


@dataclass(frozen=True, repr=False)
class PostTreatment(Summarized):
    """How the effect varies with the value of a characteristic that is expected under treatment.

    Attributes:
        name: The characteristic.
        expected: Each subject's expected value, from their covariates and other subjects' values.
        explained: The share of its variance among the treated that those explain, held out.
        slope: The change in the effect for one unit of the expected value, with its interval.
        quarters: The effect in each quarter of the expected values, as `by_subgroup` gives it.

    Example:
        >>> import jaxite
        >>> simulated = jaxite.simulate()
        >>> simulated.table["marker"] = simulated.table.x1 * (simulated.table.arm == 1)
        >>> found = jaxite.ATE().fit(simulated.study()).post_treatment("marker")
        >>> bool(found.slope.low.iloc[0] < 8 < found.slope.high.iloc[0])
        True
    """

    name: str
    expected: pd.Series
    explained: float
    slope: pd.DataFrame
    quarters: pd.DataFrame

    @property
    def meaning(self) -> str:
        """What the result does and does not say."""
        return (
            f"{self.name} is measured after treatment, so comparing subjects by it would be "
            "biased. They are compared by the value expected under treatment from their "
            f"covariates, which explain {self.explained:.0%} of its variance. That shows who "
            f"benefits. It does not show that {self.name} causes the benefit, nor the effect in "
            "those who really reach a given value."
        )

    def summary(self) -> Summary:
        sections: dict[str, list[Passage]] = {
            "A characteristic that follows treatment": [self.meaning],
            "The change in the effect for one unit of its expected value": [self.slope],
            "The effect by its expected value": [self.quarters],
        }
        return Summary(sections)


def _cross_fit(scores: AverageScores, values: np.ndarray, known: np.ndarray, seed: int) -> Any:
    """Return each subject's prediction from the other folds, less that fit's mean over everyone.

    A fold's own values would otherwise show, reversed, in the others' mean.
    """
    from jaxite.estimators.nets.paths import cv_elastic_net

    subjects, random = scores.subjects, np.random.default_rng(seed)
    X, order = centered_terms(subjects, scores.terms)[0], subjects.unit_order
    shuffled = order[random.permutation(len(order))]
    shuffled = shuffled[np.argsort(~np.isin(shuffled, subjects.unit[known]), kind="stable")]
    fold, predicted = (np.argsort(shuffled) % FOLDS)[subjects.unit], np.zeros(len(X))
    for each in range(FOLDS):
        rows = known & (fold != each)
        y = values[rows] - values[rows].mean()
        if y.any():
            fit = cv_elastic_net(X[rows], y / y.std(), fold[rows], l1_ratio=0.5)
            predicted[fold == each] = X[fold == each] @ fit.coef[fit.best_index] * y.std()
    return predicted


def _treated_arm(scores: AverageScores, arm: Any) -> int:
    others = scores.schema.arms.labels[1:]
    if arm is None and len(others) == 1:
        return 1
    if arm not in others:
        raise InputError(f"arm must say under which treatment to expect it: {examples(others)}.")
    return 1 + others.index(arm)


def by_expected_value(
    scores: AverageScores, name: Hashable, arm: Any, level: float, seed: int
) -> PostTreatment:
    subjects, study = scores.subjects, scores.study
    column, values = study._columns.after_treatment(name)
    known = ~np.isnan(values) & (subjects.arm == _treated_arm(scores, arm))
    if (count := len(np.unique(subjects.unit[known]))) < LEAST_UNITS or not scores.terms.size:
        raise InputError(
            f"To be predicted, {name!r} needs covariates, and values in {LEAST_UNITS} treated "
            f"subjects or clusters. It has values in {count}."
        )
    predicted = _cross_fit(scores, values, known, seed)
    X, ones = np.column_stack([predicted**0, predicted]), np.ones(known.sum())
    check = Regression.of(X[known], values[known, None], ones, subjects.unit[known], ones)
    estimate, stderr, _ = (part[1, 0] for part in check.estimates())
    if not estimate > np.sqrt(LEAST_F) * stderr:
        raise InputError(
            f"The covariates do not predict {name!r} among the treated, so it cannot be used as a "
            "modifier. Comparing subjects by its observed value would be biased."
        )
    title = str(name) if column.levels is None else f"{name}[{column.levels[-1]}]"
    title += f" under {arm}" * (len(study.schema.arms.labels) > 2)
    expected = predicted + np.mean((values - predicted)[known])
    index = pd.Index(study.schema.arms.labels[1:], name="arm")
    slope = subjects.regress(X[:, None]).estimates(np.array([[0.0, 1.0]])).single()
    quarters = Factor.of(Covariate(f"expected {title}", None), expected, None, 0)
    by_quarter = factor_rows(scores, quarters, level, "difference")
    return PostTreatment(
        name=title,
        expected=pd.Series(expected, study.subjects, name=f"expected {title}"),
        explained=float(max(1 - np.var((values - expected)[known]) / np.var(values[known]), 0)),
        slope=slope.table(index, level),
        quarters=for_forest(by_quarter, scores, level, "difference"),
    )
