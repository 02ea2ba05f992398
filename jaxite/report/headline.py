"""The average effect in plain sentences, with which every report on a treatment opens."""

from collections.abc import Callable
from typing import Any

import numpy as np

import jaxite
from jaxite.report.page import number, p_value
from jaxite.report.study import in_words

POPULATIONS = {
    "all": "",
    "treated": " among those who were treated",
    "overlap": " among those who could well have had any arm",
}


def _percent(share: float) -> str:
    return f"{100 * share:.{1 if abs(share) >= 0.001 else 3}f}"


def _interval(row: Any, spell: Callable[[float], str]) -> str:
    if np.isnan(row.low):
        return "; the data allow no interval."
    unclear = " So there may be no difference." * bool(row.low <= 0 <= row.high)
    low, high = spell(row.low), spell(row.high)
    return f" (95% interval for the difference: {low} to {high}); {p_value(row.p_value)}.{unclear}"


def _difference(row: Any, study: Any, arm: Any) -> str:
    spell, points = (_percent, " percentage points") if study.schema.is_risk else (number, "")
    return (
        f"{spell(abs(row.estimate))}{points} {'higher' if row.estimate > 0 else 'lower'} with "
        f"{in_words(study, arm)} than with {in_words(study, study.schema.arms.labels[0])}"
        f"{_interval(row, spell)}"
    )


def _seen(study: Any, arm: Any) -> str:
    """Count an arm's events in the visits that the effect is for."""
    arrays, counts = study.arrays(), study.facts.counts[arm]
    if study.schema.horizon is not None:
        return f"{counts['events by the horizon']:,} of {counts['subjects with an outcome']:,}"
    subject, visit = arrays.layout.cell
    own = (study.received.to_numpy()[subject] == arm) & (arrays.visit_shares[visit] > 0)
    if arrays.exposure is None:
        return f"{arrays.outcome[own].sum():,.0f} of {own.sum():,}"
    events, exposure = arrays.outcome[own] @ arrays.exposure[own], arrays.exposure[own].sum()
    return f"{events:,.0f} over an exposure of {number(float(exposure))}"


def _effect(ate: Any, study: Any, row: Any, arm: Any, repeated: bool) -> str:
    schema, difference = study.schema, _difference(row, study, arm)
    if schema.measure == "mean":
        return f"the outcome is {difference}"
    by = "" if schema.horizon is None else f"{schema.horizon:,.15g}"
    what = {
        "rate": "the rate",
        "risk": f"the risk of the event by time {by}" if by else "the chance of the outcome",
        "restricted-mean": f"the time without the event, up to {by},",
    }[schema.measure]
    arms = arm, schema.arms.labels[0]
    means = [
        _percent(m) + "%" if study.schema.is_risk else number(m)
        for m in ate.means_.iloc[[schema.arms.labels.index(arm), 0]]
    ]
    seen = " against ".join(_seen(study, each) for each in arms)
    before = f"it was seen in {seen} {'assessments' if repeated else 'subjects'}"
    if study.arrays().is_per_time:
        before = f"the events were {seen}"
    return f"{what} is {' against '.join(means)}: {difference} Before adjustment, {before}."


def ratios(ate: Any, study: Any) -> dict[str, Any]:
    """Return the tables of the ratios that suit the outcome and exist, by name."""
    names = {"ratio": "risk ratio", "odds-ratio": "odds ratio"} if study.schema.is_risk else {}
    names = {"rate": {"ratio": "rate ratio"}}.get(study.schema.measure, names)
    found = {}
    for scale, name in names.items():
        try:
            found[name] = ate.overall(scale=scale).drop(columns="stderr")
        except jaxite.InputError:
            continue
    return found


def _relative(ate: Any, study: Any, arm: Any) -> str:
    name, table = next(iter(ratios(ate, study).items()), ("", None))
    if table is None or np.isnan((row := table.loc[arm]).low):
        return ""
    text = f" The {name} is {number(row.estimate)} ({number(row.low)} to {number(row.high)})."
    if study.schema.is_risk and np.isfinite((row := ate.number_needed_to_treat().loc[arm]).high):
        text += (
            f" About {np.ceil(row.estimate):,.0f} must be treated to {row.to} one event "
            f"({np.floor(row.low):,.0f} to {np.ceil(row.high):,.0f})."
        )
    return text


def average_effects(ate: Any, study: Any) -> list[str]:
    schema, others = study.schema, study.schema.arms.labels[1:]
    failures = f"{ate.n_failed_} fits of the supporting models FAILED, and fell back on means."
    visits = [] if ate.visits_ is None else list(study.facts.missing_by_visit.index)
    sentences = [failures] * bool(ate.n_failed_)
    repeated = len(visits) > 1 and schema.primary_visit is None
    opener = f"On average over the {len(visits)} visits" if repeated else "On average"
    opener += schema.when * (schema.primary_visit is not None) + POPULATIONS[ate.population]
    for arm, row in zip(others, ate.overall().itertuples(), strict=True):
        effect = _effect(ate, study, row, arm, repeated)
        sentences.append(f"{opener}, {effect}{_relative(ate, study, arm)}")
    if repeated:
        last = ate.by_visit().tail(len(others)).itertuples()
        sentences += [
            f"At the last visit ({schema.time_term} {visits[-1]}), it is "
            f"{_difference(row, study, arm)}"
            for arm, row in zip(others, last, strict=True)
        ]
    return sentences + ate.summary().sections.get("Hidden confounding", [])
