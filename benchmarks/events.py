"""The error of individual effects on counts and censored times, beside grf's forests.

    python benchmarks/events.py [--replicates 10] [--only TEXT] [--no-peer]

Errors are root mean squares over new subjects. grf runs with its defaults.
"""

import argparse
import tempfile
import time
import warnings
from functools import partial
from typing import Any

import numpy as np
from common import one_process_per_core, print_header, print_row, run_r
from event_designs import Counts, Drawn, Times, few_modifiers, log_rate, tree, weibull
from scipy import stats
from scipy.special import expit

import jaxite


def lognormal(X: np.ndarray, arm: Any) -> Any:
    return stats.lognorm(0.8, scale=np.exp(0.2 - 0.6 * few_modifiers(X, arm)))


def cui_1(X: np.ndarray, arm: Any) -> Any:
    low, root = X[:, 0] < 0.5, np.sqrt(X[:, 1])
    mean = -1.85 - 0.8 * low + 0.7 * root + 0.2 * X[:, 2] + (0.7 - 0.4 * low - 0.4 * root) * arm
    return stats.lognorm(1, scale=np.exp(mean))


def cui_2(X: np.ndarray, arm: Any) -> Any:
    return stats.weibull_min(0.5, scale=np.exp(-2 * (X[:, 0] + (X[:, 1] - 0.5) * arm)))


def cui_3(X: np.ndarray, arm: Any) -> Any:
    return stats.poisson(X[:, 1] ** 2 + X[:, 2] + 6 + 2 * (np.sqrt(X[:, 0]) - 0.3) * arm)


def uniform_until(end: float) -> Any:
    return lambda X, _: stats.uniform(0, np.full(len(X), end))


def additive(X: np.ndarray, arm: Any) -> np.ndarray:
    return 2 + 3 * expit(X[:, 2]) + arm * 1.5 * (np.tanh(X[:, 0]) - np.tanh(X[:, 1]) / 2)


class WithBaseline(Counts):
    """The first covariate is seen only as its exponential, as a count before treatment is."""

    def __call__(self, seed: int) -> Drawn:
        drawn = super().__call__(seed)
        return drawn._replace(table=drawn.table.assign(x1=np.exp(drawn.table.x1)))


CUI = dict(size=2000, width=15, uniform=True)
DESIGNS = {
    "Times, Weibull": Times(weibull(few_modifiers)),
    "Times, Weibull, n = 400": Times(weibull(few_modifiers), size=400),
    "Times, Weibull, confounded": Times(weibull(few_modifiers), confounding=0.7),
    "Times, lognormal": Times(lognormal),
    "Times, after Cui's first": Times(cui_1, 1.5, uniform_until(3), **CUI),
    "Times, after Cui's second": Times(cui_2, 2, uniform_until(3), **CUI),
    "Times, after Cui's third": Times(cui_3, 12, lambda X, _: stats.poisson(12 + X[:, 2]), **CUI),
    "Times, a tree": Times(weibull(tree)),
    "Counts, log-linear": Counts(log_rate(few_modifiers)),
    "Counts, log-linear, confounded": Counts(log_rate(few_modifiers), confounding=0.7),
    "Counts, four visits": Counts(log_rate(few_modifiers), size=400, visits=4),
    "Counts, skewed modifier": WithBaseline(log_rate(few_modifiers)),
    "Counts, additive": Counts(additive, frailty=0.1),
    "Counts, a tree": Counts(log_rate(tree)),
}


def forest(drawn: Drawn, new: Any) -> np.ndarray:
    rows, horizon = drawn.table, drawn.roles.get("horizon")
    if drawn.roles["propensity"]:
        rows = rows.assign(propensity=drawn.roles["propensity"])
    with tempfile.TemporaryDirectory() as folder:
        rows.to_csv(f"{folder}/rows.csv", index=False)
        new.to_csv(f"{folder}/new.csv", index=False)
        files = f"{folder}/rows.csv", f"{folder}/new.csv"
        return np.array(run_r("grf_events.R", *files, *[horizon] * bool(horizon)) or np.nan)


def run(name: str, replicates: int, peer: bool) -> list[Any]:
    warnings.simplefilter("ignore")
    results = []
    for seed in range(replicates):
        drawn, other = DESIGNS[name](seed), DESIGNS[name](10_000 + seed)
        new = other.table.query("visit == 1") if "visit" in other.table else other.table
        new, truth = new.filter(regex="^x"), np.diff(other.means)[:, 0]
        start = time.perf_counter()
        found = jaxite.ITE().fit(drawn.study()).predict_interval(new)
        middle = time.perf_counter()
        predictions = found.estimate, forest(drawn, new) if peer else np.nan
        errors = [np.sqrt(np.mean((each - truth) ** 2)) for each in predictions]
        covered = np.mean((found.low <= truth) & (truth <= found.high))
        results.append([*errors, covered, middle - start, time.perf_counter() - middle])
    ours, theirs, covered = np.mean(results, axis=0)[:3]
    return [ours, theirs, ours / theirs, f"{covered:.0%}", *np.median(results, axis=0)[3:]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=10)
    parser.add_argument("--only", default="", help="run the rows whose name holds this text")
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    names = [name for name in DESIGNS if options.only in name]
    print_header("Design", "jaxite", "grf", "Ratio", "Covered", "Seconds", "grf's seconds")
    job = partial(run, replicates=options.replicates, peer=not options.no_peer)
    with one_process_per_core() as pool:
        for name, row in zip(names, pool.map(job, names), strict=True):
            print_row(name, *row)


if __name__ == "__main__":
    main()
