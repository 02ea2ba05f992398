"""What every summary says of the data."""

import pandas as pd

from jaxite.estimators.summary import Block
from jaxite.study.facts import Facts
from jaxite.study.schema import Schema

MOST_COVARIATES_SHOWN = 60
DROPOUT_ASSUMPTIONS = {
    "ignore": (
        "Missing outcomes are left out. Double robustness assumes that whether an outcome is "
        "missing depends only on baseline covariates, and alike in both arms; otherwise the model "
        "of the outcome must be right, or use dropout='weight'."
    ),
    "weight": (
        "Each outcome is weighted by one over its chance of being seen. That assumes that leaving "
        "the study depends only on the arm, the covariates and the last outcome seen."
    ),
}


def describe_question(schema: Schema, facts: Facts) -> list[Block]:
    direction = {True: " (higher is better)", False: " (lower is better)", None: ""}
    lines: list[Block] = [
        f"Outcome: {facts.outcome}{direction[schema.higher_is_better]}",
        f"Effect: {schema.arms.describe_contrast()}, assigned by {facts.assignment}",
    ]
    if schema.clock is not None and schema.clock.unit is not None:
        lines.append(f"Time: {schema.clock.unit} since {schema.clock.origin or 'time zero'}")
    return lines


def _covariates(schema: Schema) -> list[Block]:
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


def _dropout(facts: Facts, dropout: str) -> list[Block]:
    by_visit = facts.missing_by_visit
    if by_visit is not None and by_visit.any(axis=None):
        return ["Subjects with no outcome, by visit:", by_visit, DROPOUT_ASSUMPTIONS[dropout]]
    return [DROPOUT_ASSUMPTIONS[dropout]] * bool(facts.counts.loc["outcomes missing"].any())


def describe_data(schema: Schema, facts: Facts, dropout: str) -> dict[str, list[Block]]:
    return {
        "Data, by arm": [facts.counts],
        "Covariates": _covariates(schema),
        "Missing outcomes": _dropout(facts, dropout),
        "Notes": list(facts.notes),
    }
