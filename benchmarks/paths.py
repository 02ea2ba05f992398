"""Time the lasso path and its 10-fold cross-validation beside glmnet, at equal accuracy.

    python benchmarks/paths.py

It needs `Rscript` with glmnet and doParallel, and `JAXITE_DATA` for the colon data. Each job runs
in a new process, so its first call includes loading the library and compiling.
"""

import shutil
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from common import Problem, colon, print_header, print_row, simulated, timed

SHAPES = {
    "colon, 88 x 2,114, logistic": colon,
    "500 x 10,000, Gaussian": partial(simulated, 500, 10_000, "gaussian"),
    "500 x 10,000, logistic": partial(simulated, 500, 10_000, "binomial"),
    "100,000 x 200, Gaussian": partial(simulated, 100_000, 200, "gaussian"),
    "20,000 x 200, logistic": partial(simulated, 20_000, 200, "binomial"),
}
DEFAULT_TOL = 1e-4


def run_glmnet(problem: Problem, job: str) -> tuple[float, float, float, np.ndarray | None]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part in "X", "y", "penalties":
            getattr(problem, part).tofile(folder / f"{part}.bin")
        script = Path(__file__).with_name("glmnet.R")
        command = ["Rscript", script, folder, job, problem.family, *map(str, problem.X.shape)]
        first, warm = map(float, subprocess.check_output(command).split())
        coef = np.fromfile(folder / "coef.bin").reshape(-1, 1 + problem.X.shape[1])
        loss = np.fromfile(folder / "loss.bin") if job == "cv" else None
    return first, warm, problem.residual(coef[:, 1:], coef[:, 0]), loss


def run_jaxite(
    problem: Problem, job: str, tol: float
) -> tuple[float, float, float, np.ndarray | None]:
    import jaxite  # Its names load on first use, inside the timing.

    options = dict(family=problem.family, penalties=problem.penalties, tol=tol)
    if job == "cv":
        options["folds"] = np.arange(len(problem.y)) % 10
    name = "cv_elastic_net" if job == "cv" else "elastic_net_path"
    fit, first, warm = timed(lambda: getattr(jaxite, name)(problem.X, problem.y, **options))
    return first, warm, problem.residual(fit.coef, fit.intercept), getattr(fit, "loss", None)


def main() -> None:
    if not shutil.which("Rscript"):
        raise SystemExit("Rscript is not on the PATH, so there is no peer to time.")
    print(f"JAX {version('jax')}. Seconds; a pair is jaxite / glmnet.")
    print_header("Lasso", "Job", "Warm", "Times as fast", "First call", "Residual", "Least CV loss")
    for shape, make in SHAPES.items():
        try:
            problem = make()
        except FileNotFoundError as error:
            print_row(shape, f"not run: {error}")
            continue
        for job in "path", "cv":
            peer = run_glmnet(problem, job)
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                ours = process.submit(run_jaxite, problem, job, min(DEFAULT_TOL, peer[2])).result()
            first, warm, residual = (f"{ours[i]:.2g} / {peer[i]:.2g}" for i in range(3))
            losses = "" if job == "path" else f"{ours[3].min():.4f} / {peer[3].min():.4f}"
            print_row(shape, job, warm, f"{peer[1] / ours[1]:.1f}", first, residual, losses)


if __name__ == "__main__":
    main()
