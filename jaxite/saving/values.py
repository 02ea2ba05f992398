"""Values as JSON and plain arrays. Only the records named here can ever be built from a file."""

import math
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import pandas as pd

from jaxite import core
from jaxite.core.causal.ite.effects import IndexEffect, LinearEffect, VisitEffect
from jaxite.core.causal.ite.further import Frame, Further
from jaxite.core.causal.ite.linked import HazardEffect, LogisticEffect, RateEffect
from jaxite.core.causal.ite.uncertainty import Uncertainty
from jaxite.core.linear.splines import SplineBasis
from jaxite.core.selection.factors import Factors
from jaxite.errors import InputError
from jaxite.estimators.ate.averages import Averages
from jaxite.estimators.omitted import Omitted
from jaxite.estimators.tree.splits import Split
from jaxite.inference.bias import Biased
from jaxite.inference.sandwich import Estimates
from jaxite.study.facts import Facts
from jaxite.study.reading.arms import Arms
from jaxite.study.reading.clock import Clock
from jaxite.study.reading.covariates import Covariate
from jaxite.study.schema import Schema

# These names, and the records' fields, are part of the format.
RECORDS: dict[str, Any] = {
    "arms": Arms,
    "averages": Averages,
    "biased": Biased,
    "bridge": core.Bridge,
    "clock": Clock,
    "covariance": core.Covariance,
    "covariate": Covariate,
    "estimates": Estimates,
    "facts": Facts,
    "factors": Factors,
    "frame": Frame,
    "further": Further,
    "hazard-effect": HazardEffect,
    "index-effect": IndexEffect,
    "linear-effect": LinearEffect,
    "logistic-effect": LogisticEffect,
    "omitted": Omitted,
    "rate-effect": RateEffect,
    "schema": Schema,
    "spike-and-slab": core.SpikeAndSlab,
    "spline-basis": SplineBasis,
    "split": Split,
    "uncertainty": Uncertainty,
    "visit-effect": VisitEffect,
}
_NAMES = {record: name for name, record in RECORDS.items()}


def encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """Return JSON's types. Numeric arrays go to `arrays`, and are referred to by their place."""

    def each(values: Any) -> list[Any]:
        return [encode(part, arrays) for part in values]

    if type(value) in _NAMES:
        names = [field.name for field in fields(value)] if is_dataclass(value) else value._fields
        return {_NAMES[type(value)]: {name: encode(getattr(value, name), arrays) for name in names}}
    match value:
        case core.Status():
            return {"status": int(value)}
        case np.generic():
            return encode(value.item(), arrays)
        case float() if not math.isfinite(value):
            return {"number": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case list() | range():
            return each(value)
        case tuple():
            return {"tuple": each(value)}
        case dict():
            return {"mapping": [each(pair) for pair in value.items()]}
        case np.ndarray() if value.dtype.kind in "biuf":
            arrays.append(value)
            return {"array": len(arrays) - 1}
        case np.ndarray():
            return {"labels": each(value.tolist())}
        case pd.Series():
            return {"series": each([value.to_numpy(), list(value.index), value.name])}
        case pd.DataFrame():
            columns = [column.to_numpy() for _, column in value.items()]
            return {"table": each([columns, list(value.index), list(value.columns)])}
    raise InputError(f"A saved model cannot hold a {type(value).__name__}, such as {value!r:.80}.")


def _table(parts: list[Any]) -> pd.DataFrame:
    columns, index, names = parts
    return pd.DataFrame(dict(enumerate(columns)), index).set_axis(names, axis=1)


def decode(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, list):
        return [decode(part, arrays) for part in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind in RECORDS:
        return RECORDS[kind](**{name: decode(part, arrays) for name, part in content.items()})
    readers: dict[str, Any] = {
        "status": core.Status,
        "number": float,
        "tuple": tuple,
        "mapping": dict,
        "array": arrays.__getitem__,
        "labels": lambda labels: np.array(labels, object),
        "series": lambda parts: pd.Series(parts[0], parts[1], name=parts[2]),
        "table": _table,
    }
    return readers[kind](decode(content, arrays))
