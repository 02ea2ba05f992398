"""Figures of results. Each draws on the matplotlib axes `ax`, or on new ones, and returns them."""

from jaxite.plots.assignment import balance, overlap
from jaxite.plots.curves import curve
from jaxite.plots.effects import effects, trajectories
from jaxite.plots.inference import estimates, evf, modifiers, qini
from jaxite.plots.outcomes import survival, tipping_point
from jaxite.plots.regression import cross_validation, group_penalties, path, qq
from jaxite.plots.subgroups import forest, tree

__all__ = [
    "balance",
    "cross_validation",
    "curve",
    "effects",
    "estimates",
    "evf",
    "forest",
    "group_penalties",
    "modifiers",
    "overlap",
    "path",
    "qini",
    "qq",
    "survival",
    "tipping_point",
    "trajectories",
    "tree",
]
