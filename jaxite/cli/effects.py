"""`jaxite ite` and `jaxite ate`."""

from typing import Any, Literal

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
    for_checks,
    for_model,
    for_output,
)
from jaxite.cli.study import StudyOptions, about
from jaxite.cli.subgroups import HETEROGENEITY, Factors, check_rule, heterogeneity_fields
from jaxite.cli.values import names, number_or_text
from jaxite.errors import InputError

FOLDS = for_model("The number of folds.", default=5)


def ite(
    source: Source,
    roles: StudyOptions,
    outputs: Outputs,
    factors: Factors,
    method: str = for_model(
        "joint, two-step, two-step-refit, alrd, two-stage, unaugmented, full, fused, a-learning "
        "or owl.",
        "NAME",
        default="joint",
    ),
    effect: Literal["auto", "linear", "spline", "time-varying", "index"] = for_model(
        "The form of the effect; auto learns it.", default="auto"
    ),
    covariance: str = for_model(
        "auto, independence, exchangeable, ar1, nested or unstructured.", "NAME", default="auto"
    ),
    penalty: str = for_model(
        "auto, or a number for a lasso on the modifiers.", "STRENGTH", default="auto"
    ),
    loss: Literal["auto", "squared", "logistic", "poisson"] = for_model(
        "logistic models the log odds of a 0/1 outcome. poisson models the log rate or hazard, as "
        "auto does for a count or a censored time.",
        default="auto",
    ),
    dropout: Dropout = DROPOUT,
    folds: int = FOLDS,
    seed: int = SEED,
    heterogeneity: bool = HETEROGENEITY,
    validate: int = VALIDATE,
    intervals: Listed = for_checks("Give intervals for these modifiers, or for all.", "A,B|all"),
    bootstrap: int = for_checks(
        "See how stable the fit is, in this many resamples.", "REPLICATES", default=0
    ),
) -> Result:
    """Estimate who benefits from a treatment.

    Example:

    jaxite ite trial.csv --outcome pain --treatment arm --treated drug \\
      --covariates age,sex --subject id --time week --propensity 0.5 \\
      --better lower --report trial.html
    """
    outputs.check(source.file)
    study = roles.read(source, factors.check(source, outputs))
    if validate:
        study.schema.direction("validate a rule")
    strength = number_or_text(penalty)
    with working(FITTING):
        model = jaxite.ITE(
            method, effect, covariance, strength, loss=loss, dropout=dropout, folds=folds, seed=seed
        ).fit(study)
    fields = about(study) | {
        "coef": model.coef_,
        "coef_scale": f"log {model.effect_.ratio}" if model.effect_.ratio else "outcome",
        "shapes": model.shapes_.to_dict("records"),
        "index": model.index_,
        "mean_effect": model.mean_effect_,
        "by_visit": model.by_visit_,
        "penalty": model.penalty_,
    }
    tested, checks = check_rule(model, study, heterogeneity, validate, seed)
    results = {"validation": tested[-1] if validate else None}
    shown = [in_flags(str(model.summary()), {"dropout"}), *map(str, tested)]
    fields |= checks
    if intervals is not None:
        chosen = None if intervals == ["all"] else names(intervals)
        results["intervals"] = found = jaxite.intervals(model, study, chosen, seed=seed)
        fields["intervals"] = found.coef
        shown.append(str(found))
    if factors.wanted:
        tables, more = factors.run(jaxite.ATE(dropout=dropout, seed=seed).fit(study))
        shown, fields = shown + tables, fields | more
    if bootstrap:
        resampled = jaxite.bootstrap(model, study, bootstrap, seed)
        fields["selection_frequency"] = resampled.selection_frequency
        shown.append(str(resampled))
    return Result.of(shown, outputs.write(model, study, **results, **factors.for_report), fields)


