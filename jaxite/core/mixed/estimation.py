"""Maximum-likelihood covariance parameters from residuals, by Fisher scoring or EM."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from jaxite.core.mixed.covariance import Covariance, serial_decay, whitening_by_subject
from jaxite.core.mixed.layout import Layout
from jaxite.core.runtime.numerics import dot, epsilon, safe_divide, until_settled

SCORING_STEPS = 20
EM_STEPS = 50
# These bounds keep a correlation at most about 0.999, and the matrix safely positive definite.
LARGEST_VARIANCE_RATIO = 1000.0
LOG_TIMESCALE_RANGE = (-3.0, 7.0)


class Estimated(NamedTuple):
    covariance: Covariance
    status: Int[Array, ""]


def fit_intercepts(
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
        total, total_square, weighted = layout.sum_by_block(powers).T
        damped = 1 / (1 + cluster * total)
        shrink = layout.to_subjects(cluster * damped)
        # For each random intercept z: z' V⁻¹ r, and z' V⁻¹ z.
        of_subject = precision * (means - shrink * layout.to_subjects(weighted))
        subject_trace = precision - shrink * precision**2
        variance = (within + dot(subject_weights, means * of_subject)) / rows
        subject_sums = [
            safe_divide(of_subject**2, variance) - subject_trace,
            subject_trace,
            precision**2 * (1 - 2 * shrink * precision),
            jnp.log1p(subject * counts),
        ]
        cluster_sums = [
            safe_divide((weighted * damped) ** 2, variance) - total * damped,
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


def fit_serial(residuals: Array, layout: Layout, weights: Array) -> tuple[Estimated, Array]:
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


def fit_unstructured(residuals: Array, layout: Layout, weights: Array) -> Estimated:
    """Fit a matrix of visits by EM, with one made-up independent subject to keep it definite."""
    table, seen = layout.by_visit(residuals)
    weights = layout.to_subjects(weights) * seen.any(axis=1)
    variance = dot(weights, jnp.sum(table**2, axis=1)) / dot(weights, jnp.sum(seen, axis=1))
    table /= jnp.sqrt(variance + epsilon(table) ** 2)
    identity = jnp.eye(layout.n_visits, dtype=table.dtype)

    def step(matrix: Array) -> tuple[Array, None]:
        whitening = whitening_by_subject(matrix, seen)
        precision = dot(whitening.mT, whitening)
        solved = dot(precision, table[:, :, None])
        surprise = jnp.sum(weights[:, None, None] * (solved * solved.mT - precision), axis=0)
        expected = jnp.sum(weights) * matrix + dot(dot(matrix, surprise), matrix)
        return (expected + identity) / (jnp.sum(weights) + 1), None

    matrix, _, status = until_settled(step, identity, EM_STEPS)
    return Estimated(by_visits(matrix), status)


def by_visits(matrix: Float[Array, "visits visits"]) -> Covariance:
    """Scale a matrix to a mean variance of one."""
    zero = jnp.zeros((), matrix.dtype)
    return Covariance(zero, zero, zero, matrix / jnp.mean(jnp.diagonal(matrix)))


def profile_deviance(matrix: Array, table: Array, seen: Array, weights: Array) -> Array:
    """Return the deviance of residuals, as subjects by visits, at the best multiple of `matrix`."""
    whitening, rows = whitening_by_subject(matrix, seen), dot(weights, jnp.sum(seen, axis=1))
    squares = jnp.sum(jnp.square(dot(whitening, table[:, :, None])), axis=(1, 2))
    precisions = jnp.where(seen, jnp.diagonal(whitening, axis1=1, axis2=2), 1)
    log_determinants = -2 * jnp.sum(jnp.log(precisions), axis=1)
    return rows * jnp.log(dot(weights, squares) / rows) + dot(weights, log_determinants)
