"""The standard table of subgroups: the effect at each level of each factor."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxite.errors import InputError, examples, plain
from jaxite.estimators.ate.scores import AverageScores
from jaxite.estimators.projection import by_contrast
from jaxite.inference.groups import GroupEffects
from jaxite.inference.ratios import table_on_scale
from jaxite.inputs.arguments import as_tuple
from jaxite.inputs.cells import label, number
from jaxite.study.cut_points import cut_points, describe_range
from jaxite.study.reading.covariates import Covariate

BASELINE_RISK = "baseline_risk"
QUARTILES = (0.25, 0.5, 0.75)
QUARTERS: tuple[str, ...] = "lowest quarter", "second quarter", "third quarter", "highest quarter"
# A number with more values than this is cut at its quartiles: when alone, and in a list.
MOST_VALUES, MOST_VALUES_IN_LIST = 50, 6


class Factor(NamedTuple):
    name: Hashable
    labels: list[str]
    codes: np.ndarray
    """Each subject's place among the labels, or NaN."""

    @staticmethod
    def of(covariate: Covariate, values: np.ndarray, cuts: Any, most_values: int) -> Factor:
        name, distinct = covariate.name, np.unique(values[~np.isnan(values)])
        if covariate.levels is not None:
            if cuts is not None:
                raise InputError(f"cuts lists {name!r}, which is a category and not a number.")
            return Factor(name, list(covariate.levels), values)
        if cuts is None and len(distinct) <= most_values:
            labels, points = [label(value) for value in distinct], distinct
        else:
            points = cut_points(values, QUARTILES) if cuts is None else _read_cuts(name, cuts)
            if not len(points):  # Most share the greatest value.
                points = distinct[-2:-1]
            ends = np.r_[-np.inf, points, np.inf]
            labels = [*map(describe_range, ends[:-1], ends[1:], strict=True)]
        codes = np.searchsorted(points, values)
        return Factor(name, labels, np.where(np.isnan(values), np.nan, codes))

    def members(self) -> tuple[list[str], np.ndarray]:
        """Return the levels that somebody has, and who does. Any who lack it come last."""
        present, place = np.unique(self.codes, return_inverse=True)
        labels = ["missing" if np.isnan(code) else self.labels[int(code)] for code in present]
        return labels, place[:, None] == np.arange(len(labels))


def _read_cuts(name: Hashable, cuts: Any) -> np.ndarray:
    points = np.array([number(each) for each in as_tuple(cuts)], float)
    if not 0 < len(points) < MOST_VALUES or not np.isfinite(points).all():
        raise InputError(
            f"cuts must give {name!r} from 1 to {MOST_VALUES - 1} numbers, not {cuts!r:.80}."
        )
    return np.unique(points)


def _baseline_risk(scores: AverageScores) -> Factor:
    """Risk is of a worse outcome. With no direction, more events or a higher value is worse."""
    schema = scores.schema
    better = schema.higher_is_better
    better = schema.measure == "restricted-mean" if better is None else better
    expected = np.round(scores.prognosis, 12)
    codes = np.searchsorted(np.quantile(expected, QUARTILES), expected)
    codes = -codes if better else codes
    # Each group is named for the quarter in which it starts.
    starts = np.searchsorted(np.sort(codes), codes) / len(codes)
    codes = np.minimum(np.rint(4 * starts), 3).astype(int)
    quarters, labels = np.unique(codes), list(QUARTERS)
    # Ties put several quarters together, as where no covariate predicts the outcome.
    for first, last in zip(quarters, [*(quarters[1:] - 1), 3], strict=True):
        if last > first:
            labels[first] = f"{QUARTERS[first].split()[0]} to {QUARTERS[last]}"
    return Factor(BASELINE_RISK, labels, 1.0 * codes)


