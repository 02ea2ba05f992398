"""`jaxite ite` and `jaxite ate`."""

from typing import Annotated, Any, Literal

import jaxite
from jaxite.cli.command import Result, in_flags, paragraphs, working
from jaxite.cli.options import Listed, Outputs, Seed, Source, names, number_or_text, option
from jaxite.cli.study import StudyOptions
from jaxite.errors import InputError, examples

FITTING = "Fitting; the first run on data of this size also compiles"
Folds = Annotated[int, option("Model", "The number of folds.")]
Dropout = Annotated[
    Literal["auto", "weight", "ignore"],
    option("Model", "auto allows for dropout that follows earlier outcomes; ignore does not."),
]


def _about(study: Any) -> dict[str, Any]:
    control, *treated = study.schema.arms.labels
    return {"control": control, "treated": treated, "counts": study.facts.counts}


def ite(
    source: Source,
    roles: StudyOptions,
    outputs: Outputs,
    method: Annotated[
        str,
        option("Model", "joint, two-step, unaugmented, full, fused, a-learning or owl.", "NAME"),
    ] = "joint",
    effect: Annotated[
        Literal["linear", "spline", "time-varying"], option("Model", "The form of the effect.")
    ] = "linear",
    covariance: Annotated[
        str,
        option("Model", "auto, independence, exchangeable, ar1, nested or unstructured.", "NAME"),
    ] = "auto",
    penalty: Annotated[
        str, option("Model", "The modifiers' lasso: auto, or a number.", "STRENGTH")
    ] = "auto",
    loss: Annotated[
        Literal["squared", "logistic"],
        option("Model", "For a 0/1 outcome, logistic models the log odds."),
    ] = "squared",
    dropout: Dropout = "auto",
    folds: Folds = 5,
    seed: Seed = 0,
    validate: Annotated[
        int,
        option(
            "Checks", "Test for heterogeneity and judge the rule, on this many splits.", "SPLITS"
        ),
    ] = 0,
    intervals: Annotated[
        Listed, option("Checks", "Give intervals for these modifiers, or for all.", "A,B|all")
    ] = None,
    bootstrap: Annotated[
        int, option("Checks", "See how stable the fit is, in this many resamples.", "REPLICATES")
    ] = 0,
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
    with working(FITTING):
        settings: dict[str, Any] = dict(loss=loss, dropout=dropout, folds=folds, seed=seed)
        model = jaxite.ITE(method, effect, covariance, number_or_text(penalty), **settings).fit(
            study
        )
    fields = _about(study) | {
        "coef": model.coef_,
        "coef_scale": "log odds" if loss == "logistic" else "outcome",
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
    return Result("\n\n".join(shown + paragraphs(outputs.write(model, study, **results))), fields)


def ate(
    source: Source,
    roles: StudyOptions,
    outputs: Outputs,
    coupling: Annotated[
        str,
        option(
            "Model",
            "How the arms' models share: auto, homogeneous, interaction, control-prior or "
            "separate.",
            "NAME",
        ),
    ] = "auto",
    weighting: Annotated[
        Literal["subjects", "clusters"], option("Model", "Which count equally.")
    ] = "subjects",
    dropout: Dropout = "auto",
    folds: Folds = 5,
    repeats: Annotated[int, option("Model", "How many times to deal the folds.")] = 3,
    seed: Seed = 0,
    by: Annotated[
        Listed,
        option("Output", "Also give the effect at each value of these covariates.", "A,B"),
    ] = None,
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
    return Result(
        "\n\n".join([shown, *paragraphs(outputs.write(model, study, subgroups=names(by)))]), fields
    )
