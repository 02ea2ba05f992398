"""Ratios, populations, weights and sensitivity, and individual effects on counts and times."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression

import jaxite
from jaxite import ATE, ITE, InputError, Study, core
from tests import designs
from tests.support import cohort_with_predictions

COHORT = cohort_with_predictions().assign(
    w=lambda table: np.exp(table.z / 2), sex=lambda table: table.index % 2
)
GIVEN = ATE(outcome_model={0: COHORT.y0, 1: COHORT.y1}, correction=False)
RISKS = COHORT.assign(y=1 * (COHORT.y > 1))


def cohort(table=COHORT, **roles):
    return Study(table, "y", "arm", ["x", "z", "sex"], **dict(propensity="p") | roles)


def of_risks(table=RISKS):
    given = {arm: np.full(len(table), 0.3 + arm / 5) for arm in (0, 1)}
    return ATE(outcome_model=given).fit(cohort(table))


def test_a_ratio_is_that_of_the_arms_means_in_each_subgroup():
    ate = of_risks()
    means, odds = ate.arm_means().estimate, ate.means_ / (1 - ate.means_)
    assert_allclose(ate.overall(scale="ratio").estimate, means[1] / means[0])
    assert_allclose(ate.overall(scale="odds-ratio").estimate, odds[1] / odds[0])
    alone = of_risks(RISKS.query("sex == 1")).overall(scale="ratio").iloc[0]
    assert_allclose(ate.by_subgroup("sex", scale="ratio").loc["1", alone.index], alone)


def test_the_number_needed_to_treat_is_one_over_the_difference():
    ate = of_risks()
    row, (low, high) = ate.number_needed_to_treat().iloc[0], ate.conf_int()
    assert_allclose([row.estimate, row.low, row.high], 1 / np.array([ate.estimate_, high, low]))
    assert row.to == "cause"
    assert np.isnan(row.opposite)
    null = of_risks(RISKS.assign(y=1 * (RISKS.index % 3 == 0)))
    row = null.number_needed_to_treat().iloc[0]
    assert row.high == np.inf
    assert_allclose(sorted([row.low, row.opposite]), sorted(1 / np.abs(null.conf_int())))


def test_a_ratio_needs_positive_means():
    shifted = ATE(outcome_model={0: COHORT.y0 - 9, 1: COHORT.y1 - 9}).fit(
        cohort(COHORT.eval("y = y - 9"))
    )
    with pytest.raises(InputError, match="needs a positive mean in each arm"):
        shifted.overall(scale="ratio")
    with pytest.raises(InputError, match="odds ratio is for a risk"):
        shifted.overall(scale="odds-ratio")
    with pytest.raises(InputError, match="is for a risk"):
        shifted.number_needed_to_treat()
    with pytest.raises(InputError, match="needs a positive mean"):
        of_risks(RISKS.eval("y = y * (1 - arm)")).overall(scale="ratio")
    partly = of_risks(RISKS.eval("y = y * (1 - arm * sex)")).by_subgroup("sex", scale="ratio")
    assert partly.estimate.isna().tolist() == [False, True]


def test_survey_weights_weigh_the_scores_and_their_scale_changes_nothing():
    y, arm, y0, y1, p, w = (COHORT[name] for name in ("y", "arm", "y0", "y1", "p", "w"))
    scores = y1 - y0 + arm * (y - y1) / p - (1 - arm) * (y - y0) / (1 - p)
    estimate = np.average(scores, weights=w)
    for scale in 1, 1e6:
        ate = clone(GIVEN).fit(cohort(COHORT.assign(w=scale * w), weights="w"))
        assert_allclose(ate.estimate_, estimate)
        assert_allclose(ate.stderr_, np.linalg.norm(w * (scores - estimate)) / w.sum())


def test_the_treated_population_is_what_on_treated_gives():
    treated = clone(GIVEN).set_params(population="treated").fit(cohort())
    assert_allclose(treated.overall(), clone(GIVEN).fit(cohort()).on_treated())
    assert_allclose(treated.means_[1], COHORT.y[COHORT.arm == 1].mean())


def test_the_bounds_margins_are_those_of_the_jackknife():
    def bounds(table):
        given = ATE(outcome_model={0: table.y0, 1: table.y1}, correction=False)
        return given.fit(cohort(table)).sensitivity(0.3, 0.3).iloc[0]

    table = COHORT.head(100)
    whole, each = bounds(table), pd.DataFrame([bounds(table.drop(row)) for row in table.index])
    margins = [whole.least - whole.low, whole.high - whole.most]
    assert_allclose(margins, 1.96 * np.sqrt(99) * each[["least", "most"]].std(ddof=0), rtol=0.04)


def test_the_strengths_that_explain_an_effect_away_do_so():
    ate = of_risks()
    row, ratio = ate.sensitivity().iloc[0], ate.overall(scale="ratio").estimate.item()
    assert_allclose(ate.sensitivity(row.to_zero, row.to_zero).least, 0, atol=1e-12)
    assert_allclose(ate.sensitivity(row.to_interval, row.to_interval).low, 0, atol=1e-12)
    assert_allclose(row.e_value**2 / (2 * row.e_value - 1), ratio)
    assert "unmeasured confounder" in str(ate.summary())


def test_the_seed_adds_under_a_tenth_of_the_standard_error():
    learners = dict(outcome_model=LinearRegression(), propensity_model=LogisticRegression())
    study = cohort(COHORT.head(120), propensity=None)

    def share(repeats):
        fits = [ATE(repeats=repeats, seed=seed, **learners).fit(study) for seed in range(15)]
        return np.std([fit.estimate_ for fit in fits], ddof=1) / fits[0].stderr_

    assert share("auto") < 0.1 < share(1)


DROPOUT = designs.worse_controls_leave(0)


@pytest.fixture(scope="module")
def primary():
    return designs.study(DROPOUT, primary_visit=4)


def test_everything_aims_at_the_primary_visit(primary):
    ate, ite = ATE().fit(primary), ITE().fit(primary)
    assert_allclose(ate.overall().iloc[0], ate.by_visit().loc[4])
    assert_allclose(ite.mean_effect_, ite.by_visit_[4])
    new = DROPOUT[designs.COVARIATES].head(9)
    assert_allclose(ite.predict_interval(new), ite.predict_interval(new.assign(visit=4)))
    found = jaxite.intervals(ite, primary, [], repeats=1).coef
    assert found.index.tolist() == ["intercept"]
    assert abs(found.estimate.item() - ate.estimate_) < ate.stderr_ / 2
    values = jaxite.validate(ite, primary, 10).value.value
    assert abs(values.iloc[2] - values.iloc[1] - ate.estimate_) < ate.stderr_


@pytest.mark.slow
@pytest.mark.parametrize("effect", ["linear", LinearRegression()], ids=["linear", "learner"])
def test_a_modifier_that_reverses_is_taken_at_the_primary_visit(effect):
    table = designs.trial(0).eval("y = y + arm * x1 * (2 * visit - 6.5)")
    ite = ITE(effect=effect).fit(designs.study(table, primary_visit=4))
    assert ite.recommend(pd.DataFrame({"x1": [-2, 1], "x2": 0, "x3": 0})).tolist() == [0, 1]


def test_codes_of_one_and_two_are_no_risks():
    assert "e_value" not in of_risks(RISKS.eval("y = y + 1")).sensitivity()


def test_the_overlap_population_needs_no_floor_but_the_treated_do():
    table = COHORT.assign(p=COHORT.p.mask(COHORT.index == COHORT.arm.idxmin(), 1 - 1e-9))
    ate = clone(GIVEN).set_params(population="overlap").fit(cohort(table))
    assert ate.n_clipped_ == 0
    assert ate.on_treated().stderr.item() < 2


def test_the_report_gives_both_risks_of_arms_that_are_true_and_false(tmp_path):
    study = cohort(RISKS.assign(arm=RISKS.arm > 0))
    ate = ATE(outcome_model=LinearRegression(), repeats=1).fit(study)
    brief = " ".join(jaxite.write_report(tmp_path / "page.html", ate, study))
    assert "{:.1%} against {:.1%}".format(*ate.means_.iloc[::-1]) in brief


def test_the_tipping_point_is_where_the_interval_reaches_zero(primary):
    ate = ATE().fit(primary)
    for shifted, row in ate.tipping_point().points.iterrows():
        grid = ate.tipping_point([0, row.interval, row.estimate]).grid
        grid = grid.xs(0, level="treated" if shifted == 0 else "control")
        assert_allclose(grid.loc[0], ate.overall().iloc[0])
        assert_allclose(grid.p_value[row.interval], 0.05)
        assert_allclose(grid.estimate[row.estimate], 0, atol=1e-12)
    with pytest.raises(InputError, match="nothing can tip"):
        clone(GIVEN).fit(cohort()).tipping_point()


def events(kind, seed=0, n=1000, unit=1.0):
    """Return a study whose log rate ratio is x1 - 1/2, and its true effects."""
    random = np.random.default_rng(seed)
    X, arm = random.normal(size=(n, 3)), np.arange(n) % 2
    rates = np.exp(X[:, 1:2] / 2 + np.outer(X[:, 0] - 0.5, [0, 1]))
    table = pd.DataFrame(X, columns=designs.COVARIATES).assign(arm=arm)
    own, stay = rates[np.arange(n), arm], 3 * random.exponential(expit(arm - X[:, 0]))
    if kind == "rate":
        table = table.assign(
            y=random.poisson(own * stay * random.gamma(4, 1 / 4, n)), stay=unit * stay
        )
        roles, means = dict(exposure="stay", higher_is_better=False), rates / unit
    else:
        time = random.exponential(1 / own)
        table = table.assign(y=unit * np.minimum(time, stay), died=time < stay)
        roles = dict(status="died", horizon=unit, higher_is_better=True)
        means = -unit * np.expm1(-rates) / rates
    return Study(table, "y", "arm", designs.COVARIATES, propensity=0.5, **roles), np.diff(means)[
        :, 0
    ]


@pytest.mark.parametrize("kind", ["rate", "hazard"])
def test_individual_effects_are_found_on_the_outcomes_scale_in_any_unit(kind):
    study, truth = events(kind)
    ite = ITE().fit(study)
    found = ite.predict_interval(study)
    assert ite.effect_.ratio == kind
    assert abs(ite.coef_["x1"] - 1) < 0.3
    assert np.std(found.estimate - truth) < 0.4 * truth.std()
    assert np.mean((found.low < truth) & (truth < found.high)) > 0.85
    assert np.mean((ite.recommend(study) == 1) == (study.arrays().covariates[:, 0] < 0.5)) > 0.85
    in_days, factor = events(kind, unit=365.0)[0], 365 if kind == "hazard" else 1 / 365
    assert_allclose(ITE().fit(in_days).predict(in_days) / factor, found.estimate, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["rate", "hazard"])
def test_intervals_validation_and_other_methods_take_events(kind):
    study, truth = events(kind)
    slope = np.polyfit(study.arrays().covariates[:, 0], truth, 1)[0]
    row = jaxite.intervals(ITE(), study, ["x1"], repeats=1).coef.loc["x1"]
    assert abs(row.estimate - slope) < 3 * row.stderr
    assert jaxite.validate(ITE(), study, 5).heterogeneity_p_value < 0.05
    assert jaxite.bootstrap(ITE(), study, 4).selection_frequency["x1"] == 1
    for ite in ITE("two-step"), ITE(effect=LinearRegression(), main_effect=LinearRegression()):
        assert np.corrcoef(ite.fit(study).predict(study), truth)[0, 1] > 0.5
    with pytest.raises(InputError, match="not for a count or a censored time"):
        ITE(loss="logistic").fit(study)


@pytest.mark.slow
def test_the_core_gives_a_weighted_population_as_the_estimator_does():
    study = cohort(weights="w", propensity=None)
    ate = ATE(population="overlap", folds=COHORT.fold, correction=False).fit(study)
    with jax.enable_x64(True):
        fit = core.fit_ate(
            study.arrays(), n_folds=4, folds=COHORT.fold.to_numpy(), population="overlap"
        )
    assert_allclose([fit.estimate, fit.stderr], [ate.estimate_, ate.stderr_], rtol=1e-3)
