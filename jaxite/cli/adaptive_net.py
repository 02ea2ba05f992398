"""`jaxite adaptive-net`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import jaxite
from jaxite.cli.command import Result, paragraphs, working
from jaxite.cli.effects import FITTING
from jaxite.cli.options import Outputs, Seed, Source, columns_of, names, option
from jaxite.errors import InputError, examples

Text = str | None


def join_samples(table: Any, samples: Any, subject: str | None) -> Any:
    """Put the columns of `samples` beside those of `table`, in its order."""
    if subject is None:
        if len(samples) != len(table):
            raise InputError(
                f"The files have {len(table)} and {len(samples)} rows. To match them by id, give "
                "--subject."
            )
        if shared := [
            name
            for name in samples
            if name in table and not (samples[name].to_numpy() == table[name].to_numpy()).all()
        ]:
            raise InputError(
                f"The files' rows differ in {examples(shared)}. To match them by id, give "
                "--subject."
            )
    else:
        ids, others = (
            columns_of(part, [subject])[subject].astype(str).str.strip()
            for part in (table, samples)
        )
        if len(odd := [*others[others.duplicated()], *ids[~ids.isin(others)]]):
            raise InputError(f"The samples file needs exactly one row for each of {examples(odd)}.")
        samples = samples.set_axis(others).loc[ids]
    return table.join(samples.loc[:, ~samples.columns.isin(table.columns)].set_axis(table.index))


def _codata(source: Source, listed: dict[str, list[str]], features: list[str]) -> dict[str, Any]:
    """A column that names the features goes along, so that they are matched by name."""
    table = source.read([name for each in listed.values() for name in each])
    keys = [
        name for name, column in table.items() if column.astype(str).isin(features).mean() > 0.5
    ]
    if not keys:
        raise InputError(
            f"No column of {str(source.file)!r} holds the features' names, such as "
            f"{examples(features, 3)}."
        )
    table = table.set_axis(table[keys[0]].astype(str))
    return {argument: columns_of(table, each) for argument, each in listed.items() if each}


def adaptive_net(
    source: Source,
    outputs: Outputs,
    outcome: Annotated[str, option("Data", "The response; for survival, the time.", "COLUMN")],
    event: Annotated[
        Text, option("Data", "For survival: 1 if the event was seen, 0 if censored.", "COLUMN")
    ] = None,
    features: Annotated[
        Text, option("Data", "By default, every column of FILE with no other role.", "A,B")
    ] = None,
    ignore: Annotated[Text, option("Data", "Columns that are not features.", "A,B")] = None,
    unpenalized: Annotated[
        Text, option("Data", "Columns that get no penalty, such as age.", "A,B")
    ] = None,
    samples: Annotated[
        Path | None,
        option(
            "Data", "A second file, with the outcome or other columns for the same samples.", "FILE"
        ),
    ] = None,
    subject: Annotated[
        Text,
        option(
            "Data",
            "The samples' id. It matches the two files; without it, their order does.",
            "COLUMN",
        ),
    ] = None,
    codata_file: Annotated[
        Path | None,
        option("Co-data", "A row for each feature, with a column of their names.", "FILE"),
    ] = None,
    groups: Annotated[
        Text, option("Co-data", "Its columns that group the features.", "A,B")
    ] = None,
    codata: Annotated[
        Text, option("Co-data", "Its columns of numbers, such as p-values.", "A,B")
    ] = None,
    family: Annotated[
        Literal["auto", "gaussian", "logistic", "poisson"],
        option("Model", "auto is logistic for two values, and otherwise Gaussian."),
    ] = "auto",
    l1_ratio: Annotated[float, option("Model", "One is the lasso, and zero the ridge.")] = 0.5,
    n_selected: Annotated[int | None, option("Model", "Select this many features.")] = None,
    seed: Seed = 0,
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
    responses, ids, free = (
        [outcome, *filter(None, [event])],
        [*filter(None, [subject])],
        names(unpenalized),
    )
    roles = dict(text=ids + names(ignore), numeric=responses if event else [])
    table = source.read(names(features) and names(features) + free + responses + ids, **roles)
    chosen = names(features) or [
        name for name in table if name not in {*responses, *ids, *names(ignore)}
    ]
    if samples is not None:
        table = join_samples(
            table,
            replace(source, file=samples, sheet=None).read(responses + free + ids, **roles),
            subject,
        )
    columns_of(table, ids + names(ignore))
    if leaked := {*responses} & {*chosen, *free}:
        raise InputError(f"{examples(leaked)} is the response, so it cannot also be a feature.")
    X, y = columns_of(table, list(dict.fromkeys(chosen + free))), columns_of(table, responses)

    settings: dict[str, Any] = dict(
        l1_ratio=l1_ratio, unpenalized=free, n_selected=n_selected, seed=seed
    )
    if codata_file is not None:
        listed = dict(groups=names(groups), codata=names(codata))
        settings |= _codata(replace(source, file=codata_file, sheet=None), listed, chosen)
    if event:
        model = jaxite.GroupAdaptiveCox(**settings)
    elif family == "logistic" or (
        family == "auto"
        and (
            y[outcome].nunique() == 2 or (y[outcome].nunique() < 5 and y[outcome].dtype.kind == "O")
        )
    ):
        model = jaxite.GroupAdaptiveClassifier(**settings)
    else:
        model = jaxite.GroupAdaptiveRegressor(
            family="gaussian" if family == "auto" else family, **settings
        )
    y = y.set_axis(["time", "event"], axis=1) if event else y[outcome]
    with working(FITTING):
        model.fit(X, y)
    fields = {
        "coef": {name: value for name, value in zip(X, model.coef_.tolist(), strict=True) if value},
        "intercept": model.intercept_,
        "classes": getattr(model, "classes_", None),
        "ridge_penalties": dict(zip(model.groups_, model.ridge_penalties_, strict=True)),
        "uses_codata": model.uses_codata_,
    }
    return Result(
        "\n\n".join([str(model.summary()), *paragraphs(outputs.write(model, (X, y)))]), fields
    )
