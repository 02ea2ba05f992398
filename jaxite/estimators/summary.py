"""A printable summary, for a terminal or a notebook."""

import textwrap
from dataclasses import dataclass
from html import escape

import pandas as pd

from jaxite.errors import visible

Passage = str | pd.DataFrame


def _as_cell(value: object) -> str:
    if not isinstance(value, float):
        return visible(value)
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    return table.map(_as_cell).rename(index=_as_cell, columns=visible)


def _plain(passage: Passage) -> str:
    if isinstance(passage, str):
        return textwrap.fill(visible(passage), 98, subsequent_indent="  ", break_on_hyphens=False)
    return _as_text(passage).to_string()


def _html(passage: Passage) -> str:
    if isinstance(passage, str):
        return f"<p>{escape(visible(passage))}</p>"
    return _as_text(passage).to_html(escape=True)


@dataclass(frozen=True, repr=False)
class Summary:
    """Headed sections of sentences and tables. Users' text stays text in both forms."""

    sections: dict[str, list[Passage]]

    def __repr__(self) -> str:
        return "\n\n".join(
            heading + "\n" + textwrap.indent("\n".join(map(_plain, passages)), "  ")
            for heading, passages in self.sections.items()
            if passages
        )

    def _repr_html_(self) -> str:
        body = ""
        for heading, passages in self.sections.items():
            if passages:
                body += f"<h4>{escape(heading)}</h4>" + "".join(map(_html, passages))
        # These classes stop Jupyter from reading `$x$` as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


class Summarized:
    """A result that shows as its summary."""

    def summary(self) -> Summary:
        """Return the result in sentences and tables, which print in a terminal or a notebook."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
