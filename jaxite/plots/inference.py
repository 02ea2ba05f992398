"""Figures of how far to trust an effect."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from jaxite.plots.canvas import GUIDE, MOST_ROWS, axes, legend, name_rows, text


def estimates(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw estimates with their intervals, a line for each.

    Args:
        table: Any with the columns `estimate`, `low` and `high`, such as `ate.by_visit()`.
        ax: The axes to draw on. By default, new ones.

    Returns:
        The axes.

    Example:
        >>> import pandas as pd, jaxite
        >>> table = pd.DataFrame({"estimate": [1, 2], "low": [0, 1], "high": [2, 3]}, ["F", "M"])
        >>> ax = jaxite.plots.estimates(table)
    """
    ax, rows = axes(ax, "Effect, with its interval"), np.arange(len(table))
    ax.hlines(rows, table["low"], table["high"], color="C0")
    ax.plot(table["estimate"], rows, "o", color="C0")
    ax.axvline(0, **GUIDE)
    name_rows(ax, table.index)
    ax.set_ylabel(text(tuple(filter(None, table.index.names))))
    return ax


def modifiers(found: Any, ax: Axes | None = None) -> Axes:
    """Draw how the effect changes with each covariate; of many, the 25 clearest.

    A continuous covariate is shown per standard deviation, so that all can share one axis.

    Args:
        found: The result of `jaxite.heterogeneity`, `jaxite.intervals` or `ATE.local`.
        ax: The axes to draw on. By default, new ones.

    Returns:
        The axes.

    Example:
        >>> import jaxite
        >>> ate = jaxite.ATE().fit(jaxite.simulate().study())
        >>> ax = jaxite.plots.modifiers(ate.local(["x1", "x2"]))
    """
    coef = found.modifiers if hasattr(found, "modifiers") else found.coef
    coef = coef[coef.index.get_level_values(0) != "intercept"]
    coef = coef[coef.p_value.rank(method="first", na_option="bottom") <= MOST_ROWS]
    terms = coef.index.get_level_values(0)
    steps = found.spreads.reindex(terms).to_numpy(float)
    names = [
        term if np.isnan(step) else f"{term}, per {float(f'{step:.2g}'):,.15g}"
        for term, step in zip(terms, steps, strict=True)
    ]
    if coef.index.nlevels > 1:
        names = list(zip(names, coef.index.get_level_values("arm"), strict=True))
    scaled = coef[["estimate", "low", "high"]].mul(np.nan_to_num(steps, nan=1), axis=0)
    ax = estimates(scaled.set_axis(names), ax)
    ax.set_xlabel(f"Change in the effect, {found.scale}, with its {found.level:.0%} interval")
    return ax


def qini(checked: Any, ax: Axes | None = None) -> Axes:
    """Draw the held-out gain against the share treated, beside that of treating at random.

    Args:
        checked: The result of `jaxite.validate`, for one model.
        ax: The axes to draw on. By default, new ones.

    Returns:
        The axes.

    Example:
        >>> import jaxite
        >>> ax = jaxite.plots.qini(jaxite.validate(jaxite.ITE(), jaxite.simulate().study(), 5))

    References:
        Yadlowsky, Fleming, Shah, Brunskill and Wager (2025), *Evaluating treatment prioritization
        rules via rank-weighted average treatment effects*.
    """
    ax = axes(ax, "Share of subjects treated", "Mean gain over control for all")
    curve = checked.curve.reindex([0, *checked.curve.index], fill_value=0)
    ax.fill_between(curve.index, curve["low"], curve["high"], alpha=0.15, linewidth=0)
    (ordered,) = ax.plot(curve.index, curve["estimate"], "o-", markersize=3)
    (random,) = ax.plot(curve.index, curve["at_random"], "--", color="0.4")
    ax.axhline(0, **GUIDE)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    legend(ax, {"most benefit first": ordered, "at random": random})
    return ax


def evf(checked: Any, ax: Axes | None = None) -> Axes:
    """Draw the empirical value function over the splits of a validation, a box for each method.

    Args:
        checked: The result of `jaxite.validate`, for one model or several.
        ax: The axes to draw on. By default, new ones.

    Returns:
        The axes.

    Example:
        >>> import jaxite
        >>> ax = jaxite.plots.evf(jaxite.validate(jaxite.ITE(), jaxite.simulate().study(), 5))

    References:
        Quan (2023), *Novel Statistical Methods on Identifying Subgroups and Predicting
        Individualized Treatment Effects with Clustered/Longitudinal Data* (talk).
    """
    ax = axes(ax, "EVF on held-out subjects; higher is better")
    table = pd.DataFrame(checked.evf).rename(columns={"evf": "the rule"})
    columns = [column.dropna() for _, column in table.items()]
    ax.boxplot(columns, positions=range(len(columns)), orientation="horizontal", widths=0.5)
    ax.axvline(0, **GUIDE)
    name_rows(ax, table.columns)
    return ax
