"""Several arms, binary outcomes, dropout, and each design on its real study."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

import jaxite
from jaxite import ITE, Study
from jaxite.core import Covariance
from tests.support import (
    assert_nearly_as_precise_as_the_oracle,
    long_trial,
    oracle_stderr,
    study_of,
    three_arm_study,
    three_arm_trial,
)

TABLE = three_arm_trial()


def test_three_arms_are_recovered_whichever_is_control():
    fit = ITE().fit(three_arm_study())
    assert_allclose(
        fit.coef_.loc[["intercept", "x", "z"], ["low", "high"]],
        [[0, 1], [2, 0], [0, -2]],
        atol=0.35,
    )
    assert ((fit.coef_ == 0).all(axis=1) == (fit.coef_ == 0).any(axis=1)).all()
    other = ITE().fit(three_arm_study(control="high"))
    assert_allclose(other.coef_["low"], fit.coef_["low"] - fit.coef_["high"], atol=1e-4)
    assert_array_equal(other.recommend(TABLE), fit.recommend(TABLE))
    truth = np.array(["placebo", "low", "high"])[
        np.argmax([0 * TABLE.x, 2 * TABLE.x, 1 - 2 * TABLE.z], axis=0)
    ]
    assert np.mean(fit.recommend(TABLE) == truth) > 0.9
    assert "'high', 'low' minus 'placebo'" in str(fit.summary())


@pytest.mark.slow
def test_three_arms_are_recovered_over_many_trials():
    truth = {"low": {"intercept": 0, "x": 2, "z": 0}, "high": {"intercept": 1, "x": 0, "z": -2}}
    tables = [three_arm_trial(seed) for seed in range(50)]
    coefs = [ITE().fit(three_arm_study(table)).coef_ for table in tables]
    for arm, terms in truth.items():
        assert_nearly_as_precise_as_the_oracle(
            [
                ((coef[arm] - pd.Series(terms)) / oracle_stderr(table, arm))[list(terms)]
                for coef, table in zip(coefs, tables, strict=True)
            ]
        )


@pytest.mark.slow
def test_an_unpenalised_contrast_is_the_two_arm_answer():
    ite = ITE(covariance=Covariance(subject=0.4), penalty=0, main_effect="linear")
    every = ite.fit(three_arm_study()).coef_
    assert_allclose(
        every["low"], ite.fit(study_of(TABLE, treated="low", control="placebo")).coef_, atol=1e-6
    )


def test_the_logistic_loss_predicts_risk_differences():
    random = np.random.default_rng(0)
    x, arm = random.normal(size=250), np.arange(250) % 2
    table = pd.DataFrame(
        {"x": x, "arm": arm, "y": 1 * (random.random(250) < expit(x + arm * (1 - x)))}
    )
    study = Study(table, "y", "arm", ["x"], propensity=0.5)
    fit = ITE(loss="logistic", penalty=0, main_effect="linear").fit(study)
    control, treated = (
        LogisticRegression(C=np.inf, tol=1e-10, solver="newton-cholesky").fit(part[["x"]], part.y)
        for _, part in table.groupby("arm")
    )
    risks = [model.predict_proba(table[["x"]])[:, 1] for model in (treated, control)]
    assert_allclose(fit.predict(table), risks[0] - risks[1], atol=1e-6)
    assert_allclose(fit.coef_["x"], (treated.coef_ - control.coef_)[0, 0], atol=1e-6)


def dropout_study(leaves):
    """The effect is 1 throughout, and the covariate matters more as time goes on."""
    random, n = np.random.default_rng(0), 8000
    table = pd.DataFrame({"arm": np.arange(n) % 2, "x": random.normal(size=n)})
    y = np.outer(table.x, [0.5, 2]) + (table.arm + random.normal(size=n)).to_numpy()[:, None]
    y += random.normal(size=(n, 2)) / 3
    y[random.random(n) < expit((2 * table.arm - 1) * leaves(table.x, y[:, 0]) - 0.7), 1] = np.nan
    return Study(
        long_trial(n, table, y, [1, 2]),
        "y",
        "arm",
        ["x"],
        subject="id",
        time="visit",
        propensity=0.5,
    )


@pytest.mark.slow
def test_dropout_by_arm_and_covariate_does_not_bias_the_default():
    fit = ITE().fit(dropout_study(lambda x, _: x))
    assert_allclose(fit.predict(pd.DataFrame({"x": 0.0, "visit": [1, 2]})), 1, atol=0.08)


@pytest.mark.slow
def test_weights_undo_dropout_that_follows_the_outcome():
    study, last = (
        dropout_study(lambda _, first: 0.7 * first),
        pd.DataFrame({"x": [0.0], "visit": 2}),
    )
    assert (
        abs(ITE(covariance="independence", dropout="ignore").fit(study).predict(last)[0] - 1) > 0.3
    )
    assert abs(ITE(covariance="independence").fit(study).predict(last)[0] - 1) < 0.1
    assert abs(ITE(dropout="weight").fit(study).predict(last)[0] - 1) < 0.1


def washb(read):
    homes = read("washb_enrol.csv")[["dataid", "momage", "momheight"]]
    table = read("washb_anthro.csv").query("dataid != 3407").merge(homes, on="dataid")
    roles = dict(treated="Nutrition", control="Control", subject=["dataid", "childid"], time="svy")
    return table, "laz", "tr", ["momage", "momheight"], roles | dict(cluster="clusterid")


REAL = {
    "actg175": lambda read: (
        read("actg175.csv"), {20: "cd420", 96: "cd496"}, "arms",
        ["age", "karnof", "cd40", "zprior"], dict(control=0),
    ),
    "respiratory": lambda read: (
        read("respiratory.csv"), "outcome", "treat", ["age", "sex", "baseline"],
        dict(treated="A", subject=["center", "id"], time="visit"),
    ),
    "washb": washb,
    "ratpup": lambda read: (
        read("ratpup.csv"), "weight", "Treatment", ["sex"],
        dict(control="Control", cluster="Litter"),
    ),
    "btheb": lambda read: (
        read("btheb.csv"), {month: f"bdi.{month}m" for month in (2, 3, 5, 8)}, "treatment",
        ["bdi.pre", "drug", "length"], dict(treated="BtheB"),
    ),
    "sites": lambda read: (
        read("opt.csv"), {3: "V3.PD.avg", 5: "V5.PD.avg"}, "Group", ["BL.PD.avg", "Age"],
        dict(treated="T", cluster="Clinic"),
    ),
}  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("name", REAL)
def test_every_tool_works_on_each_real_design(real_data, name):
    *columns, roles = REAL[name](real_data)
    study = Study(*columns, **roles, propensity="randomized", higher_is_better=True)
    ite = ITE(covariance="unstructured" if name == "btheb" else "auto").fit(study)
    ate = jaxite.ATE(outcome_model=LinearRegression()).fit(study)
    assert np.all(abs(ite.mean_effect_ - ate.estimate_) < 1.5 * ate.stderr_)
    checked, resampled = jaxite.validate(ite, study, 6), jaxite.bootstrap(ite, study, 6)
    assert np.isfinite([*checked.evf, checked.heterogeneity_p_value]).all()
    assert checked.table["subjects"].sum(axis=None) == len(study.subjects)
    assert resampled.coef.shape == (6, ite.coef_.size)
    assert resampled.coef.iloc[:, 0].std() > 0


@pytest.mark.slow
def test_one_huge_cluster_costs_memory_in_proportion_to_its_rows():
    random, litter = (
        np.random.default_rng(0),
        np.append(np.zeros(5000, int), 1 + np.arange(6000) // 2),
    )
    table = pd.DataFrame({"litter": litter, "arm": litter % 2, "x": random.normal(size=11_000)})
    table["y"] = table.arm * table.x + random.normal(size=11_000)
    study = Study(table, "y", "arm", ["x"], cluster="litter", propensity=0.5)
    assert ITE().fit(study).coef_["x"] == pytest.approx(1, abs=0.1)
    jaxite.intervals(ITE(), study)
    tracemalloc.start()
    found = jaxite.intervals(ITE(), study).coef
    peak, _ = tracemalloc.get_traced_memory()[1], tracemalloc.stop()
    assert found.low["x"] < 1 < found.high["x"]
    assert peak > 8 * 11_000  # Arrays are seen.
    assert peak < 8 * 3000 * 5000 / 3  # A third of one table of clusters by the largest.
