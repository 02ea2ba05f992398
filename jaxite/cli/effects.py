"""`jaxite ite` and `jaxite ate`."""

from typing import Any, Literal

import jaxite
from jaxite.cli.command import FITTING, Result, in_flags, working
from jaxite.cli.options import SEED, Listed, Outputs, Source, for_checks, for_model, for_output
from jaxite.cli.study import StudyOptions
from jaxite.cli.values import names, number_or_text
from jaxite.errors import InputError, examples

Dropout = Literal["auto", "weight", "ignore"]
DROPOUT = for_model(
    "auto allows for dropout that follows earlier outcomes; ignore does not.", default="auto"
)
FOLDS = for_model("The number of folds.", default=5)


def _about(study: Any) -> dict[str, Any]:
    control, *treated = study.schema.arms.labels
    return {"control": control, "treated": treated, "counts": study.facts.counts}


def ite(
    source: Source,
    roles: StudyOptions,
    outputs: Outputs,
    method: str = for_model(
        "joint, two-step, unaugmented, full, fused, a-learning or owl.", "NAME", default="joint"
    ),
    effect: Literal["auto", "linear", "spline", "time-varying"] = for_model(
        "The form of the effect; auto learns it.", default="auto"
    ),
    covariance: str = for_model(
        "auto, independence, exchangeable, ar1, nested or unstructured.", "NAME", default="auto"
    ),
    penalty: str = for_model(
        "auto, or a number for a lasso on the modifiers.", "STRENGTH", default="auto"
    ),
    loss: Literal["squared", "logistic"] = for_model(
        "For a 0/1 outcome, logistic models the log odds.", default="squared"
    ),
    dropout: Dropout = DROPOUT,
    folds: int = FOLDS,
    seed: int = SEED,
    validate: int = for_checks(
        "Test for heterogeneity and judge the rule, on this many splits.", "SPLITS", default=0
    ),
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
    study = roles.read(source)
    if validate:
        study.schema.direction("validate a rule")
    strength = number_or_text(penalty)
    with working(FITTING):
        model = jaxite.ITE(
            method, effect, covariance, strength, loss=loss, dropout=dropout, folds=folds, seed=seed
        ).fit(study)
    fields = _about(study) | {
        "coef": model.coef_,
        "coef_scale": "log odds" if loss == "logistic" else "outcome",
        "shapes": model.shapes_.to_dict("records"),
        "index": model.index_,
        "mean_effect": model.mean_effect_,
        "by_visit": model.by_visit_,
        "penalty": model.penalty_,
    }
    results: dict[str, Any] = {}
    if validate:
        results["validation"] = checked = jaxite.validate(model, study, validate, seed)
        fields["heterogeneity_p_value"] = checked.heterogeneity_p_value
        fields["validation"] = {
            name: getattr(checked, name) for name in ("value", "groups", "thirds", "n_failed")
        }
    if intervals is not None:
        chosen = None if intervals == ["all"] else names(intervals)
        results["intervals"] = found = jaxite.intervals(model, study, chosen, seed=seed)
        fields["intervals"] = found.coef
    shown = [in_flags(str(model.summary()), {"dropout"}), *map(str, results.values())]
    if bootstrap:
        resampled = jaxite.bootstrap(model, study, bootstrap, seed)
        fields["selection_frequency"] = resampled.selection_frequency
        shown.append(str(resampled))
    return Result.of(shown, outputs.write(model, study, **results), fields)


def ate(
    source: Source,
    roles: StudyOptions,
    outputs: Outputs,
    coupling: str = for_model(
        "How the arms' models share: auto, homogeneous, interaction, control-prior or separate.",
        "NAME",
        default="auto",
    ),
    weighting: Literal["subjects", "clusters"] = for_model(
        "Which count equally.", default="subjects"
    ),
    dropout: Dropout = DROPOUT,
    folds: int = FOLDS,
    repeats: int = for_model("How many times to deal the folds.", default=3),
    seed: int = SEED,
    by: Listed = for_output("Also give the effect at each value of these covariates.", "A,B"),
) -> Result:
    """Estimate the average effect of a treatment.

    Example:

    jaxite ate cohort.csv --outcome gain --treatment quit \\
      --covariates age,sex,education --categorical education --report cohort.html
    """
    outputs.check(source.file)
    study = roles.read(source)
    if unknown := set(names(by)) - set(names(roles.covariates)):
        raise InputError(f"--by lists {examples(unknown)}, which --covariates does not.")
    with working(FITTING):
        model = jaxite.ATE(
            coupling, folds=folds, repeats=repeats, weighting=weighting, dropout=dropout, seed=seed
        ).fit(study)
    subgroups = {name: model.by_subgroup(name) for name in names(by)}
    fields = _about(study) | {
        "estimate": model.estimate_,
        "stderr": model.stderr_,
        "conf_int": model.conf_int(),
        "p_value": model.p_value_,
        "on_treated": model.on_treated(),
        "by_visit": None if model.visits_ is None else model.by_visit(),
        "by_subgroup": subgroups,
        "overlap": model.overlap_,
        "balance": model.balance_,
    }
    summary = model.summary()
    summary.sections.update({f"By {name!r}": [table] for name, table in subgroups.items()})
    shown = in_flags(str(summary), {"dropout"})
    return Result.of([shown], outputs.write(model, study, subgroups=names(by)), fields)
