"""What `ITE.summary()` says."""

from typing import Any

import numpy as np
import pandas as pd

from jaxite.core import Covariance, Status
from jaxite.estimators.omitted import describe_setting
from jaxite.estimators.study_summary import describe_data, describe_design, describe_question
from jaxite.estimators.summary import Passage, Summary

MOST_FINDINGS = 8


def describe_covariance(covariance: Covariance) -> str:
    cluster, subject, timescale = (float(np.asarray(part)) for part in covariance.scalars)
    if covariance.matrix is not None:
        return f"a matrix over {len(np.asarray(covariance.matrix))} visits"
    parts = [f"{cluster:.2f} within a cluster"] * (cluster > 0)
    parts += [f"{cluster + subject:.2f} within a subject"] * (subject > 0)
    kind = "nested" if len(parts) > 1 else "exchangeable"
    shared = f"{kind}, with correlation {' and '.join(parts)}"
    if timescale > 0:
        serial = f"AR(1), with correlation halving every {timescale * np.log(2):.3g} units of time"
        return f"{shared}, and {serial}" if parts else serial
    return shared if parts else "independence"


def _penalty(ite: Any) -> str:
    if np.isnan(ite.penalty_):
        return "one for each term, by the marginal likelihood"
    lasso = f"{'adaptive' if ite.adaptive_ else 'plain'} lasso at {ite.penalty_:.3g}"
    tuned = f", by {ite.n_folds_}-fold cross-validation" if ite.penalty == "auto" else ""
    return ("the best fit has no modifier" if np.isinf(ite.penalty_) else lasso) + tuned


def _shape(ite: Any) -> list[Passage]:
    if not len(ite.shapes_):
        searched = ite.effect == "auto" and np.isnan(ite.penalty_) and len(ite.fill_) > 0
        return [
            "No curve, step or product was found, nor a modifier that changes with time."
        ] * int(searched)
    lines: list[Passage] = list(ite.shapes_.finding[:MOST_FINDINGS])
    if (rest := len(ite.shapes_) - MOST_FINDINGS) > 0:
        lines.append(f"The model's shapes_ has {rest} smaller findings.")
    for name, own in pd.DataFrame(ite.index_).items():
        weights = " ".join(f"{weight:+.3g} {term}" for term, weight in own.items() if weight)
        lines.append(f"The {name} is {weights}, less its mean.")
    return lines


def _model(ite: Any) -> list[Passage]:
    low, high = ite.propensity_range_
    extent = "" if low == high else f", from {low:.3g} to {high:.3g}"
    form = ite.effect if isinstance(ite.effect, str) else type(ite.effect).__name__
    if form == "auto":
        form = "learned from the data" if np.isnan(ite.penalty_) else "linear"
    lines: list[Passage] = [
        *describe_question(ite.schema_, ite.facts_),
        f"Method: {describe_setting(ite.method)}; form of the effect: {form}",
        f"Working covariance: {describe_covariance(ite.covariance_)}",
        f"Propensity: {ite.facts_.propensity}{extent}; {ite.n_clipped_} clipped",
    ]
    if ite.coef_ is not None:
        lines.append(f"Penalty: {_penalty(ite)}")
    if ite.status_ != Status.CONVERGED:
        lines.append(f"NOT CONVERGED: {ite.status_.explanation}.")
    return lines


def _effect(ite: Any) -> list[Passage]:
    lines: list[Passage] = []
    if ite.coef_ is not None:
        coef = pd.DataFrame(ite.coef_)
        chosen = coef.loc[coef.any(axis=1) | (coef.index == "intercept")]
        lines.append(chosen)
        if len(chosen) < len(coef):
            lines.append(f"{len(coef) - len(chosen)} other terms are zero.")
    if ratio := ite.effect_.ratio:
        lines.append(
            f"The coefficients are log {ratio} ratios. Predictions and averages are given "
            f"{ite.schema_.scale}, so they also vary with the outcome under control."
        )
    if not ite.gives_size:
        lines.append(
            "This method gives a rule, not an effect size: only the score's sign has a meaning."
        )
    else:
        means = ", ".join(f"{mean:.4g}" for mean in np.atleast_1d(ite.mean_effect_))
        visits = "" if ite.schema_.time_term is None else " and visits"
        visits = visits if ite.schema_.primary_visit is None else ite.schema_.when
        lines.append(f"Averaged over subjects{visits}, the effect is {means}.")
        if ite.by_visit_ is not None and len(ite.by_visit_) > 1:
            by_visit = pd.DataFrame(ite.by_visit_).rename_axis(ite.schema_.time_term)
            lines += [f"At each visit, averaged over subjects, {ite.schema_.scale}:", by_visit]
    return [
        *lines,
        "These estimates are selected and shrunk; a term's presence is not a test of it. For that, "
        "use jaxite.validate and jaxite.intervals.",
    ]


def summarize(ite: Any) -> Summary:
    heading = "The effect, in the data's units" if ite.gives_size else "The rule's score"
    if ite.effect_.ratio:
        heading = f"The effect, as log {ite.effect_.ratio} ratios"
    sections = {
        "Can the arms be compared?": describe_design(ite.facts_),
        "Individual treatment effects": _model(ite),
        heading: _effect(ite),
        "Its shape": _shape(ite),
    }
    return Summary(sections | describe_data(ite, by_scores=ite.effect_.course is not None))
