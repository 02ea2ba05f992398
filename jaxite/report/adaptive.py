"""The report on a group-adaptive elastic net."""

import warnings
from copy import copy
from typing import Any

import numpy as np
from scipy.special import stdtrit

import jaxite
from jaxite import plots
from jaxite.report.page import Page, Passage, picture, table

SPLITS, FEWEST_SAMPLES = 10, 20
METHOD = (
    "Outside knowledge about the features (co-data) sets how hard each coefficient is shrunk: the "
    "data themselves say which features deserve a lighter penalty. That a feature is selected is "
    "no test of it, and correlated features can stand in for one another."
)
STACK = (
    "The model is a weighted sum of ridge regressions, which suit many small effects, and elastic "
    "nets, which suit a few large ones. The weights are those that best predict held-out samples."
)


def _verdict(validation: Any) -> str:
    name, (estimate, stderr, chance) = next(validation.scores.iterrows())
    clear = estimate - stdtrit(validation.n_folds - 1, 0.975) * stderr > chance
    doubt = "" if clear else " So it is not clear that the model predicts at all."
    return (
        f"On held-out samples the {name} is {estimate:.2f} (standard error {stderr:.2f}); knowing "
        f"nothing gives {chance:.2g}.{doubt}"
    )


def _passages(section: list[Any]) -> list[Passage]:
    return [each if isinstance(each, str) else table("", each) for each in section]


def _is_fit_of(model: Any, coef: Any) -> bool:
    same_shape = np.shape(coef) == model.coef_.shape
    return same_shape and np.allclose(coef, model.coef_, 1e-3, 1e-6 * np.abs(coef).max())


def _held_out(model: Any, data: tuple, validation: Any) -> tuple[str, list[Passage]]:
    try:
        if validation is None and model.n_samples_ < FEWEST_SAMPLES:
            raise jaxite.InputError("There are too few samples.")
        validation = validation or jaxite.validate(model, data, SPLITS, model.seed)
    except jaxite.InputError as error:
        return f"The predictions could not be judged on held-out samples. {error}", []
    refits = "The whole fit was repeated without each fold of the samples."
    return _verdict(validation), [refits, *_passages(*validation.summary().sections.values())]


def adaptive_page(
    model: Any, X: Any, y: Any, *, validation: Any = None, bootstrap: Any = None, **more: Any
) -> Page:
    for name, result in ("validation", validation), ("bootstrap", bootstrap):
        if result is not None and not _is_fit_of(model, getattr(result, "coef", None)):
            raise jaxite.InputError(f"{name}= is about another model, or other data.")
    # The model's own fit has warned of these data, and every refit would again.
    with warnings.catch_warnings(action="ignore", category=jaxite.DataWarning):
        if not _is_fit_of(model, copy(model).fit(X, y, **more).coef_):
            raise jaxite.InputError(
                "The report needs the data that this model was fitted to, with any sample_weight= "
                "and offset=."
            )
        score, sure = _held_out(model, (X, y, more), validation)
    sections = map(_passages, model.summary().sections.values())
    lines, stack, codata, groups, covariates, features = sections
    if len(model.groups_) > 1:
        caption = "The penalty that the data chose for each group."
        codata += [picture(caption, plots.group_penalties, model), *groups]
    resampled = bootstrap.summary().sections.values() if bootstrap else ()
    diagnostics: list[Passage] = []
    if model.stack_ is None:
        caption = "The penalties rest on a normal approximation, which is good along the line."
        diagnostics = [picture(caption, plots.qq, model.normality_check(X))]
    return Page(
        "Which features predict?",
        [" ".join(f"{line}".rstrip(".") + "." for line in lines), score],
        {
            "The strongest features": features,
            "The unpenalised covariates": covariates,
            "What the co-data say": codata,
            "How sure we are": [score, *sure],
            "How often each feature is selected": [
                x for each in resampled for x in _passages(each)
            ],
            "The method": [METHOD, *[STACK] * bool(stack), *stack],
            "Diagnostics": diagnostics,
        },
    )
