"""What is kept of each kind of model. Whatever is not listed here is never written."""

from typing import Any, NamedTuple

import numpy as np

import jaxite
from jaxite.errors import InputError
from jaxite.estimators.omitted import Omitted, describe_setting
from jaxite.saving.values import decode, encode


class Kind(NamedTuple):
    maker: str
    """Its public name, which loads only what that kind needs."""
    kept: str
    optional: str = ""


_ADAPTIVE = """
    coef_ intercept_ ridge_coef_ ridge_intercept_ spreads_ groups_ ridge_penalties_ rates_
    penalties_ feature_ridge_penalties_ feature_rates_ feature_penalties_ feature_variances_
    uses_codata_ factor_ log_marginal_likelihood_ status_ n_samples_ n_features_in_ columns_
    terms_ categories_ stack_ sources_ n_missing_ raw_counts_
"""
_OPTIONAL = "feature_names_in_ group_sizes_ group_shares_ feature_means_ feature_limits_ n_wild_"
_PATH = "penalties coef intercept status residual family features classes has_offset"
KINDS = {
    "ite": Kind(
        "ITE",
        """schema_ facts_ effect_ coef_ fill_ mean_effect_ covariance_ penalty_ adaptive_ n_folds_
        by_visit_ shapes_ index_ propensity_range_ n_clipped_ status_""",
    ),
    "ate": Kind(
        "ATE",
        """schema_ facts_ estimate_ stderr_ p_value_ means_ visits_ overlap_ balance_ n_folds_
        n_repeats_ seed_share_ n_clipped_ n_failed_ _searched _averages""",
    ),
    "tree": Kind(
        "SubgroupTree", "schema_ facts_ visits_ n_failed_ _splits _p_values _estimates _counts"
    ),
    "regressor": Kind(
        "GroupAdaptiveRegressor", f"{_ADAPTIVE} has_offset_", f"{_OPTIONAL} noise_variance_"
    ),
    "classifier": Kind("GroupAdaptiveClassifier", f"{_ADAPTIVE} classes_", _OPTIONAL),
    "cox": Kind(
        "GroupAdaptiveCox",
        f"{_ADAPTIVE} event_times_ log_baseline_hazard_ strata_ event_strata_",
        f"{_OPTIONAL} timed_in_days_",
    ),
    "path": Kind("ElasticNetPath", _PATH),
    "cv": Kind("ElasticNetCV", f"{_PATH} loss loss_stderr relaxation"),
}
# Unless they are a name or a count, these are code, or hold a value for each row.
PRIVATE_SETTINGS = "folds", "main_effect", "outcome_model", "propensity_model"


def _setting(name: str, value: Any, arrays: list[np.ndarray]) -> Any:
    omitted = value if isinstance(value, Omitted) else Omitted(describe_setting(value))
    if name in PRIVATE_SETTINGS and not (value is None or np.isscalar(value)):
        return encode(omitted, arrays)
    try:
        return encode(value, arrays)
    except InputError:  # Predictions need no setting but those that are plain.
        return encode(omitted, arrays)


def describe(model: Any, arrays: list[np.ndarray]) -> dict[str, Any]:
    names = {kind.maker: name for name, kind in KINDS.items()}
    bases = [base.__name__ for base in type(model).__mro__]
    name = next((names[base] for base in bases if base in names), None)
    if name is None:
        raise InputError(f"save takes one of {', '.join(names)}, not {type(model).__name__}.")
    kind, state = KINDS[name], vars(model)
    if not set(kind.kept.split()) <= set(state):
        raise InputError(f"This {kind.maker} is not fitted yet, so there is nothing to save.")
    if name == "ite" and model.coef_ is None:
        raise InputError(
            "An effect that is a function or a regressor is code, which a saved model never holds. "
            "Store its effect_.params or effect_.models yourself."
        )
    if name == "ite" and not (model.gives_size or isinstance(model.method, str)):
        raise InputError(
            "A saved model cannot hold your method, so its score would pass for an effect."
        )
    settings = model.get_params(deep=False) if hasattr(model, "get_params") else {}
    kept = [each for each in f"{kind.kept} {kind.optional}".split() if each in state]
    return {
        "kind": name,
        "settings": {each: _setting(each, value, arrays) for each, value in settings.items()},
        "fitted": {each: encode(state[each], arrays) for each in kept},
    }


def rebuild(description: dict[str, Any], arrays: list[np.ndarray]) -> Any:
    kind = KINDS[description["kind"]]
    settings = {name: decode(value, arrays) for name, value in description["settings"].items()}
    fitted = {name: decode(value, arrays) for name, value in description["fitted"].items()}
    if set(fitted) - set(kind.optional.split()) != set(kind.kept.split()):
        raise ValueError("its fields are not those of its kind")
    maker = getattr(jaxite, kind.maker)
    if not hasattr(maker, "get_params"):
        return maker(**fitted)
    model = maker(**settings)
    vars(model).update(fitted)
    return model
