"""Other tools for individual effects. Each takes a row for each visit, with time as a covariate.

Each returns the effect for the new rows, and then the ends of its 95% intervals if it has any.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from econml.dml import CausalForestDML
from sklearn.ensemble import HistGradientBoostingRegressor
from stochtree import BARTModel

DRAWS = 200


def _under_each_arm(new: pd.DataFrame) -> np.ndarray:
    return np.vstack([new.assign(arm=arm).to_numpy(float) for arm in (1, 0)])


def bart(rows: pd.DataFrame, new: pd.DataFrame) -> np.ndarray:
    model, features = BARTModel(), rows[[*new, "arm"]].to_numpy(float)
    model.sample(features, rows.y.to_numpy(), num_mcmc=DRAWS, general_params={"random_seed": 0})
    draws = np.subtract(*np.split(model.predict(_under_each_arm(new), terms="y_hat"), 2))
    return np.vstack([draws.mean(axis=1), np.quantile(draws, [0.025, 0.975], axis=1)])


def boosted_trees(rows: pd.DataFrame, new: pd.DataFrame) -> np.ndarray:
    model = HistGradientBoostingRegressor(random_state=0)
    model.fit(rows[[*new, "arm"]].to_numpy(float), rows.y)
    return np.subtract(*np.split(model.predict(_under_each_arm(new)), 2))[None]


def econml_forest(rows: pd.DataFrame, new: pd.DataFrame) -> np.ndarray:
    model = CausalForestDML(discrete_treatment=True, random_state=0)
    model.fit(rows.y, rows.arm, X=rows[list(new)], groups=rows.get("id"))
    return np.vstack([model.effect(new), *model.effect_interval(new)])


def grf(rows: pd.DataFrame, new: pd.DataFrame) -> np.ndarray:
    """It estimates the propensity, unless the rows have such a column."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [f"{folder}/{name}.csv" for name in ("rows", "new")]
        for table, path in zip([rows, new], paths, strict=True):
            table.to_csv(path, index=False)
        printed = subprocess.check_output(["Rscript", Path(__file__).with_name("grf.R"), *paths])
    return np.array(printed.split(), float)[None]
