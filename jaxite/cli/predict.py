"""`jaxite predict`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

import jaxite
from jaxite.cli.adaptive_net import join_samples
from jaxite.cli.command import Result
from jaxite.cli.options import Source, check_outputs, columns_of, names, option
from jaxite.errors import InputError


def _effects(model: Any, source: Source, kept: list[str]) -> tuple[Any, dict[str, Any]]:
    schema, clock = model.schema_, model.schema_.clock
    numeric = [each.name for each in schema.covariates if each.levels is None]
    numeric += [schema.baseline_outcome, *([] if clock is None else [clock.column, clock.origin])]
    text = [*schema.subject, *kept, *(each.name for each in schema.covariates if each.levels)]
    numeric = [name for name in numeric if name is not None]
    if not all(isinstance(name, str) for name in numeric + text):
        raise InputError("This model's columns have no names. Use it from Python.")
    table = source.read(numeric + text, text={*text} - {*numeric}, numeric=numeric)
    effects, arms = model.decision_function(table).reshape(len(table), -1), schema.arms.labels[1:]
    word = "score" if model.method == "owl" else "effect"
    titles = [word] if len(arms) == 1 else [f"{word}[{arm}]" for arm in arms]
    columns = {
        name: table[name]
        for name in [*schema.subject, *([] if clock is None else [clock.column])]
        if name in table
    }
    columns |= dict(zip(titles, effects.T, strict=True))
    if schema.higher_is_better is not None:
        columns["recommended"] = model.recommend(table)
    return table, columns


def _responses(model: Any, table: Any) -> dict[str, Any]:
    if hasattr(model, "classes_"):
        chance = model.predict_proba(table)[:, 1]
        return {"predicted": model.predict(table), f"chance[{model.classes_[1]}]": chance}
    if hasattr(model, "best_index"):
        return {"predicted": model.predict(table)[:, model.best_index]}
    return {"log_hazard" if hasattr(model, "event_times_") else "predicted": model.predict(table)}


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model written by --save.")],
    source: Source,
    samples: Annotated[
        Path | None, option("File", "For adaptive-net, a second file with more columns.", "FILE")
    ] = None,
    subject: Annotated[
        str | None, option("File", "The id that matches those two files.", "COLUMN")
    ] = None,
    keep: Annotated[str | None, option("Output", "Columns to copy to the output.", "A,B")] = None,
    output: Annotated[
        Path | None, option("Output", "Write the CSV here, not to the terminal.", "FILE.csv")
    ] = None,
) -> Result:
    """Apply a saved model to each row of a file.

    Example:

    jaxite predict trial.jaxite patients.csv --output effects.csv
    """
    check_outputs([output], [model, source.file, samples])
    if output is not None and output.suffix.lower() != ".csv":
        raise InputError("--output writes CSV, so its name must end in .csv.")
    fitted, kept = jaxite.load(model), list(dict.fromkeys(names(subject) + names(keep)))
    features = getattr(
        fitted, "feature_names_in_", fitted.features if hasattr(fitted, "best_index") else None
    )
    if hasattr(fitted, "effect_"):
        table, columns = _effects(fitted, source, kept)
    elif features is not None:
        roles: dict[str, Any] = dict(columns=[*features, *kept], text={*kept} - {*features})
        table = source.read(**roles)
        if samples is not None:
            table = join_samples(
                table, replace(source, file=samples, sheet=None).read(**roles), subject
            )
        columns = _responses(fitted, table)
    else:
        raise InputError(
            f"This {type(fitted).__name__} cannot predict from a file. That needs a model of "
            "individual effects, or a tuned elastic net whose features have names."
        )
    result = columns_of(table, kept).assign(**columns)
    result.insert(0, "row", table.index, allow_duplicates=True)
    text = jaxite.write_table(result, output).rstrip("\n")
    rows = result.astype(object).where(result.notna(), None)
    fields = {
        "predictions": [dict(zip(rows, row, strict=True)) for row in rows.to_numpy().tolist()]
    }
    return Result(
        text if output is None else f"{len(result):,} predictions are in {str(output)!r}.", fields
    )
