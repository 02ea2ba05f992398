"""What a group-adaptive estimator's `summary()` says."""

from typing import Any

import numpy as np
import pandas as pd

from jaxite.core import Status
from jaxite.estimators.nets.method import SINGLE
from jaxite.estimators.summary import Passage, Summary

MOST_SHOWN = 25


def _response(model: Any) -> str:
    if hasattr(model, "classes_"):
        classes = model.classes_.tolist()
        if len(classes) > 2:
            return f"log chance of each of {len(classes)} classes, up to a constant"
        return f"log odds of {classes[1]!r} against {classes[0]!r}"
    if hasattr(model, "event_times_"):
        strata = f" in {len(model.strata_)} strata" if model.strata_ else ""
        return f"log hazard{strata}, by {model.ties.title()}'s rule for ties"
    return "log mean count" if model.family == "poisson" else "mean response"


def _method(model: Any) -> str:
    if model.stack_ is not None:
        return "ridges and elastic nets, stacked by how well they predict held-out samples"
    ratio = SINGLE["l1_ratio"] if model.l1_ratio == "auto" else model.l1_ratio
    prior = f"l1_ratio {ratio:g}" if model.prior == "elastic-net" else "a concave prior"
    rule = ", at the penalty within one standard error of the best" * bool(model.one_stderr)
    return f"one {'relaxed ' * bool(model.relax)}net with {prior}{rule}"


def _first(table: pd.DataFrame, kind: str) -> list[Passage]:
    more = len(table) - MOST_SHOWN
    return [table.head(MOST_SHOWN)] * bool(len(table)) + [f"And {more} more {kind}."] * (more > 0)


def _groups(model: Any) -> pd.DataFrame:
    columns = {"ridge penalty": model.ridge_penalties_}
    if model.stack_ is None:
        columns["penalty"] = model.penalties_
    # Models saved in format 1 lack the sizes.
    if len(sizes := getattr(model, "group_sizes_", ())):
        columns["features"] = sizes
        if not np.isnan(shares := model.group_shares_).all():
            columns["members matched"] = ["" if np.isnan(s) else f"{s:.0%}" for s in shares]
    return pd.DataFrame(columns, [str(name) for name in model.groups_]).sort_values("ridge penalty")


def _terms(model: Any) -> pd.DataFrame:
    """Return the coefficients in order of their strength, and whether each is unpenalised."""
    coef = np.atleast_2d(model.coef_)
    if len(coef) == 1:
        columns = {"coefficient": coef[0], "per standard deviation": coef[0] * model.spreads_}
    else:
        columns = {f"for {name}": own for name, own in zip(model.classes_, coef, strict=True)}
    table = pd.DataFrame(columns | {"free": model.feature_ridge_penalties_ == 0}, model.terms_)
    return table.iloc[np.argsort(-np.linalg.norm(coef, axis=0) * model.spreads_, kind="stable")]


def _covariates(model: Any, table: pd.DataFrame) -> pd.DataFrame:
    kinds = {
        term: f"category, against {each.levels[0]}"
        for each in model.categories_
        for term in each.terms
    }
    table = table.assign(kind=[kinds.get(term, "number") for term in table.index])
    return table.sort_index(key=lambda names: names.astype(str))


def _data(model: Any, count: int) -> list[Passage]:
    notes = {
        "Features are taken as log2(1 + counts per million).": model.normalize,
        "The features look like raw counts, but were not normalised.": model.raw_counts_,
        f"Missing values, given their column's mean: {model.n_missing_}": model.n_missing_,
        "Values far from the rest of their column, treated as missing: "
        f"{(wild := getattr(model, 'n_wild_', 0))}": wild,
    }
    return [f"Data: {model.n_samples_} samples and {count} features", *filter(notes.get, notes)]


def _sources(model: Any) -> list[Passage]:
    if model.sources_ is None or model.sources_.empty:
        return []
    key = "The variance ratio is the most favoured feature's prior variance over the least's."
    if model.stack_ is not None:
        key += (
            " The gain is in held-out log likelihood, for a ridge with that source alone; under "
            "about 2, it may be chance."
        )
    return [model.sources_, key]


def summarize(model: Any) -> Summary:
    terms = _terms(model)
    free = terms.pop("free").to_numpy()
    selected = terms.loc[~free & terms.any(axis=1).to_numpy()]
    codata = "used" if model.uses_codata_ else "not used, as they did not help"
    if model.stack_ is not None and model.uses_codata_:
        share = model.stack_["with co-data"].sum() / model.stack_.to_numpy().sum()
        codata = f"in {share:.0%} of the stack's weight"
    dense = model.stack_ is not None and model.n_selected is None
    count = "every feature, as no number was asked for" if dense else f"{len(selected)} features"
    intercepts = ", ".join(f"{each:.4g}" for each in np.atleast_1d(model.intercept_))
    lines: list[Passage] = [
        f"Model: the {_response(model)}",
        f"Method: {_method(model)}",
        *_data(model, int(np.sum(~free))),
        f"Co-data: {'none' if model.groups is None and model.codata is None else codata}",
        f"Selected: {count}; intercept {intercepts}",
    ]
    if model.status_ != Status.CONVERGED:
        lines.append(f"NOT CONVERGED: {model.status_.explanation}.")
    sections = {
        "Group-adaptive elastic net": lines,
        "Weights in the stack": [] if model.stack_ is None else [model.stack_.round(2)],
        "Sources of co-data": _sources(model),
        "Groups, from the lightest penalty": _first(_groups(model), "groups"),
        "Unpenalised covariates": _first(_covariates(model, terms.loc[free]), "terms"),
        "Selected features, from the strongest": _first(selected, "features"),
    }
    return Summary(sections)
