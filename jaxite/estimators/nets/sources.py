"""What each source of co-data did to a fit."""

from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxite.core import CoData
from jaxite.inputs.codata import EncodedCoData

_offsets = jax.jit(CoData.offsets)


def describe_sources(encoded: EncodedCoData, fit: Any) -> pd.DataFrame:
    """For each: whom it favours, and its largest prior variance over its smallest."""
    logs, start, rows = np.log(fit.groups.ridge_penalties), 1, []
    logs[1:] -= logs[0]
    offsets = map(np.asarray, _offsets(encoded.codata, logs))
    for (_, groups, extremes), source, own in zip(
        encoded.sources, encoded.codata.sources, offsets, strict=True
    ):
        if extremes is None:
            favoured = str(groups[np.argmin(logs[start : start + source.size])])
        else:
            favoured = "low values" if own[extremes[0]] < own[extremes[1]] else "high values"
        rows.append((favoured if np.ptp(own) > 1e-6 else "", np.exp(np.ptp(own))))
        start += source.size
    names = [str(name) for name, *_ in encoded.sources]
    table = pd.DataFrame(rows, names, ["favours", "variance ratio"])
    return table.assign(**{"held-out gain": fit.gains[1:]}) if hasattr(fit, "gains") else table
