"""Replicates beside R's `lme` and `cv.glmnet`, and the average effect beside DoubleML."""

import os
import tempfile
import warnings
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd
from common import Row, Timing, peak_bytes, real_data, run_r, time_anew, timed

import jaxite

CODES = ["education", "exercise", "active"]
COVARIATES = ["sex", "race", "age", "smokeintensity", "smokeyrs", "wt71", *CODES]
REPLICATES = 1000


def time_replicates(method: str) -> Timing:
    def run(count: int = REPLICATES) -> Any:
        return jaxite.bootstrap(jaxite.ITE(method), jaxite.simulate().study(), count)

    _, first, warm = timed(run, repeats=1)
    if method != "two-step":
        return Timing(warm, first)
    before, _, after = peak_bytes(), run(10 * REPLICATES), peak_bytes()
    return Timing(
        warm,
        first,
        f"peak {before / 2**20:.0f} MiB, and {after / 2**20:.0f} after ten times as many",
    )


def time_ate() -> Timing:
    table = real_data("nhefs.csv")
    fit, first, warm = timed(
        lambda: jaxite.ATE(repeats=5).fit(
            jaxite.Study(table, "wt82_71", "qsmk", COVARIATES, categorical=CODES)
        )
    )
    return Timing(warm, first, f"{fit.estimate_:.2f} kg, standard error {fit.stderr_:.2f}")


def time_doubleml() -> Timing:
    from joblib.externals.loky import get_reusable_executor

    warnings.simplefilter("ignore")
    table = real_data("nhefs.csv").dropna(subset="wt82_71")
    X = pd.get_dummies(table[COVARIATES], columns=CODES, drop_first=True, dtype=float)
    X = ((X - X.mean()) / X.std()).to_numpy()

    def fit() -> Any:
        import doubleml
        from sklearn.linear_model import LassoCV, LogisticRegressionCV

        data = doubleml.DoubleMLData.from_arrays(X, table.wt82_71.to_numpy(), table.qsmk.to_numpy())
        learners = LassoCV(), LogisticRegressionCV(scoring="neg_log_loss")
        return doubleml.DoubleMLIRM(data, *learners, n_folds=5, n_rep=5).fit(
            n_jobs_cv=os.cpu_count()
        )

    _, first, warm = timed(fit, repeats=1)
    get_reusable_executor().shutdown()  # Its idle workers would hold up this process's exit.
    return Timing(warm, first)


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        jaxite.simulate().table.to_csv(path := Path(folder) / "table.csv")
        first, *each = run_r("two_step.R", path) or [0]
    peers = {
        name: Timing(REPLICATES * seconds, first + REPLICATES * seconds)
        for name, seconds in zip(["R on one core", "R"], each, strict=False)
    }
    for method in "two-step", "joint":
        yield Row(
            f"{REPLICATES:,} bootstrap replicates, {method}",
            time_anew(time_replicates, method),
            peers,
        )
    peers = {"DoubleML": time_anew(time_doubleml)} if find_spec("doubleml") else {}
    yield Row("Average effect, NHEFS, 5 folds, 5 repeats", time_anew(time_ate), peers)
