"""The checks of an average effect, and what `ATE.summary()` says."""

from typing import Any

import numpy as np
import pandas as pd

from jaxite.estimators.ate.sensitivity import describe_confounding
from jaxite.estimators.omitted import describe_setting
from jaxite.estimators.overlap import shared_range
from jaxite.estimators.study_summary import describe_data, describe_design, describe_question
from jaxite.estimators.summary import Passage, Summary
from jaxite.study.reading.arms import Arms

WORST_TERMS_SHOWN = 8
# The usual bound on a standardised difference that a model can still be trusted to adjust for.
LARGEST_TOLERABLE_DIFFERENCE = 0.25
LEAST_EFFECTIVE_SHARE = 0.5
POPULATIONS = {
    "all": "all subjects",
    "treated": "those who were treated",
    "overlap": "those who could well have had any arm, by overlap weights",
}


def _kish(weights: np.ndarray) -> float:
    return weights.sum() ** 2 / np.sum(weights**2)


def overlap(
    arm: np.ndarray, propensities: np.ndarray, tilt: np.ndarray, sampling: np.ndarray, arms: Arms
) -> pd.DataFrame:
    """Describe each arm's propensities for that arm. Each block weighs its `tilt` over that.

    The effective size is what that weighting leaves, apart from any survey's `sampling` weights.
    """
    rows = []
    for each in range(len(arms.labels)):
        own = propensities[arm == each, each]
        before = sampling[arm == each]
        kept = _kish(before * tilt[arm == each] / own) / _kish(before)
        rows.append((len(own), len(own) * min(kept, 1), *shared_range(own)))
    columns = ["assigned", "effective sample size", "least chance", "greatest chance"]
    return pd.DataFrame(rows, arms.labels, columns)


def _poor_overlap(ate: Any) -> list[Passage]:
    if ate.facts_.randomized:
        return []
    assigned, effective = ate.overlap_["assigned"], ate.overlap_["effective sample size"]
    left = ate.balance_.after.abs()
    arm = (effective / assigned).idxmin()
    faults = []
    needed = assigned.loc[arm]
    if ate.population != "all":  # Plentiful controls lose nothing by being left out.
        arm, needed = effective.idxmin(), assigned.min()
    if effective.loc[arm] < LEAST_EFFECTIVE_SHARE * needed:
        members = f"the {assigned.loc[arm]:,.0f} with {ate.schema_.arms.column} = {arm}"
        faults.append(f"{members} count as only {effective.loc[arm]:,.0f}")
    # Among many terms in a small study, chance alone leaves differences as large as this.
    by_chance = np.sqrt(2 * np.log(1 + len(left)) * np.sum(1 / assigned))
    if left.max() > max(LARGEST_TOLERABLE_DIFFERENCE, by_chance):
        gap = f"{left.max():.2f} standard deviations"
        faults.append(f"the arms still differ by {gap} in {left.idxmax()}")
    if ate.n_clipped_:
        faults.append(f"{ate.n_clipped_:,} had almost no chance of another arm")
    return [
        f"The overlap between the arms is poor: after weighting, {'; '.join(faults)}. So the "
        "estimate leans on the model of the outcome, and deserves less trust than its interval "
        "suggests."
    ] * bool(faults)


def _model(ate: Any) -> list[Passage]:
    def name(model: Any, default: str) -> str:
        return default if model is None else describe_setting(model)

    coupling = "interaction" if ate.coupling == "auto" else ate.coupling
    default = f"group-adaptive elastic net, coupled by {coupling}"
    if ate._searched:
        default = "lines, curves, steps and products, selected by the marginal likelihood"
    averaged = ate.schema_.time_term is not None and ate.schema_.primary_visit is None
    visits = " Each subject's effect is averaged over visits." * averaged
    counted = f"{ate.weighting.capitalize()} count equally"
    if ate.facts_.weights is not None:
        counted = "Subjects count by their survey weights"
    seed = f"; another seed would move the estimate by about {ate.seed_share_:.2f} standard errors"
    propensity = name(ate.propensity_model, ate.facts_.propensity)
    lines: list[Passage] = [
        *describe_question(ate.schema_, ate.facts_),
        f"Method: cross-fitted AIPW, with {ate.n_folds_} folds and {ate.n_repeats_} repeat(s)"
        + seed * bool(ate.seed_share_ >= 0),
        f"Outcome model: {name(ate.outcome_model, default)}",
        f"Propensity: {propensity}; {ate.n_clipped_} clipped",
        f"Population: {POPULATIONS[ate.population]}",
        f"{counted}.{visits}",
    ]
    if ate.n_failed_:
        lines.append(f"{ate.n_failed_} nuisance fits FAILED, and fell back on means.")
    return lines


def summarize(ate: Any) -> Summary:
    worst = ate.balance_.loc[ate.balance_.abs().max(axis=1).nlargest(WORST_TERMS_SHOWN).index]
    sections: dict[str, list[Passage]] = {
        "Can the arms be compared?": describe_design(ate.facts_) + _poor_overlap(ate),
        "Average treatment effect": _model(ate),
        f"The effect, {ate.schema_.scale}, with its 95% interval": [ate.overall()],
        "By visit": [] if ate.visits_ is None else [ate.by_visit()],
    }
    averages, schema = ate._averages, ate.schema_
    if averages.arm_means is not None:
        sections["Each arm's mean"] = [ate.arm_means()]
    is_ratio = schema.measure != "mean"
    if is_ratio and "ratio" in averages.overall and np.isfinite(averages.overall["ratio"][0]).any():
        sections["As a ratio"] = [ate.overall(scale="ratio").drop(columns="stderr")]
    if schema.is_risk:
        sections["The number needed to treat"] = [ate.number_needed_to_treat()]
    if averages.dropout is not None:
        sections |= ate.tipping_point().summary().sections
    if not ate.facts_.randomized and averages.confounding is not None:
        sections["Hidden confounding"] = [*describe_confounding(ate.sensitivity())]
    if not ate.facts_.randomized:
        sections["Overlap: the chance of the arm received"] = [ate.overlap_]
        heading = "Balance: the largest standardised differences, before and after weighting"
        sections[heading] = [worst] * bool(len(worst))
    return Summary(sections | describe_data(ate))
