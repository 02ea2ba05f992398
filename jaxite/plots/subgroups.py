"""Figures of subgroups, with a row for each: the forest plot, and the tree."""

import textwrap
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from jaxite.errors import InputError
from jaxite.plots.canvas import GUIDE
from jaxite.plots.sheet import GAP, Sheet, arm_label, row_label


def _counts(row: Any, arm: str) -> str:
    events = f"{row[f'{arm}_events']:,.0f} / " if f"{arm}_events" in row else ""
    return f"{events}{row[arm]:,.0f}"


def _p_value(value: float) -> str:
    if np.isnan(value):
        return ""
    return "< 0.001" if value < 0.001 else f"{value:.{3 if value < 0.1 else 2}f}"


def _blocks(table: pd.DataFrame) -> list[tuple[str | None, pd.DataFrame, list[str]]]:
    """Return each group of rows with its title, which the overall row lacks, and their names."""
    about, index, blocks = table.attrs, table.index, []
    several = len(about["arms"]) > 2
    if index.nlevels - several not in (1, 2) or (several and index.names[-1] != "arm"):
        raise InputError("The table has lost its arms. Select with xs(..., drop_level=False).")
    listed = index.nlevels - several == 2
    rows = pd.DataFrame(table.to_dict("list"))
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
            titles[y], p_values[y] = row_label(title), _p_value(part.p_interaction.iloc[0])
            y += 1
        places += [y + step for step in range(len(part))]
        labels = zip(places[-len(part) :], map(row_label, levels), strict=True)
        (titles if title is None else names).update(labels)
        y += len(part) + 0.3
    rows, sheet = pd.concat([part for _, part, _ in blocks], ignore_index=True), Sheet(ax, y - 0.3)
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
    arms = [arm_label(schema.arms, arm) for arm in schema.arms.labels]
    step, labels, places = len(arms) - 1 + 0.9, {1: "Everyone"}, {}
    for node, row in splits.iterrows():
        labels |= {2 * node: row.left, 2 * node + 1: row.right}
    labels = {node: textwrap.fill(row_label(words), 22) for node, words in labels.items()}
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
    sheet = Sheet(ax, rows[-1] + 1.2)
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
