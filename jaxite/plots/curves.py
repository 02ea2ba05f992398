"""The fitted effect along one covariate, perhaps at several values of another."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import stats

from jaxite.errors import InputError, examples
from jaxite.plots.canvas import GUIDE, axes, effect_label, legend, text

POINTS = 200
MOST_LINES = 5


class _Path(NamedTuple):
    """Values of one variable, and how far each moves the terms from their means."""

    values: Any
    shifts: np.ndarray
    continuous: bool


def _path(ite: Any, study: Any, name: Any, few: bool) -> _Path:
    fill, covariates = ite.fill_.to_numpy(), {each.name: each for each in ite.schema_.covariates}
    terms = np.asarray(study.arrays().covariates)
    if name in covariates:
        own = ite.fill_.index.get_indexer(covariates[name].terms)
        if (levels := covariates[name].levels) is not None:
            shifts = np.zeros((len(levels), len(fill)))
            shifts[:, own] = (
                np.column_stack(covariates[name].encode(np.arange(len(levels)))) - fill[own]
            )
            return _Path(list(levels), shifts, False)
        seen, center, direction = terms[:, own[0]], fill[own[0]], np.eye(1, len(fill), own[0])[0]
    elif name in (indices := pd.DataFrame(ite.index_)):
        centered = np.nan_to_num(terms - fill)
        seen, center = centered @ indices[name].reindex(ite.fill_.index, fill_value=0).to_numpy(), 0
        direction = seen @ centered / (seen @ seen)
    else:
        raise InputError(f"{name!r} is not among the covariates: {examples(covariates, 10)}.")
    values = np.unique(seen[~np.isnan(seen)])
    if continuous := len(values) > 2:
        low, high = np.nanquantile(seen, [0.1, 0.9] if few else [0.025, 0.975])
        if low == high:
            low, high = values[[0, -1]]
        values = np.linspace(low, high, 3 if few else POINTS)
    return _Path(values, np.outer(values - center, direction), continuous)


def _lines(ite: Any, study: Any, by: Any) -> list[tuple[str, Any, float]]:
    """Return each line's name, its shift of the terms, and its time."""
    if by is None:
        return [("", 0, np.nan)]
    if by == ite.schema_.time_term:
        visits = ite.effect_.times
        chosen = visits[np.unique(np.linspace(0, len(visits) - 1, 3).round().astype(int))]
        return [(f"{by} = {visit:.4g}", 0, visit) for visit in chosen]
    values, shifts, _ = _path(ite, study, by, few=True)
    names = [f"{by} = {value if isinstance(value, str) else f'{value:.3g}'}" for value in values]
    return [(name, shift, np.nan) for name, shift in zip(names, shifts, strict=True)][:MOST_LINES]


def curve(ite: Any, study: Any, covariate: Any, ax: Axes | None = None, *, by: Any = None) -> Axes:
    """Draw the effect against a covariate, with the others at their means.

    The band is the 95% interval of `ITE.predict_interval`, where the model has one.

    Args:
        ite: A fitted `ITE`.
        study: Its study. The curve spans the middle 95% of the covariate's values there.
        covariate: Its name, or `"index"`, along which the covariates move as they do in the study.
        ax: The axes to draw on. By default, new ones.
        by: The name of time or of another covariate, to draw a line at each of a few of its
            values: three across its range, or its first five levels.

    Returns:
        The axes.

    Example:
        >>> import jaxite
        >>> study = jaxite.simulate().study()
        >>> ax = jaxite.plots.curve(jaxite.ITE().fit(study), study, "x1", by="x8")
    """
    if by == covariate:
        raise InputError(f"by= must name something other than {covariate!r} itself.")
    values, shifts, continuous = _path(ite, study, covariate, few=False)
    lines, arms, effect = _lines(ite, study, by), ite.schema_.arms.labels[1:], ite.effect_
    ax, drawn = axes(ax, text(covariate), effect_label(ite)), {}
    bound = float(effect.bound or np.inf)
    x = values if continuous else np.arange(len(values))
    for name, shift, time in lines:
        terms, times = ite.fill_.to_numpy() + shifts + shift, np.full(len(x), time)
        effects = np.asarray(effect.predict(terms, None if np.isnan(time) else times))
        margins = np.zeros_like(effects)
        if effect.uncertainty is not None:
            quantile = stats.t.ppf(0.975, max(float(effect.uncertainty.df), 1))
            margins = quantile * np.sqrt(effect.variance(terms, times))
        for arm, y, margin in zip(arms, effects.T, margins.T, strict=True):
            label = "; ".join(filter(None, [str(arm) * (len(arms) > 1), name]))
            place = len(drawn) - (len(lines) * len(arms) - 1) / 2
            at = x if continuous else x + 0.3 * place / (len(lines) * len(arms))
            (drawn[label],) = ax.plot(at, y, "-" if continuous else "o")
            ends = np.clip([y - margin, y + margin], -bound, bound)
            if margin.any():
                style = dict(alpha=0.15, linewidth=0) if continuous else {}
                band: Any = ax.fill_between if continuous else ax.vlines
                band(at, *ends, color=drawn[label].get_color(), **style)
    if not continuous:
        ax.set_xticks(x, [text(v if isinstance(v, str) else f"{v:.4g}") for v in values])
        ax.set_xlim(-0.5, len(x) - 0.5)
    ax.axhline(0, **GUIDE)
    if len(drawn) > 1:
        legend(ax, drawn)
    return ax
