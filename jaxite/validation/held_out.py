"""Judging many splits' rules on their held-out subjects, all splits at once."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxite import core
from jaxite.core.causal.arms import vertices, with_control
from jaxite.core.causal.propensity import by_design
from jaxite.core.causal.scores import Scores, score
from jaxite.core.runtime.threads import in_threads
from jaxite.estimators.ite.estimator import best_arm
from jaxite.estimators.ite.procedure import Procedure
from jaxite.inference.rare_events import ADDED_EVENTS
from jaxite.inference.sandwich import Estimates, comparable
from jaxite.inference.score_regression import ScoredSubjects

QUANTILE_GROUPS = 3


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


@partial(jax.jit, static_argnames="dropout")
def _score_split(
    arrays: core.StudyArrays, used: Any, split: tuple[Any, Any, Any], dropout: str
) -> Scores:
    """Randomised shares are the whole study's, as in cross-fitting."""
    training, predicted, estimated = split
    known = by_design(arrays, arrays.block_weights(used))
    held = arrays.block_weights(used * (training == 0))
    propensity = estimated if known is None else known.values
    return score(
        arrays,
        arrays.within_reach(predicted, arrays.block_weights(used)),
        propensity,
        held,
        dropout,
    )


def _held_out_scores(procedure: Procedure, fits: Any, training: np.ndarray) -> Any:
    """A failed split gets harmless numbers, and is left out later."""
    padded, sound = procedure.padded, (fits.status == 0)[:, None, None]
    predicted = padded.pad("subjects", np.where(sound[..., None], fits.predicted, 0), 1)
    propensity = padded.pad_propensity(np.where(sound, fits.propensity, 1))
    arrays, dropout = jax.device_put(padded.arrays), procedure.run.settings.dropout
    splits = zip(training, predicted, propensity, strict=True)
    each = in_threads([partial(_score_split, arrays, padded.weights, s, dropout) for s in splits])
    return padded.trim_scores(jax.tree.map(lambda *parts: np.stack(parts), *each))


def _weighted_mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    total = weights.sum(axis=1)
    return np.sum(values * weights, axis=1) / np.where(total > 0, total, np.nan)


def _heterogeneity(subjects: ScoredSubjects, predicted: np.ndarray) -> np.ndarray:
    """Test one-sidedly the slope of the scores on the predictions, over all contrasts together."""
    points = vertices(predicted.shape[2])
    # Taking one subject's prediction from all makes a constant one exactly zero.
    slope = (predicted - predicted[:, :1]) @ points
    slope[np.abs(slope) <= 1e-9 * np.abs(predicted).max(axis=(1, 2), keepdims=True)] = 0
    levels = np.broadcast_to(np.eye(points.shape[1]), (*slope.shape, points.shape[1]))
    X = np.concatenate([slope[..., None], levels], axis=3)
    found = subjects.regress(X, points.T[None, None, None]).estimates(np.eye(1, X.shape[-1]))
    return np.nan_to_num(found.upper_tail()[:, 0, 0], nan=1)


def _quantile_group(benefit: np.ndarray, held: np.ndarray) -> np.ndarray:
    ordered = np.sort(np.where(held > 0, benefit, np.inf), axis=1)
    n_held = np.sum(held > 0, axis=1, keepdims=True)
    ends = n_held * np.arange(1, QUANTILE_GROUPS) // QUANTILE_GROUPS
    limits = np.take_along_axis(ordered, np.maximum(ends - 1, 0), axis=1)
    return np.sum(benefit[..., None] > limits[:, None] + 1e-9 * np.abs(limits[:, None]), axis=2)


def _with_unseen_departures(gains: Estimates, averages: np.ndarray, units: np.ndarray) -> Estimates:
    """A rule may depart from one arm for all, although for nobody who was held out.

    As with rare events, the variance allows for two more units for whom it does.
    """
    varies = np.ptp(averages, axis=1).max(axis=1) > 1e-9 * np.abs(averages).max(axis=(1, 2))
    of_one_unit = np.fmax.reduce(gains.stderr[:, 0] ** 2, axis=1) / units
    added = (ADDED_EVENTS * varies * of_one_unit)[:, None, None]
    return gains._replace(stderr=np.sqrt(gains.stderr**2 + added))


def judge(procedure: Procedure, fits: Any, training: np.ndarray, sign: int) -> Judged:
    """The caller must have entered float64."""
    arrays, n_arms = procedure.padded.real, procedure.padded.real.n_arms
    subjects = ScoredSubjects.of(arrays, _held_out_scores(procedure, fits, training))
    held = subjects.weights * (training[:, subjects.unit] == 0)
    subjects, scores, arm = replace(subjects, weights=held), subjects.scores, subjects.arm
    averages = np.where(fits.status[:, None, None] == 0, fits.averages, 0)
    rule = best_arm(sign * averages)
    follows = 1.0 * (rule[..., None] == np.arange(n_arms))

    def by_group(group: np.ndarray, count: int) -> Estimates:
        member = (group[..., None] == np.arange(count)) & (held[..., None] > 0)
        found = subjects.regress(member[:, :, None]).estimates()
        return found.where(comparable(member, subjects.unit, arm))

    outcome, by_arm = scores.outcomes @ subjects.visits, subjects.visits @ scores.by_arm()
    inverse = held / np.sum(scores.in_arm * scores.propensity, axis=2)
    agreeing = _weighted_mean(outcome, inverse * (rule == arm))
    others = _weighted_mean(outcome, inverse * (rule != arm))
    policies = np.concatenate([np.sum(follows * by_arm, axis=2, keepdims=True), by_arm], axis=2)
    over_one_arm = sign * (follows[:, None] - np.eye(n_arms)[:, None])
    gains = subjects.regress(np.ones((len(arm), 1, 1)), over_one_arm[..., None, :]).estimates()
    units = np.sum(procedure.padded.trim("units", training, 1) == 0, axis=1)
    return Judged(
        evf=sign * (agreeing - others),
        p_value=_heterogeneity(subjects, with_control(averages)),
        values=_weighted_mean(policies, held[..., None]),
        gains=_with_unseen_departures(gains, averages, units),
        shares=_weighted_mean(follows, held[..., None]),
        groups=by_group(rule, n_arms),
        quantiles=by_group(_quantile_group(np.max(sign * averages, axis=2), held), QUANTILE_GROUPS),
        status=np.maximum(fits.status, scores.status),
    )
