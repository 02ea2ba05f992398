"""The simulation study of Quan's talk."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jaxite.errors import InputError
from jaxite.inputs.arguments import check_between, check_choice, check_count
from jaxite.study.study import Study

COVARIATES = [f"x{number}" for number in range(1, 31)]
CONTINUOUS = [*range(5), *range(10, 20)]
VISITS = np.arange(1, 6)
# The intercept, the slope in time, and the first ten covariates' coefficients.
SMALL_MAIN_EFFECT = np.array([0.3, 0.1, 0.5, 0.4, 0.6, -0.3, -0.6, 0.3, 0.1, -0.2, -0.1, 0.2])
MAIN_EFFECTS = {"small": SMALL_MAIN_EFFECT, "big": 4 * SMALL_MAIN_EFFECT}
# The covariates that are squared and cubed. The talk's are binary, which leaves the effect linear.
POWERED = {"linear": None, "nonlinear": (7, 9), "nonlinear-continuous": (0, 1)}
# Subjects in each unit, and whether they are followed over visits.
DESIGNS = {"longitudinal": (1, True), "clustered": (5, False), "three-level": (3, True)}


@dataclass(frozen=True, eq=False)
class Simulation:
    """One simulated study, as `simulate` returns it.

    Attributes:
        subjects: A row for each subject: `id`, any `cluster`, `arm` (1 or -1), the true
            `propensity`, and `x1` to `x30`.
        outcomes: The outcomes, as subjects by visits.
        effects: The true effects, in the same shape.
        visits: The times, or None for the clustered design.

    Example:
        >>> import jaxite
        >>> jaxite.simulate(n=20).effects.shape
        (20, 5)
    """

    subjects: pd.DataFrame
    outcomes: np.ndarray
    effects: np.ndarray
    visits: np.ndarray | None

    @cached_property
    def table(self) -> pd.DataFrame:
        """The long table, which adds `time`, the outcome `y` and the true `effect`."""
        repeated = self.subjects.index.repeat(self.effects.shape[1])
        rows = self.subjects.loc[repeated].reset_index(drop=True)
        time = {} if self.visits is None else {"time": np.tile(self.visits, len(self.subjects))}
        return rows.assign(**time, y=self.outcomes.ravel(), effect=self.effects.ravel())

    def study(self, **changes: Any) -> Study:
        """Return the table with its roles, ready to fit.

        Args:
            **changes: Any arguments of `Study`, in place of the simulation's own.

        Returns:
            A `Study` in which higher is better. Its propensity is estimated in scenario 3, and is
            otherwise 0.5.

        Example:
            >>> import jaxite
            >>> jaxite.simulate().study(covariates=["x1", "x2"]).terms
            ['intercept', 'time', 'x1', 'x2']
        """
        roles: dict[str, Any] = dict(
            outcome="y",
            treatment="arm",
            covariates=COVARIATES,
            subject="id",
            time=None if self.visits is None else "time",
            cluster="cluster" if "cluster" in self.subjects else None,
            propensity=0.5 if (self.subjects.propensity == 0.5).all() else None,
            higher_is_better=True,
        )
        return Study(self.table, **roles | changes)


def _covariates(random: np.random.Generator, n: int, correlation: float) -> np.ndarray:
    X = 1.0 * (random.random((n, len(COVARIATES))) < 0.5)
    normal = random.normal(size=(len(CONTINUOUS), n))
    innovation_sd = np.sqrt(1 - correlation**2)
    for place in range(1, len(normal)):
        normal[place] = correlation * normal[place - 1] + innovation_sd * normal[place]
    X[:, CONTINUOUS] = normal.T
    return X


def simulate(
    scenario: int = 1,
    n: int = 100,
    *,
    main_effect: str = "big",
    correlation: float = 0.0,
    design: str = "longitudinal",
    effect: str = "linear",
    nonlinear_main_effect: bool | None = None,
    seed: int = 0,
) -> Simulation:
    """Draw a study from Quan's talk, with its true effects.

    The effect is `2 + 2 time + 8 (x1 - x2 + x8 - x10)`. Every level of the design adds noise of
    variance one.

    Args:
        scenario: 1 is a randomised trial. 2 makes the main effect non-linear. In 3, the
            propensity is `2 / (2 + exp(x1 + x6 + x7))`.
        n: The number of units, each with its own arm and covariates: subjects or clusters.
        main_effect: `"small"` or `"big"`.
        correlation: Between neighbouring continuous covariates. The talk uses 0 and 0.6.
        design: `"longitudinal"`, five visits; `"clustered"`, five subjects in each cluster and no
            time; or `"three-level"`, three subjects in each cluster with five visits each.
        effect: `"nonlinear"` adds the talk's `2 x8² - 4 x10³`, which is still linear as those are
            binary. `"nonlinear-continuous"` adds `2 x1² - 4 x2³`.
        nonlinear_main_effect: By default, only in scenario 2.
        seed: Decides every random draw.

    Returns:
        A `Simulation`, with the data and the true effects.

    Example:
        >>> import jaxite
        >>> jaxite.simulate(n=20).table.shape
        (100, 36)

    References:
        Quan (2023), *Novel Statistical Methods on Identifying Subgroups and Predicting
        Individualized Treatment Effects with Clustered/Longitudinal Data* (talk).
    """
    check_count("scenario", scenario, 1, 3)
    check_count("n", n, 1, 10_000_000)
    check_count("seed", seed, 0, 2**63 - 1)
    check_between("correlation", correlation, -1, 1)
    check_choice("main_effect", main_effect, tuple(MAIN_EFFECTS))
    check_choice("design", design, tuple(DESIGNS))
    check_choice("effect", effect, tuple(POWERED))
    if scenario == 2 and nonlinear_main_effect is False:
        raise InputError("Scenario 2 has a non-linear main effect. Without it, that is scenario 1.")

    random = np.random.default_rng(seed)
    members, followed = DESIGNS[design]
    intercept, trend, *coef = MAIN_EFFECTS[main_effect]
    X = _covariates(random, n, correlation)
    main = X[:, :10] @ coef
    if nonlinear_main_effect or scenario == 2:
        main = X[:, :10] ** 2 @ coef + np.cos(X[:, :10] * coef).sum(axis=1)
    gain = 2 + 8 * (X[:, 0] - X[:, 1] + X[:, 7] - X[:, 9])
    if places := POWERED[effect]:
        gain += 2 * X[:, places[0]] ** 2 - 4 * X[:, places[1]] ** 3
    propensity = 2 / (2 + np.exp(X[:, 0] + X[:, 5] + X[:, 6])) if scenario == 3 else np.full(n, 0.5)
    arm = np.where(random.random(n) < propensity, 1, -1)

    unit, times = np.repeat(np.arange(n), members), VISITS if followed else np.zeros(1)
    effects = gain[unit, None] + 2 * times
    level = intercept + main + random.normal(size=n)
    outcomes = level[unit, None] + trend * times + arm[unit, None] * effects / 2
    outcomes += random.normal(size=effects.shape)
    if design == "three-level":
        outcomes += random.normal(size=(len(unit), 1))
    roles = {"id": np.arange(len(unit))} | ({"cluster": unit} if members > 1 else {})
    roles |= {"arm": arm[unit], "propensity": propensity[unit]}
    subjects = pd.concat([pd.DataFrame(roles), pd.DataFrame(X[unit], columns=COVARIATES)], axis=1)
    return Simulation(subjects, outcomes, effects, VISITS.copy() if followed else None)
