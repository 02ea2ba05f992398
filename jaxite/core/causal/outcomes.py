"""The search for a study's outcome model, which individual and average effects share."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float

from jaxite.core.causal.arrays import StudyArrays
from jaxite.core.causal.course import visit_weights
from jaxite.core.mixed.structures import CovarianceStructure
from jaxite.core.objectives.families import Exponential
from jaxite.core.runtime.numerics import crossed, dot
from jaxite.core.selection.candidates import Kind, Part
from jaxite.core.selection.search import Found
from jaxite.core.selection.trends import trends_at
from jaxite.core.selection.working import Response

# How far a predicted log rate may pass the greatest that was fitted.
HEADROOM = 1.0


def every_term() -> Bool[np.ndarray, "trends parts kinds"]:
    return np.ones((3, len(Part), len(Kind)), bool)


def outcome_response(
    arrays: StudyArrays,
    outcome: Float[Array, " rows"],
    weights: Float[Array, " blocks"],
    family: Exponential,
    structure: CovarianceStructure,
    offset: ArrayLike = 0.0,
    overdispersed: bool = True,
) -> Response:
    """Each arm has a free level at each visit."""
    layout, visits, time = arrays.layout, arrays.visits, arrays.row_times
    course = crossed(visit_weights(visits, time), layout.to_rows(arrays.in_arm))
    trends = trends_at(visits, time)
    response = Response(outcome, offset, layout, weights, trends, course, family, structure)
    if not family.of_rates:
        return response
    layout = replace(
        layout, importance=response.importance * jnp.asarray(arrays.exposure, time.dtype)
    )
    return response._replace(layout=layout, overdispersed=overdispersed)


def greatest_log_rate(
    arrays: StudyArrays, fitted: Float[Array, "subjects visits"], weights: Float[Array, " blocks"]
) -> Float[Array, ""]:
    """Return a ceiling on predictions, as a curve in an exponent soon leaves the study behind."""
    counted = arrays.layout.to_subjects(weights)[:, None] > 0
    return jnp.max(jnp.where(counted, fitted, -jnp.inf)) + HEADROOM


def course_by_arm(arrays: StudyArrays, found: Found) -> Float[Array, "visits arms"]:
    return found.course.reshape(-1, arrays.n_arms)


def at_visits(
    arrays: StudyArrays, values: Float[Array, "trends subjects ..."]
) -> Float[Array, "subjects visits ..."]:
    trends = trends_at(arrays.visits, arrays.visits)
    table = dot(trends, values.reshape(len(values), -1))
    return jnp.moveaxis(table.reshape(len(trends), *values.shape[1:]), 0, 1)
