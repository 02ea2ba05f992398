"""Check and time the core on whichever device JAX has, in both precisions.

    python benchmarks/device.py [--scale 10]

Each result is checked in NumPy. The exit status is 1 if any check fails.
"""

import argparse
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from common import print_header, print_row, simulated, timed

import jaxite
from jaxite import core

Case = tuple[str, Callable[[], Any], Callable[[Any], float], float]
"""A name, a job, the error of its result, and the error allowed."""


def path_cases(scale: int) -> Iterator[Case]:
    shapes = [(200, 2000 * scale), (5000 * scale, 100)]
    for rows, columns in shapes:
        for family in "gaussian", "logistic":
            problem = simulated(rows, columns, family)
            X, y, penalties = map(jnp.asarray, (problem.X, problem.y, problem.penalties))
            folds = jnp.arange(rows) % 10
            # A case runs before the next is made, so these functions see this turn's values.
            yield (
                f"10-fold CV, {rows} x {columns}, {family}",
                lambda: core.cv_elastic_net(X, y, folds, 10, penalties, family=family),  # noqa: B023
                lambda fit: problem.residual(fit.coef, fit.intercept),  # noqa: B023
                1.1e-4,
            )


def bootstrap_cases(scale: int) -> Iterator[Case]:
    """Mapped refits and their derivatives, as ridge regressions so that NumPy can solve them."""
    X, y, *_ = simulated(200, 50, "gaussian")
    draws = np.random.default_rng(0).poisson(1.0, (200 * scale, 200)).astype(float)

    def exact(penalty: float) -> np.ndarray:
        weighted = X.T * (draws / draws.sum(axis=1, keepdims=True))[:, None, :]
        return np.linalg.solve(weighted @ X + penalty * np.eye(50), (weighted @ y)[..., None])[
            ..., 0
        ]

    @jax.jit
    def refit(penalty: float, weights: jax.Array) -> jax.Array:
        def fit(weights: jax.Array) -> jax.Array:
            return core.elastic_net(X, y, penalty, 0.0, weights=weights, intercept=False).coef

        return jax.vmap(fit)(weights)

    weights, slope = jnp.asarray(draws), jax.jit(jax.jacfwd(refit))
    expected = (exact(0.1 + 1e-6) - exact(0.1 - 1e-6)) / 2e-6
    name = f"{len(draws)} mapped refits"
    yield name, lambda: refit(0.1, weights), lambda coef: np.abs(coef - exact(0.1)).max(), 1e-3
    yield (
        "their derivatives",
        lambda: slope(0.1, weights),
        lambda d: np.abs(d - expected).max(),
        1e-2,
    )


def effect_cases(scale: int) -> Iterator[Case]:
    random, subjects = np.random.default_rng(0), 2000 * scale
    table = pd.DataFrame(random.normal(size=(subjects, 30))).add_prefix("x")
    covariates, arm = list(table), random.integers(2, size=subjects)
    mean = table["x0"] ** 2 + (arm - 0.5) * (1 + 2 * table["x1"]) + random.normal(size=subjects)
    visits = {f"y{visit}": mean + random.normal(size=subjects) for visit in range(1, 6)}
    outcome = dict(enumerate(visits, start=1))
    study = jaxite.Study(
        table.assign(arm=arm, **visits), outcome, "arm", covariates, propensity=0.5
    )
    arrays, truth = jax.device_put(study.arrays()), np.pad([1, 0, 0, 2], (0, 28))
    yield (
        f"individual effects, {subjects} subjects",
        lambda: core.fit_ite(arrays),
        lambda fit: np.abs(fit.coef - truth).max(),
        5 * 2.2 / subjects**0.5,  # Five standard errors.
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=1, help="multiplies the size of every job")
    scale, failures = parser.parse_args().scale, 0
    print(f"JAX {jax.__version__} on {jax.default_backend()}: {jax.devices()[0].device_kind}")
    print_header("Job", "Precision", "First call, s", "Warm, s", "Error", "Allowed", "Check")
    for precision in "float64", "float32":
        with jax.enable_x64(precision == "float64"):
            for cases in path_cases, bootstrap_cases, effect_cases:
                for name, job, error_of, allowed in cases(scale):
                    result, first, warm = timed(lambda job=job: jax.device_get(job()))
                    error = float(error_of(result))
                    passed = error <= allowed and not np.any(getattr(result, "status", 0))
                    failures += not passed
                    print_row(
                        name, precision, first, warm, error, allowed, "ok" if passed else "FAILED"
                    )
    raise SystemExit(1 if failures else 0)


if __name__ == "__main__":
    main()
