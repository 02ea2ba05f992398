"""Maximum-likelihood covariance parameters from residuals, by Fisher scoring or EM."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from jaxite.core.mixed.covariance import Covariance, serial_decay, whitening_by_subject
from jaxite.core.mixed.layout import Layout
from jaxite.core.runtime.numerics import dot, epsilon, safe_divide, until_settled

STRUCTURES = ("auto", "independence", "exchangeable", "ar1", "nested", "unstructured")
SCORING_STEPS = 20
EM_STEPS = 50
# These bounds keep a correlation at most about 0.999, and the matrix safely positive definite.
LARGEST_VARIANCE_RATIO = 1000.0
LOG_TIMESCALE_RANGE = (-3.0, 7.0)
# "auto" takes AR(1) over exchangeable only when its deviance is lower by this much.
AR1_MARGIN = 2.0


class Estimated(NamedTuple):
    covariance: Covariance
    status: Int[Array, ""]


def _intercepts(
    residuals: Array, layout: Layout, weights: Array, of_subjects: bool
) -> tuple[Estimated, Array]:
    """Fit random intercepts, as ratios to the residual variance; also return the deviance."""
    clustered = layout.cluster is not None
    subject_weights = layout.to_subjects(weights)
    counts = layout.sum_by_subject(jnp.ones_like(residuals))
    means = safe_divide(layout.sum_by_subject(residuals), counts)
    within = dot(layout.to_rows(weights), jnp.square(residuals - means[layout.subject]))
    rows = dot(subject_weights, counts)

    def score(ratios: Array) -> tuple[Array, Array]:
        subject, cluster = ratios
        precision = counts / (1 + subject * counts)
        powers = jnp.stack([precision, precision**2, precision * means], axis=1)
        total, total_square, pull = layout.sum_by_block(powers).T
        damped = 1 / (1 + cluster * total)
        shrink = layout.to_subjects(cluster * damped)
        # For each random intercept z: z' V⁻¹ r, and z' V⁻¹ z.
        of_subject = precision * (means - shrink * layout.to_subjects(pull))
        subject_trace = precision - shrink * precision**2
        variance = (within + dot(subject_weights, means * of_subject)) / rows
        subject_sums = [
            safe_divide(of_subject**2, variance) - subject_trace,
            subject_trace,
            precision**2 * (1 - 2 * shrink * precision),
            jnp.log1p(subject * counts),
        ]
        cluster_sums = [
            safe_divide((pull * damped) ** 2, variance) - total * damped,
            total * damped,
            (total * damped) ** 2,
            -jnp.log(damped),
            total_square * damped**2,
            (cluster * damped * total_square) ** 2,
        ]
        first = dot(jnp.stack(subject_sums), subject_weights)
        second = dot(jnp.stack(cluster_sums), weights)
        slope, trace, own, log_determinant = jnp.stack([first, second[:4]], axis=1)
        # The information is that left once the residual variance is profiled out.
        own = own + jnp.array([1, 0]) * second[5] - trace**2 / rows
        shared = second[4] - trace[0] * trace[1] / rows
        moving = jnp.array([of_subjects, clustered]) & ((ratios > 0) | (slope > 0))
        moving &= (own > 1e-6 * trace**2 / rows) & ((ratios < LARGEST_VARIANCE_RATIO) | (slope < 0))
        shared = jnp.where(moving.all(), 0.999 * shared, 0)
        own, slope = jnp.where(moving, own, 1), jnp.where(moving, slope, 0)
        step = safe_divide(own[::-1] * slope - shared * slope[::-1], own[0] * own[1] - shared**2)
        deviance = rows * jnp.log(variance) + jnp.sum(log_determinant)
        return jnp.clip(ratios + step, 0, LARGEST_VARIANCE_RATIO), deviance

    ratios, deviance, status = until_settled(score, jnp.zeros(2, residuals.dtype), SCORING_STEPS)
    subject, cluster = ratios / (1 + jnp.sum(ratios))
    return Estimated(Covariance(cluster, subject, jnp.zeros_like(subject)), status), deviance


def _serial(residuals: Array, layout: Layout, weights: Array) -> tuple[Estimated, Array]:
    """Fit AR(1) in real time, on the log of its timescale; also return the deviance."""
    weights, gap = layout.to_rows(weights), jnp.asarray(layout.gap, residuals.dtype)
    earlier, rows = residuals[layout.previous], jnp.sum(weights)
    usual_gap = safe_divide(dot(weights, gap), dot(weights, (gap > 0).astype(gap.dtype)))

    def score(log_timescale: Array) -> tuple[Array, Array]:
        timescale = usual_gap * jnp.exp(log_timescale)
        carried, new = serial_decay(gap, timescale)
        surprise = residuals - carried * earlier
        rate = carried * safe_divide(gap, timescale) / new
        terms = [
            surprise**2 / new,
            rate * surprise * (earlier - carried * surprise / new),
            rate * carried,
            rate**2 * (1 + carried**2),
            jnp.log(new),
        ]
        squares, fit, trace, information, log_determinant = dot(jnp.stack(terms), weights)
        variance = squares / rows
        step = safe_divide(trace + safe_divide(fit, variance), information - 2 * trace**2 / rows)
        moved = jnp.clip(log_timescale + jnp.clip(step, -1, 1), *LOG_TIMESCALE_RANGE)
        return moved, rows * jnp.log(variance) + log_determinant

    zero = jnp.zeros_like(rows)
    log_timescale, deviance, status = until_settled(score, zero, SCORING_STEPS)
    return Estimated(Covariance(zero, zero, usual_gap * jnp.exp(log_timescale)), status), deviance


def _unstructured(residuals: Array, layout: Layout, weights: Array) -> Estimated:
    """Fit a matrix of visits by EM, with one made-up independent subject to keep it definite."""
    if layout.visit is None:
        raise ValueError("An unstructured covariance needs a layout with its visits.")
    table, seen = layout.by_visit(residuals)
    weights = layout.to_subjects(weights) * seen.any(axis=1)
    variance = dot(weights, jnp.sum(table**2, axis=1)) / dot(weights, jnp.sum(seen, axis=1))
    table /= jnp.sqrt(variance + epsilon(table) ** 2)
    identity = jnp.eye(layout.n_visits, dtype=table.dtype)

    def step(matrix: Array) -> tuple[Array, None]:
        whitening = whitening_by_subject(matrix, seen)
        precision = dot(whitening.mT, whitening)
        pull = dot(precision, table[:, :, None])
        surprise = jnp.sum(weights[:, None, None] * (pull * pull.mT - precision), axis=0)
        expected = jnp.sum(weights) * matrix + dot(dot(matrix, surprise), matrix)
        return (expected + identity) / (jnp.sum(weights) + 1), None

    matrix, _, status = until_settled(step, identity, EM_STEPS)
    zero = 0 * variance
    return Estimated(Covariance(zero, zero, zero, matrix / jnp.mean(jnp.diagonal(matrix))), status)


def fit_covariance(
    residuals: Array, layout: Layout, structure: str, weights: Array | None
) -> Estimated:
    if structure not in STRUCTURES:
        raise ValueError(f"covariance must be one of {STRUCTURES}, not {structure!r}.")
    weights = jnp.full(layout.n_blocks, 1 if weights is None else weights, residuals.dtype)
    clustered = layout.cluster is not None
    if structure == "independence":
        return Estimated(Covariance(*jnp.zeros(3, residuals.dtype)), jnp.int32(0))
    if structure == "unstructured":
        return _unstructured(residuals, layout, weights)
    if structure == "ar1":
        return _serial(residuals, layout, weights)[0]
    of_subjects = not (clustered and structure == "exchangeable")
    intercepts, deviance = _intercepts(residuals, layout, weights, of_subjects)
    if clustered or structure != "auto":
        return intercepts
    serial, serial_deviance = _serial(residuals, layout, weights)
    better = serial_deviance < deviance - AR1_MARGIN
    return jax.tree.map(partial(jnp.where, better), serial, intercepts)


@partial(jax.jit, static_argnames="structure")
def estimate_covariance(
    residuals: Float[Array, " rows"],
    layout: Layout,
    structure: str = "auto",
    weights: Float[Array, " blocks"] | None = None,
) -> Covariance:
    """Maximise the Gaussian likelihood of residuals with mean zero. Weights are frequencies.

    Args:
        structure: `"independence"`; `"exchangeable"`, over the rows of a block; `"ar1"`, within a
            subject; `"nested"`; or `"unstructured"`, over a subject's scheduled visits. `"auto"` is
            nested where there are clusters, and otherwise exchangeable unless AR(1) is clearly
            more likely.

    Returns:
        The covariance. Its parts are NaN if they did not converge.
    """
    covariance, status = fit_covariance(residuals, layout, structure, weights)
    return jax.tree.map(lambda part: jnp.where(status == 0, part, jnp.nan), covariance)
