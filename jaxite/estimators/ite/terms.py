"""Names for the coefficients of each form of effect, and their places in a padded fit."""

from typing import Any

import numpy as np
import pandas as pd

from jaxite import core
from jaxite.core.linear.splines import SPLINE_TERMS
from jaxite.inputs.cells import label
from jaxite.study.study import Study


def name_terms(study: Study, padded: core.StudyArrays, method: str, effect: Any) -> pd.Series:
    """Return each term's place among the core's coefficients, indexed by its name."""
    arrays, schema, width = study.arrays(), study.schema, padded.covariates.shape[1]
    covariates, time = schema.covariate_terms, schema.time_term
    if method == "fused":
        places = {
            f"{term}:{time}[{label(visit)}]": number * (1 + width) + place
            for place, term in enumerate(["intercept", *covariates])
            for number, visit in enumerate(np.asarray(arrays.layout.visit_times))
        }
        return pd.Series(places)
    names, extra = schema.terms, []
    if effect == "spline":
        extra = [
            f"{covariates[place]}[spline {k + 1}]"
            for place in arrays.continuous
            for k in range(SPLINE_TERMS)
        ]
    elif effect == "time-varying":
        extra = [f"{term}:{time}" for term in covariates]
    first_extra = len(names) - len(covariates) + width
    return pd.Series(
        [*range(len(names)), *range(first_extra, first_extra + len(extra))], names + extra
    )
