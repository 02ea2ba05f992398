"""Prediction with co-data on three real studies, beside R's tools. It needs `JAXITE_DATA`.

    python benchmarks/omics.py FOLDER [--repeats 10] [--peers ecpc squeezy ...]

Every tool gets the same repeats of five stratified folds. The peers take hours, so their
predictions are kept in FOLDER, and only those that it lacks are run. A peer that is not installed
is left out, and a fold that one fails on gets the event rate.
"""

import argparse
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from common import print_header, print_row, real_data
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

import jaxite

PEERS = "ecpc", "squeezy", "gren", "fwelnet", "ipflasso", "glmnet-ridge", "glmnet-net"
OURS = {
    "jaxite": {},
    "jaxite, 25 features": dict(n_selected=25),
    "jaxite, no co-data": dict(groups=None, codata=None),
    "jaxite, `l1_ratio=0.5`": dict(l1_ratio=0.5),
}


class Data(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    codata: pd.DataFrame


class Run(NamedTuple):
    chances: np.ndarray
    """Repeats by samples."""
    seconds: float


def studies() -> Iterator[tuple[str, Data]]:
    benefit = real_data("colon_samples.csv").response == "TherBenefit"
    codata = real_data("colon_codata_five.csv").drop(columns="feature")
    yield "colon", Data(real_data("colon_X.csv.gz"), benefit.to_numpy(int), codata)
    X, codata = real_data("cervical.csv.gz"), real_data("cervical_codata.csv")[["conservation"]]
    yield "cervical", Data(X, (X.pop("class") == "CIN3").to_numpy(int), codata)
    X, codata = real_data("platelets.csv.gz"), real_data("platelets_codata.csv")
    codata = codata[["platelet_gene", "abundance_group"]]
    yield "platelets", Data(X, (X.pop("cancer") == "breast").to_numpy(int), codata)


def deal(y: np.ndarray, repeats: int) -> np.ndarray:
    folds = np.zeros((repeats, len(y)), int)
    for seed, own in enumerate(folds):
        splits = StratifiedKFold(5, shuffle=True, random_state=seed).split(y, y)
        for fold, (_, test) in enumerate(splits):
            own[test] = fold
    return folds


def run_jaxite(data: Data, folds: np.ndarray, **settings: Any) -> Run:
    X, codata = data.X.to_numpy(), data.codata
    given = dict(groups=codata.select_dtypes(exclude=float), codata=codata.select_dtypes(float))
    settings = {name: each for name, each in given.items() if each.size} | settings
    chances, seconds = np.zeros(folds.shape), []
    for own, chance in zip(folds, chances, strict=True):
        for test in (own == fold for fold in range(5)):
            start = time.perf_counter()
            model = jaxite.GroupAdaptiveClassifier(**settings).fit(X[~test], data.y[~test])
            chance[test] = model.predict_proba(X[test])[:, 1]
            seconds.append(time.perf_counter() - start)
    return Run(chances, float(np.median(seconds)))


def run_peers(data: Data, folds: np.ndarray, folder: Path, wanted: list[str]) -> dict[str, Run]:
    folder.mkdir(parents=True, exist_ok=True)
    tables = dict(X=data.X, y={"y": data.y}, codata=data.codata, folds=folds.T)
    for name, table in tables.items() if wanted else ():
        pd.DataFrame(table).to_csv(folder / f"{name}.csv", index=False)
    for peer in wanted:
        subprocess.run(["Rscript", Path(__file__).with_suffix(".R"), peer, folder, str(len(folds))])
    runs = {}
    for peer in (each for each in PEERS if (folder / f"{each}.txt").exists()):
        lines = np.genfromtxt(folder / f"{peer}.txt", ndmin=2)[: len(folds)]
        chances = np.nan_to_num(lines[:, :-1], nan=data.y.mean())
        names = ["squeezy-net", "squeezy-ridge"] if peer == "squeezy" else [peer]
        for name, own in zip(names, np.hsplit(chances, len(names)), strict=True):
            runs[name] = Run(own, float(np.median(lines[:, -1])))
    return runs


def scores(y: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """Return each repeat's AUC and Brier score."""
    return np.array([(roc_auc_score(y, own), np.mean((own - y) ** 2)) for own in chances])


def report(name: str, y: np.ndarray, runs: dict[str, Run]) -> None:
    """The standard error is of the difference from jaxite, over the repeats that both have."""
    print_header(name, "Repeats", "AUC", "Its SE", "Brier score", "Its SE", "Seconds", "Ratio")
    ours = runs["jaxite"]
    for tool, run in runs.items():
        own = scores(y, run.chances)
        gap = own - scores(y, ours.chances[: len(own)])
        stderr = gap.std(axis=0, ddof=len(own) > 1) / len(own) ** 0.5
        auc, brier = own.mean(axis=0)
        cells = f"{auc:.3f}", f"{stderr[0]:.3f}", f"{brier:.4f}", f"{stderr[1]:.4f}"
        print_row(tool, len(own), *cells, run.seconds, run.seconds / ours.seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--peers", nargs="*", default=PEERS, choices=PEERS)
    arguments = parser.parse_args()
    for name, data in studies():
        folds = deal(data.y, arguments.repeats)
        runs = {tool: run_jaxite(data, folds, **settings) for tool, settings in OURS.items()}
        runs |= run_peers(data, folds, arguments.folder / name, list(arguments.peers))
        report(name, data.y, runs)


if __name__ == "__main__":
    main()
