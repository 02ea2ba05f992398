"""What the reports on treatment effects say of the study."""

from typing import Any

import numpy as np
import pandas as pd

from jaxite import plots
from jaxite.plots.canvas import arm_name
from jaxite.plots.effects import SMALLEST_GROUP
from jaxite.report.page import Passage, number, picture, table

ASSUMPTION = (
    "It assumes that the covariates were measured before treatment, and that they hold everything "
    "that affects both the arm and the outcome. Randomisation ensures the second."
)


def arm_names(study: Any) -> dict[Any, str]:
    """Return a name for each arm, for the headings of a table."""
    return {arm: arm_name(study.schema.arms, arm) for arm in study.schema.arms.labels}


def in_words(study: Any, arm: Any) -> str:
    return repr(arm) if isinstance(arm, str) else arm_names(study)[arm]


def opening(study: Any, model: Any) -> str:
    """State the question, after any reason to doubt that the `model` can answer it."""
    direction = {True: "; higher is better", False: "; lower is better", None: ""}
    schema, total = study.schema, study.facts.counts.sum(axis=1)
    control, *others = (in_words(study, arm) for arm in schema.arms.labels)
    clusters = f" in {total['clusters']:,} clusters" if "clusters" in total else ""
    question = (
        f"This compares {', '.join(others)} with {control} among {total['subjects']:,} "
        f"subjects{clusters}. The outcome is {study.facts.outcome}"
        f"{direction[schema.higher_is_better]}."
    )
    return " ".join([*model.summary().sections["Can the arms be compared?"], question])


def baseline_characteristics(study: Any) -> list[Passage]:
    terms, columns = study.covariate_table(), {}
    sizes = study.received.value_counts()
    if terms.empty or sizes.min() < SMALLEST_GROUP:  # A few subjects' means are all but their rows.
        return []
    flags = (terms.isin([0, 1]) | terms.isna()).all()
    for arm in study.schema.arms.labels:
        own = terms[study.received.to_numpy() == arm]
        means, spreads, totals = (
            own.mean().where(own.count() >= SMALLEST_GROUP),
            own.std(),
            own.sum(),
        )
        columns[f"{arm_names(study)[arm]}, n = {len(own):,}"] = [
            "\u2013"
            if np.isnan(mean)
            else f"{total:,.0f} ({mean:.0%})"
            if flag
            else f"{number(mean)} ({number(spread)})"
            for mean, spread, total, flag in zip(means, spreads, totals, flags, strict=True)
        ]
    caption = "Baseline characteristics: mean (standard deviation), or number (percentage)."
    return [table(caption, pd.DataFrame(columns, terms.columns))]


def data_used(model: Any, study: Any) -> list[Passage]:
    sections, blocks = model.summary().sections, baseline_characteristics(study)
    if any(each.missing for each in study.schema.covariates):
        filled = {each.name: each.missing for each in study.schema.covariates if each.missing}
        caption = "Missing covariates, which are filled in with the mean and marked."
        blocks.append(table(caption, pd.Series(filled, name="subjects")))
    for heading in "Data, by arm", "Missing outcomes", "Notes":
        caption = f"{heading}."
        for block in sections[heading]:
            if isinstance(block, str) and block.endswith(":"):
                caption = block
            elif isinstance(block, str):
                blocks.append(block)
            else:
                blocks.append(table(caption, block.rename(columns=arm_names(study))))
    return blocks


def diagnostics(model: Any, study: Any) -> list[Passage]:
    """In a randomised trial any difference between the arms is chance, and needs no check."""
    if study.facts.randomized:
        return []
    blocks: list[Passage] = [
        f"The chance of each arm (the propensity) is {study.facts.propensity}. "
        f"{model.n_clipped_ or 'None'} of those chances had to be moved away from 0 or 1."
    ]
    if np.ptp(model.propensity_.to_numpy(), axis=0).max() > 1e-9:
        caption = "The arms can be compared only where their propensities overlap."
        blocks.append(picture(caption, plots.overlap, model, study))
    if study.schema.covariate_terms:
        caption = "Differences between the arms' covariates. Those in the grey band are negligible."
        blocks.append(picture(caption, plots.balance, model, study))
    if hasattr(model, "overlap_"):
        sizes = model.overlap_[["assigned", "effective sample size"]].rename(arm_names(study))
        blocks.append(table("What weighting leaves of each arm.", sizes))
    return blocks
