"""Reading the arguments that `ITE` and `ATE` share."""

from typing import Any

import numpy as np

from jaxite import core
from jaxite.errors import InputError
from jaxite.estimators.omitted import refuse_omitted
from jaxite.estimators.requirements import require_study
from jaxite.inputs.arguments import check_count
from jaxite.inputs.codata import read_codata
from jaxite.inputs.matrix import Features
from jaxite.study.study import Study

MOST_FOLDS = 100


def check_shared(estimator: Any, study: Study) -> None:
    """Check the study, the seed, the propensity model, and that saving left no setting out."""
    require_study(study)
    refuse_omitted(estimator)
    check_count("seed", estimator.seed, 0, 2**32 - 1)
    for name, value in vars(estimator).items():
        if isinstance(value, type):
            raise InputError(f"{name} takes an instance: write {value.__name__}().")
    for name in "outcome_model", "main_effect":
        if hasattr(getattr(estimator, name, None), "predict_proba") and study.arrays().is_per_time:
            raise InputError(f"For a count or a censored time, {name} must be a regressor.")
    model = estimator.propensity_model
    if model is None:
        return
    if not hasattr(model, "predict_proba"):
        raise InputError(
            "propensity_model must be a scikit-learn classifier with predict_proba, not "
            f"{type(model).__name__}. Give known or predicted propensities to the Study."
        )
    if not study.arrays().estimates_propensity:
        raise InputError(
            "The Study already gives the propensity. Leave out that or propensity_model."
        )


def read_folds(study: Study, folds: Any, most: int) -> tuple[np.ndarray | None, int]:
    """Return each unit's fold if they are given by table row, and the number of folds."""
    if np.ndim(folds) == 0:
        check_count("folds", folds, 2, MOST_FOLDS)
        return None, min(folds, most)
    arrays = study.arrays()
    unit = np.asarray(arrays.unit)[arrays.layout.block_of_subjects]
    codes, labels = study.origin.codes("folds", folds, unit, "cluster or subject")
    check_count("The number of folds", len(labels), 2, MOST_FOLDS)
    pairs = np.unique(codes[arrays.unit] * arrays.n_arms + np.asarray(arrays.arm))
    if np.bincount(pairs % arrays.n_arms).min() < 2:
        raise InputError(
            "One fold holds the whole of an arm, so its training set would lack that arm."
        )
    return codes, len(labels)


def covariate_codata(study: Study, groups: Any, continuous: Any, width: int) -> core.CoData | None:
    """Encode co-data on the covariates. A category's terms share theirs."""
    if groups is None and continuous is None:
        return None
    covariates = study.schema.covariates
    features = Features(len(covariates), [each.name for each in covariates], np.zeros(0, int))
    codata = read_codata(groups, continuous, features, len(covariates)).codata
    owner = np.repeat(np.arange(len(covariates)), [len(each.terms) for each in covariates])
    return codata.take(np.pad(owner, (0, width - len(owner))))
