"""Figures of subgroups, with a row for each: the forest plot, and the tree."""

import textwrap
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter
from matplotlib.transforms import ScaledTranslation, blended_transform_factory

from jaxite.errors import InputError, rounded_interval
from jaxite.plots.canvas import GUIDE, axes, height_for_rows, text, width_beside

FONT_SIZE = 9
# In inches.
CHARACTER, GAP, PLOT_WIDTH = 0.072, 0.16, 3.0
INK = "#1c2f4a"
SCALE_NAMES = {"difference": "Difference", "ratio": "Ratio", "odds-ratio": "Odds ratio"}


def _label(value: Any) -> str:
    return text(value).replace("<=", "≤")


def _arm(arms: Any, arm: Any) -> str:
    return text(arm if isinstance(arm, str) else f"{arms.column} = {arm}")


class _Sheet:
    """Axes for the intervals, with columns of text to either side that are measured in inches."""

    def __init__(self, ax: Axes | None, rows: float, heading_lines: int = 2) -> None:
        self.is_new, self.rows = ax is None, rows + heading_lines - 1
        self.ax, self.widths = axes(ax, ""), [0.0, 0.0]
        self.ax.spines["left"].set_visible(False)
        self.ax.set(yticks=[], ylim=(rows - 0.3, -0.6 - 0.75 * heading_lines))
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
        control, *others = (_arm(arms, arm) for arm in arms.labels)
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


def _counts(row: Any, arm: str) -> str:
    events = f"{row[f'{arm}_events']:,.0f} / " if f"{arm}_events" in row else ""
    return f"{events}{row[arm]:,.0f}"


def _p_value(value: float) -> str:
    return (
        ""
        if np.isnan(value)
        else "< 0.001"
        if value < 0.001
        else f"{value:.{2 + int(value < 0.1)}f}"
    )


def _blocks(table: pd.DataFrame) -> list[tuple[str | None, pd.DataFrame, list[str]]]:
    """Return each group of rows with its title, which the overall row lacks, and their names."""
    about, index, blocks = table.attrs, table.index, []
    several = len(about["arms"]) > 2
    if index.nlevels - several not in (1, 2) or (several and index.names[-1] != "arm"):
        raise InputError("The table has lost its arms. Select with xs(..., drop_level=False).")
    listed = index.nlevels - several == 2
    rows = pd.DataFrame(table.to_numpy(float), columns=table.columns)
    rows["factor"] = index.get_level_values(0) if listed else str(index.names[0])
    rows["level"] = index.get_level_values(int(listed))
    for arm, overall in zip(about["arms"][1:], about["overall"], strict=True):
        own = rows[index.get_level_values(-1).astype(str) == str(arm)] if several else rows
        name = "Overall" + f": {about['treatment']} = {arm}" * several
        blocks += [(None, pd.DataFrame([overall]), [name])] * bool(len(own))
        for factor, part in own.groupby("factor", sort=False):
            title = "baseline risk" if factor == "baseline_risk" else str(factor)
            blocks.append((title, part, [f"   {level}" for level in part.level]))
    return blocks


