"""Other people's designs, each a study with the true effect of every subject at every visit."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from common import real_data
from scipy.linalg import toeplitz
from scipy.special import expit

import jaxite

VISITS = np.arange(1.0, 6)
NEW_SUBJECTS = 1000


class Case(NamedTuple):
    """`rows` are to fit, and `new` are to score, with their true `effect`."""

    rows: pd.DataFrame
    new: pd.DataFrame
    covariates: list[str]

    @property
    def timed(self) -> bool:
        return "time" in self.rows

    def study(self) -> jaxite.Study:
        """The propensity is always left to be estimated."""
        followed = dict(subject="id", time="time") if self.timed else {}
        return jaxite.Study(self.rows, "y", "arm", self.covariates, **followed)

    def with_indicators(self) -> Case:
        """For tools that take only numbers."""
        rows, new = (pd.get_dummies(each, dtype=float) for each in (self.rows, self.new))
        return Case(rows, new, list(pd.get_dummies(self.rows[self.covariates])))

    def error(self, estimated: np.ndarray) -> float:
        """The APE over visits, or else the root mean square error."""
        true = self.new.effect.to_numpy()
        if self.timed:
            return jaxite.ape(estimated.reshape(-1, len(VISITS)), true.reshape(-1, len(VISITS)))
        return float(np.sqrt(np.mean((estimated - true) ** 2)))


def _paper_rows(random: np.random.Generator, scenario: int, n: int) -> pd.DataFrame:
    X = random.normal(size=(n, 20)) @ np.linalg.cholesky(toeplitz(0.5 ** np.arange(20))).T
    X[:, 10:] = X[:, 10:] > 0

    def contrast(values: np.ndarray, each: int) -> np.ndarray:
        """Of the first few continuous and the first few binary covariates, in alternate signs."""
        chosen = np.hstack([values[:, :each], values[:, 10 : 10 + each]])
        return (chosen[:, ::2] - chosen[:, 1::2]).sum(axis=1, keepdims=True)

    course, growth = 0.5 + 0.3 * VISITS, 1 + VISITS
    effect = course + (contrast(X + 5 * X**2, 2) if scenario == 5 else contrast(X, 2) * growth)
    main = (course + contrast(X, 5) * growth) ** (1 if scenario in (1, 3) else 2)
    arm = 1 * (random.random((n, 1)) < expit(contrast(X, 2) * (scenario in (3, 4))))
    y = main + (arm - 0.5) * effect + random.normal(size=(n, 1)) + random.normal(size=main.shape)
    subject = np.repeat(np.arange(n), len(VISITS))
    return (
        pd.DataFrame(X[subject])
        .add_prefix("x")
        .assign(
            id=subject,
            time=np.tile(VISITS, n),
            arm=arm[subject, 0],
            y=y.ravel(),
            effect=effect.ravel(),
        )
    )


def paper(scenario: int, seed: int, n: int = 200) -> Case:
    """A scenario of Quan, Iosif and Chen's draft paper, as their R package ALRD describes it."""
    random = np.random.default_rng([scenario, seed])
    rows, new = (_paper_rows(random, scenario, size) for size in (n, NEW_SUBJECTS))
    return Case(rows, new, list(rows.filter(regex="^x")))


def semi_synthetic(name: str, number: int) -> Case:
    """A set of `"ihdp"` or `"acic"`, counted from zero. It is scored on the fitted subjects."""
    X, outcomes = real_data(f"{name}_X.csv.gz"), real_data(f"{name}_y.csv.gz")
    own = outcomes[outcomes.set == outcomes.set.unique()[number]].reset_index(drop=True)
    rows = X.assign(arm=own.treated, y=own.y, effect=own.effect)
    return Case(rows, rows, list(X))
