"""What every figure shares."""

from collections.abc import Iterable, Mapping
from typing import Any

from matplotlib.axes import Axes

from jaxite.errors import visible

GUIDE: dict[str, Any] = dict(color="0.55", linewidth=0.9, zorder=0)
LONGEST_LABEL = 60
MOST_ROWS = 25


def text(value: Any) -> str:
    """Keep a label from being read as mathematics, or from crowding out the figure."""
    label = visible(", ".join(map(str, value)) if isinstance(value, tuple) else value)
    if len(label) > LONGEST_LABEL:
        label = label[: LONGEST_LABEL - 1] + "…"
    return label.replace("$", r"\$")


def arm_name(arms: Any, arm: Any) -> str:
    """A bare code, such as 1, would tell a reader nothing."""
    if isinstance(arm, str):
        return arm
    return f"{'control' if arm == arms.labels[0] else 'treatment'} ({arms.column} = {arm})"


def effect_label(ite: Any) -> str:
    control, *others = (arm_name(ite.schema_.arms, arm) for arm in ite.schema_.arms.labels)
    what = "Effect" if ite.gives_size else "Score"
    return f"{what}: {text(others[0]) if len(others) == 1 else 'each arm'} minus {text(control)}"


def axes(ax: Axes | None, x: str, y: str = "") -> Axes:
    if ax is None:
        from matplotlib import pyplot  # It picks a window system, which a given `ax` does not need.

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.set(xlabel=x, ylabel=y)
    return ax


def height_for_rows(count: float) -> float:
    """Return the inches that a figure needs for this many lines."""
    return 1 + 0.27 * count


def width_beside(ax: Any) -> float:
    """Return the inches that the labels and texts take to either side of the axes."""
    return (ax.get_tightbbox().width - ax.bbox.width) / ax.figure.dpi


def name_rows(ax: Axes, names: Iterable[Any]) -> None:
    labels = [text(name) for name in names]
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(max(len(labels), 1) - 0.4, -0.6)


def legend(ax: Axes, entries: Mapping[Any, Any]) -> None:
    """Labels are given outright, as matplotlib would skip one that starts with an underscore."""
    handles, labels = list(entries.values()), [text(name) for name in entries]
    ax.legend(handles, labels, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
