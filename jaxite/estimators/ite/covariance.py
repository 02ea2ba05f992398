"""Reading the `covariance` argument, and checking that the study has what it needs."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from jaxite import core
from jaxite.core.mixed.structures import CovarianceStructure, as_structure
from jaxite.errors import InputError, examples


def _numbers(given: Any, ndim: int) -> np.ndarray:
    with suppress(TypeError, ValueError):
        if (values := np.asarray(given, float)).ndim == ndim:
            return values
    raise InputError(
        "covariance must be a structure's name, a matrix of numbers, a core.CovarianceStructure, "
        f"or a core.Covariance whose shares and timescale are numbers, not {given!r:.200}."
    )


def _read_matrix(matrix: Any, visits: Any) -> np.ndarray:
    if isinstance(matrix, pd.DataFrame) and set(visits) <= set(matrix.index) & set(matrix.columns):
        matrix = matrix.loc[visits, visits]
    values = _numbers(matrix, ndim=2)
    if values.shape != (len(visits),) * 2:
        raise InputError(
            f"The covariance must have a row and a column for each of the visits "
            f"{examples(visits, 10)}, but its shape is {values.shape}."
        )
    symmetric = np.isfinite(values).all() and np.allclose(values, values.T)
    if not (symmetric and np.linalg.eigvalsh(values)[0] > 0):
        raise InputError("The covariance matrix must be symmetric and positive definite.")
    return values


def _read_fixed(covariance: core.Covariance, visits: Any) -> core.Covariance:
    cluster, subject, timescale = _numbers(covariance.scalars, ndim=1).tolist()
    if not (min(cluster, subject, timescale) >= 0 and cluster + subject < 1 and timescale < np.inf):
        raise InputError(
            f"{covariance} is not positive definite: no part may be negative, and its shares must "
            "add to under 1."
        )
    matrix = None if covariance.matrix is None else _read_matrix(covariance.matrix, visits)
    return core.Covariance(cluster, subject, timescale, matrix)


def read_covariance(given: Any, arrays: core.StudyArrays) -> CovarianceStructure:
    layout = arrays.layout
    if not isinstance(given, str | core.Covariance | CovarianceStructure):
        values = _numbers(given, ndim=2)
        matrix: Any = given.astype(float) if isinstance(given, pd.DataFrame) else values
        given = core.Covariance(matrix=matrix / (np.mean(np.abs(np.diagonal(values))) or 1))
    structure = as_structure(given)
    if structure.by_visit and (arrays.time is None or layout.repeats_a_visit):
        raise InputError(
            "A covariance by visit needs scheduled times, with at most one outcome of a subject at "
            "each. For other times, use 'ar1' or 'exchangeable'."
        )
    if structure.needs_clusters and layout.cluster is None:
        raise InputError(
            "covariance='nested' needs cluster=, with one arm in each cluster. Where arms vary "
            "inside clusters, the covariance stays inside subjects: use 'auto'."
        )
    if isinstance(given, core.Covariance):
        structure = as_structure(_read_fixed(given, layout.visit_times))
    if structure.needs_times and arrays.time is None:
        raise InputError("An AR(1) covariance needs each visit's time. Give the Study time=.")
    return structure
