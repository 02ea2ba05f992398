"""Judging many splits' rules on their held-out subjects, all splits at once."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxite.core.arms import vertices
from jaxite.core.propensity import by_design
from jaxite.estimators.ite import best_arm, with_control
from jaxite.estimators.ite_procedure import Procedure
from jaxite.estimators.sandwich import Estimates, Regression, comparable

QUANTILE_GROUPS = 3
_by_design = jax.jit(by_design)


class Judged(NamedTuple):
    """Each field has a leading entry for each split. Gains are signed so that higher is better."""

    evf: np.ndarray
    p_value: np.ndarray
    values: np.ndarray
    """The mean outcome under the rule, then under each arm for all."""
    gains: Estimates
    """Of the rule over each arm for all."""
    shares: np.ndarray
    groups: Estimates
    """By recommended arm, and contrast."""
    quantiles: Estimates
    status: np.ndarray


def held_out_propensity(procedure: Procedure, fits: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return each fit's chances, and which were clipped.

    Randomised shares are the whole study's, since a training set's would err against the rest.
    """
    known = _by_design(procedure.padded, 1.0 * procedure.used[procedure.padded.unit])
    if known is None:
        return fits.propensity, fits.clipped
    return np.broadcast_to(known.chances, fits.propensity.shape), np.broadcast_to(
        known.clipped, fits.clipped.shape
    )


def _subject_means(
    arrays: Any, values: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each subject's mean of every split's values, and the subject's weight."""
    subjects, starts = np.unique(arrays.layout.subject, return_index=True)
    by_row = np.ones_like(values) if weights is None else weights[:, : values.shape[1]]
    means, totals = np.zeros((2, len(values), arrays.layout.n_subjects))
    totals[:, subjects] = np.add.reduceat(by_row, starts, axis=1)
    means[:, subjects] = np.add.reduceat(by_row * values, starts, axis=1) / totals[:, subjects]
    return means, 1.0 * (totals > 0) if weights is None else totals


def _weighted_mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    total = weights.sum(axis=1)
    return np.sum(values * weights, axis=1) / np.where(total > 0, total, np.nan)


def _heterogeneity(
    scores: np.ndarray,
    predicted: np.ndarray,
    times: np.ndarray,
    held: np.ndarray,
    unit: np.ndarray,
    variances: np.ndarray,
) -> np.ndarray:
    """Test one-sidedly the slope of the scores on the predictions, over all contrasts together.

    Each subject's mean time is allowed for, or dropout could pass off a trend in time as this.
    """
    n_splits, _, n_arms = scores.shape
    points, levels = vertices(n_arms), np.eye(n_arms - 1)
    # Taking one subject's prediction from all makes a constant one exactly zero.
    slope = (predicted - predicted[:, :1]) @ points
    slope[np.abs(slope) <= 1e-9 * np.abs(predicted).max(axis=(1, 2), keepdims=True)] = 0
    others = [
        np.broadcast_to(part[..., None, None] * levels, (*slope.shape, len(levels)))
        for part in (np.ones(1), times)
    ]
    X = np.concatenate([slope[..., None], *others], axis=3).reshape(
        n_splits, -1, 1 + 2 * len(levels)
    )
    held, unit, variances = (
        np.repeat(part, len(levels), axis=-1) for part in (held, unit, variances)
    )
    regression = Regression.of(X, (scores @ points).reshape(n_splits, -1, 1), held, unit, variances)
    return np.nan_to_num(regression.estimates(np.eye(1, X.shape[2])).upper_tail()[:, 0, 0], nan=1)


def _quantile_group(benefit: np.ndarray, held: np.ndarray) -> np.ndarray:
    ordered = np.sort(np.where(held > 0, benefit, np.inf), axis=1)
    ends = (
        np.sum(held > 0, axis=1, keepdims=True) * np.arange(1, QUANTILE_GROUPS) // QUANTILE_GROUPS
    )
    limits = np.take_along_axis(ordered, np.maximum(ends - 1, 0), axis=1)
    return np.sum(benefit[..., None] > limits[:, None] + 1e-9 * np.abs(limits[:, None]), axis=2)


def judge(
    arrays: Any, fits: Any, chances: np.ndarray, training: np.ndarray, sign: int, sized: bool
) -> Judged:
    """`sized` is false for a method whose predictions only rank the arms."""
    block, n_arms, sound = arrays.layout.block_of_subjects, arrays.n_arms, fits.status == 0
    arm, unit, in_arm = arrays.arm[block], arrays.unit[block], arrays.in_arm[block]
    residuals = np.where(sound[:, None], arrays.outcome - fits.fitted[:, : len(arrays.outcome)], 0)
    averages = np.where(sound[:, None, None], fits.averages[:, : len(block)], 0)
    row_weights = (
        None if fits.dropout_weights is None else np.nan_to_num(fits.dropout_weights, nan=1)
    )
    time = 0 * arrays.outcome if arrays.time is None else arrays.time - arrays.mean_time
    (residual, weights), (outcome, _), (time, _) = (
        _subject_means(arrays, np.broadcast_to(part, residuals.shape), row_weights)
        for part in (residuals, arrays.outcome, time)
    )
    held, own = (
        weights * (training[:, unit] == 0),
        np.where(sound[:, None], chances[:, block, arm], 1),
    )

    # Doubly robust scores of the outcome under each arm.
    predicted = with_control(averages)
    effects = sized * (predicted - np.sum(predicted * in_arm, axis=2, keepdims=True))
    scores = (outcome - residual)[..., None] + effects + in_arm * (residual / own)[..., None]
    rule = best_arm(sign * averages)
    under_rule = np.take_along_axis(scores, rule[..., None], axis=2)

    def regress(member: np.ndarray, values: np.ndarray) -> Estimates:
        return Regression.of(member, values, held, unit, own**-2.0).estimates()

    def by_group(group: np.ndarray, count: int) -> Estimates:
        member = (group[..., None] == np.arange(count)) & (held[..., None] > 0)
        return regress(member, scores[..., 1:] - scores[..., :1]).where(
            comparable(member, unit, arm)
        )

    agree = rule == arm
    totals = held.sum(axis=1, keepdims=True)
    return Judged(
        sign
        * (
            _weighted_mean(outcome, held * agree / own)
            - _weighted_mean(outcome, held * ~agree / own)
        ),
        _heterogeneity(scores, predicted, time * arrays.unbalanced, held, unit, own**-2.0),
        np.sum(held[..., None] * np.concatenate([under_rule, scores], axis=2), axis=1) / totals,
        regress(np.ones_like(under_rule), sign * (under_rule - scores)),
        np.sum(held[..., None] * (rule[..., None] == np.arange(n_arms)), axis=1) / totals,
        by_group(rule, n_arms),
        by_group(_quantile_group(np.max(sign * averages, axis=2), held), QUANTILE_GROUPS),
        fits.status,
    )
