"""Data, timing and an independent accuracy check for the benchmarks."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit


class Problem(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    family: str

    @property
    def penalties(self) -> np.ndarray:
        """100 penalties, from the largest useful one down to 1% of it."""
        largest = np.abs((self.y - self.y.mean()) @ self.X).max() / len(self.y)
        return largest * np.geomspace(1, 0.01, 100)

    def residual(self, coef: np.ndarray, intercept: np.ndarray) -> float:
        """Return a lasso path's worst optimality residual, relative to the largest penalty."""
        penalties = self.penalties[: len(coef), None]
        predictor = coef @ self.X.T + intercept[:, None]
        mean = predictor if self.family == "gaussian" else expit(predictor)
        gradient = (mean - self.y) @ self.X / len(self.y)
        active = np.abs(gradient + penalties * np.sign(coef))
        violation = np.where(coef != 0, active, np.abs(gradient) - penalties)
        return float(violation.max() / penalties[0, 0])


def standardized(X: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray((X - X.mean(axis=0)) / X.std(axis=0))


def simulated(rows: int, columns: int, family: str, seed: int = 1) -> Problem:
    """Columns with pairwise correlation 0.3, of which 20 matter."""
    random = np.random.default_rng(seed)
    X = 0.7**0.5 * random.normal(size=(rows, columns)) + 0.3**0.5 * random.normal(size=(rows, 1))
    signal = X[:, :20] @ random.normal(size=20)
    signal *= 2 / signal.std()
    if family == "gaussian":
        return Problem(standardized(X), signal + random.normal(size=rows), family)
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
    return result, seconds[0], float(np.median(seconds[1:]))


def in_new_process(job: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(job, *arguments).result()


def _take_a_core(cores: Any) -> None:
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
