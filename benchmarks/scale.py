"""Time and peak memory on large inputs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from common import Row, Timing, peak_bytes, time_anew, timed

import jaxite

VISITS = 5


def long_table(subjects: int, covariates: int) -> pd.DataFrame:
    """All covariates are continuous, which costs the most. The effect is 1 + x0 - x1."""
    random = np.random.default_rng(0)
    values = np.empty((covariates + 4, subjects, VISITS))
    for column in values[4:]:
        column[:] = random.normal(size=(subjects, 1))
    values[0], values[1] = np.arange(subjects)[:, None], 1 + np.arange(VISITS)
    values[2] = random.integers(2, size=(subjects, 1))
    noise = random.normal(size=(subjects, 1)) + random.normal(size=(subjects, VISITS))
    values[3] = values[6] + values[2] * (1 + values[4] - values[5]) + noise
    names = ["id", "visit", "arm", "y", *(f"x{place}" for place in range(covariates))]
    return pd.DataFrame(values.reshape(len(names), -1).T, columns=names, copy=False)


def _measure(job: Any, size: int, loaded: int, what: str) -> Timing:
    _, first, _ = timed(job, repeats=0)
    peak = peak_bytes()
    note = f"peak {peak / 1e9:.2f} GB, {loaded / 1e9:.2f} of it imports; {what} {size / 1e9:.2f}"
    return Timing(timed(job, repeats=0)[1], first, note)


def time_ite(subjects: int, covariates: int) -> Timing:
    model, loaded, table = jaxite.ITE(), peak_bytes(), long_table(subjects, covariates)

    def fit() -> None:
        roles: dict[str, Any] = dict(subject="id", time="visit", propensity=0.5)
        model.fit(jaxite.Study(table, "y", "arm", list(table)[4:], **roles))
        assert abs(model.coef_["x0"] - 1) < 10 / subjects**0.5

    return _measure(fit, table.memory_usage().sum(), loaded, "the table is")


def time_group_adaptive(samples: int, features: int) -> Timing:
    model = jaxite.GroupAdaptiveRegressor(np.minimum(np.arange(features) // 20, 9), l1_ratio=0.5)
    loaded, random = peak_bytes(), np.random.default_rng(0)
    X = random.standard_normal((samples, features))
    y = X[:, :10].sum(axis=1) + random.normal(size=samples)
    return _measure(lambda: model.fit(X, y), X.nbytes, loaded, "X is")


def rows() -> Iterator[Row]:
    for subjects, covariates in (20_000, 100), (200_000, 100), (200, 20_000):
        job = f"Default fit, {subjects:,} subjects, {VISITS} visits, {covariates:,} covariates"
        yield Row(job, time_anew(time_ite, subjects, covariates), {})
    yield Row(
        "A single group-adaptive net, 200 x 500,000",
        time_anew(time_group_adaptive, 200, 500_000),
        {},
    )
