"""`jaxite adaptive-net`."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import jaxite
from jaxite.cli.command import FITTING, Result, working
from jaxite.cli.options import SEED, Listed, Outputs, Source, Text, for_codata, for_data, for_model
from jaxite.cli.samples import MISSING, ROW_NAMES, SAMPLE_ID, SAMPLES, with_samples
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
    """A few labels are classes even if not two, so that the refusal names them."""
    return column.nunique() == 2 or (column.nunique() < 5 and column.dtype.kind == "O")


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


def _codata(
    source: Source, listed: dict[str, list[str]], features: list[str], missing: Any
) -> dict[str, Any]:
    """The column that names the features becomes the index, so that they are matched by name."""
    table = source.read([name for each in listed.values() for name in each], missing=missing)
    for _, column in table.items():
        if (keys := column.astype(str)).isin(features).mean() > 0.5:
            keyed = table.set_axis(keys)
            return {argument: columns_of(keyed, each) for argument, each in listed.items() if each}
    raise InputError(
        f"No column of {str(source.file)!r} holds the features' names, such as "
        f"{examples(features, 3)}."
    )


def adaptive_net(
    source: Source,
    outputs: Outputs,
    outcome: str = for_data("The response; for survival, the time.", "COLUMN", default=...),
    event: Text = for_data(
        "For survival: 1 if the event was seen, 0 if censored; or with the event's code, as "
        "in CNSR=0.",
        "COLUMN",
    ),
    features: Listed = for_data("By default, every column of FILE with no other role.", "A,B"),
    ignore: Listed = for_data("Columns that are not features.", "A,B"),
    unpenalized: Listed = for_data("Columns that get no penalty, such as age.", "A,B"),
    samples: Path | None = SAMPLES,
    subject: Text = SAMPLE_ID,
    missing: Listed = MISSING,
    codata_file: Path | None = for_codata(
        "A row for each feature, with a column of their names.", "FILE"
    ),
    groups: Listed = for_codata("Its columns that group the features.", "A,B"),
    codata: Listed = for_codata("Its columns of numbers, such as p-values.", "A,B"),
    family: Literal["auto", "gaussian", "logistic", "poisson"] = for_model(
        "auto is logistic for two values, and otherwise Gaussian.", default="auto"
    ),
    l1_ratio: float = for_model("One is the lasso, and zero the ridge.", default=0.5),
    n_selected: int | None = for_model("Select this many features."),
    seed: int = SEED,
) -> Result:
    """Find which of many features predict, given outside knowledge about them.

    Example:

    jaxite adaptive-net genes.csv --outcome response --subject id \\
      --codata-file pathways.csv --groups pathway --report genes.html
    """
    outputs.check(source.file, samples, codata_file)
    if bool(codata_file) != bool(groups or codata):
        raise InputError(
            "Give --codata-file together with --groups or --codata, which name its columns."
        )
    if event and family != "auto":
        raise InputError("--event makes this a Cox model. Leave out --family.")
    status, _, code = (event or "").partition("=")
    responses, free = [outcome, *filter(None, [status])], names(unpenalized)
    listed, skipped = names(features), [*filter(None, [subject]), *names(ignore)]
    roles: dict[str, Any] = dict(
        text=skipped + [status] * is_word(code),
        numeric=[outcome, *free] if is_word(code) else responses + free,
        missing=marks_by_column(missing),
    )
    table = source.read(listed, **roles)
    chosen = _features(table, listed, {*skipped, *([] if listed else [*responses, ROW_NAMES])})
    table = with_samples(table, source, samples, subject, columns=responses, **roles)
    columns_of(table, skipped)
    if leaked := {*responses} & {*chosen, *free}:
        raise InputError(f"{examples(leaked)} is the response, so it cannot also be a feature.")
    X, y = columns_of(table, list(dict.fromkeys(chosen + free))), columns_of(table, responses)

    settings: dict[str, Any] = dict(
        l1_ratio=l1_ratio, unpenalized=free, n_selected=n_selected, seed=seed
    )
    if codata_file is not None:
        columns = dict(groups=names(groups), codata=names(codata))
        codata_source = replace(source, file=codata_file, sheet=None)
        settings |= _codata(codata_source, columns, chosen, roles["missing"])
    if event:
        model = jaxite.GroupAdaptiveCox(**settings)
    elif family == "logistic" or (family == "auto" and _holds_classes(y[outcome])):
        model = jaxite.GroupAdaptiveClassifier(**settings)
    else:
        response_family = "gaussian" if family == "auto" else family
        model = jaxite.GroupAdaptiveRegressor(family=response_family, **settings)
    if code:
        y = y[outcome].to_frame("time").join(_events(y[status], code))
    elif not event:
        y = y[outcome]
    with working(FITTING):
        model.fit(X, y)
    fields = {
        "coef": {name: value for name, value in zip(X, model.coef_.tolist(), strict=True) if value},
        "intercept": model.intercept_,
        "classes": getattr(model, "classes_", None),
        "ridge_penalties": dict(zip(model.groups_, model.ridge_penalties_, strict=True)),
        "uses_codata": model.uses_codata_,
    }
    return Result.of([str(model.summary())], outputs.write(model, (X, y)), fields)
