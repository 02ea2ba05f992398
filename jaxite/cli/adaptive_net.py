"""`jaxite adaptive-net`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import jaxite
from jaxite.cli.command import FITTING, Result, working
from jaxite.cli.options import (
    SEED,
    Listed,
    Outputs,
    Source,
    Text,
    for_checks,
    for_codata,
    for_data,
    for_model,
)
from jaxite.cli.samples import MISSING, ROW_NAMES, SAMPLE_ID, SAMPLES, Orientation, with_samples
from jaxite.cli.values import columns_of, is_word, marks_by_column, names, number_or_text
from jaxite.errors import DataWarning, InputError, examples, warn


def _features(table: Any, listed: list[str], others: set[str]) -> list[str]:
    chosen = [name for name in listed or table if name not in others]
    counters = table.loc[:, table.columns.isin(chosen)].select_dtypes("integer")
    if not listed and len(ids := counters.columns[(counters.diff().iloc[1:] > 0).all()]):
        warn(
            f"{examples(ids)} rises with every row, like an id, but is taken as a feature. If it "
            "is none, list it in --ignore.",
            DataWarning,
        )
    return chosen


def _holds_classes(column: Any) -> bool:
    """Three or more numbers may be a scale, and a few words among numbers are mistakes."""
    cells = column.dropna().astype(str)
    return column.nunique() == 2 or cells.map(is_word).mean() > 0.5


def _as_category(column: Any) -> Any:
    """`NA` would be a level of a categorical dtype. Codes are sorted as numbers."""
    cells = column.astype("str").str.strip().replace(["", "NA"], None)
    levels = sorted(cells.dropna().unique(), key=lambda each: (is_word(each), number_or_text(each)))
    return cells.astype("category").cat.reorder_categories(levels)


def _events(status: Any, code: str) -> Any:
    """Return a column named `event`, which is 1 where the status has this code."""
    cells = status.dropna().astype(str).str.strip().map(number_or_text)
    levels, wanted = cells.unique().tolist(), number_or_text(code.strip())
    if wanted not in levels or len(levels) > 2:
        raise InputError(
            f"--event needs a column with {code!r} and at most one other value, but "
            f"{status.name!r} has {examples(status.dropna().unique())}."
        )
    return (cells == wanted).astype(float).reindex(status.index).rename("event")


@dataclass(frozen=True)
class CoDataFiles:
    gmt: Path | None = for_codata("Sets of features, such as pathways.", "FILE.gmt")
    codata_file: Path | None = for_codata(
        "A row for each feature, with a column of their names.", "FILE"
    )
    groups: Listed = for_codata("Its columns that group the features.", "A,B")
    codata: Listed = for_codata("Its columns of numbers, such as p-values.", "A,B")

    def check(self) -> None:
        if bool(self.codata_file) != bool(self.groups or self.codata):
            raise InputError(
                "Give --codata-file together with --groups or --codata, which name its columns."
            )

    def _table(self, source: Source, features: list[str], missing: Any) -> dict[str, Any]:
        """The column that names the features becomes the index, so they are matched by name."""
        listed = dict(groups=names(self.groups), codata=names(self.codata))
        table = source.read([name for each in listed.values() for name in each], missing=missing)
        for _, column in table.items():
            if (keys := column.astype(str)).isin(features).mean() > 0.5:
                keyed = table.set_axis(keys)
                return {name: columns_of(keyed, each) for name, each in listed.items() if each}
        raise InputError(
            f"No column of {str(source.file)!r} holds the features' names, such as "
            f"{examples(features, 3)}."
        )

    def read(self, source: Source, features: list[str], missing: Any) -> dict[str, Any]:
        """Return the estimator's `groups` and `codata`."""
        found: dict[str, Any] = {}
        if self.codata_file is not None:
            found = self._table(
                replace(source, file=self.codata_file, sheet=None), features, missing
            )
        if self.gmt is not None:
            sets = jaxite.read_gmt(self.gmt, source.encoding)
            found["groups"] = [sets, found["groups"]] if "groups" in found else sets
        return found


@dataclass(frozen=True)
class Model:
    family: Literal["auto", "gaussian", "logistic", "multinomial", "poisson"] = for_model(
        "auto takes words, or two values, as classes; and other numbers as Gaussian.",
        default="auto",
    )
    ties: Literal["breslow", "efron"] = for_model("For survival.", default="breslow")
    normalize: Literal["log-cpm"] | None = for_model("Turn counts into log counts per million.")
    n_selected: int | None = for_model("Select this many features.")
    l1_ratio: float | None = for_model(
        "Fit a single net, in place of the stack. One is the lasso, and zero the ridge."
    )
    one_stderr: bool = for_model(
        "A single net, at the largest penalty within a standard error of the best.", default=False
    )
    relax: bool = for_model(
        "A single net, blended with the unpenalised fit of its features.", default=False
    )
    seed: int = SEED

    def estimator(self, outcome: Any, survival: bool, **settings: Any) -> Any:
        settings |= {name: each for name, each in vars(self).items() if each is not None}
        family, ties = settings.pop("family"), settings.pop("ties")
        if survival:
            return jaxite.GroupAdaptiveCox(ties=ties, **settings)
        if family in ("logistic", "multinomial") or (family == "auto" and _holds_classes(outcome)):
            return jaxite.GroupAdaptiveClassifier(**settings)
        return jaxite.GroupAdaptiveRegressor(family=family.replace("auto", "gaussian"), **settings)