def forest(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw a forest plot: the effect in each subgroup, with counts and each test of interaction.

    Args:
        table: What `ATE.by_subgroup` gives, or some of its rows. With several treated arms, each
            has its own rows.
        ax: The axes for the intervals; the text lies outside them. By default, new ones.

    Returns:
        The axes.

    Example:
        >>> import jaxite
        >>> ate = jaxite.ATE().fit(jaxite.simulate().study())
        >>> ax = jaxite.plots.forest(ate.by_subgroup(["x1", "x8", "baseline_risk"]))
    """
    if "overall" not in getattr(table, "attrs", ()) or not len(table):
        raise InputError("forest takes rows of ATE.by_subgroup. For others, use plots.estimates.")
    about, blocks = table.attrs, _blocks(table)
    titles, names, p_values, places, y = {}, {}, {}, [], 0.0
    for title, part, levels in blocks:
        if title is not None:
            titles[y], p_values[y], y = _label(title), _p_value(part.p_interaction.iloc[0]), y + 1
        places += [y + step for step in range(len(part))]
        (titles if title is None else names).update(
            zip(places[-len(part) :], map(_label, levels), strict=True)
        )
        y += len(part) + 0.3
    rows, sheet = pd.concat([part for _, part, _ in blocks], ignore_index=True), _Sheet(ax, y - 0.3)
    sheet.intervals(rows, np.array(places), about["level"], about["scale"] != "difference")
    sheet.column(1, "p for\ninteraction", p_values)
    counted = "events / n" if "control_events" in rows else "n"
    for arm in "control", "treated":
        cells = {y: _counts(row, arm) for y, (_, row) in zip(places, rows.iterrows(), strict=True)}
        sheet.column(0, f"{arm.capitalize()}\n{counted}", cells)
    x = sheet.reserve(0, [f"{each} " for each in [*titles.values(), *names.values()]])
    for y, words in (titles | names).items():
        sheet.write(0, x, y, words, weight="bold" if y in titles else "normal")
    if len(about["overall"]) == 1:
        sheet.ax.axvline(about["overall"][0]["estimate"], **GUIDE, linestyle=":")
    arms = SimpleNamespace(labels=about["arms"], column=about["treatment"])
    return sheet.finish(arms, about["scale"], about["higher_is_better"])


def tree(fitted: Any, ax: Axes | None = None) -> Axes:
    """Draw a tree's branches, and beside each leaf its held-out effect with a 95% interval.

    Args:
        fitted: A fitted `SubgroupTree`.
        ax: The axes for the intervals; the branches lie to their left. By default, new ones.

    Returns:
        The axes.

    Example:
        >>> import jaxite
        >>> ax = jaxite.plots.tree(jaxite.SubgroupTree().fit(jaxite.simulate().study()))
    """
    leaves, splits, schema = fitted.leaves_, fitted.splits_, fitted.schema_
    arms = [_arm(schema.arms, arm) for arm in schema.arms.labels]
    step, labels, places = len(arms) - 1 + 0.9, {1: "Everyone"}, {}
    for node, row in splits.iterrows():
        labels |= {2 * node: row.left, 2 * node + 1: row.right}
    labels = {node: textwrap.fill(_label(words), 22) for node, words in labels.items()}
    rows: list[float] = []

    def place(node: int) -> float:
        if node in splits.index:
            places[node] = (place(2 * node) + place(2 * node + 1)) / 2
        else:
            first = 0.45 + step * len(rows) / (len(arms) - 1)
            rows.extend(first + np.arange(len(arms) - 1))
            places[node] = first + (len(arms) - 2) / 2
        return places[node]

    place(1)
    sheet = _Sheet(ax, rows[-1] + 1.2)
    sheet.intervals(leaves, np.array(rows), 0.95, False)
    if len(arms) > 2:
        sheet.column(0, "Arm", {y: arms[1 + j % (len(arms) - 1)] for j, y in enumerate(rows)})
    ends, sizes = [places[n] for n in places if n not in splits.index], leaves[:: len(arms) - 1]
    counts = [f"{row.subjects:,} ({row.held_out:,})" for row in sizes.itertuples()]
    sheet.column(0, "Subjects\n(held out)", dict(zip(ends, counts, strict=True)))
    depth = max(labels).bit_length()
    edges = {depth + 1: -sheet.widths[0] - GAP}
    for level in range(depth, 0, -1):
        own = [f"{words}  " for node, words in labels.items() if node.bit_length() == level]
        edges[level] = sheet.reserve(0, own) - GAP
    for node, y in places.items():
        start, inner = edges[node.bit_length()], node in splits.index
        end = edges[node.bit_length() + 1 if inner else depth + 1]
        path = [start, start, end], [places.get(node // 2, y), y, y]
        style: Any = dict(color="0.45", linewidth=1, clip_on=False, transform=sheet.margin(0))
        sheet.ax.add_artist(Line2D(*path, **style))
        sheet.write(0, start + GAP / 2, y - 0.08, labels[node], va="bottom")
    return sheet.finish(schema.arms, "difference", schema.higher_is_better)
