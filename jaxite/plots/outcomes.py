"""Figures of a fitted `ATE`: survival in each arm, and the tipping point."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from jaxite.plots.canvas import GUIDE, arm_name, axes, legend, text

VERDICTS = {"below zero": "#9ecae1", "in doubt": "0.95", "above zero": "#fdd0a2"}


def survival(ate: Any, ax: Axes | None = None) -> Axes:
    """Draw the share with no event yet in each arm, up to the horizon.

    Args:
        ate: An `ATE` fitted to censored times. The curves are those of its `survival`.
        ax: The axes to draw on. By default, new ones.

    Returns:
        The axes.

    Example:
        >>> import numpy as np, pandas as pd, jaxite
        >>> years = np.random.default_rng(0).exponential(size=100)
        >>> table = pd.DataFrame({"years": years, "died": 1, "arm": np.arange(100) % 2})
        >>> study = jaxite.Study(table, "years", "arm", status="died", horizon=1, propensity=0.5)
        >>> ax = jaxite.plots.survival(jaxite.ATE().fit(study))
    """
    curves, ax, lines = ate.survival(), axes(ax, "Time", "Share with no event yet"), {}
    for arm, curve in curves.items():
        (lines[arm_name(ate.schema_.arms, arm)],) = ax.plot(curve, drawstyle="steps-post")
    ax.set(xlim=(0, curves.index[-1]), ylim=(0, 1.02))
    legend(ax, lines)
    return ax


def tipping_point(found: Any, ax: Axes | None = None, *, arm: Any = None) -> Axes:
    """Draw the conclusion at each pair of shifts in the outcomes of those who left.

    Args:
        found: The result of `ATE.tipping_point`.
        ax: The axes to draw on. By default, new ones.
        arm: With several treated arms, the one to draw. By default, the first.

    Returns:
        The axes.

    Example:
        >>> import jaxite
        >>> table = jaxite.simulate().table.query("time < 5 or x1 < 0")
        >>> study = jaxite.Study(table, "y", "arm", subject="id", time="time", propensity=0.5)
        >>> ax = jaxite.plots.tipping_point(jaxite.ATE().fit(study).tipping_point())
    """
    grid, name = found.grid, "the treated arm"
    if "arm" in grid.index.names:
        name = grid.index[0][-1] if arm is None else arm
        grid = grid.xs(name, level="arm")
    verdicts = (1 + (grid.low > 0) - (grid.high < 0)).unstack("treated")
    ax = axes(ax, f"Shift for those who left {text(name)}", "Shift for those who left control")
    colours = ListedColormap(list(VERDICTS.values()))
    ax.pcolormesh(verdicts.columns, verdicts.index, verdicts, cmap=colours, vmin=0, vmax=2)
    ax.axvline(0, **GUIDE | dict(zorder=2))
    ax.axhline(0, **GUIDE | dict(zorder=2))
    shown = np.array(list(VERDICTS))[np.unique(verdicts)]
    legend(ax, {f"the effect is {each}": Patch(color=VERDICTS[each]) for each in shown})
    return ax
