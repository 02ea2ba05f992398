"""Figures of results. Each draws on the matplotlib axes `ax`, or on new ones, and returns them."""

from jaxite.plots.assignment import balance, overlap
from jaxite.plots.curves import curve
from jaxite.plots.effects import effects, trajectories
from jaxite.plots.inference import estimates, evf, modifiers
from jaxite.plots.outcomes import survival, tipping_point
from jaxite.plots.regression import cross_validation, group_penalties, path, qq

__all__ = [
    "balance",
    "cross_validation",
    "curve",
    "effects",
    "estimates",
    "evf",
    "group_penalties",
    "modifiers",
    "overlap",
    "path",
    "qq",
    "survival",
    "tipping_point",
    "trajectories",
]
