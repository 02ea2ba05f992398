"""Figures of a fitted `ITE`. They show summaries, never single subjects."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from jaxite.errors import InputError
from jaxite.plots.canvas import GUIDE, arm_name, axes, effect_label, legend, text

SMALLEST_GROUP = 5
STYLES = "--", "-", ":", "-."
MARKERS = "osD^vPX"
# The names of the lower and the upper half of the effects, by whether higher is better.
HALVES = {
    None: ("lower effect", "higher effect"),
    True: ("less benefit", "more benefit"),
    False: ("more benefit", "less benefit"),
}


def effects(ite: Any, data: Any, ax: Axes | None = None) -> Axes:
    """Draw a histogram of the predicted effects.

    Args:
        ite: A fitted `ITE`.
        data: A `Study`, or a table with a row for each subject.
        ax: The axes to draw on. By default, new ones.

    Returns:
        The axes.

    Example:
        >>> import jaxite
        >>> study = jaxite.simulate().study()
        >>> ax = jaxite.plots.effects(jaxite.ITE().fit(study), study)
    """
    ax, predicted = axes(ax, effect_label(ite), "Subjects"), ite.decision_function(data)
    predicted, arms = predicted.reshape(len(predicted), -1), ite.schema_.arms.labels[1:]
    # Zero is in the range, so that the share on each side of it shows.
    edges = np.histogram_bin_edges(np.append(predicted, 0), 30)
    counts = [np.histogram(each, edges)[0] for each in predicted.T]
    bars = [ax.stairs(each, edges, fill=True, alpha=0.6) for each in counts]
    ax.axvline(0, **GUIDE)
    if len(arms) > 1:
        legend(ax, dict(zip(arms, bars, strict=True)))
    return ax


def _subgroups(ite: Any, study: Any) -> np.ndarray:
    if study.schema.higher_is_better is not None:
        best = pd.Series(ite.recommend(study))
        if best.value_counts(normalize=True).max() <= 0.9:
            return np.array([f"recommended {arm_name(study.schema.arms, arm)}" for arm in best])
    effect = ite.decision_function(study).reshape(len(study.subjects), -1).mean(axis=1)
    effect = np.round(effect / (np.abs(effect).max() or 1), 9)
    median = np.median(effect)
    upper = effect > (median if effect.max() > median else effect.min())
    if not upper.any():
        return np.full(len(upper), "all")
    return np.array(HALVES[study.schema.higher_is_better])[1 * upper]


def trajectories(ite: Any, study: Any, ax: Axes | None = None) -> Axes:
    """Draw the observed mean outcome at each visit, by predicted subgroup and arm received.

    Subgroups are by recommended arm or, if nine in ten share one, halves by predicted effect.
    Means of fewer than five subjects are left out.

    Args:
        ite: A fitted `ITE`.
        study: The study whose outcomes to draw.
        ax: The axes to draw on. By default, new ones.

    Returns:
        The axes.

    Example:
        >>> import jaxite
        >>> study = jaxite.simulate().study()
        >>> ax = jaxite.plots.trajectories(jaxite.ITE().fit(study), study)
    """
    arrays, schema, group = study.arrays(), study.schema, _subgroups(ite, study)
    if schema.horizon is not None:
        raise InputError("Censored times have no observed means. Use plots.survival with an ATE.")
    subject, visit = arrays.layout.cell
    weights = np.ones(len(subject)) if arrays.exposure is None else arrays.exposure
    if arrays.survey_weights is not None:
        weights = weights * arrays.survey_weights[subject]
    received = study.received.to_numpy()
    rows = pd.DataFrame(dict(group=group[subject], arm=received[subject], visit=visit))
    cells = rows.assign(subject=subject, y=weights * arrays.outcome, weight=weights).groupby(
        list(rows)
    )
    means = (cells.y.sum() / cells.weight.sum())[cells.subject.nunique() >= SMALLEST_GROUP]
    timed, groups, lines = schema.time_term is not None, np.unique(group).tolist(), {}
    unit = "" if schema.clock is None or schema.clock.unit is None else f", in {schema.clock.unit}"
    ax = axes(ax, text(schema.time_term) + unit if timed else "Arm received", "Mean outcome")
    arms = [arm_name(schema.arms, arm) for arm in schema.arms.labels]
    for (name, arm), part in means.groupby(["group", "arm"]):
        place, colour = schema.arms.labels.index(arm), f"C{groups.index(name)}"
        if timed:
            times = arrays.layout.visit_times[part.index.get_level_values("visit")]
            style = MARKERS[place % len(MARKERS)] + STYLES[place % len(STYLES)]
            (lines[f"{name}; had {arms[place]}"],) = ax.plot(times, part, style, color=colour)
        else:
            (lines[name],) = ax.plot(place, part, "o", color=colour)
    if timed:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    else:
        ax.set_xticks(range(len(arms)), [text(arm) for arm in arms])
        ax.margins(x=0.4)
    legend(ax, lines)
    return ax
