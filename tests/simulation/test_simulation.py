"""The scenarios are those of the talk, and the scores their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import spearmanr

import jaxite

BIG = [1.2, 0.4, 2, 1.6, 2.4, -1.2, -2.4, 1.2, 0.4, -0.8, -0.4, 0.8]


def test_regression_recovers_scenario_three():
    simulation = jaxite.simulate(3, 20_000, correlation=0.6)
    table, names = simulation.table, [f"x{i}" for i in range(1, 11)]
    terms = np.column_stack([np.ones(len(table)), table[["time", *names]]])
    X = np.hstack([terms, terms * table[["arm"]].to_numpy() / 2])
    coef = np.linalg.lstsq(X, table.y)[0]
    assert_allclose(coef, [*BIG, 2, 2, 8, -8, 0, 0, 0, 0, 0, 8, 0, -8], atol=0.15)
    assert_allclose(
        np.cov((table.y - X @ coef).to_numpy().reshape(-1, 5).T), 1 + np.eye(5), atol=0.06
    )
    assert_allclose(table[["x4", "x5", "x11"]].corr().iloc[0], [1, 0.6, 0.36], atol=0.02)
    assert abs(np.mean(((table.arm > 0) - table.propensity) * table.x1)) < 0.01
    assert simulation.study().arrays().propensity is None


@pytest.mark.parametrize(
    ("design", "subjects", "rows"), [("clustered", 150, 150), ("three-level", 90, 450)]
)
def test_designs(design, subjects, rows):
    study = jaxite.simulate(2, 30, design=design, effect="nonlinear").study()
    assert (len(study.units), len(study.subjects), len(study.arrays().outcome)) == (
        30,
        subjects,
        rows,
    )


def test_scores():
    first, second = np.random.default_rng(0).integers(-3, 4, (2, 50, 2))
    assert jaxite.scc(first, second) == pytest.approx(
        spearmanr(first.sum(axis=1), second.sum(axis=1))[0]
    )
    assert jaxite.scc(np.ones(50), second[:, 0]) == 0
    with pytest.raises(jaxite.InputError, match="shapes are"):
        jaxite.ape(first, second[:, 0])
