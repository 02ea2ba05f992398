"""Each subject's doubly robust scores, and the effects that are averages of them."""

from typing import Any

import numpy as np
import pandas as pd

from jaxite import core
from jaxite.errors import InputError
from jaxite.estimators.ate_nuisances import CrossFit
from jaxite.estimators.projection import Projection, Scores, by_contrast, choose_covariates, project
from jaxite.estimators.sandwich import Estimates, comparable
from jaxite.study.cells import label
from jaxite.study.study import Study

MOST_SUBGROUPS = 50


class AverageScores:
    def __init__(self, study: Study, found: CrossFit, by_cluster: bool, corrected: bool) -> None:
        arrays: Any = study.arrays()
        block, self.schema, self.terms = (
            arrays.layout.block_of_subjects,
            study.schema,
            arrays.covariates,
        )
        self.in_arm, self.chances = arrays.in_arm[block], found.chances[:, block]
        self.by_arm = core.aipw_scores(
            found.outcomes, found.seen, self.in_arm, found.predicted, self.chances
        )
        self.predicted, means = found.predicted.mean(axis=2), self.by_arm.mean(axis=2)
        weights, unit = 1.0 * found.used, arrays.unit[block]
        if by_cluster:
            weights /= np.maximum(np.bincount(unit, weights), 1)[unit]
        own = np.sum(np.median(self.chances, axis=0) * self.in_arm, axis=1)
        effects = means[..., 1:] - means[..., :1]
        self.scores = Scores(effects, weights, unit, own, np.arange(len(block)), corrected)

    def _mean(self, values: np.ndarray) -> Estimates:
        regression = self.scores._replace(values=values).regress(np.ones((values.shape[1], 1)))
        return Estimates(*(part[0] for part in regression.estimates().over_repeats()))

    def overall(self) -> Estimates:
        return self._mean(self.scores.values)

    def arm_means(self) -> np.ndarray:
        weights = self.scores.weights
        return np.median(weights @ self.by_arm.mean(axis=2), axis=0) / weights.sum()

    def by_visit(self) -> Estimates:
        effects = self.by_arm[..., 1:] - self.by_arm[..., :1]
        return self._mean(effects.reshape(*effects.shape[:2], -1))

    def on_treated(self) -> Estimates:
        """Among an arm's own subjects, controls stand in with the odds of that arm as weights."""
        predicted, chances, treated = self.predicted, self.chances, self.in_arm[:, 1:]
        weighted, weights = (self.by_arm.mean(axis=2) - predicted) * chances, self.scores.weights
        scores = treated * (predicted[..., 1:] - predicted[..., :1]) + weighted[..., 1:]
        scores -= weighted[..., :1] * chances[..., 1:] / chances[..., :1]
        share = weights @ treated / weights.sum()
        estimate = (weights @ scores / (weights @ treated))[:, None]
        return self._mean(estimate + (scores - treated * estimate) / share)

    def by_subgroup(self, covariate: Any, level: float) -> pd.DataFrame:
        schema, places = choose_covariates(self.schema, [covariate])
        if not schema.covariates:
            raise InputError(
                "by_subgroup takes one of the study's covariates. For time, use by_visit."
            )
        (name, levels), terms = (
            (schema.covariates[0].name, schema.covariates[0].levels),
            self.terms[:, places],
        )
        values = (
            terms[:, 0]
            if levels is None
            else terms[:, : len(levels) - 1] @ np.arange(1, len(levels))
        )
        distinct, group = np.unique(values, return_inverse=True)
        if levels is None and len(distinct) > MOST_SUBGROUPS:
            raise InputError(
                f"{covariate!r} has {len(distinct)} values. For a trend in it, use "
                f"local([{covariate!r}])."
            )
        spell = label if levels is None else lambda value: levels[int(value)]
        names = ["missing" if np.isnan(value) else spell(value) for value in distinct]
        member = (group[:, None] == np.arange(len(names))) & (self.scores.weights[:, None] > 0)
        found = self.scores.regress(member).estimates().over_repeats()
        found = found.where(comparable(member, self.scores.unit, self.in_arm.argmax(axis=1)))
        table = found.table(by_contrast(schema, pd.Index(names, name=name)), level)
        return table.assign(subjects=np.repeat(member.sum(axis=0), len(table) // len(names)))

    def local(self, covariates: Any, level: float) -> Projection:
        schema, places = choose_covariates(self.schema, covariates)
        return project(self.scores, schema.without_time(), self.terms[:, places], None, level)
