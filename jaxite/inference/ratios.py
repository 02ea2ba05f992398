"""Effects as ratios of the arms' means, with intervals on the log scale."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from jaxite.inference.sandwich import Estimates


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


def table_on_scale(
    found: Estimates, scale: str, index: Any, level: float, largest: float
) -> pd.DataFrame:
    """The standard error of a ratio stays that of its log."""
    if scale == "difference":
        return found.table(index, level, largest)
    table = found.table(index, level, np.log(np.finfo(float).max))
    return table.assign(**{name: np.exp(table[name]) for name in ("estimate", "low", "high")})
