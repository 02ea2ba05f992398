"""The arguments of `Study`, as flags."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import jaxite
from jaxite.cli.options import (
    Listed,
    Source,
    Text,
    is_word,
    marks_by_column,
    names,
    number_or_text,
    option,
)
from jaxite.errors import InputError


def _pairs(flag: str, listed: list[str]) -> dict[Any, str]:
    entries = (entry.partition("=") for entry in names(listed))
    pairs = [(key.strip(), value.strip()) for key, _, value in entries]
    if not all(map(all, pairs)) or len({number_or_text(key) for key, _ in pairs}) < len(pairs):
        raise InputError(
            f"{flag} must list different pairs, such as 1=a,2=b, not {','.join(listed)!r}."
        )
    return dict(pairs)


def _outcome(listed: list[str]) -> Any:
    """A lone column's name may hold anything but the start of a pair."""
    if len(names(listed)) == 1 and not re.match(r"[-\d.][^=]*=", listed[0]):
        return names(listed)[0]
    return {number_or_text(time): name for time, name in _pairs("--outcome", listed).items()}


def _propensity(listed: Listed) -> Any:
    if listed and "=" in listed[0]:
        return {arm: number_or_text(value) for arm, value in _pairs("--propensity", listed).items()}
    if len(names(listed)) > 1 or (listed and listed[0].endswith("%")):
        raise InputError(
            f"--propensity takes a number such as 0.5, not {','.join(listed or [])!r}."
        )
    return number_or_text(listed[0]) if listed else None


@dataclass(frozen=True)
class StudyOptions:
    outcome: Annotated[
        list[str],
        option(
            "Study", "A column; or for a wide file, TIME=COLUMN pairs, as in 3=y3,6=y6.", "COLUMN"
        ),
    ]
    treatment: Annotated[str, option("Study", "The column of arms.", "COLUMN")]
    covariates: Annotated[Listed, option("Study", "Measured before treatment.", "A,B")] = None
    treated: Annotated[
        Text, option("Study", "The treated arm, unless arms are 0/1, -1/1 or boolean.", "LABEL")
    ] = None
    control: Annotated[
        Text, option("Study", "With --treated it picks a pair; alone it keeps every arm.", "LABEL")
    ] = None
    event: Annotated[
        Text, option("Study", "Of an outcome with two levels, the one that counts as 1.", "LABEL")
    ] = None
    categorical: Annotated[
        Listed, option("Study", "Covariates whose numbers are codes.", "A,B")
    ] = None
    subject: Annotated[
        Listed, option("Study", "What identifies a subject. By default each row is one.", "A,B")
    ] = None
    time: Annotated[Text, option("Study", "In a long file, each row's time.", "COLUMN")] = None
    cluster: Annotated[
        Listed, option("Study", "What identifies a litter, site or other cluster.", "A,B")
    ] = None
    baseline: Annotated[
        Text,
        option(
            "Study",
            "The time or label of the visit before treatment, or none. With dates, the column of "
            "baseline dates.",
            "TIME",
        ),
    ] = None
    propensity: Annotated[
        Listed,
        option(
            "Study",
            "The chance of the treated arm: a number, a column, ARM=CHANCE pairs, or randomized. "
            "By default it is estimated.",
            "P",
        ),
    ] = None
    strata: Annotated[Listed, option("Study", "Within which treatment was allocated.", "A,B")] = (
        None
    )
    better: Annotated[
        Literal["higher", "lower"] | None,
        option("Study", "Which way the outcome improves. Recommendations need it."),
    ] = None
    time_unit: Annotated[
        str,
        option("Study", "What dates are counted in: hours, days, weeks, months or years.", "UNIT"),
    ] = "days"
    missing: Annotated[
        Listed,
        option("Study", "More marks for a missing value, as in -99,unknown or age=999.", "MARKS"),
    ] = None
    missing_covariates: Annotated[
        Literal["fill", "drop", "error"],
        option("Study", "Fill them in, drop those subjects, or stop."),
    ] = "fill"

    def read(self, source: Source) -> Any:
        outcome, chance = _outcome(self.outcome), _propensity(self.propensity)
        baseline = self.baseline and number_or_text(self.baseline)
        lists = {
            role: names(getattr(self, role))
            for role in ("covariates", "categorical", "subject", "cluster", "strata")
        }

        outcomes = list(outcome.values()) if isinstance(outcome, dict) else [outcome]
        others = [self.time, baseline, *(chance.values() if isinstance(chance, dict) else [chance])]
        numeric = [name for name in [*outcomes, *others] if isinstance(name, str)]
        columns = [
            self.treatment,
            *numeric,
            *(name for listed in lists.values() for name in listed),
        ]
        text = [
            name
            for role in ("subject", "cluster", "strata")
            for name in lists[role]
            if name not in lists["covariates"]
        ]
        if is_word(self.event):
            numeric = [name for name in numeric if name not in outcomes]
        if is_word(self.baseline) and self.baseline != "none":
            numeric = [name for name in numeric if name != self.time]
        measured = outcomes + lists["covariates"]
        marks = marks_by_column(self.missing, measured)
        table = source.read(
            columns, text=text + lists["categorical"], numeric=numeric, missing=marks
        )
        arguments: dict[str, Any] = dict(
            lists,
            treated=self.treated,
            control=self.control,
            event=self.event,
            time=self.time,
            baseline=baseline,
            propensity=chance,
            higher_is_better=self.better and self.better == "higher",
            time_unit=self.time_unit,
            # Of any other column, such as the time, "none" only answers the file's reader.
            missing={
                name: own for name, own in marks.items() if name in measured or "none" not in own
            },
            missing_covariates=self.missing_covariates,
        )
        return jaxite.Study(table, outcome, self.treatment, **arguments)