def _survival(table: Any, time: str, status: str, code: str, strata: list[str]) -> Any:
    y = columns_of(table, [time, status])
    if code:
        y = y[time].to_frame("time").join(_events(y[status], code))
    if not strata:
        return y
    cells = columns_of(table, strata).apply(_as_category)
    joined = cells.astype(str).fillna("").agg(", ".join, axis=1).where(cells.notna().all(axis=1))
    return y.assign(stratum=joined)


def _fields(model: Any) -> dict[str, Any]:
    by_term = zip(model.terms_, model.coef_.T, strict=True)
    return {
        "coef": {name: coef for name, coef in by_term if coef.any()},
        "intercept": model.intercept_,
        "classes": getattr(model, "classes_", None),
        "ridge_penalties": dict(zip(model.groups_, model.ridge_penalties_, strict=True)),
        "uses_codata": model.uses_codata_,
        "sources": model.sources_,
        "stack": model.stack_,
    }


def adaptive_net(
    source: Source,
    orientation: Orientation,
    outputs: Outputs,
    knowledge: CoDataFiles,
    settings: Model,
    outcome: str = for_data("The response; for survival, the time.", "COLUMN", default=...),
    event: Text = for_data(
        "For survival: 1 if the event was seen, 0 if censored; or with the event's code, as "
        "in CNSR=0.",
        "COLUMN",
    ),
    strata: Listed = for_data("For survival: each stratum has its own baseline hazard.", "A,B"),
    features: Listed = for_data("By default, every column of FILE with no other role.", "A,B"),
    ignore: Listed = for_data("Columns that are not features, or not samples.", "A,B"),
    unpenalized: Listed = for_data("Columns that get no penalty, such as age or sex.", "A,B"),
    categorical: Listed = for_data("More of those, whose numbers are codes of categories.", "A,B"),
    samples: Path | None = SAMPLES,
    subject: Text = SAMPLE_ID,
    missing: Listed = MISSING,
    validate: int = for_checks("Score held-out samples, in this many refits.", "SPLITS", 0),
    bootstrap: int = for_checks("Count how often each feature is selected.", "REPLICATES", 0),
) -> Result:
    """Find which of many features predict, given outside knowledge about them.

    Example:

    jaxite adaptive-net counts.tsv --features-in-rows --normalize log-cpm \\
      --samples sheet.csv --outcome response --gmt pathways.gmt --report genes.html
    """
    outputs.check(source.file, samples, knowledge.codata_file, knowledge.gmt)
    knowledge.check()
    if event and settings.family != "auto":
        raise InputError("--event makes this a Cox model. Leave out --family.")
    if not event and (strata or settings.ties != "breslow"):
        raise InputError("--strata and --ties are for survival, which needs --event.")
    status, _, code = (event or "").partition("=")
    responses, coded = [outcome, *filter(None, [status])], names(categorical)
    free = list(dict.fromkeys(names(unpenalized) + coded))
    listed, skipped = names(features), [*filter(None, [subject]), *names(ignore), *names(strata)]
    numeric = [*([outcome] if is_word(code) else responses), *free]
    roles: dict[str, Any] = dict(
        text=skipped + coded + [status] * is_word(code),
        numeric=[name for name in numeric if name not in coded],
        missing=marks_by_column(missing),
    )
    table = orientation.read(source, subject, names(ignore), listed, **roles)
    chosen = _features(table, listed, {*skipped, *([] if listed else [*responses, ROW_NAMES])})
    table = with_samples(table, source, samples, subject, columns=responses, **roles)
    columns_of(table, [] if orientation.is_turned else skipped)
    if leaked := {*responses} & {*chosen, *free}:
        raise InputError(f"{examples(leaked)} is the response, so it cannot also be a feature.")
    X = columns_of(table, list(dict.fromkeys(chosen + free)))
    X = X.assign(**{name: _as_category(X[name]) for name in coded})
    y = columns_of(table, [outcome])[outcome]
    codata = knowledge.read(source, chosen, roles["missing"])
    model = settings.estimator(y, bool(event), unpenalized=free, **codata)
    data = X, _survival(table, outcome, status, code, names(strata)) if event else y
    with working(FITTING):
        model.fit(*data)

    results, fields = {}, _fields(model)
    if validate:
        results["validation"] = found = jaxite.validate(model, data, validate, settings.seed)
        fields["validation"] = found.scores
    if bootstrap:
        results["bootstrap"] = found = jaxite.bootstrap(model, data, bootstrap, settings.seed)
        fields["selection_frequency"] = found.selection_frequency.loc[lambda each: each > 0]
    summaries = [str(each.summary()) for each in (model, *results.values())]
    return Result.of(summaries, outputs.write(model, data, **results), fields)
