"""The report on an `ATE`, and the sections on the average effect that every report has."""

from typing import Any

import numpy as np
import pandas as pd

from jaxite import plots
from jaxite.report.headline import average_effects, ratios
from jaxite.report.page import Page, Passage, number, picture, table
from jaxite.report.study import ASSUMPTION, arm_names, data_used, diagnostics, opening
from jaxite.report.subgroups import by_factor

METHOD = (
    "One model predicts each subject's outcome under every arm. Another gives the chance of the "
    "arm received, which weighs the first model's errors. The estimate is sound if either is "
    "right. Each subject's predictions come from models fitted to the others, and intervals keep "
    "clusters whole."
)
TIPPING = {
    "left": "share of outcomes",
    "interval": "shift for the interval to reach zero",
    "estimate": "for the estimate",
}
BOUNDS = {
    "least": "at least",
    "most": "at most",
    "e_value": "E-value of the ratio",
    "e_value_of_interval": "of its interval",
}


def _effects_by_visit(ate: Any, study: Any) -> list[Passage]:
    if ate.visits_ is None or len(ate.visits_) < 2:
        return []
    names = (f"{study.schema.time_term} {name}" for name in study.facts.missing_by_visit.index)
    by_visit = ate.by_visit().rename(dict(zip(ate.visits_, names, strict=True)), level=0)
    caption = f"The effect at each visit, {study.schema.scale}, with 95% intervals."
    unnamed = by_visit.rename_axis([None] * by_visit.index.nlevels)
    return [table(caption, by_visit), picture("The same, as a figure.", plots.estimates, unnamed)]


def effects_over_time(ate: Any, study: Any) -> list[Passage]:
    if study.schema.horizon is None:
        return _effects_by_visit(ate, study)
    caption = (
        "Survival in each arm, weighted for any differences between the arms and for censoring."
    )
    arrays, arms = study.arrays(), study.received.to_numpy()[study.arrays().layout.subject]
    times = ate.survival().index[::50]
    followed = {
        name: [np.sum(arrays.follow_up.time[arms == arm] >= time) for time in times]
        for arm, name in arm_names(study).items()
    }
    at_risk = pd.DataFrame(followed, [f"time {number(time)}" for time in times]).T
    return [picture(caption, plots.survival, ate), table("Subjects still followed.", at_risk)]


def sensitivity(ate: Any, study: Any) -> list[Passage]:
    passages: list[Passage] = []
    if "If dropout is not at random" in ate.summary().sections:
        found = ate.tipping_point()
        caption = (
            "Those who left, or were censored, are taken to be like those who stayed. This gives "
            f"how far their outcomes must differ, {study.schema.scale}, to change the conclusion. "
            "A dash means that no shift would."
        )
        passages.append(
            table(caption, found.points.rename(arm_names(study)).rename(columns=TIPPING))
        )
        shifts = found.grid.index.levels[0]
        fine = ate.tipping_point(np.linspace(shifts.min(), shifts.max(), 61))
        caption = "The conclusion of the 95% interval, with shifts in both arms."
        passages.append(picture(caption, plots.tipping_point, fine))
    if not study.facts.randomized:
        caption = (
            "How far the effect could be off if unmeasured confounders accounted for 3% of what "
            "the covariates leave unexplained, both of who was treated and of the outcome."
        )
        bounds = ate.sensitivity().drop(columns=["to_zero", "to_interval"]).rename(columns=BOUNDS)
        passages.append(table(caption, bounds.rename(arm_names(study))))
    return passages


def average_page(
    ate: Any, study: Any, subgroups: Any = (), cuts: Any = None, post_treatment: Any = None
) -> Page:
    reminder = "This is an average. It says nothing of whether the effect differs between subjects."
    scale, names = study.schema.scale, arm_names(study)
    caption = f"Each arm minus control, {scale}, with its 95% interval."
    effect: list[Passage] = [table(caption, ate.overall().rename(names))]
    if not study.facts.randomized and ate.population == "all":
        caption = "The same among those who had that arm."
        effect.append(table(caption, ate.on_treated().rename(names)))
    for name, found in ratios(ate, study).items():
        effect.append(table(f"The {name}, with its 95% interval.", found.rename(names)))
    means = ate.arm_means().rename(names)
    effect.append(table("The mean outcome, had everyone been in each arm.", means))
    settings = ate.summary().sections["Average treatment effect"][2:]
    return Page(
        "The average effect of treatment",
        [opening(study, ate), *average_effects(ate, study), reminder],
        {
            "The effect, and how sure we are": effect + effects_over_time(ate, study),
            "If the assumptions are wrong": sensitivity(ate, study),
            "Subgroups": by_factor(ate, subgroups, cuts, post_treatment),
            "The data used and left out": data_used(ate, study),
            "The method": [METHOD, ASSUMPTION, ". ".join(settings)],
            "Diagnostics": diagnostics(ate, study),
        },
    )
