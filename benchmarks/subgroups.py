"""How often the tree splits, finds a threshold and covers; and the size of the subgroups' tests.

python benchmarks/subgroups.py [--replicates 1000] [--only TEXT]
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import calibration
import numpy as np
import pandas as pd
from common import one_process_per_core, print_header, print_row
from scipy.special import expit

import jaxite

NEW_SUBJECTS = 20_000


class Trial(NamedTuple):
    """Five visits, with noise of variance one for a subject and one for a visit.

    The effect gains `jump` times `course` where `x1` exceeds 0.3. Half the covariates are binary.
    """

    jump: float = 0.0
    course: tuple[float, ...] = (1, 1, 1, 1, 1)
    size: int = 400
    confounding: float = 0.0
    cluster_size: int = 1
    dropout: bool = False
    prognosis: float = 1.0

    def covariates(self, random: np.random.Generator, size: int) -> pd.DataFrame:
        X = np.column_stack([random.normal(size=(size, 5)), random.integers(2, size=(size, 5))])
        return calibration.frame(X)[0]

    def effects(self, X: pd.DataFrame) -> np.ndarray:
        return 0.2 * np.arange(1, 6) + self.jump * np.outer(X.x1 > 0.3, self.course)

    def table(self, seed: int) -> pd.DataFrame:
        random, cluster = np.random.default_rng(seed), np.arange(self.size) // self.cluster_size
        X = self.covariates(random, self.size)
        arm = 1 * (random.random(self.size) < expit(self.confounding * (X.x1 + X.x2)))
        arm = arm.to_numpy()[cluster * self.cluster_size]
        own = random.normal(size=self.size)
        if self.cluster_size > 1:
            own = 0.8 * own + 0.6 * random.normal(size=self.size)[cluster]
        level = self.prognosis * (X.x1 + X.x2 / 2 + np.sin(2 * X.x3) + X.x6).to_numpy() + own
        y = level[:, None] + arm[:, None] * self.effects(X) + random.normal(size=(self.size, 5))
        if self.dropout:
            y[:, 1:][np.cumsum(random.random(y.shape) < expit(y / 2 - 3), axis=1)[:, :-1] > 0] = (
                np.nan
            )
        visits = {f"y{visit}": column for visit, column in enumerate(y.T, 1)}
        marker = np.where(arm, X.x2 + own, np.nan)
        return X.assign(arm=arm, cluster=cluster, marker=marker, noise=own, **visits)

    def study(self, seed: int) -> jaxite.Study:
        return jaxite.Study(
            self.table(seed),
            {visit: f"y{visit}" for visit in range(1, 6)},
            "arm",
            [f"x{number}" for number in range(1, 11)],
            cluster="cluster" if self.cluster_size > 1 else None,
            propensity=None if self.confounding else 0.5,
            higher_is_better=True,
        )


def grown(trial: Trial, seed: int) -> dict[str, Any]:
    """A leaf's truth is the mean effect of the new subjects who fall in it."""
    tree = jaxite.SubgroupTree(seed=seed).fit(trial.study(seed))
    new, leaves = trial.covariates(np.random.default_rng(2**31), NEW_SUBJECTS), tree.leaves_
    truth = pd.Series(trial.effects(new).mean(axis=1)).groupby(tree.apply(new)).mean()
    found = {"unsplit": len(leaves) == 1}
    if trial.jump:
        first = tree.splits_.covariate.get(1)
        found |= {"x1 first": first == "x1", "that split alone": first == "x1" and len(leaves) == 2}
    return found | {"leaves covered": list((leaves.low < truth) & (truth < leaves.high))}


def unsplit(setting: calibration.Setting, seed: int) -> dict[str, Any]:
    return {"unsplit": not len(jaxite.SubgroupTree(seed=seed).fit(setting.study(seed, 0)).splits_)}


def interactions(trial: Trial, seed: int) -> dict[str, Any]:
    ate = jaxite.ATE(repeats=2, seed=seed).fit(trial.study(seed))
    p_values = ate.by_subgroup(["x6", "x1", "baseline_risk"]).p_interaction
    found: dict[str, Any] = dict(p_values.groupby("factor", sort=False).first() < 0.05)
    for name in "marker", "noise":
        try:
            found[name] = ate.post_treatment(name).slope.p_value.iloc[0] < 0.05
        except jaxite.InputError:
            found[name] = False
    return found


KINDS = {
    "trial": Trial(),
    "confounded": Trial(confounding=0.5),
    "80 clusters": Trial(cluster_size=5),
    "dropout": Trial(dropout=True),
}
JOBS: dict[str, Callable[[int], dict[str, Any]]] = {
    **{f"Tree, no modifier, {name}": partial(grown, each) for name, each in KINDS.items()},
    **{
        f"Tree, no modifier, {name}": partial(unsplit, calibration.SETTINGS[name])
        for name in ("21 clusters", "p > n, randomised", "plateau", "rare events, harm")
    },
    **{
        f"Tree, jump of 1.5, {name}": partial(grown, each._replace(jump=1.5))
        for name, each in KINDS.items()
    },
    "Tree, jump of 1, trial": partial(grown, Trial(1)),
    "Tree, jump of 2, trial": partial(grown, Trial(2)),
    "Tree, crossing courses": partial(grown, Trial(1, course=(-1, -0.5, 0, 0.5, 1))),
    "Interactions rejected, trial": partial(interactions, Trial()),
    "Interactions rejected, no prognosis": partial(interactions, Trial(prognosis=0)),
    "Interactions rejected, 40 clusters": partial(interactions, Trial(size=200, cluster_size=5)),
}


def run(name: str, replicates: int) -> str:
    warnings.simplefilter("ignore")
    results = pd.DataFrame(map(JOBS[name], range(replicates)))
    return ", ".join(f"{part} {each.explode().mean():.1%}" for part, each in results.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=1000)
    parser.add_argument("--only", default="", help="run the rows whose name holds this text")
    options = parser.parse_args()
    names = [name for name in JOBS if options.only in name]
    print_header("Setting", "Share of replicates")
    with one_process_per_core() as pool:
        results = pool.map(partial(run, replicates=options.replicates), names)
        for name, result in zip(names, results, strict=True):
            print_row(name, result)


if __name__ == "__main__":
    main()
