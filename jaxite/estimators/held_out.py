"""Scoring a part of a study by itself, so that no other subject's outcome completes theirs."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxite import core
from jaxite.core.causal.propensity import by_design
from jaxite.core.causal.scores import Scores, score
from jaxite.core.runtime.threads import in_threads
from jaxite.estimators.padding import PaddedStudy
from jaxite.inference.score_regression import ScoredSubjects


@partial(jax.jit, static_argnames="dropout")
def _score_part(
    arrays: core.StudyArrays, used: Any, part: tuple[Any, Any, Any], dropout: str
) -> Scores:
    """Randomised shares are the whole study's, as in cross-fitting."""
    weights, predicted, estimated = part
    counts = arrays.block_weights(used)
    known = by_design(arrays, counts)
    propensity = estimated if known is None else known.values
    predicted = arrays.within_reach(predicted, counts)
    return score(arrays, predicted, propensity, arrays.block_weights(used * weights), dropout)


def score_parts(
    padded: PaddedStudy, parts: np.ndarray, predicted: Any, propensity: Any, dropout: str
) -> ScoredSubjects:
    """Each has a leading entry for each part: its padded units, and the real subjects' nuisances.

    The caller must have entered float64.
    """
    predicted, propensity = padded.pad("subjects", predicted, 1), padded.pad_propensity(propensity)
    arrays, each = jax.device_put(padded.arrays), zip(parts, predicted, propensity, strict=True)
    found = in_threads([partial(_score_part, arrays, padded.weights, one, dropout) for one in each])
    scores = padded.trim_scores(jax.tree.map(lambda *leaves: np.stack(leaves), *found))
    subjects = ScoredSubjects.of(padded.real, scores)
    return replace(subjects, weights=subjects.weights * parts[:, subjects.unit])
