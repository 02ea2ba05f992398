"""Whether each endpoint's and estimand's 95% interval covers, and outlasts one wrong model.

python benchmarks/estimands.py [--replicates 1000] [--repeats COUNT] [--only TEXT]
"""

import argparse
import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from common import one_process_per_core, print_header, print_row
from event_designs import Counts, Drawn, Times, few_modifiers, log_rate, subjects, weibull
from scipy import stats
from scipy.special import expit, logit
from sklearn.dummy import DummyClassifier, DummyRegressor

import jaxite

LINKS = {"difference": lambda means: means, "ratio": np.log, "odds-ratio": logit}
POPULATION, LARGE = 400_000, 8000


class Risks(NamedTuple):
    size: int = 400

    def __call__(self, seed: int) -> Drawn:
        random = np.random.default_rng(seed)
        X, table, propensity = subjects(random, self.size, 4, confounding=0.7)
        means = np.column_stack([expit(few_modifiers(X, arm) - 0.8) for arm in (0, 1)])
        y = random.random(self.size) < means[table.index, table.arm]
        return Drawn(table.assign(y=1 * y), {}, means, propensity)


class PoorOverlap(NamedTuple):
    """A sixth are treated, and many controls are like none of them."""

    size: int = 500

    def __call__(self, seed: int) -> Drawn:
        random = np.random.default_rng(seed)
        X, table, _ = subjects(random, self.size, 4, confounding=0)
        propensity = expit(2.5 * np.minimum(X[:, 0], 1) - X[:, 2] / 2 - 2.2)
        means = np.column_stack([2 * few_modifiers(X, arm) + np.sin(X[:, 0]) for arm in (0, 1)])
        arm = 1 * (random.random(self.size) < propensity)
        y = means[table.index, arm] + random.normal(size=self.size)
        return Drawn(table.assign(arm=arm, y=y), {}, means, propensity)


class Survey(NamedTuple):
    """Clusters of 12, in which sampling favours the treated, a modifier and high outcomes."""

    size: int = 480

    def __call__(self, seed: int) -> Drawn:
        random, frame = np.random.default_rng(seed), 4 * self.size
        X, table, propensity = subjects(random, frame, 4, confounding=0.5)
        cluster, means = table.index // 48, np.column_stack([few_modifiers(X, a) for a in (0, 1)])
        shared = 0.3 * random.normal(size=(frame, 2))[cluster, table.arm]
        y = means[table.index, table.arm] + shared + random.normal(size=frame)
        chance = 0.06 + 0.4 * expit(X[:, 1] + table.arm * y - 0.3)
        table = table.assign(y=y, cluster=cluster, weight=1 / chance)
        roles = dict(cluster="cluster", weights="weight")
        return Drawn(table[random.random(frame) < chance], roles, means, propensity)


class ClusteredTimes(NamedTuple):
    """Assigned clusters of 12, which share a gamma frailty."""

    size: int = 480

    def __call__(self, seed: int) -> Drawn:
        random = np.random.default_rng(seed)
        X, table, propensity = subjects(random, self.size, 4, confounding=0)
        cluster, hazards = table.index // 12, np.exp([few_modifiers(X, a) - 0.5 for a in (0, 1)]).T
        arm, frailty = cluster % 2, random.gamma(4, 1 / 4, self.size)[cluster]
        event = random.exponential(1 / (frailty * hazards[table.index, arm]))
        censoring = random.exponential(2.5 * np.exp(-0.6 * X[:, 0] + 0.4 * arm))
        table = table.assign(arm=arm, cluster=cluster, y=np.minimum(event, censoring))
        roles = dict(status="died", horizon=1, measure="risk", cluster="cluster", propensity=0.5)
        means = 1 - (1 + hazards / 4) ** -4
        return Drawn(table.assign(died=1 * (event < censoring)), roles, means, propensity)


