"""The best linear description of the effect in chosen terms, with valid intervals."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jaxite.core.causal.course import trend_weights, visit_weights
from jaxite.errors import DataWarning, InputError, examples, warn
from jaxite.estimators.summary import Summarized, Summary
from jaxite.inference.score_regression import ScoredSubjects, ScoreRegression
from jaxite.inputs.arguments import as_tuple
from jaxite.inputs.table import Table
from jaxite.study.schema import Schema


def by_contrast(schema: Schema, index: pd.Index) -> pd.Index:
    """Index a table with a row for each entry and contrast. Two arms need no level for that."""
    arms = schema.arms.labels[1:]
    if len(arms) == 1:
        return index
    return pd.MultiIndex.from_product([index, arms], names=[index.name, "arm"])


@dataclass(frozen=True, repr=False)
class Projection(Summarized):
    """The regression of the effect on chosen terms. It holds whether or not the effect is linear.

    Attributes:
        coef: A row for each term, with its estimate, standard error, interval and p-value.
            They are on the outcome's own scale, so for a 0/1 outcome in differences of risk.
        spreads: The standard deviation of each term with more than two values, except time.
        level: The intervals' coverage.
        source: From `intervals`, digests of the study and the settings that it came from.

    Example:
        >>> import pandas as pd, jaxite
        >>> found = jaxite.ATE().fit(jaxite.simulate().study()).local(["x1"])
        >>> found.coef.index.tolist()
        ['intercept', 'x1']
        >>> (found.predict(pd.DataFrame({"x1": [-3.0, 1.0]})).estimate > 0).tolist()
        [False, True]
    """

    coef: pd.DataFrame
    spreads: pd.Series
    level: float
    _schema: Schema
    _means: np.ndarray
    _visits: np.ndarray
    _regression: ScoreRegression
    source: Any = None

    @property
    def covariate_terms(self) -> list[str]:
        return self._schema.covariate_terms

    @property
    def scale(self) -> str:
        return self._schema.scale

    def predict(self, table: Any) -> pd.DataFrame:
        """Estimate the mean effect at given values of the terms.

        Args:
            table: Rows with the chosen covariates. One with no time gets the mean over visits.

        Returns:
            The columns of `coef`, by row and, if there are several, by treated arm.
        """
        schema = self._schema
        terms, times = schema.read(Table.of(table))
        course = visit_weights(self._visits, np.nan_to_num(times))
        course[np.isnan(times)] = 1 / len(self._visits)
        contrasts = np.column_stack([course, np.nan_to_num(terms - self._means)])
        distinct, place = np.unique(contrasts, axis=0, return_inverse=True)
        found = self._regression.estimates(distinct).single()
        index = table.index if isinstance(table, pd.DataFrame) else pd.RangeIndex(len(terms))
        by_row = found._make(part[place] for part in found)
        return by_row.table(by_contrast(schema, index), self.level, schema.largest_effect)

    def summary(self) -> Summary:
        note = (
            f"{self.level:.0%} intervals by sampling unit, each on its own and not adjusted for "
            "the number of terms. They hold for terms that were named before seeing the results."
        )
        heading = f"Effect of {self._schema.arms.describe_contrast()}, {self._schema.scale}"
        return Summary({heading: [self.coef, note]})


def choose_covariates(schema: Schema, names: Any) -> tuple[Schema, np.ndarray]:
    """Return the schema of these covariates alone, and the places of their terms."""
    if names is None:
        return schema, np.arange(len(schema.covariate_terms))
    owner = {name: each for each in schema.covariates for name in (each.name, *each.terms)}
    wanted = [name for name in as_tuple(names) if name not in ("intercept", schema.time_term)]
    if unknown := [name for name in wanted if name not in owner]:
        known = examples((each.name for each in schema.covariates), 10)
        raise InputError(f"{examples(unknown)} is not among the study's covariates: {known}.")
    chosen = {owner[name].name for name in wanted}
    covariates = tuple(each for each in schema.covariates if each.name in chosen)
    derived = schema.baseline_outcome if schema.covariates[-1:] == covariates[-1:] else None
    fewer = replace(schema, covariates=covariates, baseline_outcome=derived)
    return fewer, pd.Index(schema.covariate_terms).get_indexer(fewer.covariate_terms)


def require_room(n_terms: int, n_subjects: int) -> None:
    if 2 * n_terms > n_subjects:
        raise InputError(
            f"Intervals for {n_terms} terms need at least {2 * n_terms} subjects, but there are "
            f"{n_subjects}. Name a few covariates, chosen before seeing the results."
        )


def centered_terms(subjects: ScoredSubjects, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the terms less their means, with zero for a missing value; and those means."""
    seen = subjects.weights[0] @ ~np.isnan(terms)
    means = subjects.weights[0] @ np.nan_to_num(terms) / np.where(seen > 0, seen, 1)
    values = np.nan_to_num(terms - means)
    # A constant's mean may be off by rounding, which must not pass for variation.
    values[:, np.ptp(values, axis=0) == 0] = 0
    return values, means


def project(
    subjects: ScoredSubjects, schema: Schema, terms: np.ndarray, visits: Any, level: float
) -> Projection:
    """Regress the scores on the subjects' `terms`, with an intercept for each of any `visits`."""
    require_room(len(schema.terms), len(terms))
    values, means = centered_terms(subjects, terms)
    times = np.zeros(1) if visits is None else visits
    count, width = len(times), len(means)
    intercepts = np.tile(np.eye(count), (len(terms), 1, 1))
    X = np.concatenate([intercepts, values[:, None].repeat(count, axis=1)], axis=2)
    regression = subjects.regress(X, visits=None if visits is None else np.eye(count))
    # The intercept and the slope in time are those of the best line through the visits.
    slope = np.pad(trend_weights(times), (0, width))
    intercept = np.append(np.full(count, 1 / count), np.where(values.any(axis=0), -means, 0))
    line = [intercept] if visits is None else [intercept - schema.mean_time * slope, slope]
    contrasts = np.vstack([*line, np.eye(count + width)[count:]])
    index = by_contrast(schema, pd.Index(schema.terms, name="term"))
    coef = regression.estimates(contrasts).single().table(index, level)
    if coef.stderr.isna().any():
        warn(
            f"There is no interval for {examples(coef.index[coef.stderr.isna()])}: such terms are "
            "constant, repeat others, or rest on a single cluster.",
            DataWarning,
        )
    by_term = pd.DataFrame(terms, columns=schema.covariate_terms)
    spreads = by_term.loc[:, by_term.nunique() > 2].std()
    return Projection(coef, spreads, level, schema, means, times, regression)
