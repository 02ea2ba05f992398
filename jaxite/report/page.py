"""The parts of a page, and its HTML. The template escapes every value."""

import io
import warnings
from base64 import b64encode
from collections.abc import Callable
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jaxite.errors import visible
from jaxite.plots.canvas import height_for_rows, width_beside

MOST_TABLE_ROWS = 40
DASH = "\u2013"
HEADINGS = {
    "p_value": "p-value",
    "p_interaction": "p for interaction",
    "stderr": "standard error",
    "low": "interval from",
    "high": "to",
}


class Picture(NamedTuple):
    caption: str
    source: str


class Table(NamedTuple):
    caption: str
    columns: list[str]
    rows: list[tuple[str, list[str]]]


Passage = str | Picture | Table


class Page(NamedTuple):
    title: str
    brief: list[str]
    sections: dict[str, list[Passage]]

    def html(self) -> str:
        template = (files("jaxite.report") / "page.html").read_text(encoding="utf-8")
        engine = jinja2.Environment(autoescape=True, trim_blocks=True, finalize=visible)
        return engine.from_string(template).render(page=self)


def number(value: Any) -> str:
    """Give three significant digits, but never an exponent for a large number."""
    if not isinstance(value, float):
        return str(value)
    if np.isnan(value):
        return DASH
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value + 0:.3g}"


def p_value(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.2g}"


def _name(label: Any) -> str:
    return ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)


def table(caption: str, values: Any) -> Table:
    values = pd.DataFrame(values).drop(columns=["df"], errors="ignore")
    for name in values.columns.intersection(["p_value", "p_interaction"]):
        values[name] = ["< 0.001" if p < 0.001 else float(f"{p:.2g}") for p in values[name]]
    values = values.rename(columns=HEADINGS)
    if len(values) > MOST_TABLE_ROWS:
        caption += f" The first {MOST_TABLE_ROWS} of {len(values)} are shown."
    rows = values.head(MOST_TABLE_ROWS).itertuples(name=None)
    cells = [(_name(name), list(map(number, row))) for name, *row in rows]
    return Table(caption, list(map(_name, values.columns)), cells)


def picture(caption: str, draw: Callable[..., Any], *results: Any) -> Picture:
    figure = Figure(figsize=(7.8, 3.3), layout="constrained")
    ax = draw(*results, ax=figure.subplots())
    if ax.yaxis_inverted():  # It lists things, a line each.
        figure.set_figheight(height_for_rows(np.ptp(ax.get_ylim())))
    if ax.texts:  # Its columns of text lie outside the axes, and need room of their own.
        figure.set_figwidth(max(7.8, width_beside(ax) + 2.4))
    # Text is left to the browser's fonts, which have the glyphs that matplotlib's lack.
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "jaxite"}
    with warnings.catch_warnings(), matplotlib.rc_context(settings):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(content := io.BytesIO(), format="svg", metadata={"Date": None})
    return Picture(caption, "data:image/svg+xml;base64," + b64encode(content.getvalue()).decode())
