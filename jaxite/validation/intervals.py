"""Confidence intervals for effect modifiers, and for the effect at given covariates."""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxite.core.runtime.chunks import Batching
from jaxite.estimators.ite.estimator import ITE
from jaxite.estimators.projection import Projection, choose_covariates, project, require_room
from jaxite.study.study import Study
from jaxite.validation.refits import Source, check_run, cross_fit


def intervals(
    ite: ITE,
    study: Study,
    covariates: Any = None,
    level: float = 0.95,
    *,
    repeats: int | str = "auto",
    seed: int = 0,
) -> Projection:
    """Estimate the effect's regression on time and these covariates, with intervals by cluster.

    The lasso's own coefficients are shrunk and have no valid intervals. So `ite` is cross-fitted,
    by the joint method, only to form doubly robust scores, and those are regressed with no
    penalty. With a primary visit, the regression is of the effect there.

    Args:
        ite: An `ITE`, fitted or not.
        study: It needs three sampling units in each arm, and twice as many subjects as terms.
        covariates: By default, all of the study's. Name them before seeing which were selected.
        level: The intervals' coverage.
        repeats: How many times to deal the folds, as for `ATE`.
        seed: Decides the folds.

    Returns:
        A `Projection`, with `coef` for the terms and `predict` for the effect.

    Example:
        >>> import jaxite
        >>> found = jaxite.intervals(jaxite.ITE(), jaxite.simulate().study(), ["x1", "x2"])
        >>> bool(found.coef.low["x1"] > 0 > found.coef.high["x2"])  # The truth is 8 and -8.
        True
    """
    check_run(ite, study, seed)
    arrays: Any = study.arrays()
    schema, places = choose_covariates(study.schema, covariates)
    require_room(len(schema.terms), len(np.unique(arrays.layout.subject)))
    found = cross_fit(ite, study, repeats, seed, Batching())
    visits = arrays.layout.visit_times
    if schema.primary_visit is not None:
        schema, visits = schema.without_time(), None
    projection = project(found.subjects, schema, arrays.covariates[:, places], visits, level)
    return replace(projection, source=Source.of(ite, study))
