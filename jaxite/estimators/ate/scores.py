"""The effects that are averages of the subjects' doubly robust scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jaxite.errors import InputError
from jaxite.estimators.projection import Projection, by_contrast, choose_covariates, project
from jaxite.inference.ratios import contrast_groups, table_on_scale
from jaxite.inference.sandwich import Estimates
from jaxite.inference.score_regression import ScoredSubjects
from jaxite.inputs.cells import label
from jaxite.study.schema import Schema
from jaxite.study.study import Study

MOST_SUBGROUPS = 50


@dataclass(frozen=True)
class AverageScores:
    subjects: ScoredSubjects
    schema: Schema
    terms: np.ndarray
    observed: np.ndarray
    """The outcomes, as subjects by visits, with NaN for none."""

    @staticmethod
    def of(subjects: ScoredSubjects, study: Study) -> AverageScores:
        arrays: Any = study.arrays()
        observed = np.full((len(subjects.unit), subjects.n_visits), np.nan)
        np.fmax.at(observed, arrays.layout.cell, arrays.outcome)
        return AverageScores(subjects, study.schema, arrays.covariates, observed)

    def effects(self, subjects: ScoredSubjects, scale: str) -> Estimates:
        """Average these subjects' scores, for each contrast."""
        everyone = np.ones((len(self.terms), 1), bool)
        return contrast_groups(subjects, everyone, scale, self.observed).single()

    def by_subgroup(self, covariate: Any, level: float, scale: str) -> pd.DataFrame:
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
        member = group[:, None] == np.arange(len(names))
        found = contrast_groups(self.subjects, member, scale, self.observed)
        index = by_contrast(schema, pd.Index(names, name=name))
        table = table_on_scale(found, scale, index, level, schema.largest_effect)
        return table.assign(subjects=np.repeat(member.sum(axis=0), len(table) // len(names)))

    def local(self, covariates: Any, level: float) -> Projection:
        schema, places = choose_covariates(self.schema, covariates)
        return project(self.subjects, schema.without_time(), self.terms[:, places], None, level)