class Dropout(NamedTuple):
    """Three visits. Those who do badly leave, and the treated more often."""

    size: int = 300

    def __call__(self, seed: int) -> Drawn:
        random = np.random.default_rng(seed)
        X, table, propensity = subjects(random, self.size, 4, confounding=0)
        arm, noise = table.arm.to_numpy()[:, None], random.normal(size=(self.size, 4))
        y = X[:, :1] + arm * (X[:, 1:2] / 2 - np.arange(1, 4) / 3) + noise[:, :1] + noise[:, 1:]
        leaves = random.random((self.size, 2)) < expit(0.7 * y[:, :2] + 0.7 * arm - 2.2)
        y[:, 1:][np.cumsum(leaves, axis=1) > 0] = np.nan
        table = table.assign(y=y.tolist(), visit=[[1, 2, 3]] * self.size).explode(["y", "visit"])
        table = table.astype(float).rename_axis("id").reset_index()
        roles = dict(subject="id", time="visit", primary_visit=3, propensity=0.5)
        return Drawn(
            table, roles, np.column_stack([X[:, 0], X[:, 0] + X[:, 1] / 2 - 1]), propensity
        )


def stepped_censoring(X: np.ndarray, arm: Any) -> Any:
    """No Cox model in the covariates' lines is right for this."""
    return stats.weibull_min(1 + (X[:, 0] > 0), scale=np.where(np.abs(X[:, 0] - 1) < 1, 1.1, 4))


SMALL = dict(size=400, width=4)
TIMES = Times(weibull(few_modifiers), confounding=0.5, **SMALL)
DESIGNS: dict[str, Any] = {
    "Risks, confounded": Risks(),
    "Counts, confounded": Counts(log_rate(few_modifiers), confounding=0.5, **SMALL),
    "Counts at three visits": Counts(log_rate(few_modifiers), visits=3, **SMALL),
    "Restricted mean, confounded": TIMES,
    "Restricted mean, trial": TIMES._replace(confounding=0),
    "Restricted mean, wrong model of censoring": TIMES._replace(censoring=stepped_censoring),
    "Risk by a horizon, 40 clusters": ClusteredTimes(),
    "Primary visit": Dropout(),
    "Survey, 40 clusters": Survey(),
    "Poor overlap": PoorOverlap(),
}


@cache
def population(name: str) -> Drawn:
    return DESIGNS[name]._replace(size=POPULATION)(2**31)


@cache
def true_means(name: str, among: str = "all") -> np.ndarray:
    *_, means, propensity = population(name)
    tilts = {"all": None, "treated": propensity, "overlap": propensity * (1 - propensity)}
    return np.average(means, 0, tilts[among])


def covers(row: Any, truth: float) -> bool:
    return bool(row.low <= truth <= row.high)


def effects(
    name: str, scales: tuple[str, ...], seed: int, repeats: Any, among: str
) -> dict[str, bool]:
    ate = jaxite.ATE(population=among, repeats=repeats, seed=seed).fit(DESIGNS[name](seed).study())
    means, found = true_means(name, among), {}
    for scale in "difference", *scales:
        truth = np.diff(LINKS[scale](means))[0]
        truth = truth if scale == "difference" else np.exp(truth)
        found[scale] = covers(ate.overall(scale=scale).iloc[0], truth)
    rows = ate.arm_means().itertuples()
    found |= {f"mean {row.Index}": covers(row, mean) for row, mean in zip(rows, means, strict=True)}
    if name == "Primary visit":
        table = population(name).table.query("visit == 3 and arm == 1")
        shifted = ate.tipping_point([0, 2]).grid.loc[2, 0]
        found["shifted by 2"] = covers(shifted, np.diff(means)[0] + 2 * table.y.isna().mean())
    if name == "Risks, confounded":
        row, bias = ate.sensitivity().iloc[0], _true_bias(name)
        found["bound"] = (
            row.low <= np.diff(means)[0] - bias and np.diff(means)[0] + bias <= row.high
        )
    return found


