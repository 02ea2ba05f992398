"""Survey weights: how many people each subject stands for."""

from collections.abc import Hashable

import numpy as np

from jaxite.errors import InputError
from jaxite.inputs.cells import cited, read_numbers, require_present
from jaxite.study.reading.cohort import Cohort


def read_survey_weights(cohort: Cohort, name: Hashable) -> np.ndarray:
    """Return one for each subject. One of a subject's rows may give it for them all."""
    column, subjects = cohort.table[name], cohort.subjects
    values = read_numbers(column, advice="Give each subject's weight as a number.")
    if (values < 0).any():
        raise InputError(
            f"A survey weight cannot be negative, but column {name!r} has "
            f"{cited(column, values < 0)}. Correct those cells."
        )
    advice = "Give each subject one weight, such as that at baseline."
    subjects.refuse(subjects.varying(values), f"have several weights in column {name!r}", advice)
    weights = subjects.pick(values)
    require_present(column, np.isnan(weights)[subjects.codes], "survey weight")
    if not weights.any():
        raise InputError(f"Every survey weight in column {name!r} is zero.")
    return weights


def describe_survey(name: Hashable, weights: np.ndarray) -> str:
    effective = weights.mean() ** 2 / np.mean(weights**2) * len(weights)
    return f"{name!r}, with which the subjects count as about {effective:,.0f} of equal weight"
