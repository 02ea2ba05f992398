"""Data, timing and an independent accuracy check for the benchmarks."""

import inspect
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits


class Problem(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    family: str
    l1_ratio: float = 1.0

    @property
    def penalties(self) -> np.ndarray:
        """100 penalties, from the largest useful one down to 1% of it."""
        largest = np.abs((self.y - self.y.mean()) @ self.X).max() / len(self.y)
        return largest / self.l1_ratio * np.geomspace(1, 0.01, 100)

    def residual(self, coef: np.ndarray, intercept: np.ndarray) -> float:
        """Return a path's worst optimality residual, relative to the largest lasso penalty."""
        penalties = self.penalties[: len(coef), None]
        predictor, cut = coef @ self.X.T + intercept[:, None], penalties * self.l1_ratio
        mean = predictor if self.family == "gaussian" else expit(predictor)
        gradient = (mean - self.y) @ self.X / len(self.y) + (penalties - cut) * coef
        active = np.abs(gradient + cut * np.sign(coef))
        return float(np.where(coef != 0, active, np.abs(gradient) - cut).max() / cut[0, 0])


class Timing(NamedTuple):
    """In seconds. The first call includes loading the library and compiling."""

    warm: float
    first: float | None = None
    note: str = ""


class Row(NamedTuple):
    """One line of the table: jaxite and its peers."""

    job: str
    ours: Timing
    peers: dict[str, Timing]


def standardized(X: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray((X - X.mean(axis=0)) / X.std(axis=0))


def simulated(rows: int, columns: int, family: str, correlation: float = 0.3) -> Problem:
    """Equally correlated columns, of which 20 matter. A Gaussian response has variance one."""
    random = np.random.default_rng(1)
    X = (1 - correlation) ** 0.5 * random.normal(size=(rows, columns))
    X += correlation**0.5 * random.normal(size=(rows, 1))
    signal = X[:, :20] @ random.normal(size=20)
    signal *= 2 / signal.std()
    if family == "gaussian":
        return Problem(standardized(X), standardized(signal + random.normal(size=rows)), family)
    return Problem(standardized(X), 1.0 * (random.random(rows) < expit(signal)), family)


def real_data(name: str) -> pd.DataFrame:
    if not os.environ.get("JAXITE_DATA"):
        raise FileNotFoundError("JAXITE_DATA is not set")
    return pd.read_csv(Path(os.environ["JAXITE_DATA"]) / name)


def colon() -> Problem:
    benefit = real_data("colon_samples.csv")["response"] == "TherBenefit"
    X = standardized(real_data("colon_X.csv.gz").to_numpy())
    return Problem(X, benefit.to_numpy(float), "binomial")


def timed(job: Callable[[], Any], repeats: int = 3) -> tuple[Any, float, float]:
    """Return the result, the first call's seconds, and the median of the later calls'."""
    seconds, result = [], None
    for _ in range(1 + repeats):
        start = time.perf_counter()
        result = job()
        seconds.append(time.perf_counter() - start)
    return result, seconds[0], float(np.median(seconds[1:] or seconds))


def in_new_process(job: Callable[..., Any], *arguments: Any, python: str = sys.executable) -> Any:
    """Arguments and results pass as JSON, so that it may be another Python."""
    source = Path(inspect.getfile(job))
    script = (
        f"import json, sys; sys.path.insert(0, sys.argv[1]); import {source.stem}; "
        f"print(json.dumps({source.stem}.{job.__name__}(*json.loads(sys.argv[2]))))"
    )
    printed = subprocess.check_output([python, "-c", script, source.parent, json.dumps(arguments)])
    return json.loads(printed.splitlines()[-1])


def time_anew(job: Callable[..., Timing], *arguments: Any) -> Timing:
    return Timing(*in_new_process(job, *arguments))


def run_r(script: str, *arguments: Any) -> list[float]:
    """Return the numbers that it prints; none if R or a package is missing."""
    if not shutil.which("Rscript"):
        return []
    command = ["Rscript", Path(__file__).with_name(script), *map(str, arguments)]
    return [float(word) for word in subprocess.run(command, capture_output=True).stdout.split()]


def peak_bytes() -> int:
    """The most memory that this process has held. It needs Linux."""
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.split("VmHWM:")[1].split()[0])


def _take_a_core(cores: Any) -> None:
    threadpool_limits(1)  # BLAS's idle threads spin, and would take a third of the core.
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [cores.get()])


def one_process_per_core() -> ProcessPoolExecutor:
    """Each keeps to its core, so that their own threads do not compete."""
    context = get_context("spawn")
    cores = (
        os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
    )
    free = context.Queue()
    for core in cores:
        free.put(core)
    return ProcessPoolExecutor(len(cores), context, _take_a_core, (free,))


def print_row(*cells: object) -> None:
    print(
        "|",
        " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print("|---" + "|--:" * (len(names) - 1) + "|")
