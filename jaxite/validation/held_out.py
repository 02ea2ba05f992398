"""Judging many splits' rules on their held-out subjects, all splits at once."""

from typing import Any, NamedTuple

import numpy as np

from jaxite.estimators.held_out import score_parts
from jaxite.estimators.rule import best_arm
from jaxite.inference.rare_events import ADDED_EVENTS
from jaxite.inference.sandwich import Estimates, comparable
from jaxite.validation.ranking import gains_in_order

QUANTILE_GROUPS = 3


class Judged(NamedTuple):
    """Each field has a leading entry for each split. Gains are signed so that higher is better."""

    evf: np.ndarray
    values: np.ndarray
    """The mean outcome under the rule, then under each arm for all."""
    gains: Estimates
    """Of the rule over each arm for all."""
    shares: np.ndarray
    groups: Estimates
    """By recommended arm, and contrast."""
    quantiles: Estimates
    in_order: Estimates
    status: np.ndarray


def _weighted_mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    total = weights.sum(axis=1)
    return np.sum(values * weights, axis=1) / np.where(total > 0, total, np.nan)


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


def judge(procedure: Any, fits: Any, training: np.ndarray, sign: int) -> Judged:
    """The caller must be in float64. A failed split gets harmless numbers, and is dropped later."""
    n_arms, sound = procedure.padded.real.n_arms, (fits.status == 0)[:, None, None]
    nuisances = np.where(sound[..., None], fits.predicted, 0), np.where(sound, fits.propensity, 1)
    subjects = score_parts(procedure.padded, 1.0 * (training == 0), *nuisances, procedure.dropout)
    held, scores, arm = subjects.weights, subjects.scores, subjects.arm
    averages = np.where(sound, fits.averages, 0)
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
        values=_weighted_mean(policies, held[..., None]),
        gains=_with_unseen_departures(gains, averages, units),
        shares=_weighted_mean(follows, held[..., None]),
        groups=by_group(rule, n_arms),
        quantiles=by_group(_quantile_group(np.max(sign * averages, axis=2), held), QUANTILE_GROUPS),
        in_order=gains_in_order(subjects, sign * averages, sign),
        status=np.maximum(fits.status, scores.status),
    )
