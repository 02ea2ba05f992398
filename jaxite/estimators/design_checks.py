"""What every treatment-effect estimator requires of a study, and reads from its table."""

from typing import Any

import numpy as np

from jaxite import core
from jaxite.core.causal.cross_fitting import CrossFit
from jaxite.errors import DataWarning, InputError, warn
from jaxite.inputs.arguments import check_count
from jaxite.inputs.codata import read_codata
from jaxite.inputs.matrix import Features
from jaxite.study.study import Study

MOST_FOLDS = 100


def require_study(study: Any) -> None:
    if not isinstance(study, Study):
        raise InputError(f"Expected a jaxite.Study, not {type(study).__name__}.")


def count_by_arm(study: Study, group: Any, least: int, purpose: str = "Each arm") -> list[int]:
    """Count each arm's groups of blocks that have outcomes; raise if any has too few."""
    arrays = study.arrays()
    block = arrays.layout.block_of_subjects[arrays.layout.subject]
    group, arm = np.asarray(group)[block], np.asarray(arrays.arm)[block]
    counts = [len(np.unique(group[arm == each])) for each in range(arrays.n_arms)]
    if min(counts) < least:
        kind = "clusters" if "clusters" in study.facts.counts.index else "subjects"
        found = " and ".join(
            f"{name!r} has {count}"
            for name, count in zip(study.schema.arms.labels, counts, strict=True)
        )
        raise InputError(f"{purpose} needs outcomes from at least {least} {kind}, but {found}.")
    return counts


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


def check_propensity_model(model: Any, study: Study) -> None:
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


def is_binary(study: Study) -> bool:
    return bool(np.isin(study.arrays().outcome, (0, 1)).all())


def typical_propensity(arrays: Any, found: CrossFit) -> tuple[np.ndarray, np.ndarray]:
    """Check and return each block's median propensity over repeats, and which were clipped."""
    typical, clipped = np.median(found.propensity, axis=0), np.mean(found.clipped, axis=0) >= 0.5
    check_overlap(arrays.arm, typical, clipped)
    return typical, clipped


def shared_range(propensities: np.ndarray) -> tuple[float, float]:
    """Return the least and the greatest, rounded outward unless several share that very value."""
    low, high = propensities.min(), propensities.max()
    return (
        float(low if np.sum(propensities == low) > 1 else np.floor(100 * low) / 100),
        float(high if np.sum(propensities == high) > 1 else np.ceil(100 * high) / 100),
    )


def check_overlap(arm: np.ndarray, propensities: np.ndarray, clipped: np.ndarray) -> None:
    def separated(given: np.ndarray, propensity: np.ndarray) -> bool:
        # A handful of units can be told apart by chance.
        apart = len(given) >= 30 and propensity[given].min() > propensity[~given].max()
        return bool(apart and np.mean(propensity * (1 - propensity)) < 0.35 * given.var())

    if clipped.mean() > 0.5 or any(
        separated(arm == each, propensity) for each, propensity in enumerate(propensities.T)
    ):
        raise InputError(
            "The arms have no overlap: the propensity all but decides who is treated. Keep only "
            "those who could have had either arm, or drop covariates that only reflect the "
            "assignment. For a randomised trial, pass propensity='randomized'."
        )
    if clipped.any():
        warn(
            f"{clipped.sum()} of {len(clipped)} propensities were near 0 or 1 and were clipped. "
            "The effect for such subjects rests on the model of the outcome.",
            DataWarning,
        )
