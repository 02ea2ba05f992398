"""What `ITE.summary()` says."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jaxite.core import Covariance, Status
from jaxite.estimators.summary import Block, Summary

if TYPE_CHECKING:
    from jaxite.estimators.ite import ITE

MOST_COVARIATES_SHOWN = 60


def describe_covariance(covariance: Covariance) -> str:
    cluster, subject, timescale = (float(np.asarray(part)) for part in covariance)
    parts = [f"{cluster:.2f} within a cluster"] * (cluster > 0)
    parts += [f"{cluster + subject:.2f} within a subject"] * (subject > 0)
    shared = (
        f"{'nested' if len(parts) > 1 else 'exchangeable'}, with correlation {' and '.join(parts)}"
    )
    if timescale > 0:
        serial = f"AR(1), with correlation halving every {timescale * np.log(2):.3g} units of time"
        return f"{shared}, and {serial}" if parts else serial
    return shared if parts else "independence"


def _model(ite: "ITE") -> list[Block]:
    schema, facts = ite.schema_, ite.facts_
    direction = {True: " (higher is better)", False: " (lower is better)", None: ""}
    low, high = ite.propensity_range_
    spread = "" if low == high else f", from {low:.3g} to {high:.3g}"
    lasso = f"{'adaptive' if ite.adaptive_ else 'plain'} lasso at {ite.penalty_:.3g}"
    tuned = f", by {ite.n_folds_}-fold cross-validation" if ite.penalty == "auto" else ""
    lines: list[Block] = [
        f"Outcome: {facts.outcome}{direction[schema.higher_is_better]}",
        f"Effect: {schema.arms.describe_contrast()}, assigned by {facts.assignment}",
        f"Method: {ite.method}",
        f"Working covariance: {describe_covariance(ite.covariance_)}",
        f"Propensity: {facts.propensity}{spread}; {ite.n_clipped_} clipped",
        f"Penalty: {lasso}{tuned}",
    ]
    if schema.clock is not None and schema.clock.unit is not None:
        lines.append(f"Time: {schema.clock.unit} since {schema.clock.origin or 'time zero'}")
    if ite.status_ != Status.CONVERGED:
        lines.append(f"NOT CONVERGED: {ite.status_.explanation}.")
    return lines


def _effect(ite: "ITE") -> list[Block]:
    chosen = ite.coef_.loc[(ite.coef_ != 0) | (ite.coef_.index == "intercept")]
    return [
        chosen.to_frame("coefficient").rename_axis(None),
        f"{len(ite.coef_) - len(chosen)} other terms are zero. At the covariates' means"
        f"{'' if ite.schema_.time_term is None else ', averaged over visits'}, "
        f"the effect is {ite.mean_effect_:.4g}.",
        "These estimates are selected and shrunk; a term's presence is not a test of it.",
    ]


def _covariates(ite: "ITE") -> list[Block]:
    covariates = ite.schema_.covariates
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


def _dropout(ite: "ITE") -> list[Block]:
    facts = ite.facts_
    by_visit = facts.missing_by_visit
    if not facts.counts.loc["outcomes missing"].any() and (
        by_visit is None or not by_visit.any(axis=None)
    ):
        return []
    assumption = (
        "Missing outcomes are left out. Double robustness assumes that whether an outcome is "
        "missing depends only on baseline covariates, and alike in both arms; otherwise the main "
        "effect and the covariance must be right."
    )
    return (
        [assumption]
        if by_visit is None
        else ["Subjects with no outcome, by visit:", by_visit, assumption]
    )


def summarize(ite: "ITE") -> Summary:
    return Summary(
        {
            "Individual treatment effects": _model(ite),
            "The effect, in the data's units": _effect(ite),
            "Data, by arm": [ite.facts_.counts],
            "Covariates": _covariates(ite),
            "Missing outcomes": _dropout(ite),
            "Notes": list(ite.facts_.notes),
        }
    )