@cache
def _true_bias(name: str) -> float:
    """For a 0/1 outcome, at the default strength of confounding."""
    *_, means, propensity = population(name)
    chances = np.column_stack([1 - propensity, propensity])
    noise = np.mean(np.sum(chances * means * (1 - means), axis=1))
    return np.sqrt(noise * np.mean(np.sum(1 / chances, axis=1)) * 0.03**2 / 0.97)


@cache
def _true_slope(name: str) -> float:
    table, _, means, _ = population(name)
    return np.polyfit(table.x1, np.diff(means)[:, 0], 1)[0]


def modifier(name: str, seed: int, repeats: Any) -> dict[str, bool]:
    found = jaxite.intervals(
        jaxite.ITE(), DESIGNS[name](seed).study(), ["x1"], repeats=repeats, seed=seed
    )
    return {"modifier": covers(found.coef.loc["x1"], _true_slope(name))}


def errors(name: str, among: str, seed: int, _: Any) -> dict[str, float]:
    """Return a large study's errors in standard errors, with each model in turn a constant."""
    drawn, found = DESIGNS[name]._replace(size=LARGE)(seed), {}
    wrong: dict[str, Any] = {"outcome": dict(outcome_model=DummyRegressor())}
    if "wrong" in name:
        wrong = {"censoring": {}}
    elif drawn.study().arrays().estimates_propensity:
        wrong["propensity"] = dict(propensity_model=DummyClassifier())
        wrong["both"] = wrong["outcome"] | wrong["propensity"]
    if among == "overlap":  # The propensity defines this population.
        del wrong["propensity"]
    for model, settings in wrong.items():
        ate = jaxite.ATE(population=among, folds=2, repeats=1, **settings).fit(drawn.study())
        found[model] = (ate.estimate_ - np.diff(true_means(name, among))[0]) / ate.stderr_
    return found


SCALES = {
    "Risks, confounded": ("ratio", "odds-ratio"),
    "Primary visit": (),
    "Survey, 40 clusters": (),
}
ESTIMANDS = [(name, "all") for name in list(DESIGNS)[:-1]]
ESTIMANDS += [("Poor overlap", "treated"), ("Poor overlap", "overlap")]
JOBS: dict[str, Callable[[int, Any], dict]] = {}
for name, among in ESTIMANDS:
    row = name if among == "all" else f"{name}, {among}"
    scales = SCALES.get(name, ("ratio",) * (among == "all"))
    if "wrong" not in name:
        JOBS[f"{row}: covered"] = partial(effects, name, scales, among=among)
    JOBS[f"{row}: errors"] = partial(errors, name, among)
JOBS["Restricted mean, trial: modifier covered"] = partial(modifier, "Restricted mean, trial")


def run(name: str, replicates: int, repeats: Any) -> tuple[str, int]:
    """Errors are means over a study for every 200 replicates."""
    warnings.simplefilter("ignore")
    results, covered = [], name.endswith("covered")
    count = replicates if covered else max(replicates // 200, 1)
    for seed in range(count):
        try:
            results.append(JOBS[name](seed, repeats))
        except jaxite.InputError:
            continue
    means, form = pd.DataFrame(results).mean(), ".1%" if covered else "+.1f"
    return ", ".join(f"{part} {mean:{form}}" for part, mean in means.items()), count - len(results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=1000)
    parser.add_argument("--only", default="", help="run the rows whose name holds this text")
    parser.add_argument("--repeats", type=int, help="of cross-fitting, in place of the default")
    options = parser.parse_args()
    names = [name for name in JOBS if options.only in name]
    print_header("Setting", "Result", "Refused")
    with one_process_per_core() as pool:
        results = pool.map(
            partial(run, replicates=options.replicates, repeats=options.repeats or "auto"), names
        )
        for name, result in zip(names, results, strict=True):
            print_row(name, *result)


if __name__ == "__main__":
    main()
