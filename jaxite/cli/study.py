"""The arguments of `Study`, as flags."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import jaxite
from jaxite.cli.options import Listed, Source, Text, for_study
from jaxite.cli.values import is_word, marks_by_column, names, number_or_text
from jaxite.errors import InputError, no_column


def _pairs(flag: str, listed: list[str]) -> dict[Any, str]:
    entries = (entry.partition("=") for entry in names(listed))
    pairs = [(key.strip(), value.strip()) for key, _, value in entries]
    if not all(map(all, pairs)) or len({number_or_text(key) for key, _ in pairs}) < len(pairs):
        raise InputError(
            f"{flag} must list different pairs, such as 1=a,2=b, not {','.join(listed)!r}."
        )
    return dict(pairs)


def _by_time(flag: str, listed: list[str]) -> Any:
    """A lone column's name may hold anything but the start of a pair."""
    if len(names(listed)) == 1 and not re.match(r"[-\d.][^=]*=", listed[0]):
        return names(listed)[0]
    return {number_or_text(time): name for time, name in _pairs(flag, listed).items()}


def _exposure(listed: Listed) -> Any:
    given = _by_time("--exposure", listed) if listed else None
    if isinstance(given, dict):
        return {time: number_or_text(each) for time, each in given.items()}
    return given and number_or_text(given)


def _propensity(listed: Listed) -> Any:
    if not listed:
        return None
    if "=" in listed[0]:
        return {arm: number_or_text(value) for arm, value in _pairs("--propensity", listed).items()}
    if len(names(listed)) > 1 or listed[0].endswith("%"):
        raise InputError(f"--propensity takes a number such as 0.5, not {','.join(listed)!r}.")
    return number_or_text(listed[0])


def _columns_in(*arguments: Any) -> list[str]:
    """Return the text among these arguments, or among the values of those that are mappings."""
    values = [each.values() if isinstance(each, dict) else [each] for each in arguments]
    return [value for each in values for value in each if isinstance(value, str)]


def about(study: Any) -> dict[str, Any]:
    control, *treated = study.schema.arms.labels
    return {"control": control, "treated": treated, "counts": study.facts.counts}


@dataclass(frozen=True)
class StudyOptions:
    outcome: list[str] = for_study(
        "A column; or for a wide file, TIME=COLUMN pairs, as in 3=y3,6=y6.", "COLUMN", default=...
    )
    treatment: str = for_study("The column of arms.", "COLUMN", default=...)
    covariates: Listed = for_study("Measured before treatment.", "A,B")
    treated: Text = for_study("The treated arm, unless arms are 0/1, -1/1 or boolean.", "LABEL")
    control: Text = for_study("With --treated it picks a pair; alone it keeps every arm.", "LABEL")
    event: Text = for_study(
        "Of an outcome with two levels, or of --status, the one that counts as 1.", "LABEL"
    )
    status: Text = for_study(
        "Makes the outcome a censored time: whether it ended in the event.", "COLUMN"
    )
    horizon: float | None = for_study("With --status, the time up to which to compare.", "TIME")
    measure: Literal["restricted-mean", "risk"] = for_study(
        "The mean time without the event up to the horizon, or its risk by then.",
        default="restricted-mean",
    )
    exposure: Listed = for_study(
        "Makes the outcome a count over this much time: a column, a number, or TIME=COLUMN pairs.",
        "COLUMN",
    )
    primary_visit: Text = for_study("The time or label of the visit that results are for.", "TIME")
    weights: Text = for_study("Survey weights.", "COLUMN")
    categorical: Listed = for_study("Covariates whose numbers are codes.", "A,B")
    subject: Listed = for_study("What identifies a subject. By default each row is one.", "A,B")
    time: Text = for_study("In a long file, each row's time.", "COLUMN")
    cluster: Listed = for_study("What identifies a litter, site or other cluster.", "A,B")
    baseline: Text = for_study(
        "The time or label of the visit before treatment, or none. With dates, the column of "
        "baseline dates.",
        "TIME",
    )
    propensity: Listed = for_study(
        "The chance of the treated arm: a number, a column, ARM=CHANCE pairs, or randomized. "
        "By default it is estimated.",
        "P",
    )
    strata: Listed = for_study("Within which treatment was allocated.", "A,B")
    better: Literal["higher", "lower"] | None = for_study(
        "Which way the outcome improves. Recommendations need it."
    )
    time_unit: str = for_study(
        "What dates are counted in: hours, days, weeks, months or years.", "UNIT", default="days"
    )
    missing: Listed = for_study(
        "More marks for a missing value, as in -99,unknown or age=999.", "MARKS"
    )
    missing_covariates: Literal["fill", "drop", "error"] = for_study(
        "Fill them in, drop those subjects, or stop.", default="fill"
    )

    def read(self, source: Source, others: Sequence[str] = ()) -> Any:
        """Also read these `others` among the columns."""
        outcome, propensity = _by_time("--outcome", self.outcome), _propensity(self.propensity)
        baseline = self.baseline and number_or_text(self.baseline)
        covariates, categorical = names(self.covariates), names(self.categorical)
        subject, cluster, strata = names(self.subject), names(self.cluster), names(self.strata)

        outcomes, ids = _columns_in(outcome), subject + cluster + strata
        exposure, status = _exposure(self.exposure), _columns_in(self.status)
        numeric = (
            outcomes + status + _columns_in(self.time, baseline, propensity, exposure, self.weights)
        )
        columns = [self.treatment, *numeric, *covariates, *categorical, *ids]
        spare = [name for name in others if name not in columns]
        text = [name for name in ids if name not in covariates] + categorical
        if is_word(self.event):
            numeric = [name for name in numeric if name not in (status or outcomes)]
        if is_word(self.baseline) and self.baseline != "none":
            numeric = [name for name in numeric if name != self.time]
        measured = outcomes + covariates + status + _columns_in(exposure) + spare
        marks = marks_by_column(self.missing, measured)
        table = source.read(columns + spare, text=text, numeric=numeric, missing=marks)
        for name in spare:
            if name not in table and not name.startswith("baseline_"):  # The study derives those.
                raise no_column(name, table.columns)
        marks = {name: own for name, own in marks.items() if name in table or name not in spare}
        # Of any other column, such as the time, "none" only answers the file's reader.
        marks = {name: own for name, own in marks.items() if name in measured or "none" not in own}
        return jaxite.Study(
            table,
            outcome,
            self.treatment,
            covariates,
            treated=self.treated,
            control=self.control,
            event=self.event,
            status=self.status,
            horizon=self.horizon,
            measure=self.measure,
            exposure=exposure,
            primary_visit=self.primary_visit and number_or_text(self.primary_visit),
            weights=self.weights,
            categorical=categorical,
            subject=subject,
            time=self.time,
            cluster=cluster,
            baseline=baseline,
            propensity=propensity,
            strata=strata,
            higher_is_better=self.better and self.better == "higher",
            time_unit=self.time_unit,
            missing=marks,
            missing_covariates=self.missing_covariates,
        )
