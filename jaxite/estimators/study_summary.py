"""What every summary says of the data."""

from typing import Any

import pandas as pd

from jaxite.estimators.summary import Passage
from jaxite.study.facts import Facts
from jaxite.study.schema import Schema

MOST_COVARIATES_SHOWN = 60
DROPOUT_MODELLED = (
    "Everyone counts, with missed visits predicted from the earlier ones and stood for by those "
    "who stayed. That assumes that leaving depends only on the arm, the covariates and the "
    "outcomes seen so far, and not on the outcome that was missed."
)
DROPOUT_BY_MODEL = (
    "This method fits the outcomes that were seen. Where dropout follows earlier outcomes, its "
    "average is right only if its whole model is; the default method's needs less."
)
CENSORING = (
    "Everyone counts, with those who were censored stood for by those who were followed for "
    "longer. That assumes that censoring depends only on the {}, and not on how near the event was."
)
EXPOSURE = (
    "A short exposure counts for less. That assumes that, given the arm and the covariates, how "
    "long a subject was observed does not depend on their rate."
)
OBSERVATIONAL = (
    "This is analysed as an observational study: treatment is not taken as randomised, so a "
    "difference between the arms that the covariates miss would pass for an effect."
)
DROPOUT_IGNORED = (
    "Earlier outcomes are not used for missed visits. That assumes that leaving depends only on "
    "the arm and the covariates."
)


def describe_design(facts: Facts) -> list[Passage]:
    return [OBSERVATIONAL] * facts.propensity.startswith("estimated")


def describe_question(schema: Schema, facts: Facts) -> list[Passage]:
    direction = {True: " (higher is better)", False: " (lower is better)", None: ""}
    lines: list[Passage] = [
        f"Outcome: {facts.outcome}{direction[schema.higher_is_better]}",
        f"Effect: {schema.arms.describe_contrast()}, assigned by {facts.assignment}",
    ]
    if schema.clock is not None and schema.clock.unit is not None:
        lines.append(f"Time: {schema.clock.unit} since {schema.clock.origin or 'time zero'}")
    if facts.missing_by_visit is not None:
        visits = ", ".join(facts.missing_by_visit.index)
        equally = ", which count equally" * (schema.primary_visit is None)
        lines.append(f"Visits{equally}: {schema.time_term} {visits}")
    if schema.primary_visit is not None:
        lines.append(f"Overall effects are{schema.when}, which the others inform")
    if facts.weights is not None:
        lines.append(f"Survey weights: {facts.weights}")
    return lines


def _covariates(schema: Schema) -> list[Passage]:
    covariates = schema.covariates
    rows = {
        each.name: {
            "type": "number" if each.levels is None else f"category, {len(each.levels)} levels",
            "reference": "" if each.levels is None else each.levels[0],
            "missing, filled in": each.missing,
        }
        for each in covariates[:MOST_COVARIATES_SHOWN]
    }
    rest = covariates[MOST_COVARIATES_SHOWN:]
    more = f"And {len(rest)} more, with {sum(each.missing for each in rest)} values filled in."
    return [pd.DataFrame.from_dict(rows, orient="index")] * bool(rows) + [more] * bool(rest)


def _dropout(model: Any, by_scores: bool) -> list[Passage]:
    if model.schema_.horizon is not None:
        lost = model.facts_.counts.loc[["censored before it", "outcomes missing"]].any(axis=None)
        causes = "arm" if model.dropout == "ignore" else "arm and the covariates"
        return [CENSORING.format(causes)] * bool(lost)
    assumption = DROPOUT_IGNORED if model.dropout == "ignore" else DROPOUT_MODELLED
    assumption = assumption if by_scores else DROPOUT_BY_MODEL
    by_visit = model.facts_.missing_by_visit
    if by_visit is not None and by_visit.any(axis=None):
        by_visit = by_visit.rename(lambda visit: f"{model.schema_.time_term} {visit}")
        return ["Subjects with no outcome, by visit and arm:", by_visit, assumption]
    return [assumption] * bool(model.facts_.counts.loc["outcomes missing"].any())


def describe_data(model: Any, by_scores: bool = True) -> dict[str, list[Passage]]:
    """Only a model that was fitted in this process knows its study's wild values."""
    facts, wild = model.facts_, getattr(model, "_wild_values", pd.DataFrame())
    return {
        "Data, by arm": [facts.counts],
        "Covariates": _covariates(model.schema_),
        "Missing outcomes": _dropout(model, by_scores)
        + [EXPOSURE] * (model.schema_.measure == "rate"),
        "Notes": list(facts.notes),
        "Values taken as missing, by subject": [wild.head(MOST_COVARIATES_SHOWN)] * bool(len(wild)),
    }
