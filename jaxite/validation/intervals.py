"""Confidence intervals for effect modifiers, and for the effect at given covariates."""

from copy import copy
from typing import Any

import numpy as np

from jaxite import core
from jaxite.core.replicates import concatenate
from jaxite.errors import InputError
from jaxite.estimators.design_checks import check_overlap, count_by_arm, require_study
from jaxite.estimators.draws import cross_fitted, fold_draws
from jaxite.estimators.ite import ITE
from jaxite.estimators.ite_procedure import Procedure
from jaxite.estimators.precision import float64
from jaxite.estimators.projection import (
    Projection,
    Scores,
    choose_covariates,
    project,
    require_room,
)
from jaxite.study.study import Study
from jaxite.validation.held_out import held_out_propensity
from jaxite.validation.refits import check_run

FOLDS = 5


def intervals(
    ite: ITE,
    study: Study,
    covariates: Any = None,
    level: float = 0.95,
    *,
    repeats: int = 3,
    seed: int = 0,
) -> Projection:
    """Estimate the effect's regression on time and these covariates, with intervals by cluster.

    The lasso's own coefficients are shrunk and have no valid intervals. So `ite` is cross-fitted,
    by the joint method, only to form doubly robust scores, and those are regressed with no
    penalty. The result has `.coef` for the terms, and `.predict(table)` for the effect.

    Args:
        covariates: By default, all of the study's. Name them before seeing which were selected.
        repeats: How many times to deal the folds. Estimates are the median.
    """
    check_run(ite, "repeats", repeats, seed)
    require_study(study)
    arrays: Any = study.arrays()
    schema, places = choose_covariates(study.schema, covariates)
    require_room(len(schema.terms), len(np.unique(arrays.layout.subject)))
    n_folds = min(FOLDS, sum(count_by_arm(study, arrays.unit, 3, "For intervals, each arm")))
    joint = copy(ite)
    joint.method = "joint"
    procedure = Procedure(joint, study)
    with float64():
        training = fold_draws(procedure.padded, procedure.used, n_folds, repeats, seed)
        fits = concatenate(procedure.over(training.reshape(repeats * n_folds, -1)))
        chances, clipped = held_out_propensity(procedure, fits)
    if fits.status.any():
        raise InputError(f"A fold's fit failed: {core.Status(int(fits.status.max())).explanation}.")

    chances = cross_fitted(chances, training, arrays.unit)
    clipped = cross_fitted(clipped, training, arrays.unit).mean(axis=0) >= 0.5
    check_overlap(arrays.arm, np.median(chances, axis=0), clipped)
    block = arrays.layout.block_of_subjects[arrays.layout.subject]
    unit, in_arm = arrays.unit[block], 1.0 * arrays.in_arm[block]
    own = np.sum(chances[:, block] * in_arm, axis=2)
    residuals = arrays.outcome - cross_fitted(fits.fitted, training, unit)
    values = (
        cross_fitted(fits.effects, training, unit)
        + (in_arm[:, 1:] - in_arm[:, :1]) * (residuals / own)[..., None]
    )
    weights = np.ones(len(unit))
    if fits.dropout_weights is not None:
        weights = np.median(cross_fitted(fits.dropout_weights, training, unit), axis=0)
    scores = Scores(values, weights, unit, np.median(own, axis=0), arrays.layout.subject)
    return project(scores, schema, arrays.covariates[:, places], arrays.time, level)
