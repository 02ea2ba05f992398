"""One value, a rare event or a small stratum must not take over a fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import binom
from sklearn import config_context
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import StackingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxite
from jaxite import ATE, ITE, DataWarning, InputError
from jaxite.estimators.learners import fitted_copy
from jaxite.inputs.wild import find_wild
from tests.designs import study, trial

TABLE = trial(0, slope=1)
ONCE = trial(0, visits=[1], treated=0.1)


def once(table, **changes):
    return study(table, **dict(time=None, propensity="randomized") | changes)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("column", "value"), [("x2", 999), ("x1", 50), ("x1", -99)])
def test_a_mistyped_covariate_changes_little_and_is_named(seed, column, value):
    table = trial(seed, slope=1)
    with pytest.warns(DataWarning, match=f"'{column}' is {value} for subject 3"):
        typed = study(table.assign(**{column: table[column].mask(table.id == 3, value)}))
    ate, clean = (ATE(repeats=1).fit(each) for each in (typed, study(table)))
    assert ate.estimate_ == pytest.approx(clean.estimate_, abs=clean.stderr_ / 2)
    assert ate.stderr_ == pytest.approx(clean.stderr_, rel=0.1)
    fit = ITE().fit(typed)
    assert fit.coef_["x1"] == pytest.approx(ITE().fit(study(table)).coef_["x1"], rel=0.2)
    assert f"3 {column} {value}" in " ".join(str(fit.summary()).split())
    assert str(value) not in "".join(typed.facts.notes)  # Those are saved.


def test_skewed_covariates_and_values_that_the_outcome_bears_out_are_kept():
    random = np.random.default_rng(0)
    columns = (
        random.lognormal(size=(200, 500)),
        random.poisson(0.3, (200, 500)),
        random.random((200, 500)) < 0.02,
    )
    assert len(find_wild(np.hstack(columns), None)[0]) < 5
    x = np.append(random.normal(size=199), 50)
    assert find_wild(x[:, None], random.normal(size=200))[0].tolist() == [199]
    assert not len(find_wild(x[:, None], x + random.normal(size=200))[0])
    income = TABLE.assign(x1=np.exp(TABLE.x1))
    fit = ITE().fit(study(income.assign(y=income.y + income.arm * income.x1)))
    richer = income.head(3).assign(x1=income.x1.max() * np.array([1, 2, 3]), visit=1)
    assert np.diff(fit.predict(richer)) == pytest.approx(fit.coef_["x1"] * income.x1.max())


def test_a_new_patient_far_outside_the_study_is_pointed_out_and_not_extrapolated():
    design, new = study(TABLE), TABLE.head(3).assign(x1=[0, -10_000, -1000]).set_axis(list("abc"))
    with pytest.warns(DataWarning, match="2 of these rows lie: 'x1' is -10000 in row 'b'"):
        effects = ITE().fit(design).predict(new.assign(visit=1))
    assert -15 < effects[1] == effects[2] < effects[0]
    with pytest.warns(DataWarning, match="row 'b'"):
        assert jaxite.intervals(ITE(), design, repeats=1).predict(new).estimate.min() > -15


@pytest.mark.slow
@pytest.mark.parametrize(("none", "event"), [(0, 1), (1, 0), (1, 2)])
def test_no_events_among_a_few_treated_prove_nothing(none, event):
    """It is 0 of 20 against 9 of 180, for which Fisher's test gives 0.60."""
    had = (ONCE.arm == 0) & (ONCE.groupby("arm").cumcount() < 9)
    ate = ATE().fit(once(ONCE.assign(y=np.where(had, event, none))))
    assert 0.3 < ate.p_value_ < 0.8
    assert ate.estimate_ == pytest.approx(0.05 * (none - event), abs=0.01)
    assert ate.n_failed_ == 0


@pytest.mark.slow
@pytest.mark.parametrize("risk", [0.05, 0.13])
def test_intervals_cover_with_rare_events(risk):
    covered = []
    for seed in range(1000):
        y = 1 * (np.random.default_rng(seed).random(200) < np.where(ONCE.arm, risk, 0.05))
        low, high = (
            ATE(outcome_model=DummyRegressor(), repeats=1).fit(once(ONCE.assign(y=y))).conf_int()
        )
        covered.append(low < risk - 0.05 < high)
    assert sum(covered) >= binom.ppf(0.001, 1000, 0.95)


def test_common_events_keep_their_standard_error():
    y = 1 * (np.random.default_rng(0).random(200) < 0.35)
    design = once(trial(0, visits=[1]).assign(y=y))
    fits = (ATE(outcome_model=DummyRegressor(), correction=each) for each in (True, False))
    ours, plain = (fit.fit(design).stderr_ for fit in fits)
    assert plain < ours < 1.015 * plain


@pytest.mark.parametrize("method", ["joint", pytest.param("two-step", marks=pytest.mark.slow)])
def test_a_difference_of_risks_lies_between_minus_one_and_one(method):
    table = trial(0, visits=[1])
    y = np.random.default_rng(1).random(200) < expit(3 * table.x1 * (2 * table.arm - 1))
    design = once(table.assign(y=1 * y))
    assert np.abs(ITE(method).fit(design).predict(table)).max() <= 1
    fit = ITE(method, "linear").fit(design)  # A line overshoots.
    assert (fit.predict(table).min(), fit.predict(table).max()) == (-1, 1)
    if method == "joint":
        ate, found = ATE().fit(design), jaxite.intervals(fit, design, repeats=1)
        assert fit.mean_effect_ == pytest.approx(ate.estimate_, abs=ate.stderr_ / 2)
        assert found.predict(table)[["estimate", "low", "high"]].abs().max(axis=None) == 1


