"""The effects that are averages of the subjects' doubly robust scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jaxite.core.runtime.pytrees import concatenate
from jaxite.errors import InputError
from jaxite.estimators.projection import Projection, by_contrast, choose_covariates, project
from jaxite.inference.sandwich import Estimates, comparable
from jaxite.inference.score_regression import ScoredSubjects, against_control
from jaxite.inputs.cells import label
from jaxite.study.schema import Schema

MOST_SUBGROUPS = 50


@dataclass(frozen=True)
class AverageScores:
    subjects: ScoredSubjects
    schema: Schema
    terms: np.ndarray

    def mean(self, arms: Any = None, visits: Any = None, values: Any = None) -> Estimates:
        """Average these sums of the scores, as in `regress`. By default, the overall effect."""
        regression = self.subjects.regress(np.ones((len(self.terms), 1, 1)), arms, visits, values)
        return Estimates(*(part[0] for part in regression.estimates().over_repeats()))

    def arm_means(self) -> np.ndarray:
        weights, by_arm = self.subjects.weights[0], self.subjects.scores.by_arm()
        return np.median(weights @ by_arm.mean(axis=2), axis=0) / weights.sum()

    def by_visit(self) -> Estimates:
        return concatenate(self.mean(visits=one[None]) for one in np.eye(self.subjects.n_visits))

    def on_treated(self) -> Estimates:
        """Among an arm's own subjects, controls stand in with the odds of that arm as weights."""
        scores, weights = self.subjects.scores, self.subjects.weights[0]
        contrasts, treated = against_control(scores.in_arm.shape[2]), scores.in_arm[0, :, 1:]
        predicted = scores.predicted.mean(axis=2) @ contrasts.T
        propensities, share = scores.propensity[..., 1:], weights @ treated / weights.sum()
        sums = treated * predicted + propensities * (scores.effects().mean(axis=2) - predicted)
        estimate = (weights @ sums / (weights @ treated))[:, None]
        return self.mean(
            arms=(propensities / share).mT[..., None, None] * contrasts[:, None, None],
            values=(estimate + (sums - treated * estimate) / share).mT[..., None],
        )

    def by_subgroup(self, covariate: Any, level: float) -> pd.DataFrame:
        schema, places = choose_covariates(self.schema, [covariate])
        if not schema.covariates:
            raise InputError(
                "by_subgroup takes one of the study's covariates. For time, use by_visit."
            )
        name, levels = schema.covariates[0].name, schema.covariates[0].levels
        values = self.terms[:, places[0]]
        if levels is not None:  # From the levels' indicators back to their codes.
            values = self.terms[:, places[: len(levels) - 1]] @ np.arange(1, len(levels))
        distinct, group = np.unique(values, return_inverse=True)
        if levels is None and len(distinct) > MOST_SUBGROUPS:
            raise InputError(
                f"{covariate!r} has {len(distinct)} values. For a trend in it, use "
                f"local([{covariate!r}])."
            )
        spell = label if levels is None else lambda value: levels[int(value)]
        names = ["missing" if np.isnan(value) else spell(value) for value in distinct]
        subjects, member = self.subjects, group[:, None] == np.arange(len(names))
        found = subjects.regress(member[:, None]).estimates().over_repeats()
        found = found.where(comparable(member, subjects.unit, subjects.arm))
        index = by_contrast(schema, pd.Index(names, name=name))
        table = found.table(index, level, schema.largest_effect)
        return table.assign(subjects=np.repeat(member.sum(axis=0), len(table) // len(names)))

    def local(self, covariates: Any, level: float) -> Projection:
        schema, places = choose_covariates(self.schema, covariates)
        return project(self.subjects, schema.without_time(), self.terms[:, places], None, level)
