"""Bringing the description in an older file up to the present format, one version at a time."""

from typing import Any


def _from_version_1(description: dict[str, Any]) -> None:
    """Such a model has no limits, no bound and no course, and so predicts as it always did."""
    fitted = description["fitted"]
    if description["kind"] == "ite":
        fitted["by_visit_"] = None
    if description["kind"] in ("ite", "ate"):
        fitted["schema_"]["schema"] |= {"limits": None, "largest_effect": {"number": "inf"}}
        facts = fitted["facts_"]["facts"]
        facts["randomized"] = facts["propensity"].startswith(("the arms' shares", "known, "))


def _from_version_2(description: dict[str, Any]) -> None:
    """An effect's spline terms have other names."""
    effect = description["fitted"].get("effect_", {})
    for part in [effect, *effect.get("logistic-effect", {}).values()]:
        if isinstance(part, dict) and (linear := part.get("linear-effect")):
            curves = linear.pop("curves")
            linear["basis"] = curves and {"spline-basis": curves["curves"]}
            linear["splines"] = linear.pop("curved")


def _from_version_3(description: dict[str, Any]) -> None:
    """Such a model is from a lasso or a net, and so has no further terms."""
    if description["kind"] == "ite":
        shapes = {"table": [[[], [], [], []], [], ["covariate", "by", "sd", "finding"]]}
        description["fitted"] |= {"shapes_": shapes, "index_": None}
    if description["kind"] == "ate":
        description["fitted"]["_searched"] = False


def _from_version_4(description: dict[str, Any]) -> None:
    """An average effect has only its differences, and a log odds ratio has another name."""
    fitted = description["fitted"]
    if logistic := fitted.get("effect_", {}).get("logistic-effect"):
        logistic["log_ratio"] = logistic.pop("log_odds_ratio")
    if (schema := fitted.get("schema_", {}).get("schema", {})).get("largest_effect") == 1:
        schema["measure"] = "risk"
    if description["kind"] == "ate":
        parts = {name: fitted.pop(f"_{name}") for name in ("overall", "on_treated", "by_visit")}
        by_scale = {
            name: part and {"mapping": [["difference", part]]} for name, part in parts.items()
        }
        fitted |= {"_averages": {"averages": by_scale}, "seed_share_": {"number": "nan"}}


def _from_version_5(description: dict[str, Any]) -> None:
    """A group-adaptive model is a single net, with no categories, gaps or strata."""
    fitted = description["fitted"]
    if description["kind"] in ("regressor", "classifier", "cox"):
        fitted |= dict(terms_=fitted["columns_"], categories_=[], stack_=None, sources_=None)
        fitted |= dict(n_missing_=0, raw_counts_=False)
    if description["kind"] == "cox":
        fitted |= dict(strata_=None, event_strata_=None)
    if description["kind"] == "cv":
        fitted["relaxation"] = None


MIGRATIONS = _from_version_1, _from_version_2, _from_version_3, _from_version_4, _from_version_5
VERSION = len(MIGRATIONS) + 1


def migrate(description: dict[str, Any]) -> dict[str, Any]:
    if description["version"] < 1:
        raise ValueError("it has no known version")
    for step in MIGRATIONS[description["version"] - 1 :]:
        step(description)
    return description
