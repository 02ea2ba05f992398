"""How often 95% intervals cover the truth, and how often the heterogeneity test rejects at 5%.

python benchmarks/calibration.py [--replicates 1000] [--only TEXT]
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from common import one_process_per_core, print_header, print_row
from scipy.special import expit

import jaxite

# Twice the median p-value is valid for any number of splits, and few keep the run short.
SPLITS = 5


class Setting(NamedTuple):
    """Its effect is `1 + slope * x1`, and its average 1."""

    study: Callable[[int, float], jaxite.Study]
    repeats: int = 3


def frame(X: np.ndarray, **columns: Any) -> tuple[pd.DataFrame, list[str]]:
    names = [f"x{number + 1}" for number in range(X.shape[1])]
    return pd.concat([pd.DataFrame(X, columns=names), pd.DataFrame(columns)], axis=1), names


def trial(seed: int, slope: float) -> jaxite.Study:
    """200 subjects, two visits, and dropout that depends on the modifier."""
    random = np.random.default_rng(seed)
    X, arm = random.normal(size=(200, 4)), random.integers(2, size=200)
    level = X[:, 0] + np.sin(2 * X[:, 1]) + random.normal(size=200)
    early, late = (
        level + arm * (1 + trend + slope * X[:, 0]) + random.normal(size=200)
        for trend in (-0.5, 0.5)
    )
    late[random.random(200) < expit(X[:, 0] - 1.5)] = np.nan
    table, names = frame(X, arm=arm, early=early, late=late)
    return jaxite.Study(
        table, {1: "early", 2: "late"}, "arm", names, propensity=0.5, higher_is_better=True
    )


def litters(seed: int, slope: float) -> jaxite.Study:
    """9 treated and 12 control dams, with 13 covariates each and litters of 3 to 10."""
    random = np.random.default_rng(seed)
    dam = np.repeat(np.arange(21), random.integers(3, 11, 21))
    X, arm = random.normal(size=(21, 13))[dam], 1 * (dam < 9)
    y = (
        X[:, 1] / 2
        + arm * (1 + slope * X[:, 0])
        + 0.7 * random.normal(size=21)[dam]
        + random.normal(size=len(dam))
    )
    table, names = frame(X, arm=arm, y=y, dam=dam)
    return jaxite.Study(
        table, "y", "arm", names, cluster="dam", propensity="randomized", higher_is_better=True
    )


def skewed(seed: int, slope: float) -> jaxite.Study:
    """500 subjects. The log of a lognormal covariate drives both the arm and the outcome."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(500, 4))
    arm = 1 * (random.random(500) < expit(0.8 * X[:, 1] + 0.3 * X[:, 2]))
    y = X[:, 1] + X[:, 2] / 2 + arm * (1 + slope * X[:, 0]) + random.normal(size=500)
    X[:, 1] = np.exp(X[:, 1])
    table, names = frame(X, arm=arm, y=y)
    return jaxite.Study(table, "y", "arm", names, higher_is_better=True)


def wide(seed: int, slope: float, confounding: float = 0) -> jaxite.Study:
    """50 subjects and 62 covariates, half of them binary."""
    random = np.random.default_rng(seed)
    X = np.column_stack([random.normal(size=(50, 31)), random.integers(2, size=(50, 31))])
    arm = 1 * (random.random(50) < expit(confounding * X[:, 1]))
    y = X[:, 1] + X[:, 2] - X[:, 40] + arm * (1 + slope * X[:, 0]) + random.normal(size=50)
    table, names = frame(X, arm=arm, y=y)
    return jaxite.Study(
        table, "y", "arm", names, propensity=None if confounding else 0.5, higher_is_better=True
    )


def talk(seed: int, share: float) -> jaxite.Study:
    """The talk's scenario 1, with its modifiers scaled by this share."""
    simulation = jaxite.simulate(1, seed=seed)
    table = simulation.table
    removed = (1 - share) * (table.effect - 2 - 2 * table.time)
    table["y"] -= table.arm * removed / 2
    return simulation.study()


SETTINGS = {
    "21 clusters": Setting(litters),
    "trial with dropout": Setting(trial, repeats=1),
    "skewed confounder": Setting(skewed, repeats=1),
    "p > n, randomised": Setting(wide, repeats=1),
    "p > n, confounded": Setting(partial(wide, confounding=0.8), repeats=1),
}
NEW = pd.DataFrame({"x1": [1.0]})


def average_covered(setting: Setting, seed: int) -> list[bool]:
    low, high = (
        jaxite.ATE(repeats=setting.repeats, seed=seed).fit(setting.study(seed, 1)).conf_int()
    )
    return [low < 1 < high]


def modifier_covered(setting: Setting, seed: int) -> list[bool]:
    found = jaxite.intervals(
        jaxite.ITE(), setting.study(seed, 1), ["x1"], repeats=setting.repeats, seed=seed
    )
    slope, effect = found.coef.loc["x1"], found.predict(NEW).iloc[0]
    return [slope.low < 1 < slope.high, effect.low < 2 < effect.high]


def rejects(study: Callable[[int], jaxite.Study], seed: int) -> list[bool]:
    return [jaxite.validate(jaxite.ITE(), study(seed), SPLITS, seed).heterogeneity_p_value < 0.05]


JOBS = {
    **{
        f"{name}: average effect covered": partial(average_covered, each)
        for name, each in SETTINGS.items()
    },
    **{
        f"{name}: modifier, predicted effect covered": partial(modifier_covered, each)
        for name, each in list(SETTINGS.items())[:4]
    },
    **{
        f"{name}, no heterogeneity: rejected": partial(rejects, partial(each.study, slope=0))
        for name, each in list(SETTINGS.items())[:4]
    },
    "scenario 1, effect varies with time alone: rejected": partial(rejects, partial(talk, share=0)),
    "scenario 1: rejected": partial(rejects, partial(talk, share=1)),
    "scenario 1, modifiers an eighth as large: rejected": partial(
        rejects, partial(talk, share=1 / 8)
    ),
    "scenario 1, modifiers a quarter as large: rejected": partial(
        rejects, partial(talk, share=1 / 4)
    ),
}


def run(name: str, replicates: int) -> tuple[str, int]:
    warnings.simplefilter("ignore")
    results = []
    for seed in range(replicates):
        try:
            results.append(JOBS[name](seed))
        except jaxite.InputError:
            continue
    return ", ".join(f"{rate:.1%}" for rate in np.mean(results, axis=0)), replicates - len(results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=1000)
    parser.add_argument("--only", default="", help="run the rows whose name holds this text")
    options = parser.parse_args()
    names = [name for name in JOBS if options.only in name]
    print_header("Setting", "Share of replicates", "Refused")
    with one_process_per_core() as pool:
        for name, result in zip(
            names, pool.map(partial(run, replicates=options.replicates), names), strict=True
        ):
            print_row(name, *result)


if __name__ == "__main__":
    main()
