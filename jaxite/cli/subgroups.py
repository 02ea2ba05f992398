"""`jaxite tree`, and the options on subgroups that the commands on treatment effects share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import typer

import jaxite
from jaxite.cli.command import FITTING, Result, in_flags, working
from jaxite.cli.options import (
    DROPOUT,
    SEED,
    VALIDATE,
    Dropout,
    Listed,
    Outputs,
    Source,
    Text,
    check_outputs,
    for_model,
    for_output,
    for_subgroups,
)
from jaxite.cli.study import StudyOptions, about
from jaxite.cli.values import names
from jaxite.errors import InputError

FIGURES = ".pdf", ".svg", ".png"
HETEROGENEITY = typer.Option(
    False,
    "--heterogeneity",
    help="Test whether the effect differs between subjects, and rank the modifiers.",
    rich_help_panel="Checks",
)


def _check_figure(
    path: Path | None, source: Source, outputs: Outputs, *others: Path | None
) -> None:
    if path is not None and path.suffix.lower() not in FIGURES:
        raise InputError(f"A figure's name must end in {', '.join(FIGURES)}, unlike {str(path)!r}.")
    check_outputs([outputs.report, outputs.save, path, *others], [source.file])


def _draw(path: Path, draw: Callable[[Any], Any], result: Any) -> str:
    import matplotlib

    matplotlib.use("agg")
    jaxite.write_figure(draw(result), path)
    return f"The figure is in {str(path)!r}."


@dataclass(frozen=True)
class Factors:
    by: Listed = for_subgroups(
        "Give the effect at each level of these columns, or of baseline_risk.", "A,B"
    )
    cuts: Listed = for_subgroups("Where to cut a number, if not at its quartiles.", "age=50,age=65")
    forest: Path | None = for_subgroups("Draw them as a forest plot here.", "FILE.pdf")
    post_treatment: Text = for_subgroups(
        "Relate the effect to the expected value of this column, which follows treatment.", "COLUMN"
    )

    @property
    def wanted(self) -> bool:
        return bool(self.by or self.post_treatment)

    @property
    def for_report(self) -> dict[str, Any]:
        cuts: dict[str, list[str]] = {}
        for name, _, value in (entry.rpartition("=") for entry in names(self.cuts)):
            cuts.setdefault(name.strip() or next(reversed(cuts), ""), []).append(value)
        return dict(subgroups=names(self.by), cuts=cuts, post_treatment=self.post_treatment)

    def check(self, source: Source, outputs: Outputs) -> list[str]:
        """Return the columns that they need."""
        if (self.forest or self.cuts) and not self.by:
            raise InputError("--forest and --cuts need the factors, as --by.")
        _check_figure(self.forest, source, outputs)
        return [*names(self.by), *filter(None, [self.post_treatment])]

    def run(self, ate: Any, scale: str = "difference") -> tuple[list[str], dict[str, Any]]:
        """Return what to show, and the fields for JSON."""
        shown: list[str] = []
        fields: dict[str, Any] = {"by_subgroup": {}}
        if self.by:
            found = ate.by_subgroup(names(self.by), scale=scale, cuts=self.for_report["cuts"])
            on_scale = {"ratio": ", as a ratio", "odds-ratio": ", as an odds ratio"}.get(scale, "")
            table = found.drop(columns=["stderr", "p_value", "df"])
            shown.append(str(replace(ate.summary(), sections={f"By subgroup{on_scale}": [table]})))
            fields["by_subgroup"] = found
            if self.forest is not None:
                shown.append(_draw(self.forest, jaxite.plots.forest, found))
        if self.post_treatment:
            arms, parts = ate.schema_.arms.labels[1:], ("explained", "slope", "quarters")
            each = {arm: ate.post_treatment(self.post_treatment, arm=arm) for arm in arms}
            shown += map(str, each.values())
            by_arm = {arm: {name: getattr(each[arm], name) for name in parts} for arm in arms}
            fields["post_treatment"] = by_arm if len(arms) > 1 else by_arm[arms[0]]
        return shown, fields


def heterogeneity_fields(found: Any) -> dict[str, Any]:
    return {"heterogeneity_p_value": found.p_value, "modifiers": found.modifiers}


def check_rule(
    model: Any, study: Any, heterogeneity: bool, splits: int, seed: int
) -> tuple[list[Any], dict[str, Any]]:
    """Return the results that were asked for, with any validation last; and their fields."""
    if splits:
        checked = jaxite.validate(model, study, splits, seed)
        parts = "value", "groups", "thirds", "curve", "rate", "n_failed"
        fields = {"validation": {name: getattr(checked, name) for name in parts}}
        results = [checked.heterogeneity] * heterogeneity + [checked]
        return results, heterogeneity_fields(checked.heterogeneity) | fields
    if not heterogeneity:
        return [], {}
    found = jaxite.heterogeneity(model, study, seed=seed)
    return [found], heterogeneity_fields(found)


def tree(
    source: Source,
    roles: StudyOptions,
    outputs: Outputs,
    factors: Factors,
    max_depth: int = for_model("The most conditions in a rule.", default=3),
    min_subjects: int = for_model("The fewest in a subgroup.", default=30),
    alpha: float = for_model("The chance of a split from noise; 1 prunes nothing.", default=0.05),
    choosing_share: float = for_model(
        "The share of the study that chooses the rules.", default=0.7
    ),
    dropout: Dropout = DROPOUT,
    seed: int = SEED,
    heterogeneity: bool = HETEROGENEITY,
    validate: int = VALIDATE,
    figure: Path | None = for_output("Draw the tree here.", "FILE.pdf"),
) -> Result:
    """Find subgroups with different effects, as a few rules.

    Example:

    jaxite tree trial.csv --outcome pain --treatment arm --treated drug \\
      --covariates age,sex --subject id --time week --propensity 0.5 \\
      --better lower --figure tree.pdf
    """
    outputs.check(source.file)
    _check_figure(figure, source, outputs, factors.forest)
    study = roles.read(source, factors.check(source, outputs))
    if validate:
        study.schema.direction("validate a rule")
    with working(FITTING):
        model = jaxite.SubgroupTree(
            max_depth,
            min_subjects=min_subjects,
            alpha=alpha,
            choosing_share=choosing_share,
            dropout=dropout,
            seed=seed,
        ).fit(study)
        tested, fields = check_rule(model, study, heterogeneity, validate, seed)
    shown = [in_flags(str(model.summary()), {"dropout"}), *map(str, tested)]
    fields = about(study) | {"leaves": model.leaves_, "splits": model.splits_} | fields
    if factors.wanted:
        tables, more = factors.run(jaxite.ATE(dropout=dropout, seed=seed).fit(study))
        shown, fields = shown + tables, fields | more
    if figure is not None:
        shown.append(_draw(figure, jaxite.plots.tree, model))
    results = dict(validation=tested[-1] if validate else None, **factors.for_report)
    return Result.of(shown, outputs.write(model, study, **results), fields)
