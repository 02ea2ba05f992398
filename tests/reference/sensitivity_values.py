"""Writes sensitivity.json. With JAXITE_DATA set: python -m tests.reference.sensitivity_values"""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression, LogisticRegression

COVARIATES = ["sex", "race", "age", "smokeintensity", "smokeyrs", "wt71"]
LEARNERS = LinearRegression(), LogisticRegression(solver="newton-cholesky", tol=1e-12)
SHARES = 0.04, 0.03


def with_folds(nhefs):
    table = nhefs.dropna(subset="wt82_71").reset_index(drop=True)
    return table.assign(fold=table.index % 4)


if __name__ == "__main__":
    import doubleml

    table = with_folds(pd.read_csv(Path(os.environ["JAXITE_DATA"]) / "nhefs.csv"))
    data = doubleml.DoubleMLData(table, "wt82_71", "qsmk", COVARIATES)
    folds = [(np.flatnonzero(table.fold != k), np.flatnonzero(table.fold == k)) for k in range(4)]
    values = {"version": doubleml.__version__}
    for population, score in ("all", "ATE"), ("treated", "ATTE"):
        model = doubleml.DoubleMLIRM(data, *LEARNERS, score=score, draw_sample_splitting=False)
        model.set_sample_splitting(folds).fit().sensitivity_analysis(*SHARES, level=0.975)
        found = model.sensitivity_params
        values[population] = {
            "estimate": model.coef[0],
            "least": found["theta"]["lower"][0],
            "most": found["theta"]["upper"][0],
            "low": found["ci"]["lower"][0],
            "high": found["ci"]["upper"][0],
            "to_zero": found["rv"][0],
            "to_interval": found["rva"][0],
        }
    Path(__file__).with_name("sensitivity.json").write_text(json.dumps(values) + "\n")
