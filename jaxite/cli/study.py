"""The arguments of `Study`, as flags."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import jaxite
from jaxite.cli.options import Source, names, number_or_text, option
from jaxite.errors import InputError

Text = str | None


def _pairs(flag: str, listed: str) -> dict[str, str]:
    pairs = [[side.strip() for side in entry.split("=", 1)] for entry in names(listed)]
    if any(len(pair) != 2 for pair in pairs) or len(dict(pairs)) < len(pairs):
        raise InputError(f"{flag} must list different pairs, such as 1=a,2=b, not {listed!r}.")
    return dict(pairs)


@dataclass(frozen=True)
class StudyOptions:
    outcome: Annotated[
        str,
        option(
            "Study", "A column; or for a wide file, TIME=COLUMN pairs, as in 3=y3,6=y6.", "COLUMN"
        ),
    ]
    treatment: Annotated[str, option("Study", "The column of arms.", "COLUMN")]
    covariates: Annotated[Text, option("Study", "Measured before treatment.", "A,B")] = None
    treated: Annotated[
        Text, option("Study", "The treated arm, unless arms are 0/1, -1/1 or boolean.", "LABEL")
    ] = None
    control: Annotated[
        Text, option("Study", "With --treated it picks a pair; alone it keeps every arm.", "LABEL")
    ] = None
    categorical: Annotated[Text, option("Study", "Covariates whose numbers are codes.", "A,B")] = (
        None
    )
    subject: Annotated[
        Text, option("Study", "What identifies a subject. By default each row is one.", "A,B")
    ] = None
    time: Annotated[Text, option("Study", "In a long file, each row's time.", "COLUMN")] = None
    cluster: Annotated[
        Text, option("Study", "What identifies a litter, site or other cluster.", "A,B")
    ] = None
    baseline: Annotated[
        Text,
        option(
            "Study",
            "The time of the visit before treatment, or none. With dates, the column of baseline "
            "dates.",
            "TIME",
        ),
    ] = None
    propensity: Annotated[
        Text,
        option(
            "Study",
            "The chance of the treated arm: a number, a column, ARM=CHANCE pairs, or randomized. "
            "By default it is estimated.",
            "P",
        ),
    ] = None
    strata: Annotated[Text, option("Study", "Within which treatment was allocated.", "A,B")] = None
    better: Annotated[
        Literal["higher", "lower"] | None,
        option("Study", "Which way the outcome improves. Recommendations need it."),
    ] = None
    time_unit: Annotated[
        str,
        option("Study", "What dates are counted in: hours, days, weeks, months or years.", "UNIT"),
    ] = "days"
    missing: Annotated[
        Text,
        option("Study", "More marks for a missing value, as in -99,unknown or age=999.", "MARKS"),
    ] = None
    missing_covariates: Annotated[
        Literal["fill", "drop", "error"],
        option("Study", "Fill them in, drop those subjects, or stop."),
    ] = "fill"

    def _marks(self, columns: list[str]) -> dict[str, list[str]]:
        entries = [entry.rpartition("=")[::2] for entry in names(self.missing)]
        named = {column for column, _ in entries if column}
        return {
            name: [mark for column, mark in entries if column in ("", name)]
            for name in {*columns, *named}
        }

    def read(self, source: Source) -> Any:
        outcome: Any = self.outcome
        if "=" in outcome and isinstance(number_or_text(outcome.split("=")[0]), float):
            outcome = {
                number_or_text(time): name for time, name in _pairs("--outcome", outcome).items()
            }
        chance: Any = self.propensity and number_or_text(self.propensity)
        if isinstance(chance, str) and "=" in chance:
            chance = {
                arm: number_or_text(value) for arm, value in _pairs("--propensity", chance).items()
            }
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
        table = source.read(columns, text=text + lists["categorical"], numeric=numeric)
        arguments: dict[str, Any] = dict(
            lists, treated=self.treated, control=self.control, time=self.time, baseline=baseline,
            propensity=chance, higher_is_better=self.better and self.better == "higher",
            time_unit=self.time_unit, missing=self._marks(outcomes + lists["covariates"]),
            missing_covariates=self.missing_covariates,
        )  # fmt: skip
        return jaxite.Study(table, outcome, self.treatment, **arguments)
