"""An effect's further terms in words, gathered by the covariates that they use."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from jaxite.core.causal.ite.effects import IndexEffect
from jaxite.core.causal.ite.further import Further, index_name
from jaxite.core.selection.factors import Shape
from jaxite.core.selection.trends import trends_at
from jaxite.study.schema import Schema
from jaxite.study.study import Study

COLUMNS = ["covariate", "by", "sd", "finding"]
# A standard deviation that only ranks the findings needs no more.
MOST_SUBJECTS = 5000


def index_weights(further: Further | None, schema: Schema) -> pd.Series | None:
    """Return what each term adds to the index for each of its units, if the effect has an index."""
    if further is None or not np.any(further.factors.covariate == len(further.frame.means)):
        return None
    terms = schema.covariate_terms
    weights = pd.Series((further.frame.index * further.frame.inverse_sds)[: len(terms)], terms)
    return weights.loc[weights != 0].rename(index_name(terms))


def describe_indices(effect: IndexEffect, study: Study) -> tuple[Any, pd.DataFrame]:
    """Return their weights, as a Series or with a column for each; and the curves in words."""
    terms, used = study.schema.covariate_terms, np.flatnonzero(effect.directions.any(axis=1))
    name = index_name(terms)
    names = [name] if len(used) == 1 else [f"{name} {place + 1}" for place in range(len(used))]
    weights = pd.DataFrame(effect.directions[used, : len(terms)].T, terms, names)
    weights = weights.loc[weights.any(axis=1)]
    # The splines are orthonormal, so their coefficients give what they add between subjects.
    by_index = effect.curve_coef.reshape(len(effect.directions), -1, len(effect.intercept))
    sds = np.linalg.norm(by_index[used], axis=1).max(axis=1)
    rows = [
        (each, None, sd, f"The effect follows a {'curve' if sd else 'line'} in {each}.")
        for each, sd in zip(names, sds, strict=True)
    ]
    shapes = pd.DataFrame(rows, columns=COLUMNS, dtype=object).astype({"sd": float})
    return {0: None, 1: weights.get(name)}.get(len(used), weights), shapes


def _in_words(further: Further, names: list[Any], time: str | None) -> str:
    first, *others = names
    if others:
        how = f"How the effect varies with {first} depends on {' and '.join(map(str, others))}"
    elif np.all(further.factors.shape[:, 0] == Shape.LINE) and further.trend.any():
        return f"How the effect varies with {first} depends on {time}."
    elif np.all(further.factors.shape[:, 0] == Shape.STEP) and np.ptp(further.knots()[:, 0]) == 0:
        how = f"The effect jumps where {first} passes {further.rounded_knots()[0, 0]:.15g}"
    elif further.factors.shape[:, 1].any():  # Two of one covariate's indicators.
        how = f"The effect varies with {first}"
    else:
        how = f"The effect follows a curve in {first}"
    return how + (f", and that changes with {time}." if further.trend.any() else ".")


def _sd(further: Further, covariates: np.ndarray, visits: np.ndarray) -> float:
    """Of what these terms add, between subjects, in the contrast where that is the greatest."""
    by_visit = trends_at(visits, visits) @ further.by_trend(covariates)[:, : len(visits)]
    return float(np.sqrt(by_visit.var(axis=0).mean(axis=0).max()))


def describe_shapes(further: Further | None, study: Study, fill: Any, visits: Any) -> pd.DataFrame:
    """The terms must be trimmed. The largest finding comes first."""
    if further is None:
        return pd.DataFrame(columns=COLUMNS).astype({"sd": float})
    schema, groups = study.schema, defaultdict(list)
    owners = dict(enumerate(each for each in schema.covariates for _ in each.terms))
    for term, own in enumerate(further.factors.shape != Shape.ONE):
        groups[frozenset(map(owners.get, further.factors.covariate[term, own].tolist()))].append(
            term
        )
    covariates = np.asarray(study.arrays().covariates)
    covariates = covariates[:: -(-len(covariates) // MOST_SUBJECTS)]
    covariates = np.where(np.isnan(covariates), fill[: covariates.shape[1]], covariates)

    rows, order = [], [None, *sorted(schema.covariates, key=lambda each: each.levels is not None)]
    for used, terms in groups.items():
        own, index = further.take(np.array(terms)), index_name(schema.covariate_terms)
        names = [index if each is None else each.name for each in order if each in used]
        by = [*names[1:], schema.time_term if own.trend.any() else None][0]
        words = _in_words(own, names, schema.trend_term)
        rows.append((names[0], by, _sd(own, covariates, visits), words))
    table = pd.DataFrame(rows, columns=COLUMNS, dtype=object).astype({"sd": float})
    return table.sort_values("sd", ascending=False, ignore_index=True)
