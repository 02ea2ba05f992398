"""Keeping single values from deciding a study's fit, or a prediction from it."""

import numpy as np
import pandas as pd

from jaxite.core.runtime.numerics import rounding_error
from jaxite.errors import InputError, examples
from jaxite.inputs.wild import CODES_FOR_MISSING, find_wild, plausible_range
from jaxite.study.design.selection import Selection
from jaxite.study.reading.cohort import Cohort
from jaxite.study.schema import Schema

MOST_CITED = 5


def refuse_coded_outcomes(cohort: Cohort, used: np.ndarray) -> None:
    """An outcome is never set aside unasked, and a lone 999 is more likely a code than a result."""
    outcome = cohort.visits.outcome[used]
    coded = np.isin(np.abs(outcome), CODES_FOR_MISSING) & (outcome != 9)
    if not coded.any():
        return
    wild = find_wild(outcome[:, None], None)[0]
    if len(wild := wild[coded[wild]]):
        code, who = outcome[wild[0]], cohort.subjects.ids[cohort.visits.subjects.codes[used][wild]]
        raise InputError(
            f"The outcome is {code:g}, far from all the rest, for the subjects {examples(who)}. If "
            f"that means unknown, list it in missing=. If it is real, write it as {code:g}.01."
        )


def tame(terms: np.ndarray, schema: Schema, cohort: Cohort, used: np.ndarray) -> pd.DataFrame:
    """Blank the wild cells of `terms` and return them. Rounding error becomes no variation."""
    subject = cohort.visits.subjects.codes[used]
    sums = np.bincount(subject, cohort.visits.outcome[used], len(terms))
    sizes = np.bincount(subject, minlength=len(terms))
    rows, columns = find_wild(terms, sums / np.where(sizes > 0, sizes, np.nan))
    names = np.array(schema.covariate_terms, object)[columns]
    wild = pd.DataFrame({"covariate": names, "value": terms[rows, columns]})
    terms[rows, columns] = np.nan
    low, high = np.fmin.reduce(terms), np.fmax.reduce(terms)
    for column in np.flatnonzero(high - low <= rounding_error(high)):
        terms[~np.isnan(terms[:, column]), column] = high[column]
    return wild.set_axis(cohort.subjects.ids[rows])


def describe_wild(wild: pd.DataFrame) -> list[str]:
    """Return any note on these cells. Its second line holds subjects' own values."""
    cells = (
        f"{name!r} is {value:g} for subject {who!r}"
        for who, name, value in wild.head(MOST_CITED).itertuples()
    )
    note = (
        f"Values of {examples(wild.covariate.unique())} that lie so far from the rest that they "
        f"would decide the fit are taken as missing: {len(wild)}. Correct them if they are errors; "
        f"if not, take the logarithm.\n{'; '.join(cells)}."
    )
    return [note] * bool(len(wild))


def limits_for_new_rows(
    terms: np.ndarray, schema: Schema, cohort: Cohort, selection: Selection
) -> dict[str, tuple[float, float]]:
    numbers = {str(each.name) for each in schema.covariates if each.levels is None}
    lows, highs = plausible_range(terms)
    ranges = zip(schema.covariate_terms, lows.tolist(), highs.tolist(), strict=True)
    limits = {term: (low, high) for term, low, high in ranges if term in numbers}
    time, (used, schedule, _) = cohort.visits.time, selection
    if schedule is not None and time is not None and schema.time_term is not None:
        limits[schema.time_term] = schedule.span(time[used])
    return limits
