"""The default beside the other methods, on designs beyond the talk's.

python benchmarks/generality.py [--replicates 60]
"""

import argparse
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from common import print_header, print_row
from scipy.special import expit

import jaxite

OTHERS = "full", "two-step", "unaugmented", "a-learning", "fused"
VISITS = np.array([1.0, 2, 3, 6])
MAIN_EFFECTS = {
    "linear": lambda X: X[:, :6] @ [1, -1, 0.7, 0.5, -0.5, 0.3],
    "none": lambda X: 0 * X[:, 0],
    "dense": lambda X: X[:, :20] @ np.resize([0.5, -0.4, 0.3], 20),
    "exponential": lambda X: np.exp(0.8 * X[:, 0]) + 2 * np.maximum(X[:, 2], 0),
    "steps": lambda X: 2 * (X[:, 0] > 0) + 2 * np.tanh(3 * X[:, 4]),
    "products": lambda X: 1.5 * X[:, 0] * X[:, 2] + X[:, 4],
}
MODIFIERS = {
    "absent": [],
    "weak": [0.4, 0, -0.4],
    "sparse": [2, 0, 0, -1.5, 0, 0, 1],
    "dense": [0.4, -0.3] * 10,
}
DESIGNS: dict[str, dict[str, Any]] = {
    **{f"{name} modifiers": dict(modifiers=name) for name in MODIFIERS},
    "absent modifiers, no main effect": dict(modifiers="absent", main="none"),
    "dense modifiers and main effect": dict(modifiers="dense", main="dense"),
    **{
        f"main effect with {name}": dict(main=name) for name in ("exponential", "steps", "products")
    },
    "heavy tails": dict(heavy=True),
    "heavy tails, weak modifiers": dict(heavy=True, modifiers="weak"),
    "dropout": dict(dropout=True),
    "dropout, weak modifiers": dict(dropout=True, modifiers="weak"),
    "p > n": dict(n=80, p=100),
    "p > n, weak modifiers": dict(n=80, p=100, modifiers="weak"),
}


def covariates(random: np.random.Generator, n: int, p: int) -> pd.DataFrame:
    """They share a common factor, and every second one is binary."""
    X = 0.8**0.5 * random.normal(size=(n, p)) + 0.2**0.5 * random.normal(size=(n, 1))
    X[:, 1::2] = X[:, 1::2] > 0.4
    return pd.DataFrame(X).add_prefix("x")


def draw(
    seed: int,
    n: int = 120,
    p: int = 20,
    main: str = "linear",
    modifiers: str = "sparse",
    heavy: bool = False,
    dropout: bool = False,
) -> tuple[jaxite.Study, pd.DataFrame]:
    """Return a study, and new subjects at each visit with their true effect."""
    random, coef = np.random.default_rng(seed), np.array(MODIFIERS[modifiers])
    table, new = covariates(random, n, p), covariates(random, 500, p)

    def effects(rows: pd.DataFrame) -> np.ndarray:
        level = 0.5 + rows.to_numpy()[:, : len(coef)] @ coef
        return level[:, None] + 0.1 * VISITS * bool(len(coef))

    X, arm, df = table.to_numpy(), random.integers(2, size=n), 2.5 if heavy else 1e6
    serial = np.linalg.cholesky(0.7 ** abs(VISITS[:, None] - VISITS))
    noise = random.standard_t(df, (n, 4)) @ serial.T + 0.7 * random.standard_t(df, (n, 1))
    y = MAIN_EFFECTS[main](X)[:, None] - 0.2 * VISITS + (arm[:, None] - 0.5) * effects(table)
    y += noise
    if dropout:
        leaves = random.random((n, 3)) < expit(0.6 * X[:, 2:3] - 1.5)
        y[:, 1:][np.cumsum(leaves, axis=1) > 0] = np.nan
    outcomes = {visit: f"y{visit}" for visit in VISITS}
    wide = table.join(pd.DataFrame(y, columns=list(outcomes.values()))).assign(arm=arm)
    rows = new.merge(pd.DataFrame({"time": VISITS}), "cross").assign(effect=effects(new).ravel())
    return jaxite.Study(wide, outcomes, "arm", list(table), propensity=0.5), rows


def errors(seed: int, **design: Any) -> list[float]:
    """Return the APE of the default and then of the others; NaN where a method refuses."""
    study, new = draw(seed, **design)

    def error(method: str) -> float:
        try:
            estimated = jaxite.ITE(method).fit(study).predict(new)
        except jaxite.InputError:
            return np.nan
        return jaxite.ape(*np.reshape([estimated, new.effect], (2, -1, len(VISITS))))

    return [error(method) for method in ("joint", *OTHERS)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=60)
    seeds = range(parser.parse_args().replicates)
    warnings.simplefilter("ignore", jaxite.DataWarning)
    print_header(
        "Design", "The default's APE", "Best other method", "Its APE", "Ratio", "Standard error"
    )
    for name, design in DESIGNS.items():
        with ThreadPoolExecutor(2) as pool:
            found = pd.DataFrame(
                pool.map(partial(errors, **design), seeds), columns=["joint", *OTHERS]
            )
        best = found[list(OTHERS)].mean().idxmin()
        ours, theirs = found.joint.mean(), found[best].mean()
        stderr = (found.joint - ours / theirs * found[best]).sem() / theirs
        print_row(
            name,
            f"{ours:.2f}",
            best,
            *(f"{value:.2f}" for value in (theirs, ours / theirs, stderr)),
        )


if __name__ == "__main__":
    main()
