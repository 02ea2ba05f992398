"""Figures of elastic nets."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxite.plots.canvas import GUIDE, MOST_ROWS, axes, legend, name_rows

NAMED_FEATURES = 6


def _by_penalty(ax: Axes | None, result: Any, y: str) -> tuple[Axes, np.ndarray]:
    """Return axes with the penalty falling to the right, and the entries that a log scale shows."""
    ax, order = axes(ax, "Penalty", y), np.argsort(-result.penalties)
    ax.set_xscale("log")
    ax.xaxis.set_inverted(True)
    if hasattr(result, "best_penalty"):
        ax.axvline(result.best_penalty, linestyle="--", **GUIDE)
    shown = (result.penalties > 0) & np.isfinite(result.penalties) & (result.status == 0)
    return ax, order[shown[order]]


def path(result: Any, ax: Axes | None = None) -> Axes:
    """Draw the coefficients against the penalty, naming the first few to enter.

    Args:
        result: The result of `elastic_net_path` or `cv_elastic_net`.
        ax: The axes to draw on. By default, new ones.

    Returns:
        The axes.

    Example:
        >>> import numpy as np, jaxite
        >>> X = np.random.default_rng(0).normal(size=(60, 12))
        >>> y = X[:, 0] + np.random.default_rng(1).normal(size=60)
        >>> ax = jaxite.plots.path(jaxite.elastic_net_path(X, y))
    """
    ax, shown = _by_penalty(ax, result, "Coefficient")
    coef, penalties = result.coef[shown], result.penalties[shown]
    labels = result.features or [f"column {place}" for place in range(coef.shape[-1])]
    if coef.ndim == 3:
        labels = [f"{name}, for {each}" for each in result.classes for name in labels]
    coef = coef.reshape(len(coef), len(labels))
    entered = np.flatnonzero(coef.any(axis=0))
    entered = entered[np.argsort(-np.count_nonzero(coef[:, entered], axis=0), kind="stable")]
    first, rest = np.split(entered, [NAMED_FEATURES])
    ax.plot(penalties, coef[:, rest], color="0.8", linewidth=0.7)
    names = [labels[place] for place in first]
    legend(ax, dict(zip(names, ax.plot(penalties, coef[:, first]), strict=True)))
    return ax


def cross_validation(result: Any, ax: Axes | None = None) -> Axes:
    """Draw the held-out loss against the penalty, with one standard error either side.

    The dashed line marks the best penalty, and the dotted one the largest within a standard error.

    Args:
        result: The result of `cv_elastic_net`.
        ax: The axes to draw on. By default, new ones.

    Returns:
        The axes.

    Example:
        >>> import numpy as np, jaxite
        >>> X = np.random.default_rng(0).normal(size=(60, 12))
        >>> y = X[:, 0] + np.random.default_rng(1).normal(size=60)
        >>> ax = jaxite.plots.cross_validation(jaxite.cv_elastic_net(X, y))
    """
    ax, shown = _by_penalty(ax, result, "Held-out deviance")
    penalties, loss, stderr = result.penalties[shown], result.loss[shown], result.loss_stderr[shown]
    ax.fill_between(penalties, loss - stderr, loss + stderr, color="C0", alpha=0.2, linewidth=0)
    ax.plot(penalties, loss, color="C0")
    ax.axvline(result.one_stderr_penalty, linestyle=":", **GUIDE)
    return ax


def group_penalties(model: Any, ax: Axes | None = None) -> Axes:
    """Draw each group's ridge penalty; of many groups, the 25 lightest.

    Args:
        model: A fitted group-adaptive estimator.
        ax: The axes to draw on. By default, new ones.

    Returns:
        The axes.

    Example:
        >>> import numpy as np, jaxite
        >>> X = np.random.default_rng(0).normal(size=(60, 12))
        >>> y = X[:, 0] + np.random.default_rng(1).normal(size=60)
        >>> model = jaxite.GroupAdaptiveRegressor(groups=np.arange(12) // 4).fit(X, y)
        >>> ax = jaxite.plots.group_penalties(model)
    """
    ax = axes(ax, "Ridge penalty; a lighter one means more signal")
    shown = np.sort(np.argsort(model.ridge_penalties_, kind="stable")[:MOST_ROWS])
    ax.semilogx(model.ridge_penalties_[shown], range(len(shown)), "o")
    ax.grid(axis="y", color="0.92")
    name_rows(ax, [model.groups_[place] for place in shown])
    ax.set_ylabel("Group")
    return ax


def qq(check: Any, ax: Axes | None = None) -> Axes:
    """Draw a Q-Q plot of the normal approximation on which the group penalties rest.

    Args:
        check: The result of a group-adaptive estimator's `normality_check`.
        ax: The axes to draw on. By default, new ones.

    Returns:
        The axes.

    Example:
        >>> import numpy as np, jaxite
        >>> X = np.random.default_rng(0).normal(size=(60, 12))
        >>> y = X[:, 0] + np.random.default_rng(1).normal(size=60)
        >>> model = jaxite.GroupAdaptiveRegressor(groups=np.arange(12) // 4).fit(X, y)
        >>> ax = jaxite.plots.qq(model.normality_check(X))

    References:
        Van de Wiel (2021), *Improving prediction, variable selection and treatment effect
        estimation by the adaptive, multi-penalty elastic net* (talk).
    """
    reference = f"Chi-squared, {check.degrees_of_freedom} degrees of freedom"
    ax = axes(ax, reference, "Squared Mahalanobis distance")
    ax.plot(check.theoretical[[0, -1]], check.theoretical[[0, -1]], **GUIDE)
    ax.plot(check.theoretical, check.observed, ".", markersize=4)
    return ax
