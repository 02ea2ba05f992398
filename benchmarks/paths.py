"""Paths and their 10-fold cross-validation, at the accuracy that the fastest peer reached."""

import os
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from common import Problem, Row, Timing, colon, in_new_process, run_r, simulated, timed
from path_peers import FOLDS, time_peer

SHAPES = {
    "colon, 88 x 2,114, logistic": colon,
    "500 x 10,000, Gaussian": partial(simulated, 500, 10_000, "gaussian"),
    "500 x 10,000, logistic": partial(simulated, 500, 10_000, "binomial"),
    "100,000 x 200, Gaussian": partial(simulated, 100_000, 200, "gaussian"),
    "20,000 x 200, logistic": partial(simulated, 20_000, 200, "binomial"),
    "150 x 40,000, Gaussian, uncorrelated": partial(simulated, 150, 40_000, "gaussian", 0),
    "2,000 x 1,000, logistic, correlation 0.6": partial(simulated, 2000, 1000, "binomial", 0.6),
    "5,000 x 800, Gaussian, correlation 0.6": partial(simulated, 5000, 800, "gaussian", 0.6),
}
L1_RATIOS = {"lasso": 1.0, "elastic net": 0.5}
LOOSEST_TOL = 1e-3
# A peer is stopped once it has taken this many times as long as the fastest so far.
PATIENCE = 3

# For each job and penalty, a `Timing` and the residual reached.
Results = dict[str, tuple[Timing, float]]


def _glmnet(problem: Problem) -> Results:
    results = {}
    for penalty, l1_ratio in L1_RATIOS.items():
        problem = problem._replace(l1_ratio=l1_ratio)
        with tempfile.TemporaryDirectory() as folder:
            for part in "X", "y", "penalties":
                getattr(problem, part).tofile(Path(folder, f"{part}.bin"))
            if seconds := run_r("glmnet.R", folder, l1_ratio, problem.family, *problem.X.shape):
                coef = np.fromfile(Path(folder, "coef.bin")).reshape(-1, 1 + problem.X.shape[1])
                residual, (load, path, cv) = problem.residual(coef[:, 1:], coef[:, 0]), seconds
                results[f"path, {penalty}"] = Timing(path, load + path), residual
                results[f"CV, {penalty}"] = Timing(cv, load + cv), residual
    return results


def time_python_peer(name: str, shape: str, limits: dict[str, float]) -> Results:
    results, problem = {}, SHAPES[shape]()
    for penalty, l1_ratio in L1_RATIOS.items():
        found = time_peer(name, problem._replace(l1_ratio=l1_ratio), limits[penalty])
        results |= {f"{job}, {penalty}": each for job, each in found.items()}
    return results


def time_jaxite(shape: str, job: str, tols: dict[str, float]) -> list[Timing]:
    import jaxite  # Its names load on first use, inside the timing.

    timings, problem = [], SHAPES[shape]()
    name, folds = "elastic_net_path", {}
    if job == "CV":
        name, folds = "cv_elastic_net", {"folds": np.arange(len(problem.y)) % FOLDS}

    def run(*data: Any, **options: Any) -> Any:
        return getattr(jaxite, name)(*data, **options)

    for penalty, l1_ratio in L1_RATIOS.items():
        X, y, family, _ = problem = problem._replace(l1_ratio=l1_ratio)
        options = dict(
            family=family, l1_ratio=l1_ratio, penalties=problem.penalties, tol=tols[penalty]
        )
        fit, first, warm = timed(partial(run, X, y, **options, **folds), 2 if folds else 5)
        residual = problem.residual(fit.coef, fit.intercept)
        assert residual <= tols[penalty], f"{shape}: the residual is {residual}"
        timings.append(Timing(warm, None if timings else first, f"residual {tols[penalty]:.0e}"))
    return timings


def _peers(shape: str) -> dict[str, Results]:
    found = {"glmnet": _glmnet(SHAPES[shape]())}
    pythons = {"adelie": os.environ.get("ADELIE_PYTHON")}
    pythons |= {name: sys.executable for name in ("sklearn", "skglm", "jaxopt") if find_spec(name)}
    for name, python in filter(all, pythons.items()):
        limits = {
            penalty: PATIENCE
            * min((each[f"path, {penalty}"][0].warm for each in found.values() if each), default=10)
            for penalty in L1_RATIOS
        }
        results = in_new_process(time_python_peer, name, shape, limits, python=str(python))
        found[name] = {
            key: (Timing(*timing), residual) for key, (timing, residual) in results.items()
        }
    return found


def rows() -> Iterator[Row]:
    for shape in SHAPES:
        found = _peers(shape)
        for job in "path", "CV":
            peers = {
                penalty: {
                    name: each[key]
                    for name, each in found.items()
                    if (key := f"{job}, {penalty}") in each
                }
                for penalty in L1_RATIOS
            }
            tols = {
                penalty: min(min(each.values())[1], LOOSEST_TOL) for penalty, each in peers.items()
            }
            ours = in_new_process(time_jaxite, shape, job, tols)
            for place, (penalty, each) in enumerate(peers.items()):
                timings = {name: timing for name, (timing, _) in each.items()}
                yield Row(f"{shape}: {penalty} {job}", Timing(*ours[place]), timings)
