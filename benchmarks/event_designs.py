"""Simulated counts and censored times, with each subject's true mean under both arms."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

import jaxite

type Model = Callable[[np.ndarray, Any], Any]
"""Of the covariates and the arm."""


class Drawn(NamedTuple):
    table: pd.DataFrame
    roles: dict[str, Any]
    means: np.ndarray
    """Subjects by arms."""
    propensity: np.ndarray

    def study(self, **roles: Any) -> jaxite.Study:
        names = [name for name in self.table if name.startswith("x")]
        return jaxite.Study(self.table, "y", "arm", names, **self.roles | roles)


def subjects(random: Any, size: int, width: int, confounding: float, uniform: bool = False) -> Any:
    X = random.random((size, width)) if uniform else random.normal(size=(size, width))
    propensity = expit(confounding * (X[:, 0] - X[:, 2] / 2))
    table = pd.DataFrame(X).rename(columns=lambda place: f"x{place + 1}")
    return X, table.assign(arm=1 * (random.random(size) < propensity)), propensity


class Counts(NamedTuple):
    """Negative binomial, over an exposure that follows the arm and a covariate."""

    rate: Model
    size: int = 1000
    width: int = 10
    visits: int = 1
    confounding: float = 0.0
    frailty: float = 0.5

    def __call__(self, seed: int) -> Drawn:
        random = np.random.default_rng(seed)
        X, table, propensity = subjects(random, self.size, self.width, self.confounding)
        means = np.column_stack([self.rate(X, arm) for arm in (0, 1)])
        own = self.rate(X, table.arm.to_numpy()) * random.gamma(
            1 / self.frailty, self.frailty, self.size
        )
        early = random.random((self.size, self.visits)) < expit(
            X[:, [1]] - table[["arm"]].values - 0.5
        )
        exposure = np.where(early, random.uniform(0.02, 1, early.shape), 1)
        y = random.poisson(own[:, None] * exposure)
        table = table.loc[table.index.repeat(self.visits)].rename_axis("id").reset_index()
        table = table.assign(y=y.ravel(), years=exposure.ravel())
        roles = dict(exposure="years", propensity=None if self.confounding else 0.5)
        if self.visits > 1:
            table["visit"] = 1 + table.index % self.visits
            roles |= dict(subject="id", time="visit")
        return Drawn(table, roles, means, propensity)


def usual_censoring(X: np.ndarray, arm: Any) -> Any:
    return stats.expon(scale=3 * np.exp(-0.6 * X[:, 0] + 0.4 * X[:, 2] - 0.4 * arm))


class Times(NamedTuple):
    """The event and the censoring each have a frozen distribution of SciPy's."""

    event: Model
    horizon: float = 1.5
    censoring: Model = usual_censoring
    size: int = 1000
    width: int = 10
    confounding: float = 0.0
    uniform: bool = False
    measure: str = "restricted-mean"

    def true_means(self, X: np.ndarray, arm: int) -> np.ndarray:
        if self.measure == "risk":
            return self.event(X, arm).cdf(self.horizon)
        times = (np.arange(240)[:, None] + 0.5) / 240 * self.horizon
        return self.horizon * self.event(X, arm).sf(times).mean(axis=0)

    def __call__(self, seed: int) -> Drawn:
        random = np.random.default_rng(seed)
        X, table, propensity = subjects(
            random, self.size, self.width, self.confounding, self.uniform
        )
        event, censoring = (
            model(X, table.arm.to_numpy()).rvs(self.size, random)
            for model in (self.event, self.censoring)
        )
        table = table.assign(y=np.minimum(event, censoring), died=1 * (event <= censoring))
        roles = dict(status="died", horizon=self.horizon, measure=self.measure)
        means = np.column_stack([self.true_means(X, arm) for arm in (0, 1)])
        return Drawn(
            table, roles | dict(propensity=None if self.confounding else 0.5), means, propensity
        )


def weibull(log_hazard: Model) -> Model:
    return lambda X, arm: stats.weibull_min(1.5, scale=1.5 * np.exp(-log_hazard(X, arm) / 1.5))


def few_modifiers(X: np.ndarray, arm: Any) -> np.ndarray:
    return (
        0.5 * X[:, 0] + 0.4 * X[:, 2] - 0.3 * X[:, 3] + arm * (-0.4 + 0.6 * X[:, 0] - 0.5 * X[:, 1])
    )


def tree(X: np.ndarray, arm: Any) -> np.ndarray:
    effect = np.where(X[:, 0] > 0, np.where(X[:, 1] > -0.5, -1.0, 0), 0.4)
    return 0.6 * (X[:, 2] > 0.3) - 0.5 * (X[:, 3] > 0) + arm * effect


def log_rate(predictor: Model) -> Model:
    return lambda X, arm: 2 * np.exp(0.7 * predictor(X, arm))
