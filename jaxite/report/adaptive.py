"""The report on a group-adaptive elastic net."""

from copy import copy
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, StratifiedKFold

import jaxite
from jaxite import plots
from jaxite.report.page import Block, Page, picture, table

FOLDS = 5
METHOD = (
    "An elastic net selects features and shrinks their coefficients. Outside knowledge about the "
    "features (co-data) sets how hard each is shrunk: the data themselves say which groups "
    "deserve a lighter penalty. That a feature is selected is no test of it, and correlated "
    "features can stand in for one another."
)


def _held_out(model: Any, X: Any, y: Any) -> str:
    """Score whole refits, tuning included. Weights of zero keep the shapes that are compiled."""
    classifier, survival = hasattr(model, "classes_"), hasattr(model, "event_times_")
    labels, scores = np.asarray(y), []
    if (classifier and np.unique(labels, return_counts=True)[1].min() < FOLDS) or len(
        labels
    ) < 4 * FOLDS:
        return "There are too few samples to judge the predictions on held-out ones."
    splitter = (StratifiedKFold if classifier else KFold)(
        FOLDS, shuffle=True, random_state=model.seed
    )
    for _, test in splitter.split(labels, labels):
        held = 1.0 * np.isin(np.arange(len(labels)), test)
        try:
            fit = copy(model).fit(X, y, sample_weight=1 - held)
            if classifier:
                scores.append(roc_auc_score(labels[test], fit.decision_function(X)[test]))
            else:
                scores.append(fit.score(X, y, sample_weight=held))
        except jaxite.InputError as error:
            return f"The predictions could not be judged on held-out samples. {error}"
    name, chance = ("AUC", 0.5) if classifier else ("concordance", 0.5) if survival else ("R²", 0)
    mean, stderr = np.mean(scores), np.std(scores, ddof=1) / np.sqrt(FOLDS)
    doubt = (
        "" if mean - 2 * stderr > chance else " So it is not clear that the model predicts at all."
    )
    return (
        f"On held-out samples the {name} is {mean:.2f} (from {min(scores):.2f} to "
        f"{max(scores):.2f} over {FOLDS} folds); knowing nothing gives {chance}.{doubt}"
    )


def _blocks(section: list[Any]) -> list[Block]:
    return [block if isinstance(block, str) else table("", block) for block in section]


def adaptive_page(model: Any, X: Any, y: Any) -> Page:
    lines, groups, features = map(_blocks, model.summary().sections.values())
    score = _held_out(model, X, y)
    caption = "The penalty that the data chose for each group."
    pictured: list[Block] = [picture(caption, plots.group_penalties, model)] * (
        len(model.groups_) > 1
    )
    caption = (
        "The penalties rest on a normal approximation, which is good where points follow the line."
    )
    return Page(
        "Which features predict?",
        [" ".join(f"{line}".rstrip(".") + "." for line in lines), score],
        {
            "The selected features": features,
            "What the co-data say": [*pictured, *groups] if pictured else [],
            "How sure we are": [
                f"The whole fit was repeated without each fold of the samples. {score}"
            ],
            "The method": [METHOD],
            "Diagnostics": [picture(caption, plots.qq, model.normality_check(X))],
        },
    )
