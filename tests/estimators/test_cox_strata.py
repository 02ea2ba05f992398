"""Cox's strata and Efron's ties, against R's survival package."""

import json
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxite
from jaxite import core
from jaxite.core.objectives.survival import TIES
from jaxite.estimators.nets.concordance import concordance

REFERENCE = json.loads((Path(__file__).parents[1] / "reference/cox.json").read_text())
X, Y, WEIGHTS = (np.array(REFERENCE[name], float) for name in ("X", "y", "weights"))


@pytest.mark.parametrize("ties", TIES)
def test_likelihood_slopes_and_hazard_are_survivals(ties):
    expected, family = REFERENCE[ties], TIES[ties]
    predictor = X @ expected["coef"]

    @jax.jit
    def parts(predictor):
        sets = family.prepare(jax.numpy.asarray(Y))
        total = jax.value_and_grad(lambda at: family.total(at, sets, jax.numpy.array(WEIGHTS))[0])
        return *total(predictor), family.slopes(predictor, sets, jax.numpy.array(WEIGHTS))

    with jax.enable_x64(True):
        value, gradient, slopes = map(np.asarray, parts(predictor[:, None]))
        hazard = np.exp(core.log_baseline_hazard(predictor, Y, WEIGHTS, ties))
    assert -value == pytest.approx(expected["log_likelihood"], abs=1e-8)
    assert_allclose(slopes, gradient, atol=1e-12)
    assert_allclose(X.T @ slopes, 0, atol=1e-7)
    assert_allclose(hazard, expected["hazard"], rtol=1e-8)


def test_an_unpenalised_path_is_coxph():
    path = jaxite.elastic_net_path(X, Y, "cox", penalties=[0], weights=WEIGHTS, ties="efron")
    assert_allclose(path.coef[0], REFERENCE["efron"]["coef"], atol=1e-7)


def test_concordance_compares_within_strata():
    time, event, stratum = Y.T
    outlived = (time[:, None] < time) | ((time[:, None] == time) & (event == 0))
    pairs = np.outer(WEIGHTS * event, WEIGHTS) * outlived * (stratum[:, None] == stratum)
    expected = np.sum(pairs * (1 + np.sign(X[:, :1] - X[:, 0])) / 2) / pairs.sum()
    assert concordance(Y, X[:, 0], WEIGHTS) == pytest.approx(expected)


@pytest.mark.slow
def test_each_stratum_has_its_own_curve_and_clock():
    y = pd.DataFrame(Y, columns=["time", "event", "stratum"]).astype({"stratum": int})
    folds = np.arange(60) % 5
    fit = jaxite.GroupAdaptiveCox(ties="efron", folds=folds).fit(X, y)
    slowed = y.assign(time=y.time * np.where(y.stratum == 2, 100, 1))
    other = jaxite.GroupAdaptiveCox(ties="efron", folds=folds).fit(X, slowed)
    assert_allclose(other.coef_, fit.coef_, atol=1e-8)
    for stratum, time in (1, 2), (2, 200):
        curve = other.predict_survival(X, [time], stratum)
        assert_allclose(curve, fit.predict_survival(X, [2], stratum), atol=1e-7)
    with pytest.raises(jaxite.InputError, match="no stratum 4"):
        fit.predict_survival(X, [2], 4)
