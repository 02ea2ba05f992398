"""`jaxite predict`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import jaxite
from jaxite.cli.command import Result
from jaxite.cli.options import Listed, Source, Text, check_outputs, for_output
from jaxite.cli.samples import MISSING, SAMPLE_ID, SAMPLES, Orientation, with_samples
from jaxite.cli.values import columns_of, marks_by_column, names
from jaxite.errors import InputError, examples


def _columns_needed(model: Any) -> tuple[list[Any], list[Any]]:
    """Return those to read as numbers, and those to keep as typed."""
    if hasattr(model, "recommend"):
        schema, clock = model.schema_, model.schema_.clock
        is_label = {each.name: each.levels is not None for each in schema.covariates}
        if schema.baseline_outcome is not None:
            is_label[schema.baseline_outcome] = schema.covariates[-1].levels is not None
        if clock is not None:
            is_label[clock.column] = clock.wording is not None
            is_label |= dict.fromkeys(filter(None, [clock.origin]), False)
        numeric = [name for name in is_label if not is_label[name]]
        return numeric, [*schema.subject, *filter(is_label.get, is_label)]
    features = model.features if hasattr(model, "best_index") else getattr(model, "columns_", None)
    if features is None:
        raise InputError(
            f"This {type(model).__name__} cannot predict from a file. That needs a model of "
            "individual effects, or a tuned elastic net whose features have names."
        )
    labels = [each.name for each in getattr(model, "categories_", [])]
    return [name for name in features if name not in labels], labels


def _marks(model: Any, listed: Listed, columns: list[str]) -> dict[str, list[Any]]:
    """Return the marks for a missing value that are given now, with the study's own."""
    marks: dict[str, list[Any]] = marks_by_column(listed, columns)
    if hasattr(model, "recommend"):
        schema = model.schema_
        for each in schema.covariates:
            marks[each.name] += each.marks
        if schema.baseline_outcome is not None:
            marks[schema.baseline_outcome] += schema.covariates[-1].marks
    return marks


def _effects(
    model: Any, table: Any, level: float | None, limits: dict[str, float]
) -> dict[str, Any]:
    schema, clock = model.schema_, model.schema_.clock
    effects, arms = model.decision_function(table).reshape(len(table), -1), schema.arms.labels[1:]
    word = "effect" if model.gives_size else "score"
    titles = [word] if len(arms) == 1 else [f"{word}[{arm}]" for arm in arms]
    ids = schema.subject if clock is None else (*schema.subject, clock.column)
    columns = {name: table[name] for name in ids if name in table}
    columns |= dict(zip(titles, effects.T, strict=True))
    if level is not None:
        interval = model.predict_interval(table, level)
        for end in "low", "high":
            ends = interval[end].to_numpy().reshape(effects.shape).T
            columns |= {
                end + title.removeprefix(word): each
                for title, each in zip(titles, ends, strict=True)
            }
    if hasattr(model, "leaves_"):
        columns["subgroup"] = (
            model.leaves_.rule.groupby("leaf").first().to_numpy()[model.apply(table)]
        )
    if limits or schema.higher_is_better is not None:
        columns["recommended"] = model.recommend(table, **limits)
    return columns


def _classes(classes: Any, chances: Any) -> dict[str, Any]:
    """Of two classes, the first's chance goes without saying."""
    shown = list(zip(classes, chances.T, strict=True))[len(classes) == 2 :]
    likeliest = [classes[place] for place in chances.argmax(axis=1)]
    return {"predicted": likeliest} | {f"chance[{name}]": own for name, own in shown}


def _responses(model: Any, table: Any) -> dict[str, Any]:
    if hasattr(model, "classes_"):
        return _classes(model.classes_, model.predict_proba(table))
    if hasattr(model, "best_index"):
        predicted = model.predict(table)[:, model.best_index]
        return (
            {"predicted": predicted} if predicted.ndim == 1 else _classes(model.classes, predicted)
        )
    return {"log_hazard" if hasattr(model, "event_times_") else "predicted": model.predict(table)}


def _records(table: Any) -> Iterator[dict[str, Any]]:
    """They are made only if --json asks for them."""
    for row in table.astype(object).where(table.notna(), None).to_numpy().tolist():
        yield dict(zip(table, row, strict=True))


def _refuse_other_content(path: Path, header: str) -> None:
    """Only earlier predictions, known by having the very same columns, may be replaced."""
    if path.is_file():
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            found = file.readline(len(header) + 1)
        if found not in ("", header):
            raise InputError(
                f"{str(path)!r} exists, and does not hold predictions with these columns. Choose a "
                "new name."
            )


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model written by --save.")],
    source: Source,
    orientation: Orientation,
    samples: Path | None = SAMPLES,
    subject: Text = SAMPLE_ID,
    missing: Listed = MISSING,
    keep: Listed = for_output("Columns to copy to the output.", "A,B"),
    interval: float | None = for_output(
        "Add each effect's interval, at a level such as 0.95.", "LEVEL"
    ),
    threshold: float | None = for_output("Recommend treatment only for a greater benefit.", "SIZE"),
    share: float | None = for_output("Recommend it for at most this share, such as 0.2.", "SHARE"),
    output: Path | None = for_output("Write the CSV here, not to the terminal.", "FILE.csv"),
) -> Result:
    """Apply a saved model to each row of a file.

    Example:

    jaxite predict trial.jaxite patients.csv --output effects.csv
    """
    check_outputs([output], [model, source.file, samples])
    if output is not None and output.suffix.lower() != ".csv":
        raise InputError("--output writes CSV, so its name must end in .csv.")
    fitted = jaxite.load(model)
    of_effects = hasattr(fitted, "recommend")
    given = dict(threshold=threshold, share=share)
    limits = {name: value for name, value in given.items() if value is not None}
    if (interval is not None or limits) and not of_effects:
        flag = next(iter(limits), "interval")
        raise InputError(f"--{flag} needs a model of individual effects.")
    kept = list(dict.fromkeys([*filter(None, [subject]), *names(keep)]))
    numeric, labels = _columns_needed(fitted)
    if not all(isinstance(name, str) for name in numeric + labels):
        raise InputError("This model's columns are not named by text. Use it from Python.")
    roles: dict[str, Any] = dict(
        columns=numeric + labels,
        text={*labels, *kept} - {*numeric},
        numeric=numeric,
        missing=_marks(fitted, missing, numeric + labels),
    )
    table = orientation.read(source, subject, [], **roles)
    table = with_samples(table, source, samples, subject, **roles)
    columns = _effects(fitted, table, interval, limits) if of_effects else _responses(fitted, table)
    if clash := {*kept} & {"row", *columns} - {*numeric, *labels}:
        raise InputError(f"--keep lists {examples(clash)}, which the output has too. Rename it.")
    result = columns_of(table, kept).assign(**columns)
    result.insert(0, "row", table.index, allow_duplicates=True)
    if output is not None:
        _refuse_other_content(output, jaxite.write_table(result.head(0)))
    text = jaxite.write_table(result, output).rstrip("\n")
    if output is not None:
        text = f"{len(result):,} predictions are in {str(output)!r}."
    return Result(text, {"predictions": _records(result)})
