"""Figures of whether the arms can be compared, for an `ITE` or an `ATE` and its study."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxite.errors import InputError
from jaxite.plots.canvas import GUIDE, MOST_ROWS, arm_name, axes, legend, name_rows, text

# The usual bound on a negligible standardised difference.
NEGLIGIBLE = 0.1


def _propensity(model: Any, study: Any) -> Any:
    known = getattr(model, "propensity_", None)
    if known is None or model.facts_ is not study.facts:
        raise InputError(
            "This figure needs a model fitted to this study. A saved one holds no subjects."
        )
    return known if len(known) == len(study.subjects) else known.reindex(study.subjects)


def overlap(model: Any, study: Any, ax: Axes | None = None) -> Axes:
    """Draw the propensity in each arm. With several arms, it is the propensity of control.

    Args:
        model: A fitted `ITE` or `ATE`.
        study: The study that it was fitted to.
        ax: The axes to draw on. By default, new ones.

    Returns:
        The axes.

    Example:
        >>> import jaxite
        >>> study = jaxite.simulate().study()
        >>> ax = jaxite.plots.overlap(jaxite.ATE().fit(study), study)
    """
    arms, received = study.schema.arms.labels, study.received.to_numpy()
    shown = int(len(arms) == 2)
    propensity, edges = _propensity(model, study).to_numpy()[:, shown], np.linspace(0, 1, 42)
    names = [arm_name(study.schema.arms, arm) for arm in arms]
    ax, bars = axes(ax, f"Chance of {text(names[shown])}", "Subjects"), {}
    for arm, name in zip(arms, names, strict=True):
        counts = np.histogram(propensity[received == arm], edges)[0]
        bars[f"had {name}"] = ax.stairs(counts, edges, fill=True, alpha=0.5)
    legend(ax, bars)
    return ax


def balance(model: Any, study: Any, ax: Axes | None = None) -> Axes:
    """Draw the 25 largest standardised differences between arms, before and after weighting.

    Args:
        model: A fitted `ITE` or `ATE`.
        study: The study that it was fitted to.
        ax: The axes to draw on. By default, new ones.

    Returns:
        The axes.

    Example:
        >>> import jaxite
        >>> study = jaxite.simulate().study()
        >>> ax = jaxite.plots.balance(jaxite.ATE().fit(study), study)
    """
    propensity = _propensity(model, study)
    table = model.balance_ if hasattr(model, "balance_") else study.balance(propensity)
    table = table.loc[table.abs().max(axis=1).nlargest(MOST_ROWS).index]
    ax, rows = axes(ax, "Standardised difference from control"), np.arange(len(table))
    ax.axvspan(-NEGLIGIBLE, NEGLIGIBLE, color="0.93", zorder=-1)
    ax.axvline(0, **GUIDE)
    (before,) = ax.plot(table.before, rows, "o", color="C1", fillstyle="none", markersize=9)
    (after,) = ax.plot(table.after, rows, "o", color="C0", markersize=5)
    name_rows(ax, table.index)
    legend(ax, {"before weighting": before, "after": after})
    return ax
