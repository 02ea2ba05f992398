"""Every tool answers one question: the effect at each scheduled visit, over all subjects."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import binom
from sklearn.linear_model import LinearRegression

import jaxite
from jaxite import ATE, ITE, DataWarning
from tests import designs
from tests.designs import study, trial, within_chance

MMRM = json.loads((Path(__file__).parents[1] / "reference/mmrm.json").read_text())
COVARIANCES = ["auto", "independence", "exchangeable", "ar1", "unstructured"]


def quick_ate(**settings):
    return ATE(outcome_model=LinearRegression(), repeats=1, **settings)


def by_earlier_visits(table):
    """The last visit's effect by maximum likelihood, with any covariance over the visits."""
    y, first = table.pivot(index="id", columns="visit", values="y"), table.groupby("id").first()
    X, y = np.column_stack([np.ones(len(y)), first[["arm", *designs.COVARIATES]]]), np.array(y)
    for visit in range(1, y.shape[1]):
        past, seen = np.hstack([X, y[:, :visit]]), ~np.isnan(y[:, visit])
        y[~seen, visit] = past[~seen] @ np.linalg.lstsq(past[seen], y[seen, visit])[0]
    return np.linalg.lstsq(X, y[:, -1])[0][1]


@pytest.mark.slow
def test_dropout_that_follows_the_outcome_costs_no_more_than_in_a_mixed_model():
    tables = [designs.worse_controls_leave(seed) for seed in range(200)]
    ours = pd.DataFrame([ATE(repeats=1).fit(study(each)).by_visit().loc[4] for each in tables])
    theirs = [by_earlier_visits(each) for each in tables]
    assert abs(np.mean(ours.estimate - theirs)) < 0.05
    assert np.std(ours.estimate - theirs) < 0.6 * np.std(theirs)
    assert np.sum((ours.low < -1) & (ours.high > -1)) >= binom.ppf(0.001, 200, 0.95)
    ignored = [ATE(repeats=1, dropout="ignore").fit(study(each)) for each in tables[:15]]
    assert np.mean([fit.by_visit().estimate[4] for fit in ignored]) > -0.8


def antidepressant(table):
    roles = dict(treated="DRUG", subject="PATIENT", time="week", propensity=0.5)
    table = table.assign(week=table.VISIT.map({4: 1, 5: 2, 6: 4, 7: 6}))
    return jaxite.Study(table, "CHANGE", "THERAPY", ["BASVAL", "GENDER"], **roles)


@pytest.mark.slow
def test_the_antidepressant_trial_agrees_with_nlme(real_data):
    table = real_data("antidepressant.csv")
    real, (expected, stderr) = antidepressant(table), np.array([MMRM["effect"], MMRM["stderr"]])
    found = ATE().fit(real).by_visit()
    assert (abs(found.estimate - expected) < stderr / 2).all()
    assert_allclose(found.stderr, stderr, rtol=0.1)
    for covariance in COVARIANCES:
        fit = ITE(covariance=covariance).fit(real)
        last = fit.predict(table.drop_duplicates("PATIENT").assign(week=6)).mean()
        assert last == pytest.approx(fit.by_visit_[6])
        assert last == pytest.approx(expected[-1], abs=stderr[-1] / 2)
    assert real.facts.missing_by_visit.loc["6"].to_dict() == {"PLACEBO": 23, "DRUG": 20}
    assert real.facts.counts.loc["outcomes missing"].sum() == 4 * 172 - len(table)


