"""A censored time to an event, and what is measured of it at a horizon."""

from typing import Any

import numpy as np
from jax import Array
from jaxtyping import Float

from jaxite.core.runtime.numerics import namespace
from jaxite.core.runtime.probe import is_traced
from jaxite.core.runtime.pytrees import pytree, static

MEASURES = ("restricted-mean", "risk")
# Each period has a hazard of its own in each arm, which should rest on this many events.
EVENTS_IN_PERIOD, MOST_PERIODS = 10, 8


@pytree
class FollowUp:
    """Time stops at the horizon, and an event after it is none."""

    time: Float[Array, " rows"]
    event: Float[Array, " rows"]
    horizon: Float[Array, ""]
    measure: str = static()
    n_periods: int = static()
    """In how many stretches of time a model takes the hazard as constant."""

    @staticmethod
    def of(time: Any, status: Any, horizon: Any, measure: str, arm: Any) -> FollowUp:
        xp = namespace(time, status, horizon)
        event = xp.where(time <= horizon, 1.0 * status, 0)
        periods = MOST_PERIODS // 2
        if not is_traced((time, event, arm)):
            happened, arms = np.asarray(event) > 0, np.asarray(arm)
            fewest = min(np.sum(happened[arms == each]) for each in np.unique(arms))
            room = min(fewest / EVENTS_IN_PERIOD, len(np.unique(np.asarray(time)[happened])) / 2)
            # Powers of two let similar studies share compiled code.
            periods = 2 ** int(np.log2(np.clip(room, 1, MOST_PERIODS)))
        return FollowUp(xp.minimum(1.0 * time, horizon), event, 1.0 * horizon, measure, periods)

    @property
    def without_event(self) -> Any:
        """The outcome of someone who reaches the horizon."""
        return self.horizon * (self.measure != "risk")

    @property
    def outcome(self) -> Float[Any, " rows"]:
        """For someone who was censored, it is what they would have with no event."""
        if self.measure == "risk":
            return self.event
        return namespace(self).where(self.event > 0, self.time, self.horizon)

    def share_lost(self, outcome: Any) -> Any:
        """Put an outcome on a scale from zero, for no event, to one."""
        return outcome if self.measure == "risk" else 1 - outcome / self.horizon


def measure_of(
    hazards: Float[Any, "n periods arms"], lengths: Float[Any, " periods"], measure: str
) -> Float[Any, "n arms"]:
    """Return the risk or the restricted mean that these constant hazards give.

    >>> measure_of(np.full((1, 2, 1), np.log(2)), np.ones(2), "risk").round(6).tolist()
    [[0.75]]
    """
    xp, within = namespace(hazards, lengths), hazards * lengths[:, None]
    if measure == "risk":
        return -xp.expm1(-within.sum(axis=1))
    entering, within = xp.exp(within - xp.cumsum(within, axis=1)), xp.maximum(within, 1e-12)
    return xp.sum(entering * lengths[:, None] * -xp.expm1(-within) / within, axis=1)
