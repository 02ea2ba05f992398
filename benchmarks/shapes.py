"""The default on other people's designs, beside BART, grf, EconML and boosted trees.

    python benchmarks/shapes.py [--replicates 100] [--peer-replicates 5]

The replicates are of the paper's scenarios. Every tool runs all sets of IHDP and ACIC.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from common import print_header, print_row
from designs import Case, paper, semi_synthetic
from doubleml import DoubleMLData, DoubleMLIRM
from effect_peers import bart, boosted_trees, econml_forest, grf
from lightgbm import LGBMClassifier, LGBMRegressor

import jaxite

SETS = {"ihdp": 10, "acic": 5}
PEERS = {"BART": bart, "grf": grf, "EconML": econml_forest, "Boosted trees": boosted_trees}


def default(case: Case) -> np.ndarray:
    return jaxite.ITE().fit(case.study()).predict_interval(case.new).to_numpy().T


def of_peer(peer: Callable[..., np.ndarray], case: Case) -> np.ndarray:
    case = case.with_indicators()
    return peer(case.rows, case.new[[*case.covariates, *["time"] * case.timed]])


def scores(tool: Callable[[Case], np.ndarray], cases: Iterator[Case]) -> dict[str, str]:
    rows = []
    for case in cases:
        start = time.perf_counter()
        estimate, *ends = tool(case)
        row = dict(error=case.error(estimate), seconds=time.perf_counter() - start)
        if ends:
            row.update(
                covers=case.new.effect.between(*ends).mean(), width=np.mean(ends[1] - ends[0])
            )
        rows.append(row)
    found = pd.DataFrame(rows)
    return {
        "Error (standard error)": f"{found.error.mean():.2f} ({found.error.sem():.2f})",
        "Coverage (width)": f"{found.covers.mean():.0%} ({found.width.mean():.2f})"
        if "width" in found
        else "",
        "Median seconds": f"{found.seconds.median():.2f}",
    }


def individual_effects(replicates: int, peer_replicates: int) -> None:
    designs = {f"Paper {n}": (partial(paper, n), replicates, peer_replicates) for n in range(1, 6)}
    designs |= {name.upper(): (partial(semi_synthetic, name), n, n) for name, n in SETS.items()}
    found = {
        name: [
            scores(default, map(draw, range(ours))),
            *(scores(partial(of_peer, peer), map(draw, range(theirs))) for peer in PEERS.values()),
        ]
        for name, (draw, ours, theirs) in designs.items()
    }
    for measure in found["IHDP"][0]:
        print_header(measure, "Default", *PEERS)
        for name, tools in found.items():
            print_row(name, *(each[measure] for each in tools))


def our_average(case: Case) -> tuple[float, float]:
    ate = jaxite.ATE().fit(case.study())
    return ate.estimate_, ate.stderr_


def doubleml_average(case: Case) -> tuple[float, float]:
    np.random.seed(0)  # noqa: NPY002  (DoubleML deals its folds from the global generator.)
    case = case.with_indicators()
    data = DoubleMLData(case.rows, "y", "arm", case.covariates)
    fit = DoubleMLIRM(data, LGBMRegressor(verbose=-1), LGBMClassifier(verbose=-1)).fit()
    return fit.coef[0], fit.se[0]


def average_effects() -> None:
    print_header("ACIC's ATE: error (standard error)", "ATE", "Seconds", "DoubleML", "Seconds")
    errors = []
    for number in range(SETS["acic"]):
        case, cells = semi_synthetic("acic", number), []
        for tool in our_average, doubleml_average:
            start = time.perf_counter()
            estimate, stderr = tool(case)
            errors.append(estimate - case.new.effect.mean())
            cells += [f"{errors[-1]:.3f} ({stderr:.3f})", time.perf_counter() - start]
        print_row(f"Set {number + 1}", *cells)
    ours, theirs = np.abs(errors).reshape(-1, 2).mean(axis=0)
    print_row("Mean absolute error", ours, "", theirs, "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=100)
    parser.add_argument("--peer-replicates", type=int, default=5)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    individual_effects(options.replicates, options.peer_replicates)
    average_effects()


if __name__ == "__main__":
    main()
