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
    splitter = KFold if classes is None else StratifiedKFold
    splits = splitter(FOLDS, shuffle=True, random_state=model.seed).split(rows, classes)
    return [np.isin(np.arange(len(present)), rows[test]) for _, test in splits]


def _held_out(model: Any, X: Any, y: Any, weights: np.ndarray, offset: dict[str, Any]) -> str:
    """Score whole refits, tuning included. Weights of zero keep the shapes that are compiled."""
    classifier, survival, scores = hasattr(model, "classes_"), hasattr(model, "event_times_"), []
    classes = 1 * (np.ravel(y) == model.classes_[1]) if classifier else None
    try:
        for test in _test_sets(model, weights > 0, classes):
            fit = copy(model).fit(X, y, sample_weight=weights * ~test, **offset)
            if classifier:
                log_odds = fit.decision_function(X)
                score = roc_auc_score(classes, log_odds, sample_weight=weights * test)
            else:
                score = fit.score(X, y, sample_weight=weights * test, **offset)
            scores.append(score)
    except jaxite.InputError as error:
        return f"The predictions could not be judged on held-out samples. {error}"
    name, floor = ("AUC", 0.5) if classifier else ("concordance", 0.5) if survival else ("R²", 0)
    mean, stderr = np.mean(scores), np.std(scores, ddof=1) / np.sqrt(len(scores))
    clear = mean - stdtrit(len(scores) - 1, 0.975) * stderr > floor
    doubt = "" if clear else " So it is not clear that the model predicts at all."
    return (
        f"On held-out samples the {name} is {mean:.2f} (from {min(scores):.2f} to "
        f"{max(scores):.2f} over {len(scores)} folds); knowing nothing gives {floor}.{doubt}"
    )


def _passages(section: list[Any]) -> list[Passage]:
    return [each if isinstance(each, str) else table("", each) for each in section]


def adaptive_page(model: Any, X: Any, y: Any, sample_weight: Any = None, **offset: Any) -> Page:
    # The model's own fit has warned of these data, and every refit would again.
    with warnings.catch_warnings(action="ignore", category=jaxite.DataWarning):
        return _page(model, X, y, sample_weight, offset)


def _page(model: Any, X: Any, y: Any, sample_weight: Any, offset: dict[str, Any]) -> Page:
    again = copy(model).fit(X, y, sample_weight=sample_weight, **offset)
    same_shape = again.coef_.shape == model.coef_.shape
    if not (same_shape and np.allclose(again.ridge_coef_, model.ridge_coef_, rtol=1e-3, atol=0)):
        raise jaxite.InputError(
            "The report needs the data that this model was fitted to, with any sample_weight= "
            "and offset=."
        )
    weights = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight, float)
    lines, groups, features = map(_passages, model.summary().sections.values())
    score = _held_out(model, X, y, weights, offset)
    refits = f"The whole fit was repeated without each fold of the samples. {score}"
    codata: list[Passage] = []
    if len(model.groups_) > 1:
        caption = "The penalty that the data chose for each group."
        codata = [picture(caption, plots.group_penalties, model), *groups]
    caption = (
        "The penalties rest on a normal approximation, which is good where points follow the line."
    )
    return Page(
        "Which features predict?",
        [" ".join(f"{line}".rstrip(".") + "." for line in lines), score],
        {
            "The selected features": features,
            "What the co-data say": codata,
            "How sure we are": [refits],
            "The method": [METHOD],
            "Diagnostics": [picture(caption, plots.qq, model.normality_check(X))],
        },
    )