def _factor(scores: AverageScores, name: Any, cuts: Any, most_values: int) -> Factor:
    schema, columns = scores.schema, scores.study._columns
    if not isinstance(name, Hashable):
        raise InputError(f"Give a factor by its column's name, not as a {type(name).__name__}.")
    for covariate, terms in schema.by_covariate(scores.terms):
        if name in (covariate.name, *covariate.terms):
            return Factor.of(covariate, covariate.decode(terms), cuts, most_values)
    if name == schema.time_term:
        raise InputError(
            "by_subgroup takes what a subject has at baseline. For time, use by_visit."
        )
    if name == BASELINE_RISK and name not in columns:
        if cuts is not None:
            raise InputError(f"cuts lists {BASELINE_RISK!r}, which always comes in quarters.")
        return _baseline_risk(scores)
    return Factor.of(*columns.before_treatment(name), cuts, most_values)


def _events(scores: AverageScores) -> np.ndarray | None:
    """Count each subject's, at the visits that the effect is for. A risk has at most one."""
    arrays: Any = scores.study.arrays()
    if scores.schema.measure == "mean":
        return None
    subject, visit = arrays.layout.cell
    events = arrays.outcome * (1 if arrays.exposure is None else arrays.exposure)
    events = events if arrays.follow_up is None else arrays.follow_up.event
    counted = np.append(scores.subjects.visits > 0, False)[visit]
    totals = np.bincount(subject, events * counted, len(scores.observed))
    return np.sign(totals) if scores.schema.is_risk else totals


def factor_rows(scores: AverageScores, factor: Factor, level: float, scale: str) -> pd.DataFrame:
    schema, subjects = scores.schema, scores.subjects
    labels, member = factor.members()
    found = GroupEffects.of(subjects, member, scale, scores.observed)
    index = by_contrast(schema, pd.Index(labels, name=factor.name))
    table = table_on_scale(found.estimates, scale, index, level, schema.largest_effect)
    n_contrasts = len(schema.arms.labels) - 1
    table["subjects"] = np.repeat(member.sum(axis=0), n_contrasts)
    for suffix, values in ("", 1), ("_events", _events(scores)):
        if values is not None:
            counts = np.rint((member.T * values) @ subjects.scores.in_arm[0]).astype(int)
            table[f"treated{suffix}"] = counts[:, 1:].ravel()
            table[f"control{suffix}"] = np.repeat(counts[:, 0], n_contrasts)
    known = member[~np.isnan(factor.codes)].any(axis=0)
    return table.assign(p_interaction=np.tile(found.interaction(known), len(labels)))


def for_forest(
    table: pd.DataFrame, scores: AverageScores, level: float, scale: str
) -> pd.DataFrame:
    """Attach what a figure needs beside the rows, as plain values that any file can hold."""
    schema, everyone = scores.schema, Factor("", [""], np.zeros(len(scores.observed)))
    about: Any = dict(
        scale=scale,
        level=level,
        treatment=str(schema.arms.column),
        arms=[
            each if isinstance(each, str | int | float) else str(each)
            for each in map(plain, schema.arms.labels)
        ],
        higher_is_better=schema.higher_is_better,
        overall=factor_rows(scores, everyone, level, scale).to_dict("records"),
    )
    table.attrs = about
    return table


def tabulate(
    scores: AverageScores, factors: Any, cuts: Any, level: float, scale: str
) -> pd.DataFrame:
    alone = isinstance(factors, str) or not np.iterable(factors)
    names, cuts = [factors] if alone else list(as_tuple(factors)), {} if cuts is None else cuts
    if not names or not isinstance(cuts, Mapping):
        raise InputError("by_subgroup takes one factor or more, and cuts= as {'age': [50, 65]}.")
    if stray := [name for name in cuts if name not in names]:
        raise InputError(f"cuts lists {examples(stray)}, which is not among the factors.")
    most, tables = MOST_VALUES if alone else MOST_VALUES_IN_LIST, {}
    for name in names:
        factor = _factor(scores, name, cuts.get(name) if isinstance(name, Hashable) else None, most)
        tables[factor.name] = factor_rows(scores, factor, level, scale)
    if alone:
        return for_forest(tables.popitem()[1], scores, level, scale)
    levels = ["factor", "level", "arm"][: 2 + (len(scores.schema.arms.labels) > 2)]
    table = pd.concat([*tables.values()], keys=[*tables]).rename_axis(levels)
    return for_forest(table, scores, level, scale)
