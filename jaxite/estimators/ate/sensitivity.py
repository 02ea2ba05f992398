"""Analyses of sensitivity: to dropout that is not at random, and to hidden confounding."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jaxite.errors import InputError
from jaxite.estimators.projection import by_contrast
from jaxite.estimators.summary import Summarized, Summary
from jaxite.inference.bias import Biased
from jaxite.inference.sandwich import Estimates
from jaxite.inputs.arguments import as_tuple, check_between
from jaxite.study.schema import Schema

MOST_SHIFTS = 200


@dataclass(frozen=True, repr=False)
class TippingPoint(Summarized):
    """How the effect depends on those who left, as `ATE.tipping_point` returns it.

    A shift is added to each outcome that was missed, and so had to be predicted.

    Attributes:
        points: A row for each arm that is shifted alone. `left` is the share of its outcomes that
            this concerns. At the shift `interval`, an end of the effect's interval is zero, so the
            conclusion changes. At the shift `estimate`, the effect itself is zero. Each is NaN
            if no possible shift would do that.
        grid: The effect at each pair of shifts in the treated arm and in control.
        level: The intervals' coverage.

    Example:
        >>> import jaxite
        >>> table = jaxite.simulate().table.query("time < 5 or x1 < 0")
        >>> study = jaxite.Study(table, "y", "arm", subject="id", time="time", propensity=0.5)
        >>> jaxite.ATE().fit(study).tipping_point().points.columns.tolist()
        ['left', 'interval', 'estimate']
    """

    points: pd.DataFrame
    grid: pd.DataFrame
    level: float

    def summary(self) -> Summary:
        note = (
            "Each row shifts the outcomes of those who left that arm, from what was predicted for "
            f"them. It gives the shifts that bring the {self.level:.0%} interval's end, and the "
            "estimate, to zero."
        )
        return Summary({"If dropout is not at random": [self.points, note]})


def tipping_point(found: Biased, schema: Schema, shifts: Any, level: float) -> TippingPoint:
    control, *treated = schema.arms.labels
    columns = {
        "left": [np.abs(found.estimates[:, 1 + source]) for source in (1, 0)],
        "interval": [found.to_significance(source, level) for source in (1, 0)],
        "estimate": [found.to_zero(source) for source in (1, 0)],
    }
    names = pd.Index([treated[0] if len(treated) == 1 else "treated", control], name="shifted")
    points = pd.DataFrame({name: np.ravel(part) for name, part in columns.items()})
    points.index = by_contrast(schema, names)
    if shifts is None:
        reach = np.fmax(points.interval.abs(), points.estimate.abs()).min()
        reach = min(reach, 0.6 * schema.largest_effect)
        shifts = float(f"{np.nan_to_num(reach / 3) or 1:.1g}") * np.arange(-4, 5)
    values = np.asarray(pd.to_numeric(pd.Series(as_tuple(shifts)), errors="coerce"), float)
    if not (0 < len(values) <= MOST_SHIFTS and np.isfinite(values).all()):
        raise InputError(f"shifts must list from 1 to {MOST_SHIFTS} numbers, not {shifts!r:.60}.")
    values = np.unique(values)
    levels = [values, values, *[treated] * (len(treated) > 1)]
    index = pd.MultiIndex.from_product(levels, names=["treated", "control", "arm"][: len(levels)])
    grid = found.at(np.stack(np.meshgrid(values, values), axis=-1))
    possible = points.where(points.abs().le(schema.largest_effect) | (points.columns == "left"))
    return TippingPoint(possible, grid.table(index, level, schema.largest_effect), level)


def _share(strength: np.ndarray) -> np.ndarray:
    """Return the equal shares of the outcome and the arm that give this strength."""
    return 2 / (1 + np.sqrt(1 + 4 / np.maximum(strength**2, 1e-300)))


def _e_value(log_ratio: np.ndarray) -> np.ndarray:
    ratio = np.exp(np.maximum(log_ratio, 0))
    return ratio + np.sqrt(ratio * (ratio - 1))


def bound_confounding(
    found: Biased, ratio: Estimates | None, outcome: float, treatment: float, level: float
) -> dict[str, np.ndarray]:
    check_between("outcome", outcome, 0, 1)
    check_between("treatment", treatment, 0, 0.999)
    strength = np.sqrt(outcome * treatment / (1 - treatment))
    least, most = found.at([-strength]), found.at([strength])
    low, high = found.at([0]).bounds(level)
    columns = {
        "estimate": found.estimates[:, 0],
        "least": least.estimate,
        "most": most.estimate,
        "low": np.minimum(least.bounds(level)[0], most.bounds(level)[0]),
        "high": np.maximum(least.bounds(level)[1], most.bounds(level)[1]),
        "to_zero": _share(found.to_zero(0)),
        "to_interval": np.where(low * high <= 0, 0, _share(found.to_significance(0, level))),
    }
    if ratio is not None:
        size = ratio._replace(estimate=np.abs(ratio.estimate))
        columns["e_value"] = _e_value(size.estimate)
        columns["e_value_of_interval"] = _e_value(size.bounds(level)[0])
    return columns


def describe_confounding(table: pd.DataFrame) -> list[str]:
    """Put each row of `ATE.sensitivity` in a sentence."""

    def percent(share: float) -> str:
        return f"{100 * share:.2g}%"

    def sentence(row: Any) -> str:
        effect = "this effect" if len(table) == 1 else f"the effect of {row.Index!r}"
        doubt = f", and {percent(row.to_interval)} would leave it in doubt" * (row.to_interval > 0)
        return (
            f"An unmeasured confounder could explain away {effect} if it accounted for "
            f"{percent(row.to_zero)} of what the covariates leave unexplained, both of who was "
            f"treated and of the outcome{doubt}."
        )

    return [sentence(row) for row in table.dropna(subset="to_zero").itertuples()]
