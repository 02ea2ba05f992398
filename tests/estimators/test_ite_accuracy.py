"""Individual effects against nlme, dense algebra, known truths and a real trial."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import jaxite
from jaxite.core import Covariance
from tests.support import dense_covariance, long_trial, small_trial, study_of

NLME = json.loads((Path(__file__).parents[1] / "reference" / "nlme.json").read_text())
VISITS = np.arange(1, 6)
# The intercept, time, then ten covariates, as in Quan's simulations.
MAIN = np.array([1.2, 0.4, 2, 1.6, 2.4, -1.2, -2.4, 1.2, 0.4, -0.8, -0.4, 0.8])
EFFECT = np.array([2, 2, 8, -8, 0, 0, 0, 0, 0, 8, 0, -8.0])
COVARIATES = [f"x{number}" for number in range(1, 11)]


def real_study(name, real_data):
    """Return a study, its covariance's name, and nlme's estimate of that covariance."""
    reference = NLME[name]
    if name.startswith("btheb"):
        outcome = {month: f"bdi.{month}m" for month in (2, 3, 5, 8)}
        roles = dict(treated="BtheB", subject="subject", propensity=0.5)
        study = jaxite.Study(real_data("btheb.csv"), outcome, "treatment", ["bdi.pre"], **roles)
        if name.endswith("ar1"):
            return study, Covariance(timescale=-1 / np.log(reference["correlation"]))
        return study, Covariance(subject=reference["correlation"])
    if name.startswith("ratpup"):
        roles = dict(treated="High", control="Control", cluster="Litter", propensity=0.5)
        study = jaxite.Study(real_data("ratpup.csv"), "weight", "Treatment", ["sex"], **roles)
        return study, Covariance(cluster=reference["correlation"])
    table = real_data("washb_anthro.csv").query("dataid != 3407")
    roles = dict(treated="Nutrition", control="Control", cluster="clusterid", propensity=0.5)
    # Equal weights, as nlme has, although the arms were allocated two to one.
    with pytest.warns(jaxite.DataWarning, match="does not match"):
        study = jaxite.Study(
            table, "laz", "tr", ["sex"], subject=["dataid", "childid"], time="svy", **roles
        )
    return study, Covariance(reference["cluster"], reference["subject"])


@pytest.mark.parametrize("name", NLME)
def test_no_penalty_matches_nlme(name, real_data):
    study, covariance = real_study(name, real_data)
    fit = jaxite.ITE(covariance=covariance, penalty=0, main_effect="linear").fit(study)
    assert_allclose(fit.coef_, NLME[name]["effect"], rtol=0, atol=1e-6)


def test_two_step_is_two_weighted_gls_fits():
    table, covariance = small_trial().iloc[2:], Covariance(subject=0.4)
    table = table.assign(p=expit(0.2 * table.z))
    fit = jaxite.ITE("two-step", covariance=covariance, penalty=0).fit(
        study_of(table, propensity="p")
    )

    X = np.column_stack(
        [table.visit**0, table.visit, table.x, table.z, table.site == "b", table.site == "c"]
    )
    half, ids = (table.arm == "drug").to_numpy() - 0.5, table.id.to_numpy()
    inverse = np.linalg.inv(dense_covariance(ids, ids, table.visit.to_numpy(), covariance))
    inverse /= np.where(half > 0, table.p, 1 - table.p)

    def gls(X, y):
        return np.linalg.solve(X.T @ inverse @ X, X.T @ inverse @ y)

    assert_allclose(fit.coef_, gls(half[:, None] * X, table.y - X @ gls(X, table.y)), atol=1e-7)


def confounded_trial(subjects, chance, extra_main=lambda X: 0, seed=0):
    random = np.random.default_rng(seed)
    X = np.column_stack([random.normal(size=(subjects, 5)), random.integers(2, size=(subjects, 5))])
    treated = random.random(subjects) < chance(X)

    def linear(coef):
        return coef[0] + coef[1] * VISITS + (X @ coef[2:])[:, None]

    outcome = linear(MAIN) + (treated - 0.5)[:, None] * linear(EFFECT)
    outcome += (extra_main(X) + random.normal(size=subjects))[:, None]
    outcome += random.normal(size=outcome.shape)
    table = pd.DataFrame(X, columns=COVARIATES).assign(arm=treated, chance=chance(X))
    return long_trial(subjects, table, outcome, VISITS)


def fit_default(table, propensity, **settings):
    study = study_of(table, treated=True, covariates=COVARIATES, propensity=propensity)
    return jaxite.ITE(**settings).fit(study).coef_.to_numpy()


def terms_of(table):
    return np.column_stack([np.ones(len(table)), table.visit, table[COVARIATES]])


def average_prediction_error(coef, table):
    return np.linalg.norm((terms_of(table) @ (coef - EFFECT)).reshape(-1, 5), axis=1).mean()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::jaxite.errors.DataWarning")
def test_a_right_main_effect_rescues_a_wrong_propensity():
    table = confounded_trial(20_000, lambda X: 2 / (2 + np.exp(X[:, 0] + X[:, 5] + X[:, 6])))
    assert average_prediction_error(fit_default(table, 0.5), table) < 0.3
    assert average_prediction_error(fit_default(table, 0.5, method="two-step"), table) > 3


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::jaxite.errors.DataWarning")
def test_a_right_propensity_rescues_a_wrong_main_effect():
    table = confounded_trial(20_000, lambda X: expit(X[:, 0]), lambda X: 3 * X[:, 0] * X[:, 1])
    terms, half = terms_of(table), table.arm.to_numpy() - 0.5
    X = np.column_stack([half[:, None] * terms, terms])
    weighted = X / np.where(table.arm, table.chance, 1 - table.chance)[:, None]
    bread = np.linalg.inv(weighted.T @ X)
    residuals = table.y.to_numpy() - X @ bread @ (weighted.T @ table.y)
    scores = (weighted * residuals[:, None]).reshape(20_000, 5, -1).sum(axis=1)
    stderr = np.linalg.norm(scores @ bread, axis=0)[: len(EFFECT)]

    def worst_z(propensity):
        return np.max(
            np.abs(fit_default(table, propensity, main_effect="linear") - EFFECT) / stderr
        )

    assert worst_z("chance") < 4
    assert worst_z(None) < 4
    assert worst_z(0.5) > 4


@pytest.mark.slow
def test_allocation_that_differs_by_stratum():
    def chance(X):
        return np.where(X[:, 5] == 1, 0.8, 0.2)

    table = confounded_trial(20_000, chance, lambda X: 4 * X[:, 5] * X[:, 0])
    roles = dict(treated=True, covariates=COVARIATES, propensity="randomized")
    with pytest.warns(jaxite.DataWarning, match="'x6' clearly predict the arm"):
        ignored = study_of(table, **roles)
    wrong_main_effect = jaxite.ITE(main_effect="linear")
    assert average_prediction_error(wrong_main_effect.fit(ignored).coef_, table) > 2
    for propensity in "randomized", None:
        study = study_of(table, strata="x6", **roles | dict(propensity=propensity))
        assert average_prediction_error(wrong_main_effect.fit(study).coef_, table) < 0.5


@pytest.mark.slow
@pytest.mark.parametrize("covariates", [["x", "site"], ["x"]])
def test_sites_that_allocate_differently_are_adjusted_for(covariates):
    random = np.random.default_rng(0)
    level = np.resize([-1, 1, 0], 900)
    table = pd.DataFrame({"site": np.resize(list("abc"), 900), "x": random.normal(size=900)})
    table["arm"], effect = random.random(900) < 0.5 + 0.3 * level, 1 + 2 * (level == 1)
    table["y"] = 3 * level + table.arm * effect + random.normal(size=900)
    fit = jaxite.ITE().fit(jaxite.Study(table, "y", "arm", covariates, cluster="site"))
    expected = effect if "site" in covariates else effect.mean()
    assert np.abs(fit.predict(table) - expected).mean() < 0.25


@pytest.mark.filterwarnings("ignore::jaxite.errors.DataWarning")
def test_a_skewed_confounder_and_one_that_another_term_dwarfs():
    random = np.random.default_rng(0)
    hidden, large = random.normal(size=(2, 900))
    table = pd.DataFrame({"x": np.exp(1.5 * hidden), "large": large})
    table["arm"] = random.random(900) < expit(hidden)
    table["y"] = 1000 * large + 3 * hidden + table.arm + random.normal(size=900)
    fit = jaxite.ITE().fit(jaxite.Study(table, "y", "arm", ["x", "large"], propensity=0.5))
    assert fit.mean_effect_ == pytest.approx(1, abs=0.22)  # Three standard errors.


@pytest.mark.slow
def test_more_covariates_than_subjects():
    table = small_trial(subjects=60)
    noise = np.random.default_rng(1).normal(size=(60, 150))[table.id]
    table = pd.concat([table, pd.DataFrame(noise).add_prefix("gene")], axis=1)
    study = study_of(table, covariates=["x", "z", *table.filter(like="gene")])
    coef = jaxite.ITE().fit(study).coef_
    assert coef["x"] == pytest.approx(2, abs=0.5)
    assert coef.filter(like="gene").abs().max() < 0.5
    with pytest.raises(jaxite.InputError, match="more subjects than terms"):
        jaxite.ITE("two-step").fit(study)


def test_opt_trial_shows_the_depth_and_clinic_effects(real_data):
    study = jaxite.Study(
        real_data("opt.csv"),
        outcome={0: "BL.PD.avg", 3: "V3.PD.avg", 5: "V5.PD.avg"},
        treatment="Group",
        treated="T",
        covariates=["Clinic", "Age", "BMI", "Education", "Use.Tob", "Hisp", "Diabetes"],
        baseline=0,
        propensity=0.5,
    )
    coef = jaxite.ITE().fit(study).coef_
    # An unpenalised GEE's estimates, to within its standard errors.
    assert coef["BL.PD.avg"] == pytest.approx(-0.21, abs=0.06)
    assert coef["Clinic[MN]"] == pytest.approx(-0.27, abs=0.05)


@pytest.mark.slow
def test_multi_site_trial_with_a_binary_outcome(real_data):
    table = real_data("respiratory.csv")
    roles = dict(treated="A", time="visit", propensity="randomized")
    with pytest.raises(jaxite.InputError, match="compound id"):
        jaxite.Study(table, "outcome", "treat", ["age"], subject="id", **roles)
    roles |= dict(subject=["center", "id"], cluster="center")
    fit = jaxite.ITE().fit(jaxite.Study(table, "outcome", "treat", ["age", "baseline"], **roles))
    difference = table.groupby("treat").outcome.mean()
    assert fit.predict(table).mean() == pytest.approx(difference["A"] - difference["P"], abs=0.05)
    assert (fit.n_folds_, fit.covariance_.cluster) == (2, 0)
