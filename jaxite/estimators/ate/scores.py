"""The effects that are averages of the subjects' doubly robust scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxite.estimators.projection import Projection, choose_covariates, project
from jaxite.inference.groups import GroupEffects
from jaxite.inference.sandwich import Estimates
from jaxite.inference.score_regression import ScoredSubjects
from jaxite.study.schema import Schema
from jaxite.study.study import Study


def observed_outcomes(study: Study) -> np.ndarray:
    """Return them as subjects by visits, with NaN for none."""
    arrays: Any = study.arrays()
    observed = np.full((arrays.layout.n_subjects, arrays.layout.n_visits), np.nan)
    np.fmax.at(observed, arrays.layout.cell, arrays.outcome)
    return observed


@dataclass(frozen=True)
class AverageScores:
    subjects: ScoredSubjects
    """Of the population that was asked for."""
    everyone: ScoredSubjects
    study: Study
    observed: np.ndarray
    prognosis: np.ndarray
    """Each subject's percentile of the outcome expected under control."""

    @property
    def schema(self) -> Schema:
        return self.study.schema

    @property
    def terms(self) -> np.ndarray:
        return np.asarray(self.study.arrays().covariates)

    def effects(self, subjects: ScoredSubjects, scale: str) -> Estimates:
        """Average these subjects' scores, for each contrast."""
        everyone = np.ones((len(self.observed), 1), bool)
        return GroupEffects.of(subjects, everyone, scale, self.observed).estimates.single()

    def local(self, covariates: Any, level: float) -> Projection:
        schema, places = choose_covariates(self.schema, covariates)
        return project(self.subjects, schema.without_time(), self.terms[:, places], None, level)
