"""The report on an `ATE`, and what every report says of the average effect."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from jaxite import plots
from jaxite.report.page import Page, Passage, number, p_value, picture, table
from jaxite.report.study import ASSUMPTION, arm_names, data_used, diagnostics, in_words, opening

METHOD = (
    "One model predicts each subject's outcome under every arm. Another gives the chance of the "
    "arm received, which weighs the first model's errors. The estimate is sound if either is "
    "right. Each subject's predictions come from models fitted to the others, and intervals keep "
    "clusters whole."
)


def _events(study: Any) -> dict[Any, str] | None:
    """Return each arm's observed events, if the outcome is 0 or 1."""
    arrays = study.arrays()
    if not np.isin(arrays.outcome, (0, 1)).all():
        return None
    arm = study.received.to_numpy()[arrays.layout.subject]
    return {
        each: f"{arrays.outcome[arm == each].sum():,.0f} of {np.sum(arm == each):,}"
        for each in study.schema.arms.labels
    }


def _percent(share: float) -> str:
    return f"{100 * share:.{1 if abs(share) >= 0.001 else 3}f}"


def _interval(row: Any, spell: Callable[[float], str]) -> str:
    if np.isnan(row.low):
        return "; the data allow no interval."
    unclear = " So there may be no difference." * bool(row.low <= 0 <= row.high)
    low, high = spell(row.low), spell(row.high)
    return f" (95% interval for the difference: {low} to {high}); {p_value(row.p_value)}.{unclear}"


def average_effects(ate: Any, study: Any) -> list[str]:
    schema, events = study.schema, _events(study)
    control, *others = schema.arms.labels
    failures = f"{ate.n_failed_} fits of the supporting models FAILED, and fell back on means."
    visits = [] if ate.visits_ is None else list(study.facts.missing_by_visit.index)
    sentences, repeated = [failures] * bool(ate.n_failed_), len(visits) > 1

    def difference(row: Any, arm: Any) -> str:
        spell, points = (_percent, " percentage points") if events else (number, "")
        return (
            f"{spell(abs(row.estimate))}{points} {'higher' if row.estimate > 0 else 'lower'} "
            f"with {in_words(study, arm)} than with {in_words(study, control)}"
            f"{_interval(row, spell)}"
        )

    opener = f"On average over the {len(visits)} visits" if repeated else "On average"
    for arm, row in zip(others, ate.overall().itertuples(), strict=True):
        if events is None:
            sentences.append(f"{opener}, the outcome is {difference(row, arm)}")
            continue
        sentences.append(
            f"{opener}, the chance of the outcome is {_percent(ate.means_[arm])}% against "
            f"{_percent(ate.means_[control])}%: {difference(row, arm)} Before adjustment, it was "
            f"seen in {events[arm]} against {events[control]} "
            f"{'assessments' if repeated else 'subjects'}."
        )
    if repeated:
        last = ate.by_visit().tail(len(others)).itertuples()
        sentences += [
            f"At the last visit ({schema.time_term} {visits[-1]}), it is {difference(row, arm)}"
            for arm, row in zip(others, last, strict=True)
        ]
    return sentences


def effects_by_visit(ate: Any, study: Any) -> list[Passage]:
    if ate.visits_ is None or len(ate.visits_) < 2:
        return []
    names = (f"{study.schema.time_term} {name}" for name in study.facts.missing_by_visit.index)
    by_visit = ate.by_visit().rename(dict(zip(ate.visits_, names, strict=True)), level=0)
    caption = f"The effect at each visit, {study.schema.scale}, with 95% intervals."
    unnamed = by_visit.rename_axis([None] * by_visit.index.nlevels)
    return [table(caption, by_visit), picture("The same, as a figure.", plots.estimates, unnamed)]


def average_page(ate: Any, study: Any, subgroups: Iterable[Any] = ()) -> Page:
    reminder = "This is an average. It says nothing of whether the effect differs between subjects."
    scale, names = study.schema.scale, arm_names(study)
    caption = f"Each arm minus control, {scale}, with its 95% interval."
    effect: list[Passage] = [table(caption, ate.overall().rename(names))]
    if not study.facts.randomized:
        caption = "The same among those who had that arm."
        effect.append(table(caption, ate.on_treated().rename(names)))
    means = ate.means_.rename(names).rename("mean")
    effect.append(table("The mean outcome, had everyone been in each arm.", means))
    by_subgroup: list[Passage] = [
        table(f"The effect by {name}, {scale}, with 95% intervals.", ate.by_subgroup(name))
        for name in ([subgroups] if isinstance(subgroups, str) else subgroups)
    ]
    caveat = (
        "Each interval is on its own. That one excludes zero and another does not is no evidence "
        "that the subgroups differ. A dash marks too few subjects."
    )
    settings = ate.summary().sections["Average treatment effect"][2:]
    return Page(
        "The average effect of treatment",
        [opening(study, ate), *average_effects(ate, study), reminder],
        {
            "The effect, and how sure we are": effect + effects_by_visit(ate, study),
            "Subgroups": by_subgroup and [*by_subgroup, caveat],
            "The data used and left out": data_used(ate, study),
            "The method": [METHOD, ASSUMPTION, ". ".join(settings)],
            "Diagnostics": diagnostics(ate, study),
        },
    )
