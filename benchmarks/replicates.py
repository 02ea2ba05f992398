"""Replicates beside R's `lme` and `cv.glmnet`, and the average effect beside DoubleML.

    python benchmarks/replicates.py

It needs `JAXITE_DATA` and Linux, and times each peer that is installed.
"""

import os
import resource
import shutil
import subprocess
import tempfile
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd
from common import in_new_process, print_header, print_row, real_data, timed
from joblib.externals.loky import get_reusable_executor

import jaxite

CODES = ["education", "exercise", "active"]
COVARIATES = ["sex", "race", "age", "smokeintensity", "smokeyrs", "wt71", *CODES]


def time_replicates(method: str) -> list[float]:
    """Return the first call's seconds, then the seconds for each bootstrap draw and each split."""

    def run(tool: str, count: int) -> Any:
        return getattr(jaxite, tool)(jaxite.ITE(method), jaxite.simulate().study(), count)

    _, first, draws = timed(lambda: run("bootstrap", 500))
    return [first - draws, draws / 500, timed(lambda: run("validate", 500))[2] / 500]


def time_r() -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        jaxite.simulate().table.to_csv(path := Path(folder) / "table.csv")
        command = ["Rscript", Path(__file__).with_name("two_step.R"), path]
        return [float(word) for word in subprocess.check_output(command).split()]


def time_ate() -> tuple[float, ...]:
    table = real_data("nhefs.csv")
    fit, *seconds = timed(
        lambda: jaxite.ATE(repeats=5).fit(
            jaxite.Study(table, "wt82_71", "qsmk", COVARIATES, categorical=CODES)
        )
    )
    return *seconds, fit.estimate_, fit.stderr_


def time_doubleml(cores: int) -> tuple[float, ...]:
    warnings.simplefilter("ignore")
    table = real_data("nhefs.csv").dropna(subset="wt82_71")
    X = pd.get_dummies(table[COVARIATES], columns=CODES, drop_first=True, dtype=float)
    X = ((X - X.mean()) / X.std()).to_numpy()

    def fit() -> Any:
        import doubleml
        from sklearn.linear_model import LassoCV, LogisticRegressionCV

        data = doubleml.DoubleMLData.from_arrays(X, table.wt82_71.to_numpy(), table.qsmk.to_numpy())
        learners = LassoCV(), LogisticRegressionCV(scoring="neg_log_loss")
        return doubleml.DoubleMLIRM(data, *learners, n_folds=5, n_rep=5).fit(n_jobs_cv=cores)

    model, *seconds = timed(fit, repeats=1)
    get_reusable_executor().shutdown()  # Its idle workers would hold up this process's exit.
    return *seconds, model.coef[0], model.se[0]


def peak_megabytes() -> list[float]:
    peaks, study = [], jaxite.simulate().study()
    for count in 1000, 10_000:
        size = jaxite.bootstrap(jaxite.ITE("two-step"), study, count).coef.memory_usage().sum()
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    return [*peaks, size / 2**20]


def main() -> None:
    peer = time_r() if shutil.which("Rscript") else [float("nan")] * 3
    print_header(
        "Replicate",
        "Bootstrap, ms",
        "Split, ms",
        "Times R on one core",
        "On all cores",
        "First call, s",
    )
    for method in "two-step", "joint":
        first, draw, split = in_new_process(time_replicates, method)
        print_row(method, 1e3 * draw, 1e3 * split, peer[1] / draw, peer[2] / draw, first)
    print_row(
        "R, on one core and on all",
        f"{1e3 * peer[1]:.0f}, {1e3 * peer[2]:.0f}",
        "",
        "",
        "",
        peer[0],
    )

    print_header(
        "NHEFS, 5 folds, 5 repeats", "First call, s", "Warm, s", "Estimate", "Standard error"
    )
    print_row("jaxite", *in_new_process(time_ate))
    for cores in (1, os.cpu_count()) if find_spec("doubleml") else ():
        print_row(f"DoubleML, {cores} core(s)", *in_new_process(time_doubleml, cores))

    print_header("Peak MiB after 1,000 replicates", "After 10,000", "The 10,000 results")
    print_row(*(f"{size:.0f}" for size in in_new_process(peak_megabytes)))


if __name__ == "__main__":
    main()
