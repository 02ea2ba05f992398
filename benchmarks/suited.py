"""Each of the talk's further methods on a design that suits it, beside the others.

    python benchmarks/suited.py [--replicates 20]

Errors are root mean squares over new subjects and visits.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from calibration import frame
from common import one_process_per_core, print_header, print_row
from scipy.special import expit

import jaxite

SUBJECTS, VISITS = 400, np.arange(1.0, 6)
# From covariates, with a last axis for time, to the effect at each visit.
DESIGNS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Two small linear modifiers": lambda X: 0.2 * VISITS + 0.6 * (X[0] - X[1]),
    "The same, confounded": lambda X: 0.2 * VISITS + 0.6 * (X[0] - X[1]),
    "Small modifiers of the slope": lambda X: (0.3 + 0.4 * (X[0] - X[1])) * VISITS,
    "Large modifiers of the slope": lambda X: (0.3 + 2 * (X[0] - X[1])) * VISITS,
    "A wave in one index": lambda X: 3 * np.sin(0.8 * (X[0] - X[1] + X[2] + X[3] / 2 - X[4] / 2)),
    "Two indices": lambda X: 2 * np.tanh(X[0] + X[1] - X[2]) + (X[3] + X[4] - X[5]) ** 2 / 2,
    "Two thresholds": lambda X: 0.2 * VISITS + 3.0 * (X[0] > 0) + 3.0 * (X[0] > 0) * (X[1] > 0),
}
METHODS: dict[str, Any] = {
    **{name: jaxite.ITE(name) for name in ("full", "two-step-refit", "alrd", "two-stage")},
    "index": jaxite.ITE(effect="index"),
    "tree": jaxite.SubgroupTree(),
    "default": jaxite.ITE(),
}


def draw(name: str, seed: int, size: int) -> tuple[Any, np.ndarray]:
    random = np.random.default_rng(seed)
    X, arm = random.normal(size=(size, 10)), random.integers(2, size=size)
    confounded = "confounded" in name  # Then the main effect curves, and the propensity is known.
    propensity = expit(confounded * X[:, 0])
    arm = 1 * (random.random(size) < propensity) if confounded else arm
    effect = DESIGNS[name](X.T[..., None]) + 0 * VISITS
    level = X[:, 0] + confounded * X[:, 0] ** 2 + X[:, 6] + random.normal(size=size)
    y = level[:, None] + (arm[:, None] - 0.5) * effect + random.normal(size=effect.shape)
    table = frame(X, arm=arm, id=np.arange(size), p=propensity)[0]
    table = table.loc[np.repeat(np.arange(size), len(VISITS))]
    return table.assign(time=np.tile(VISITS, size), y=y.ravel()), effect.ravel()


def run(name: str, replicates: int) -> np.ndarray:
    warnings.simplefilter("ignore")
    (new, truth), errors = draw(name, 2**31, 2000), []
    for seed in range(replicates):
        table = draw(name, seed, SUBJECTS)[0]
        roles: dict[str, Any] = dict(subject="id", time="time", propensity="p")
        study = jaxite.Study(table, "y", "arm", list(table.filter(like="x")), **roles)
        found = [method.fit(study).predict(new) for method in METHODS.values()]
        errors.append(np.sqrt(np.mean((np.array(found) - truth) ** 2, axis=1)))
    return np.mean(errors, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=20)
    job = partial(run, replicates=parser.parse_args().replicates)
    print_header("Effect", *METHODS)
    with one_process_per_core() as pool:
        for name, errors in zip(DESIGNS, pool.map(job, DESIGNS), strict=True):
            print_row(name, *(f"{error:.2f}" for error in errors))


if __name__ == "__main__":
    main()
