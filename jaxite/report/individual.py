"""The report on an `ITE`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import jaxite
from jaxite import plots
from jaxite.plots.effects import SMALLEST_GROUP
from jaxite.report.average import effects_over_time, sensitivity
from jaxite.report.headline import average_effects
from jaxite.report.page import Page, Passage, p_value, picture, table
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
}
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


def _verdict(p: float | None, obstacle: str) -> str:
    if p is None:
        return f"Whether the effect differs between subjects could not be tested. {obstacle}"
    if p < 0.05:
        return f"There is evidence that the effect differs between subjects ({p_value(p)})."
    return (
        f"There is no evidence that the effect differs between subjects ({p_value(p)}). Any "
        "differences below may be noise, and should not guide treatment."
    )


def _covariate_rows(found: Any) -> Any:
    return found.coef[found.coef.index.get_level_values("term").isin(found.covariate_terms)]


def _clearest(found: Any) -> list[str]:
    """Name the modifiers that stand after Bonferroni's correction."""
    modifiers = _covariate_rows(found)
    clear = modifiers[modifiers.p_value * len(modifiers) < 0.05].sort_values("p_value")
    names = clear.index.get_level_values("term").unique()[:5]
    return [f"It varies most clearly with {', '.join(names)}."] * bool(len(names))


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


def _modifiers(found: Any, obstacle: str) -> list[Passage]:
    if found is None:
        return [f"There are no intervals for the modifiers. {obstacle}"]
    if not found.covariate_terms:
        return []
    caption = (
        "How the effect changes with each covariate, the others being equal. A category is "
        "compared with its reference level. Each interval is on its own, so with many covariates "
        "one may miss zero by chance."
    )
    return [picture(caption, plots.modifiers, replace(found, coef=_covariate_rows(found)))]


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
    caption = f"The effect among those recommended each arm, with {level}."
    passages += [policies, table(caption, checked.groups.rename(names))]
    sizes = checked.table["subjects"].sum(axis=1)
    too_few = sizes.between(1, SMALLEST_GROUP - 1).any()  # Their means would all but be their rows.
    if len(checked.profile) and not too_few and np.count_nonzero(sizes) > 1:
        profile = checked.profile.rename(columns=names)
        passages.append(table("Covariate means, by recommended arm.", profile))
    return passages


def _heterogeneity(ite: Any, study: Any, checked: Any) -> tuple[Any, float | None, str]:
    """Return any validation, the test's p-value, and what stood in the way of one."""
    if not study.schema.covariates:
        return None, None, "The study has no covariates."
    if study.schema.higher_is_better is None:
        return None, *_attempt(lambda: jaxite.heterogeneity_test(ite, study, seed=ite.seed))
    checked, obstacle = _attempt(lambda: checked or jaxite.validate(ite, study, seed=ite.seed))
    return checked, checked and checked.heterogeneity_p_value, obstacle


def individual_page(ite: Any, study: Any, validation: Any = None, intervals: Any = None) -> Page:
    for name, given in ("validation", validation), ("intervals", intervals):
        source = getattr(given, "source", None)
        if given is not None and not (source and source.matches(ite, study)):
            raise jaxite.InputError(
                f"{name}= must come from this model's settings and this study, but does not. Leave "
                "it out, and the report works it out."
            )
    checked, p, untested = _heterogeneity(ite, study, validation)
    found, unbounded = _attempt(lambda: intervals or jaxite.intervals(ite, study, seed=ite.seed))
    ate = jaxite.ATE(propensity_model=ite.propensity_model, dropout=ite.dropout, seed=ite.seed)
    average, unaveraged = _attempt(lambda: ate.fit(study))

    verdict, differs = _verdict(p, untested), p is not None and p < 0.05
    brief = [opening(study, average or ite)]
    if ite.status_:
        brief.append(f"This fit is NOT to be trusted: {ite.status_.explanation}.")
    if average:
        brief += average_effects(average, study)
    else:
        brief.append(f"The average effect could not be estimated. {unaveraged}")
    brief.append(" ".join([verdict, *(_clearest(found) if differs and found else [])]))
    if differs:
        brief.append(_recommended(ite, study) + ("" if checked is None else _gain(checked)))
    fitted = _fitted_effects(ite, study) if differs else []
    held_out = [] if checked is None else _held_out(checked, study, differs)
    named = isinstance(ite.method, str)
    method = f"{METHOD} {SOUNDNESS.get(ite.method, BY_PROPENSITY)}" if named else OWN_METHOD
    settings = ite.summary().sections["Individual treatment effects"][2:]
    return Page(
        "Who benefits from treatment?",
        brief,
        {
            "The average effect": effects_over_time(average, study) if average else [],
            "Who benefits": _modifiers(found, unbounded) + fitted,
            "How sure we are": [verdict, *held_out],
            "If the assumptions are wrong": sensitivity(average, study) if average else [],
            "The data used and left out": data_used(ite, study),
            "The method": [method, ASSUMPTION, ". ".join(settings)],
            "Diagnostics": diagnostics(average or ite, study),
        },
    )
