"""What a group-adaptive estimator's `summary()` says."""

from typing import Any

import numpy as np
import pandas as pd

from jaxite.core import Status
from jaxite.estimators.summary import Passage, Summary

MOST_SHOWN = 25


def _response(model: Any) -> str:
    if hasattr(model, "classes_"):
        first, second = model.classes_.tolist()
        return f"log odds of {second!r} against {first!r}"
    if hasattr(model, "event_times_"):
        return "log hazard"
    return "log mean count" if model.family == "poisson" else "mean response"


def _first(table: pd.DataFrame, kind: str) -> list[Passage]:
    more = len(table) - MOST_SHOWN
    return [table.head(MOST_SHOWN)] * bool(len(table)) + [f"And {more} more {kind}."] * (more > 0)


def _groups(model: Any) -> pd.DataFrame:
    columns = {"ridge penalty": model.ridge_penalties_, "penalty": model.penalties_}
    # Models saved in format 1 lack the sizes.
    if len(sizes := getattr(model, "group_sizes_", ())):
        columns["features"] = sizes
        if not np.isnan(shares := model.group_shares_).all():
            columns["members matched"] = ["" if np.isnan(s) else f"{s:.0%}" for s in shares]
    return pd.DataFrame(columns, [str(name) for name in model.groups_]).sort_values("ridge penalty")


def summarize(model: Any) -> Summary:
    scaled = model.coef_ * model.spreads_
    columns = {"coefficient": model.coef_, "per standard deviation": scaled}
    coef = pd.DataFrame(columns, model.columns_).iloc[np.argsort(-np.abs(scaled), kind="stable")]
    selected = coef[coef.coefficient != 0]
    given = model.groups is not None or model.codata is not None
    codata = "used" if model.uses_codata_ else "not used, as they did not help"
    lines: list[Passage] = [
        f"Model: the {_response(model)}, with l1_ratio {model.l1_ratio:g}",
        f"Data: {model.n_samples_} samples and {len(coef)} features",
        f"Co-data: {codata if given else 'none'}",
        f"Selected: {len(selected)} features; intercept {model.intercept_:.4g}",
    ]
    if wild := getattr(model, "n_wild_", 0):
        lines.insert(2, f"Values far from the rest of their column, treated as missing: {wild}")
    if model.status_ != Status.CONVERGED:
        lines.append(f"NOT CONVERGED: {model.status_.explanation}.")
    sections = {
        "Group-adaptive elastic net": lines,
        "Groups, from the lightest penalty": _first(_groups(model), "groups"),
        "Selected features, from the strongest": _first(selected, "features"),
    }
    return Summary(sections)