@pytest.mark.slow
def test_real_patients_who_leave_when_they_do_badly(real_data):
    """Completers are resampled and given an effect of -3. Controls who do badly then leave."""
    table = real_data("antidepressant.csv").groupby("PATIENT").filter(lambda rows: len(rows) == 4)
    errors = []
    for seed in range(40):
        random = np.random.default_rng(seed)
        rows = 4 * random.integers(len(table) // 4, size=172)[:, None] + np.arange(4)
        drawn = table.iloc[rows.ravel()].assign(id=np.arange(688) // 4)
        drug = drawn.id % 2
        change = drawn.CHANGE - 0.75 * drug * (drawn.VISIT - 3)
        drawn = drawn.assign(
            PATIENT=drawn.id, THERAPY=np.where(drug, "DRUG", "PLACEBO"), CHANGE=change
        )
        left = designs.with_dropout(drawn, np.where(drug, 0.05, expit(change / 4 - 1)), seed)
        errors.append(ATE(repeats=1).fit(antidepressant(left)).by_visit().estimate[6] + 3)
    assert within_chance(errors, 0)


@pytest.mark.parametrize(
    "covariance",
    ["auto", *(pytest.param(each, marks=pytest.mark.slow) for each in COVARIANCES[1:])],
)
@settings(max_examples=10)
@given(st.integers(0, 10**6))
def test_the_mean_effect_is_the_average_effect_whatever_the_design(covariance, seed):
    random = np.random.default_rng(seed)
    visits, share = np.cumsum(random.integers(1, 9, 4)), random.uniform(0.35, 0.65)
    table = trial(seed, 240, visits, random.normal(0, 2, 4), random.normal(), share)
    pull = table[["arm", "x1", "y"]] @ random.normal(0, 0.5, 3)
    pull += random.normal(0, 0.3) * table.arm * table.y
    design = study(
        designs.with_dropout(table, 0.4 * expit(pull - 1), seed),
        propensity="randomized",
        baseline="none",
    )
    ate, penalty = ATE(repeats=1).fit(design), random.choice([0.01, 1e6])
    for fit in ITE(covariance=covariance), ITE(covariance=covariance, penalty=penalty):
        assert fit.fit(design).mean_effect_ == pytest.approx(ate.estimate_, abs=ate.stderr_ / 2)
        assert fit.predict(design).mean() == pytest.approx(fit.mean_effect_)


@pytest.mark.parametrize(
    "covariance",
    [
        "auto",
        "nested",
        *(pytest.param(each, marks=pytest.mark.slow) for each in ("independence", "exchangeable")),
    ],
)
def test_subjects_count_equally_in_unequal_clusters(covariance):
    clustered = [study(designs.unequal_clusters(seed), cluster="cluster") for seed in range(20)]
    fits = [ITE(covariance=covariance).fit(each) for each in clustered]
    assert within_chance([fit.mean_effect_ for fit in fits], 0.7)
    assert np.mean([fit.recommend(each) for fit, each in zip(fits, clustered, strict=True)]) > 0.9


@pytest.mark.slow
def test_a_plateau_is_no_line_and_makes_no_modifier():
    studies = [study(designs.plateau(seed)) for seed in range(100)]
    fits = [ITE().fit(each) for each in studies]
    assert within_chance([fit.by_visit_ for fit in fits], [0, 3, 4, 4])
    assert within_chance([fit.mean_effect_ for fit in fits], 2.75)
    assert abs(np.mean([fit.coef_["x1"] for fit in fits])) < 0.03
    found = [jaxite.intervals(ITE(), each, repeats=1) for each in studies[:25]]
    assert sum(each.coef.p_value["x1"] < 0.05 for each in found) <= binom.ppf(0.999, 25, 0.05)
    new = pd.DataFrame({"x1": 0.0, "x2": 0.0, "x3": 0.0, "visit": [1, 2, 3, None]})
    assert within_chance([each.predict(new).estimate for each in found], [0, 3, 3.5, 2.75])
    # Without a time, the coefficients alone give the prediction.
    assert fits[0].predict(new)[3] == pytest.approx(fits[0].coef_[:2] @ [1, 4.75])


@pytest.mark.parametrize("jitter", [0, pytest.param(3, marks=pytest.mark.slow)])
def test_a_stray_time_is_left_out_and_counted(jitter):
    table = trial(0, visits=(20, 40, 80, 120), course=np.array([0.5, 1, 2, 3]))
    table["visit"] += np.random.default_rng(0).integers(-jitter, jitter + 1, 800)
    with pytest.warns(DataWarning, match="left out: 1.*999"):
        stray = study(pd.concat([table, table[1:2].assign(visit=999)]))
    assert stray.facts.counts.loc["outcomes left out"].sum() == 1
    assert_allclose(ITE().fit(stray).by_visit_, ITE().fit(study(table)).by_visit_)
    assert quick_ate().fit(stray).estimate_ == quick_ate().fit(study(table)).estimate_


def test_a_visit_coded_99_does_not_bend_the_others():
    table = trial(0, course=np.array([0, 1, 2, -1]), slope=1)
    coded = ITE().fit(study(table.replace({"visit": {4: 99}})))
    assert_allclose(coded.by_visit_, [0, 1, 2, -1], atol=0.6)
    assert_allclose(coded.by_visit_, quick_ate().fit(study(table)).by_visit().estimate, atol=0.06)


def test_only_visits_with_both_arms_count():
    table = trial(0, visits=(1, 2, 3, 4, 12, 24), slope=1)
    with pytest.warns(DataWarning, match="cannot be compared at the visits 12, 24"):
        early = study(table[(table.arm == 1) | (table.visit < 12)])
    fit, expected = ITE().fit(early), study(table[table.visit < 12])
    assert_allclose(fit.coef_, ITE().fit(expected).coef_)
    assert quick_ate().fit(early).estimate_ == quick_ate().fit(expected).estimate_
    assert "Visits, which count equally: visit 1, 2, 3, 4\n" in str(fit.summary())
    with pytest.warns(DataWarning, match="'visit' is 24 in row 5"):
        late = fit.predict(table[5:6])
    assert late == pytest.approx(fit.predict(table[5:6].assign(visit=4.25)))


@pytest.mark.slow
def test_an_arm_that_comes_late_gains_nothing_by_it():
    studies = [study(designs.late_arm(seed)) for seed in range(30)]
    fits = [quick_ate().fit(each) for each in studies]
    assert within_chance([fit.estimate_ for fit in fits], 1)
    assert within_chance([ITE().fit(each).mean_effect_ for each in studies], 1)
    assert_allclose(fits[0].visits_, [30, 58, 86, 114], atol=0.7)
    # With no spread inside an arm, the trend between visits is all there is to go by.
    table = trial(0, visits=(28, 56, 84, 112))
    day = table.visit + 4 * table.arm
    punctual = study(table.assign(visit=day, y=table.y + day / 10))
    expected = quick_ate().fit(study(table)).estimate_
    assert quick_ate().fit(punctual).estimate_ == pytest.approx(expected, abs=0.08)


@pytest.mark.slow
@pytest.mark.parametrize("wrong", ["outcome", "dropout"])
def test_one_right_model_of_dropout_is_enough(wrong):
    random, n = np.random.default_rng(0), 12_000
    table = trial(0, n, (1, 2))
    first, sign = np.repeat(table.y.to_numpy()[::2], 2), 2 * table.arm - 1
    if wrong == "outcome":
        table["y"] += (table.visit == 2) * (
            abs(first - 0.3 - table.arm) + random.normal(size=2 * n)
        )
    hazard = expit(0.6 * sign * first - 1) if wrong == "outcome" else 0.8 * (sign * first > 1)
    everyone = quick_ate().fit(study(table)).by_visit().estimate[2]
    left = study(designs.with_dropout(table, hazard, 0))
    ours, ignored = (
        quick_ate(dropout=how).fit(left).by_visit().loc[2] for how in ("auto", "ignore")
    )
    assert abs(ours.estimate - everyone) < 2.5 * ours.stderr < abs(ignored.estimate - everyone) / 2


@pytest.mark.slow
def test_a_regressor_or_a_function_has_the_same_average():
    design = study(designs.worse_controls_leave(0))
    ate, line = quick_ate().fit(design).by_visit(), lambda params, x, time: params @ x
    for effect in LinearRegression(), jaxite.EffectFunction(line, np.zeros(3)):
        fit = ITE(effect=effect, main_effect="linear").fit(design)
        assert (abs(fit.by_visit_ - ate.estimate) < ate.stderr / 2).all()
        assert fit.predict(design).mean() == pytest.approx(fit.mean_effect_)


@pytest.mark.slow
def test_those_who_come_early_because_they_do_badly_bring_no_bias():
    errors = []
    for seed in range(30):
        table = trial(seed, visits=(28, 56, 84, 112))
        early = (table.visit == 112) & (table.arm == 0) & (table.y.shift(1) > 1.5)
        days = np.random.default_rng(seed).integers(-2, 3, 800) - 8 * early
        fits = (
            quick_ate().fit(study(each)) for each in (table.assign(visit=table.visit + days), table)
        )
        errors.append(np.subtract(*(fit.by_visit().estimate.iloc[3] for fit in fits)))
    assert abs(np.mean(errors)) < 0.08


def test_a_visit_with_few_left_has_few_degrees_of_freedom():
    table = trial(0)
    few = table[(table.visit < 4) | (table.arm == 1) | (table.groupby("arm").cumcount() < 16)]
    df = quick_ate().fit(study(few)).by_visit().df
    assert df[4] < 6
    assert df[3] > 190
