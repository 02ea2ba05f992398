"""EconML and R's grf on the talk's main scenarios, beside the default on the same data.

    python benchmarks/talk_peers.py [--replicates 8]

Both peers take a row for each visit, with time as one more covariate and subjects as groups.
"""

import argparse
import warnings
from typing import Any

import numpy as np
import pandas as pd
from common import print_header, print_row
from econml.dml import SparseLinearDML
from econml.dr import SparseLinearDRLearner
from effect_peers import grf
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LassoCV
from talk import SETTINGS, training_study

import jaxite

COLUMNS = ["time", *(f"x{number}" for number in range(1, 31))]
MAIN = ["1, big, 0", "2, big, 0", "3, linear, big, 0", "3, non-linear, big, 0"]


def econml(model: Any, table: pd.DataFrame, new: pd.DataFrame) -> np.ndarray:
    model.fit(table.y, 1 * (table.arm > 0), X=table[COLUMNS], groups=table.id, inference=None)
    return model.effect(new)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=8)
    seeds = range(parser.parse_args().replicates)
    warnings.simplefilter("ignore")
    learners = [
        SparseLinearDML(
            model_y=LassoCV(),
            model_t=DummyClassifier(),
            discrete_treatment=True,
            cv=5,
            random_state=0,
        ),
        SparseLinearDRLearner(
            model_regression=LassoCV(), model_propensity=DummyClassifier(), cv=5, random_state=0
        ),
    ]
    print_header("APE", "Default", "EconML, sparse DML", "EconML, sparse DR", "grf")
    for name in MAIN:
        test = jaxite.simulate(n=1000, seed=10**9, **SETTINGS[name])
        new, tables = (
            test.table[COLUMNS],
            [jaxite.simulate(seed=seed, **SETTINGS[name]).table for seed in seeds],
        )
        predictions = [
            [jaxite.ITE().fit(training_study(SETTINGS[name], seed)).predict(new) for seed in seeds],
            *([econml(model, table, new) for table in tables] for model in learners),
            [grf(table.assign(propensity=0.5), new)[0] for table in tables],
        ]
        errors = (
            [jaxite.ape(each.reshape(-1, 5), test.effects) for each in runs] for runs in predictions
        )
        print_row(name, *(f"{np.mean(runs):.2f}" for runs in errors))


if __name__ == "__main__":
    main()
