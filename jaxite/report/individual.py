"""The report on an `ITE` or a `SubgroupTree`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import jaxite
from jaxite import plots
from jaxite.errors import rounded_interval
from jaxite.plots.effects import SMALLEST_GROUP
from jaxite.report import subgroups as sections
from jaxite.report.average import effects_over_time, sensitivity
from jaxite.report.headline import average_effects
from jaxite.report.page import Page, Passage, picture, table
from jaxite.report.study import ASSUMPTION, arm_names, data_used, diagnostics, in_words, opening

MOST_CURVES = 4
METHOD = (
    "The effect of treatment is modelled as a function of the covariates, allowing for the "
    "likeness of outcomes from one subject or cluster. A penalty keeps the model simple. The "
    "average effect is estimated apart, with no shrinking, by cross-fitted weighting (AIPW)."
)
SOUNDNESS = {
    "joint": "The outcome that a subject would have had anyway is modelled together with the "
    "effect, allowing for each subject's chance of the arm that they had. The estimate is "
    "sound if either that model or those chances are right.",
    "full": "The outcome and the effect are modelled together, both as linear. The estimate is "
    "sound only if that model is right.",
    "alrd": "The estimate is sound if the chances of each arm are right, or if the outcome is "
    "linear in each arm.",
    "two-stage": "Each subject's own slope is predicted by a linear mixed model. That shrinks "
    "the differences between subjects, and misses any that do not grow with time.",
}
TREE_METHOD = (
    "Each subject gets a score for the effect, from models of the outcome and of the arm that were "
    "fitted to the others. The subgroups are those whose scores differ most clearly. The estimates "
    "are sound if either model is right."
)
BY_PROPENSITY = "The estimate is sound only if the chances of each arm are right."
OWN_METHOD = (
    "The individual effects come from a method that the analyst supplied. The average effect is "
    "estimated apart, by cross-fitted weighting (AIPW)."
)


def _attempt(check: Callable[[], Any]) -> tuple[Any, str]:
    """A study may be too small for a check, which the page then says."""
    try:
        return check(), ""
    except jaxite.InputError as error:
        return None, str(error)


def _recommended(ite: Any, study: Any) -> str:
    if study.schema.higher_is_better is None:
        return "Which way the outcome improves was not stated, so no arm is recommended."
    counts = pd.Series(ite.recommend(study)).value_counts()
    shares = ", ".join(f"{in_words(study, arm)} for {count:,}" for arm, count in counts.items())
    return f"Of the {counts.sum():,} subjects, the fitted rule recommends {shares}."


def _gain(checked: Any) -> str:
    """An effect can differ between subjects although one arm is the best for them all."""
    if (checked.value.low.iloc[1:] > 0).all():
        return " On held-out subjects, that does better than any one arm for all."
    return " On held-out subjects, that does not clearly do better than the best arm for all."


def _curves(ite: Any, study: Any, used: pd.Index) -> list[Passage]:
    names = [each.name for each in study.schema.covariates]
    shapes = [(name, None) for name in names if f"{name}[spline 1]" in used]
    shapes += zip(ite.shapes_.covariate, ite.shapes_.by, strict=True)
    band = "" if ite.effect_.uncertainty is None else ", and its 95% interval"
    caption = f"The fitted effect{band}, with the other covariates at their means."
    return [
        picture(caption, partial(plots.curve, by=by), ite, study, name)
        for name, by in shapes[:MOST_CURVES]
    ]


def _fitted_effects(ite: Any, study: Any) -> list[Passage]:
    """These are in-sample, and so show differences between subjects even where there are none."""
    sign = {None: "", True: " Above zero means benefit.", False: " Below zero means benefit."}
    caption = "The spread of the predicted effects." + sign[study.schema.higher_is_better]
    passages: list[Passage] = [picture(caption, plots.effects, ite, study)]
    if ite.coef_ is not None:
        coef = pd.DataFrame(ite.coef_)
        coef = coef[coef.any(axis=1)]
        scale = f"as log {ite.effect_.ratio} ratios" if ite.effect_.ratio else study.schema.scale
        caption = f"The terms that the model uses, {scale}. They are shrunk, and no test."
        passages.append(table(caption, coef))
        passages += [*ite.summary().sections["Its shape"], *_curves(ite, study, coef.index)]
    if study.schema.horizon is not None:
        return passages
    caption = (
        "Observed means, unadjusted. The subgroups come from these same subjects, so they look "
        "more different here than they would in new ones."
    )
    return [*passages, picture(caption, plots.trajectories, ite, study)]


def _jointly(found: Any) -> list[Passage]:
    if found is None or not found.covariate_terms:
        return []
    caption = (
        "How the effect changes with each covariate, the others being equal. A category is "
        "compared with its reference level. Each interval is on its own, so with many covariates "
        "one may miss zero by chance."
    )
    rows = found.coef[found.coef.index.get_level_values("term").isin(found.covariate_terms)]
    return [picture(caption, plots.modifiers, replace(found, coef=rows))]


def _held_out(checked: Any, study: Any, differs: bool) -> list[Passage]:
    level, names = f"{checked.level:.0%} intervals", arm_names(study)
    method = (
        f"The model was refitted on {len(checked.evf)} random parts of the study, and judged each "
        f"time on the rest; {checked.n_failed or 'none'} failed."
    )
    rules = ["The fitted rule", *(f"Everyone has {name}" for name in names.values())]
    value = checked.value.set_axis(rules).astype(object)
    value.iloc[0, 1:] = ""
    policies = table(
        f"The mean outcome under each policy, and the rule's gain over it, with {level}.",
        value.rename(columns={"value": "mean outcome", "gain": "the rule's gain"}),
    )
    if not differs:  # Subgroups of noise would only mislead.
        return [method, policies]
    passages: list[Passage] = [f"{method} A dash marks too few subjects."]
    if checked.thirds.estimate.notna().all():  # Otherwise the predictions hardly differ.
        caption = f"The effect in held-out subjects by third of predicted benefit, with {level}."
        passages.append(picture(caption, plots.estimates, checked.thirds))
        caption = (
            "The gain per subject from treating only those predicted to benefit most, with "
            f"{level}. The area above treating at random (Qini) is "
            f"{rounded_interval(*checked.rate.loc['Qini'])}."
        )
        passages.append(picture(caption, plots.qini, checked))
    caption = f"The effect among those recommended each arm, with {level}."
    passages += [policies, table(caption, checked.groups.rename(names))]
    sizes = checked.table["subjects"].sum(axis=1)
    too_few = sizes.between(1, SMALLEST_GROUP - 1).any()  # Their means would all but be their rows.
    if len(checked.profile) and not too_few and np.count_nonzero(sizes) > 1:
        profile = checked.profile.rename(columns=names)
        passages.append(table("Covariate means, by recommended arm.", profile))
    return passages


def _refuse_foreign(model: Any, study: Any, **results: Any) -> None:
    for name, given in results.items():
        source = getattr(given, "source", None)
        if given is not None and not (source and source.matches(model, study)):
            raise jaxite.InputError(
                f"{name}= must come from this model's settings and this study, but does not. Leave "
                "it out, and the report works it out."
            )


def _tree(model: Any, study: Any, shared: dict[str, Any]) -> list[Passage]:
    if isinstance(model, jaxite.SubgroupTree):
        return sections.rules(model)
    tree, obstacle = _attempt(lambda: jaxite.SubgroupTree(**shared).fit(study))
    return sections.rules(tree) if tree else [f"No tree of subgroups could be grown. {obstacle}"]


def _method(model: Any) -> list[Passage]:
    if isinstance(model, jaxite.SubgroupTree):
        lines: Any = model.summary().sections["Subgroups"][2:]
        return [TREE_METHOD, ASSUMPTION, ". ".join(lines)]
    named = isinstance(model.method, str)
    method = f"{METHOD} {SOUNDNESS.get(model.method, BY_PROPENSITY)}" if named else OWN_METHOD
    settings = model.summary().sections["Individual treatment effects"][2:]
    return [method, ASSUMPTION, ". ".join(settings)]


def individual_page(
    model: Any,
    study: Any,
    validation: Any = None,
    intervals: Any = None,
    subgroups: Any = (),
    cuts: Any = None,
    post_treatment: Any = None,
) -> Page:
    """Only where the test finds that the effect differs is a rule shown, or judged on splits."""
    _refuse_foreign(model, study, validation=validation, intervals=intervals)
    is_ite, checked = isinstance(model, jaxite.ITE), validation
    names = ["propensity_model", "dropout", "seed", *["outcome_model"] * (not is_ite)]
    shared = {name: getattr(model, name) for name in names}
    average, unaveraged = _attempt(lambda: jaxite.ATE(**shared).fit(study))
    found, untested = None, "The study has no covariates."
    if checked is not None:
        found = checked.heterogeneity
    elif study.schema.covariates:
        found, untested = _attempt(lambda: jaxite.heterogeneity(model, study, seed=model.seed))
    differs, verdict = sections.differs(found), sections.verdict(found, untested)
    if differs and checked is None and study.schema.higher_is_better is not None:
        checked = _attempt(lambda: jaxite.validate(model, study, seed=model.seed))[0]

    brief = [opening(study, average or model)]
    if is_ite and model.status_:
        brief.append(f"This fit is NOT to be trusted: {model.status_.explanation}.")
    if average:
        brief += average_effects(average, study)
    else:
        brief.append(f"The average effect could not be estimated. {unaveraged}")
    brief.append(verdict)
    if differs:
        brief.append(_recommended(model, study) + ("" if checked is None else _gain(checked)))
    fitted = _fitted_effects(model, study) if differs and is_ite else []
    held_out = [] if checked is None else _held_out(checked, study, differs)
    by_factor = sections.by_factor(average, subgroups, cuts, post_treatment) if average else []
    return Page(
        "Who benefits from treatment?",
        brief,
        {
            "The average effect": effects_over_time(average, study) if average else [],
            "Who benefits": sections.modifiers(found) + _jointly(intervals) + fitted,
            "Subgroups found in the data": _tree(model, study, shared) if differs else [],
            "Subgroups named in advance": by_factor,
            "How sure we are": [verdict, *held_out],
            "If the assumptions are wrong": sensitivity(average, study) if average else [],
            "The data used and left out": data_used(model, study),
            "The method": _method(model),
            "Diagnostics": diagnostics(average or model, study) if average or is_ite else [],
        },
    )
