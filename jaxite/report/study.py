"""What the reports on treatment effects say of the study."""

from typing import Any

import numpy as np
import pandas as pd

from jaxite import plots
from jaxite.plots.canvas import arm_name
from jaxite.plots.effects import SMALLEST_GROUP
from jaxite.report.page import DASH, Passage, number, picture, table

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
        + " The results are weighted to the survey's population."
        * (study.facts.weights is not None)
    )
    return " ".join([*model.summary().sections["Can the arms be compared?"], question])


def _characteristic(mean: float, sd: float, total: float, count: int, is_flag: bool) -> str:
    if count < SMALLEST_GROUP:
        return DASH
    return f"{total:,.0f} ({mean:.0%})" if is_flag else f"{number(mean)} ({number(sd)})"


def baseline_characteristics(study: Any) -> list[Passage]:
    terms, columns = study.covariate_table(), {}
    sizes = study.received.value_counts()
    if terms.empty or sizes.min() < SMALLEST_GROUP:  # A few subjects' means are all but their rows.
        return []
    flags = (terms.isin([0, 1]) | terms.isna()).all()
    for arm in study.schema.arms.labels:
        own = terms[study.received.to_numpy() == arm]
        cells = map(
            _characteristic, own.mean(), own.std(), own.sum(), own.count(), flags, strict=True
        )
        columns[f"{arm_names(study)[arm]}, n = {len(own):,}"] = list(cells)
    caption = "Baseline characteristics: mean (standard deviation), or number (percentage)."
    caption += " They are of the sample, with no weights." * (study.facts.weights is not None)
    return [table(caption, pd.DataFrame(columns, terms.columns))]


def data_used(model: Any, study: Any) -> list[Passage]:
    sections, passages = model.summary().sections, baseline_characteristics(study)
    if filled := {each.name: each.missing for each in study.schema.covariates if each.missing}:
        caption = "Missing covariates, which are filled in with the mean and marked."
        passages.append(table(caption, pd.Series(filled, name="subjects")))
    for heading in "Data, by arm", "Missing outcomes", "Notes":
        caption = f"{heading}."
        for passage in sections[heading]:
            if isinstance(passage, str) and passage.endswith(":"):
                caption = passage
            elif isinstance(passage, str):
                passages.append(passage)
            else:
                passages.append(table(caption, passage.rename(columns=arm_names(study))))
    return passages


def diagnostics(model: Any, study: Any) -> list[Passage]:
    """In a randomised trial any difference between the arms is chance, and needs no check."""
    if study.facts.randomized:
        return []
    passages: list[Passage] = [
        f"The chance of each arm (the propensity) is {study.facts.propensity}. "
        f"{model.n_clipped_ or 'None'} of those chances had to be moved away from 0 or 1."
    ]
    if np.ptp(model.propensity_.to_numpy(), axis=0).max() > 1e-9:
        caption = "The arms can be compared only where their propensities overlap."
        passages.append(picture(caption, plots.overlap, model, study))
    if study.schema.covariate_terms:
        caption = "Differences between the arms' covariates. Those in the grey band are negligible."
        passages.append(picture(caption, plots.balance, model, study))
    if hasattr(model, "overlap_"):
        sizes = model.overlap_[["assigned", "effective sample size"]].rename(arm_names(study))
        passages.append(table("What weighting leaves of each arm.", sizes))
    return passages
