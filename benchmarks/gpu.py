"""Three large jobs on a GPU, against all of the same machine's CPU cores.

    python benchmarks/gpu.py [--scale 1] [--platform cuda]

At full scale the path needs about 16 GB on each side.
"""

import argparse
import os
from collections.abc import Callable
from typing import Any

import numpy as np
from common import in_new_process, print_header, print_row, simulated, timed

import jaxite


def refits(scale: float) -> Callable[[], Any]:
    study = jaxite.simulate().study()
    return lambda: jaxite.bootstrap(jaxite.ITE(), study, int(10_000 * scale)).coef.mean()


def path(scale: float) -> Callable[[], Any]:
    X, y, *_ = simulated(int(5000 * scale), int(100_000 * scale), "gaussian")
    return lambda: jaxite.cv_elastic_net(X, y).loss


def marginal_likelihood(scale: float) -> Callable[[], Any]:
    import jax

    random, rows = np.random.default_rng(0), int(5000 * scale)
    groups = random.normal(size=(4, rows, rows // 2))
    with jax.enable_x64(True):
        kernels, y = jax.device_put((groups @ groups.mT, 1.0 * (groups[0].sum(axis=1) > 0)))
    slope = jax.jit(jax.grad(jaxite.core.log_marginal_likelihood), static_argnums=3)

    def job() -> np.ndarray:
        with jax.enable_x64(True):
            return np.asarray(slope(np.full(4, np.log(rows)), kernels, y, "logistic"))

    return job


JOBS = {
    "10,000 bootstrap refits": refits,
    "5,000 x 100,000 CV path": path,
    "marginal likelihood's gradient, n = 5,000": marginal_likelihood,
}


def run(name: str, scale: float, platform: str) -> tuple[list[float], float, float, str]:
    os.environ["JAX_PLATFORMS"] = platform
    import jax

    result, first, warm = timed(JOBS[name](scale), repeats=1)
    return (
        np.asarray(result).tolist(),
        first,
        warm,
        f"{jax.devices()[0].device_kind}, JAX {jax.__version__}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    parser.add_argument("--platform", default="cuda", help="JAX's name for the accelerator")
    options = parser.parse_args()
    print(f"Seconds at scale {options.scale:g}; a pair is the device / {os.cpu_count()} CPU cores.")
    print_header("Job", "Warm", "Times as fast", "First call", "Largest difference", "Device")
    for name in JOBS:
        ours, cpu = (
            in_new_process(run, name, options.scale, each) for each in (options.platform, "cpu")
        )
        warm, first = (f"{ours[place]:.2f} / {cpu[place]:.2f}" for place in (2, 1))
        print_row(
            name,
            warm,
            cpu[2] / ours[2],
            first,
            float(np.abs(np.subtract(ours[0], cpu[0])).max()),
            ours[3],
        )


if __name__ == "__main__":
    main()
