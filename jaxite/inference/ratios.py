"""Effects as ratios of the arms' means, with intervals on the log scale."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from jaxite.inference.sandwich import Estimates, comparable
from jaxite.inference.score_regression import ScoredSubjects, against_control


class Link(NamedTuple):
    function: Callable[[Any], Any]
    slope: Callable[[Any], Any]
    largest: float
    """The means must lie strictly between zero and this."""


LINKS = {
    "ratio": Link(np.log, lambda mean: 1 / mean, np.inf),
    "odds-ratio": Link(logit, lambda mean: 1 / (mean * (1 - mean)), 1.0),
}
SCALES = ("difference", *LINKS)


def contrast_groups(
    subjects: ScoredSubjects, member: np.ndarray, scale: str, observed: np.ndarray
) -> Estimates:
    """Compare each arm with control, as groups by contrasts. A ratio is given by its log.

    `member` is subjects by groups, and `observed` the outcomes as subjects by visits, with NaN
    for none. The estimate is NaN where it does not exist, as for a ratio with no events in an arm.
    """
    enough = comparable(member, subjects.unit, subjects.arm)
    if scale == "difference":
        return subjects.regress(member[:, None]).estimates().single().where(enough)
    link, in_arm = LINKS[scale], subjects.scores.in_arm[0]
    weights, counted = subjects.weights[0] * member.T, observed[:, subjects.visits > 0]
    means = weights @ (subjects.visits @ subjects.scores.by_arm()[0]) / weights.sum(axis=1)[:, None]
    exists = (means > 0) & (means < link.largest)
    # An adjusted mean is never exactly zero, though no event was seen.
    for inside in counted > 0, counted < link.largest:
        exists &= (member.T * inside.any(axis=1)) @ in_arm > 0
    if not exists.any():
        return Estimates(*np.full((3, *enough.shape), np.nan))
    means, contrasts = np.where(exists, means, 0.5), against_control(in_arm.shape[1])
    slopes = contrasts[:, None] * (member @ link.slope(means))
    found = subjects.regress(member[:, None], slopes[None, :, :, None]).estimates().single()
    found = found._replace(estimate=link.function(means) @ contrasts.T)
    return found.where(enough & exists[:, 1:] & exists[:, :1])


def table_on_scale(
    found: Estimates, scale: str, index: Any, level: float, largest: float
) -> pd.DataFrame:
    """The standard error of a ratio stays that of its log."""
    if scale == "difference":
        return found.table(index, level, largest)
    table = found.table(index, level, np.log(np.finfo(float).max))
    return table.assign(**{name: np.exp(table[name]) for name in ("estimate", "low", "high")})