@pytest.mark.slow
def test_a_column_that_varies_only_by_rounding_is_constant():
    design = study(TABLE.assign(x3=np.where(TABLE.id % 2, 0.3, 0.1 + 0.2)))
    assert ITE(penalty=0, main_effect="linear").fit(design).coef_["x3"] == 0
    assert ATE(repeats=1).fit(design).balance_.loc["x3"].tolist() == [0, 0]


@pytest.mark.slow
@pytest.mark.parametrize("model", [None, LogisticRegression()])
def test_a_matched_partner_does_not_set_the_propensity(model):
    table = trial(0, visits=[1])
    table["pair"] = table.groupby("arm").cumcount()
    ate = ATE(propensity_model=model).fit(once(table, strata="pair", propensity=None))
    assert ate.propensity_.to_numpy()[table.id, table.arm].mean() == pytest.approx(0.5, abs=0.03)
    unmatched = ATE(propensity_model=model).fit(once(table, propensity=None))
    assert ate.stderr_ == pytest.approx(unmatched.stderr_, rel=0.08)


@pytest.mark.slow
@pytest.mark.parametrize("model", [None, LogisticRegression()])
def test_a_held_out_subjects_own_arm_does_not_move_its_propensity(model):
    table = trial(0, visits=[1]).assign(site=lambda t: t.id % 2)
    chances = [
        ATE(propensity_model=model, folds=table.id % 5)
        .fit(
            once(
                table.assign(arm=table.arm.mask(table.id == 0, arm)), strata="site", propensity=None
            )
        )
        .propensity_.iloc[0]
        for arm in (0, 1)
    ]
    assert_allclose(*chances, rtol=1e-6)


def test_degrees_of_freedom_follow_the_estimand():
    sizes = np.random.default_rng(0).integers(2, 60, 39)
    school = np.repeat(np.arange(39), sizes)
    table = trial(0, len(school), [1]).assign(school=school, arm=school % 2)
    fit = ATE(outcome_model=LinearRegression(), weighting="clusters").fit(
        once(table, cluster="school")
    )
    assert 36 < fit.overall().df.iloc[0] <= 38
    table = ONCE.assign(p=np.where(ONCE.id < 40, 0.5, 0.025))
    table["arm"] = 1 * np.where(ONCE.id < 40, ONCE.id % 2, ONCE.id % 40 == 0)
    fit = ATE(outcome_model=LinearRegression()).fit(once(table, propensity="p"))
    # The overall effect rests on the 4 treated who had little chance; that on the treated, on 24.
    assert fit.overall().df.iloc[0] < 6 < 24 < fit.on_treated().df.iloc[0]


@pytest.mark.parametrize("routed", [False, True])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: GridSearchCV(model, {"fit_intercept": [True]}),
        lambda model: make_pipeline(StandardScaler(), model),
        lambda model: GridSearchCV(make_pipeline(model), {}),
        lambda model: StackingRegressor([("only", model)], LinearRegression()),
    ],
)
@pytest.mark.filterwarnings("ignore:.*sample_weight:UserWarning")
def test_weights_reach_a_wrapped_learner(wrap, routed):
    x = np.random.default_rng(0).normal(size=(100, 1))
    weights = np.resize([1.5, 1e-9], 100)
    with config_context(enable_metadata_routing=routed):
        fit = fitted_copy(wrap(Ridge(1e-9)), x, x[:, 0] * np.resize([1, -1], 100), weights, 0)
    assert_allclose(fit.predict(x), x[:, 0], atol=1e-5)


def test_a_learner_with_no_weights_is_refused_by_name():
    model, rows = GridSearchCV(KNeighborsRegressor(), {}), ONCE.to_numpy()
    with pytest.raises(InputError, match="GridSearchCV takes no sample_weight"):
        fitted_copy(model, rows, ONCE.y.to_numpy(), np.resize([0.5, 1], 200), 0)


def test_a_real_group_with_high_values_is_kept_but_a_code_for_missing_is_not():
    random = np.random.default_rng(0)
    usual, group = random.normal(1, 0.2, 1000), np.arange(1000) < 40
    columns = np.column_stack(
        [np.where(group, random.normal(8, 1, 1000), usual), np.where(group, 999, usual)]
    )
    rows, places = find_wild(columns, 1.0 * (random.random(1000) < 0.3))
    assert (rows.tolist(), set(places)) == (list(range(40)), {1})


def test_a_model_of_very_few_subjects_cannot_run_far_past_the_outcomes():
    table = trial(0, 10, [1]).assign(x2=lambda t: t.x1 + (t.id == 0) + t.x2 / 1e4)
    ate = ATE(outcome_model=LinearRegression(), folds=10).fit(once(table))
    assert abs(ate.estimate_) < np.ptp(table.y)


@pytest.mark.parametrize("code", [999, -99])
def test_an_outcome_that_looks_like_a_code_is_asked_about(code):
    coded = TABLE.assign(y=TABLE.y.mask(TABLE.index == 13, code))
    with pytest.raises(InputError, match=f"is {code}, far from all the rest, for the subjects 3"):
        study(coded)
    assert len(study(coded, missing=[code]).arrays().outcome) == 799
    assert len(study(TABLE.assign(y=np.round(20 * TABLE.y + code))).arrays().outcome) == 800
