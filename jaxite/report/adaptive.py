"""The report on a group-adaptive elastic net."""

import warnings
from copy import copy
from typing import Any

import numpy as np
from scipy.special import stdtrit
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, StratifiedKFold

import jaxite
from jaxite import plots
from jaxite.report.page import Page, Passage, picture, table

FOLDS = 5
METHOD = (
    "An elastic net selects features and shrinks their coefficients. Outside knowledge about the "
    "features (co-data) sets how hard each is shrunk: the data themselves say which groups "
    "deserve a lighter penalty. That a feature is selected is no test of it, and correlated "
    "features can stand in for one another."
)


def _test_sets(model: Any, present: np.ndarray, classes: np.ndarray | None) -> list[np.ndarray]:
    """Fold labels may be keeping one patient's samples together, so they are followed."""
    if np.ndim(model.folds) > 0:
        labels = np.asarray(model.folds)
        return [labels == each for each in np.unique(labels[present])]
    rows, classes = np.flatnonzero(present), None if classes is None else classes[present]
    if len(rows) < 4 * FOLDS or (classes is not None and np.bincount(classes).min() < FOLDS):
        raise jaxite.InputError("There are too few samples.")
    splitter = (KFold if classes is None else StratifiedKFold)(
        FOLDS, shuffle=True, random_state=model.seed
    )
    return [
        np.isin(np.arange(len(present)), rows[test]) for _, test in splitter.split(rows, classes)
    ]


def _held_out(model: Any, X: Any, y: Any, weights: np.ndarray, offset: dict[str, Any]) -> str:
    """Score whole refits, tuning included. Weights of zero keep the shapes that are compiled."""
    classifier, survival, scores = hasattr(model, "classes_"), hasattr(model, "event_times_"), []
    classes = 1 * (np.ravel(y) == model.classes_[1]) if classifier else None
    try:
        for test in _test_sets(model, weights > 0, classes):
            fit = copy(model).fit(X, y, sample_weight=weights * ~test, **offset)
            if survival:
                scores.append(fit.score(X, y, sample_weight=weights * test))
            elif classifier:
                scores.append(
                    roc_auc_score(classes, fit.decision_function(X), sample_weight=weights * test)
                )
            else:
                scores.append(fit.score(X, y, sample_weight=weights * test, **offset))
    except jaxite.InputError as error:
        return f"The predictions could not be judged on held-out samples. {error}"
    name, chance = ("AUC", 0.5) if classifier else ("concordance", 0.5) if survival else ("R²", 0)
    mean, stderr = np.mean(scores), np.std(scores, ddof=1) / np.sqrt(len(scores))
    clear = mean - stdtrit(len(scores) - 1, 0.975) * stderr > chance
    doubt = "" if clear else " So it is not clear that the model predicts at all."
    return (
        f"On held-out samples the {name} is {mean:.2f} (from {min(scores):.2f} to "
        f"{max(scores):.2f} over {len(scores)} folds); knowing nothing gives {chance}.{doubt}"
    )


def _tiles(section: list[Any]) -> list[Passage]:
    return [block if isinstance(block, str) else table("", block) for block in section]


def adaptive_page(model: Any, X: Any, y: Any, sample_weight: Any = None, **offset: Any) -> Page:
    with warnings.catch_warnings():
        # The model's own fit has warned of these data, and every refit would again.
        warnings.simplefilter("ignore", jaxite.DataWarning)
        return _page(model, X, y, sample_weight, offset)


def _page(model: Any, X: Any, y: Any, sample_weight: Any, offset: dict[str, Any]) -> Page:
    again = copy(model).fit(X, y, sample_weight=sample_weight, **offset)
    if again.coef_.shape != model.coef_.shape or not np.allclose(
        again.ridge_coef_, model.ridge_coef_, 1e-3, 0
    ):
        raise jaxite.InputError(
            "The report needs the data that this model was fitted to, with any sample_weight= "
            "and offset=."
        )
    weights = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight, float)
    lines, groups, features = map(_tiles, model.summary().sections.values())
    score = _held_out(model, X, y, weights, offset)
    caption = "The penalty that the data chose for each group."
    pictured: list[Passage] = [picture(caption, plots.group_penalties, model)] * (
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
