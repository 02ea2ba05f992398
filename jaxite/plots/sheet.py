"""A figure that is also a table: a row for each interval, between columns of text."""

import textwrap
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter
from matplotlib.transforms import ScaledTranslation, blended_transform_factory

from jaxite.errors import rounded_interval
from jaxite.plots.canvas import GUIDE, axes, height_for_rows, text, width_beside

FONT_SIZE = 9
# In inches.
CHARACTER, GAP, PLOT_WIDTH = 0.072, 0.16, 3.0
INK = "#1c2f4a"
SCALE_NAMES = {"difference": "Difference", "ratio": "Ratio", "odds-ratio": "Odds ratio"}


def row_label(value: Any) -> str:
    return text(value).replace("<=", "≤")


def arm_label(arms: Any, arm: Any) -> str:
    return text(arm if isinstance(arm, str) else f"{arms.column} = {arm}")


class Sheet:
    """Axes for the intervals, with columns of text to either side that are measured in inches."""

    def __init__(self, ax: Axes | None, rows: float) -> None:
        self.is_new, self.rows = ax is None, rows + 1
        self.ax, self.widths = axes(ax, ""), [0.0, 0.0]
        self.ax.spines["left"].set_visible(False)
        self.ax.set(yticks=[], ylim=(rows - 0.3, -2.1))
        self.ax.tick_params(labelsize=FONT_SIZE)

    def margin(self, side: int) -> Any:
        figure: Any = self.ax.get_figure(root=True)
        inches = figure.dpi_scale_trans + ScaledTranslation(side, 0, cast(Any, self.ax.transAxes))
        return blended_transform_factory(inches, self.ax.transData)

    def write(self, side: int, x: float, y: float, words: str, **style: Any) -> None:
        style = dict(va="center", fontsize=FONT_SIZE) | style
        self.ax.text(x, y, words, transform=self.margin(side), **style)

    def reserve(self, side: int, cells: Sequence[str]) -> float:
        """Make room for another column, further out; return its left edge."""
        longest = max(len(line) for cell in cells for line in cell.split("\n"))
        self.widths[side] += GAP + CHARACTER * longest
        return self.widths[side] - CHARACTER * longest if side else -self.widths[side]

    def column(self, side: int, heading: str, cells: dict[float, str]) -> None:
        x = self.reserve(side, [heading, *cells.values()])
        self.write(side, x, -0.75, heading, va="bottom", weight="bold")
        for y, cell in cells.items():
            self.write(side, x, y, cell)

    def intervals(self, table: pd.DataFrame, y: np.ndarray, level: float, is_ratio: bool) -> None:
        """A marker's area follows its subjects. An interval far wider than the rest is cut off."""
        ax, values = self.ax, table[["estimate", "low", "high"]].to_numpy(float)
        shown = pd.DataFrame(np.log(values.clip(1e-300)) if is_ratio else values)
        reach = 2 * np.nan_to_num((shown[2] - shown[1]).median())
        low = np.nanmin([0, max(shown[1].min(), shown[0].min() - reach), shown[0].min()])
        high = np.nanmax([0, min(shown[2].max(), shown[0].max() + reach), shown[0].max()])
        ends = np.array([low, high]) + np.array([-0.05, 0.05]) * (high - low or 1)
        if is_ratio:
            ends = np.exp(ends)
            ax.set_xscale("log")
            few = LogLocator(subs=(1, 2, 5) if high - low < 4 else (1,))
            ax.xaxis.set(minor_locator=NullLocator(), major_formatter=StrMethodFormatter("{x:g}"))
            ax.xaxis.set_major_locator(few if high - low > 1.5 else MaxNLocator(5))
        else:
            ax.xaxis.set_major_locator(MaxNLocator(5))
        ax.set_xlim(*ends)
        ax.axvline(int(is_ratio), **GUIDE)
        ax.hlines(y, *values[:, 1:].clip(*ends).T, color=INK, linewidth=1.1)
        for beyond, end, head in (values[:, 1] < ends[0], 0, "<"), (values[:, 2] > ends[1], 1, ">"):
            ax.scatter(
                np.full(beyond.sum(), ends[end]), y[beyond], 14, INK, marker=head, clip_on=False
            )
        sizes = 10 + 55 * table["subjects"] / table["subjects"].max()
        ax.scatter(values[:, 0], y, sizes, INK, marker="s", linewidths=0, zorder=3)
        width = float(pd.Series(values[:, 2] - values[:, 1]).median())
        cells = [rounded_interval(*row, width=width) for row in values]
        self.column(1, f"Estimate\n({level:.0%} interval)", dict(zip(y, cells, strict=True)))

    def finish(self, arms: Any, scale: str, higher_is_better: bool | None) -> Axes:
        control, *others = (arm_label(arms, arm) for arm in arms.labels)
        treated = others[0] if len(others) == 1 else "each arm"
        lines = [f"{SCALE_NAMES[scale]}: {treated} against {control}"]
        if higher_is_better is not None:
            side = "Right" if higher_is_better else "Left"
            lines.append(f"{side} of {int(scale != 'difference')} favours {treated}")
        self.ax.set_xlabel("\n".join(textwrap.fill(line, 60) for line in lines), fontsize=FONT_SIZE)
        if self.is_new:
            figure: Any = self.ax.figure
            figure.set_size_inches(
                width_beside(self.ax) + PLOT_WIDTH, height_for_rows(self.rows + 1)
            )
        return self.ax
