"""Censored times that are passed as something else."""

import re
from collections.abc import Hashable

import numpy as np

from jaxite.errors import InputError, examples

MOST_ROUNDS = 12
_CENSORING = re.compile(r"cnsr|(?<!un)(?<!not)(?<!not.)censor|(?<![a-z])cens(?![a-z])")


def refuse_censoring_name(name: Hashable) -> None:
    """CDISC's `CNSR` is 1 where censored, but `cens` in many R data sets is 1 at an event."""
    if _CENSORING.search(str(name).lower()):
        raise InputError(
            f"By its name, column {name!r} may be 1 where the time is censored. Say which is "
            "meant by giving a column named 'event', which is 1 where the event was seen and 0 "
            f"where censored; or, on the command line, the event's code, as in --event {name}=0."
        )


def _are_planned(time: np.ndarray, status: np.ndarray, clustered: bool) -> bool:
    """Say whether the times are one visit's window, or rounds that each see new subjects."""
    rounds, sizes = np.unique(time, return_counts=True)
    if len(rounds) == 1 or rounds[0] >= rounds[-1] * 2 / 3:
        return True
    even = sizes.min() >= max(3, sizes.max() / (10 if clustered else 3))
    # Where follow-up ends at a fixed time, every earlier time is an event's.
    return len(rounds) <= MOST_ROUNDS and even and np.ptp(status[time < rounds[-1]]) > 0


def refuse_censored_times(
    subject: np.ndarray,
    outcome: np.ndarray,
    time: np.ndarray,
    names: tuple[Hashable, Hashable],
    clustered: bool,
) -> None:
    """Refuse a status with its follow-up time. `names` are those of the two columns."""
    seen = ~np.isnan(outcome)
    if not seen.any() or np.bincount(subject[~np.isnan(time)]).max() > 1:
        return
    codes = set(np.unique(outcome[seen]))
    is_status = len(codes) == 2 or codes == {0, 1, 2}
    if is_status and not _are_planned(time[seen], outcome[seen], clustered):
        raise InputError(
            f"Each subject has one row, with a status in {names[0]!r} and a time of its own in "
            f"{names[1]!r}, such as {examples(time[seen], 3)}. These are censored times, not "
            "visits. For a treatment's effect, leave out time= and give as the outcome whether "
            "the event came by a fixed horizon, as 0 or 1, in a cohort that was fully followed "
            "until then. For prediction, use GroupAdaptiveCox or the Cox family of "
            "cv_elastic_net; on the command line, adaptive-net with --event."
        )