def ate(
    source: Source,
    roles: StudyOptions,
    outputs: Outputs,
    factors: Factors,
    coupling: str = for_model(
        "How the arms' models share: auto, homogeneous, interaction, control-prior or separate.",
        "NAME",
        default="auto",
    ),
    population: Literal["all", "treated", "overlap"] = for_model(
        "Whom the effect is for.", default="all"
    ),
    weighting: Literal["subjects", "clusters"] = for_model(
        "Which count equally.", default="subjects"
    ),
    dropout: Dropout = DROPOUT,
    folds: int = FOLDS,
    repeats: str = for_model(
        "How many times to deal the folds; auto until the seed hardly matters.",
        "COUNT",
        default="auto",
    ),
    seed: int = SEED,
    heterogeneity: bool = HETEROGENEITY,
    scale: Literal["difference", "ratio", "odds-ratio"] = for_output(
        "How to compare the arms' means.", default="difference"
    ),
    shifts: Listed = for_checks(
        "Give the effect with these added to the outcomes of those who left each arm.", "-2,0,2"
    ),
    confounding: Listed = for_checks(
        "Bound the effect if hidden confounders explain these shares of the outcome and the arm.",
        "0.03,0.03",
    ),
) -> Result:
    """Estimate the average effect of a treatment.

    Example:

    jaxite ate cohort.csv --outcome gain --treatment quit \\
      --covariates age,sex,education --categorical education --report cohort.html
    """
    outputs.check(source.file)
    study = roles.read(source, factors.check(source, outputs))
    strengths = [number_or_text(each) for each in names(confounding)]
    if len(strengths) not in (0, 2) or not all(
        isinstance(each, float) and 0 <= each < 0.999 for each in strengths
    ):
        raise InputError("--confounding takes two shares below one, such as 0.03,0.03.")
    with working(FITTING):
        model = jaxite.ATE(
            coupling,
            population=population,
            folds=folds,
            repeats=int(repeats) if repeats.isdecimal() else repeats,
            weighting=weighting,
            dropout=dropout,
            seed=seed,
        ).fit(study)
    summary, overall = model.summary(), model.overall(scale=scale)
    by_factor, of_factors = factors.run(model, scale)
    tested = model.heterogeneity() if heterogeneity else None
    by_visit = None if model.visits_ is None else model.by_visit(scale=scale)
    tips = shifts or "If dropout is not at random" in summary.sections
    tipping = model.tipping_point(names(shifts) or None) if tips else None
    bounds = model.sensitivity(*strengths)

    on_scale = (
        "" if scale == "difference" else f", as {'an odds' if 'odds' in scale else 'a'} ratio"
    )
    tables: dict[str, Any] = {}
    if on_scale:
        summary.sections.pop("As a ratio", None)
        tables = {f"The effect{on_scale}": overall, f"By visit{on_scale}": by_visit}
    tables["With shifts for those who left"] = tipping.grid if tipping and shifts else None
    tables["Bounds under hidden confounding"] = bounds if strengths else None
    summary.sections.update({name: [each] for name, each in tables.items() if each is not None})

    def by_contrast(column: str) -> Any:
        return study.schema.arms.by_contrast(overall[column].to_numpy())

    fields = about(study) | {
        "scale": scale,
        "estimate": by_contrast("estimate"),
        "stderr": by_contrast("stderr"),
        "conf_int": (by_contrast("low"), by_contrast("high")),
        "p_value": by_contrast("p_value"),
        "arm_means": model.arm_means(),
        "number_needed_to_treat": model.number_needed_to_treat() if study.schema.is_risk else None,
        "on_treated": model.on_treated(scale=scale),
        "by_visit": by_visit,
        "tipping_point": tipping
        and {"points": tipping.points, "grid": tables["With shifts for those who left"]},
        "sensitivity": bounds,
        "overlap": model.overlap_,
        "balance": model.balance_,
    }
    shown = [in_flags(str(summary), {"dropout"}), *by_factor, *[str(tested)] * heterogeneity]
    fields |= of_factors | (heterogeneity_fields(tested) if heterogeneity else {})
    return Result.of(shown, outputs.write(model, study, **factors.for_report), fields)
