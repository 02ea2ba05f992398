"""`ATE` against DoubleML, known truths, and the tables that users really bring."""

import json
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

from jaxite import ATE, DataWarning, InputError, Study, core
from tests.support import (
    cohort_with_predictions,
    finite_difference,
    long_trial,
    small_trial,
    study_of,
    three_arm_study,
)

DOUBLEML = json.loads((Path(__file__).parents[1] / "reference/doubleml.json").read_text())
COHORT = cohort_with_predictions()
PREDICTIONS = {0: COHORT.y0, 1: COHORT.y1}


def cohort(table=COHORT, **roles):
    return Study(table, "y", "arm", ["x", "z"], **roles)


def test_it_matches_doubleml_given_its_predictions_or_learners():
    ate = ATE(outcome_model=PREDICTIONS, correction=False).fit(cohort(propensity="p"))
    assert_allclose([ate.estimate_, ate.stderr_], DOUBLEML["ATE"], atol=1e-10)
    assert_allclose(ate.on_treated().loc[1, ["estimate", "stderr"]], DOUBLEML["ATTE"], atol=1e-10)
    assert_allclose(np.diff(ate.conf_int()), 2 * 1.959964 * ate.stderr_, rtol=1e-6)
    learners = dict(outcome_model=LinearRegression(), propensity_model=LogisticRegression())
    ate = ATE(folds=COHORT.fold, correction=False, **learners).fit(cohort())
    assert_allclose([ate.estimate_, ate.stderr_], DOUBLEML["learners"], atol=1e-8)


@pytest.mark.slow
def test_nhefs(real_data):
    codes = ["education", "exercise", "active"]
    covariates = ["sex", "race", "age", "smokeintensity", "smokeyrs", "wt71", *codes]
    ate = ATE().fit(Study(real_data("nhefs.csv"), "wt82_71", "qsmk", covariates, categorical=codes))
    assert 3.1 < ate.estimate_ < 3.8
    assert 0.45 < ate.stderr_ < 0.55
    assert ate.balance_.after.abs().max() < 0.1 < ate.balance_.before.abs().max()
    assert ate.by_subgroup("education").subjects.sum() == ate.overlap_.assigned.sum() == 1629
    assert "Subjects count equally" in str(ate.summary())


@pytest.fixture(scope="module")
def default():
    return ATE().fit(cohort())


def test_the_default_removes_confounding(default):
    naive = np.diff(COHORT.groupby("arm").y.mean())[0]
    assert default.conf_int()[0] < 1 < default.conf_int()[1] < naive
    local = default.local(["x"])
    assert (local.coef.low < 1).all()
    assert (local.coef.high > 1).all()
    at_zero = local.predict(pd.DataFrame({"x": [0.0]}))
    assert_allclose(at_zero.iloc[0], local.coef.loc["intercept"])


def test_order_ids_and_units_change_nothing(default):
    table = COHORT.sample(frac=1, random_state=0)
    table = table.assign(y=10 * table.y + 3, z=table.z / 1000, id=[f"s{i}" for i in range(240)])
    other = ATE().fit(cohort(table, subject="id"))
    assert_allclose(
        [other.estimate_, other.stderr_], [10 * default.estimate_, 10 * default.stderr_], rtol=1e-4
    )
    swapped = ATE().fit(cohort(treated=0))
    assert_allclose(
        [-swapped.estimate_, swapped.stderr_], [default.estimate_, default.stderr_], rtol=1e-4
    )


def test_copies_of_a_row_in_its_cluster_add_no_information():
    table = COHORT.assign(litter=COHORT.index)
    once, copied = (
        ATE(outcome_model=LinearRegression()).fit(
            cohort(pd.concat([table] * count), cluster="litter", propensity="p")
        )
        for count in (1, 5)
    )
    assert_allclose([copied.estimate_, copied.stderr_], [once.estimate_, once.stderr_])


def test_subjects_or_clusters_count_equally():
    litter = np.repeat(np.arange(40), np.resize([1, 1, 9, 9], 40))
    table = pd.DataFrame({"litter": litter, "arm": litter % 2, "large": litter % 4 > 1})
    table["y"] = 10.0 * table.arm * table.large + np.random.default_rng(0).normal(size=200) / 100
    study = Study(table, "y", "arm", ["large"], cluster="litter", propensity=0.5)
    fits = (
        ATE(outcome_model=LinearRegression(), weighting=kind) for kind in ("subjects", "clusters")
    )
    assert_allclose([fit.fit(study).estimate_ for fit in fits], [9, 5], atol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("coupling", ["homogeneous", "control-prior", "separate", "interaction"])
def test_couplings_with_three_arms_visits_and_codata(coupling):
    groups = {"x": "lab", "z": "lab", "site": "design"}
    ate = ATE(coupling, groups=groups, repeats=1).fit(three_arm_study())
    table = ate.overall()
    assert (abs(table.estimate - pd.Series({"high": 1, "low": 0})) < 3 * table.stderr).all()
    assert_allclose(ate.by_visit().estimate.groupby("arm").mean(), ate.estimate_)
    # The effects' own spread gives 0.18. A model with no interactions leaves more.
    assert (table.stderr.mean() < 0.24) == (coupling != "homogeneous")


def test_weights_undo_dropout_that_follows_the_outcome():
    random, n = np.random.default_rng(0), 6000
    table = pd.DataFrame({"arm": np.arange(n) % 2, "x": random.normal(size=n)})
    y = (table.x + table.arm + random.normal(size=n)).to_numpy()[:, None] + random.normal(
        size=(n, 2)
    ) / 3
    y[random.random(n) < expit((2 * table.arm - 1) * 0.7 * y[:, 0] - 0.7), 1] = np.nan
    study = Study(
        long_trial(n, table, y, [1, 2]),
        "y",
        "arm",
        ["x"],
        subject="id",
        time="visit",
        propensity=0.5,
    )
    ignored, weighted = (
        ATE(outcome_model=LinearRegression(), dropout=dropout).fit(study).by_visit().loc[2]
        for dropout in ("ignore", "weight")
    )
    assert abs(ignored.estimate - 1) > 8 * ignored.stderr
    assert abs(weighted.estimate - 1) < 3 * weighted.stderr


@pytest.mark.slow
def test_a_binary_outcome_on_the_real_trial(real_data):
    roles = dict(treated="A", subject=["center", "id"], time="visit", propensity="randomized")
    table = real_data("respiratory.csv")
    ate = ATE().fit(Study(table, "outcome", "treat", ["age", "sex", "baseline"], **roles))
    raw = table.groupby("treat").outcome.mean()
    assert_allclose(ate.means_[raw.index], raw, atol=0.03)
    assert ate.p_value_ < 0.01


@pytest.mark.slow
def test_the_core_gives_the_estimators_answer_and_its_derivative():
    table = cohort_with_predictions(n=60)
    study = cohort(table, propensity="p")
    ate = ATE(folds=table.fold, correction=False).fit(study)

    def fit(weights):
        found = core.fit_ate(study.arrays(), weights, folds=table.fold.to_numpy(), n_folds=4)
        return found.estimate, found.stderr

    with jax.enable_x64(True):
        both = jax.jit(jax.value_and_grad(fit, has_aux=True))
        direction = np.random.default_rng(0).normal(size=60)
        found, slope = jax.tree.map(np.asarray, both(np.ones(60)))
        expected = finite_difference(lambda w: both(w)[0][0], np.ones(60), direction, 1e-4)
    assert_allclose(found, [ate.estimate_, ate.stderr_], rtol=1e-4)
    assert_allclose(slope @ direction, expected, rtol=1e-2)


@pytest.mark.parametrize(
    "propensity_model", [pytest.param(None, marks=pytest.mark.slow), LogisticRegression()]
)
def test_a_held_out_site_keeps_its_own_allocation(propensity_model):
    random, site = np.random.default_rng(0), np.arange(240) // 20
    arm = 1 * (np.arange(240) % 4 < np.where(site % 2, 3, 1))
    table = COHORT.assign(site=site, arm=arm, y=4.0 * (site % 2) + random.normal(size=240))
    ate = ATE(outcome_model=LinearRegression(), propensity_model=propensity_model)
    assert abs(ate.fit(cohort(table, cluster="site")).estimate_) < 0.6  # Ignoring sites gives 2.


def test_missing_outcomes_keep_their_predictions_and_their_place_in_the_average():
    random, n = np.random.default_rng(0), 6000
    table = pd.DataFrame({"arm": np.arange(n) % 2, "x": random.normal(size=n)})
    table["y"] = table.arm * 3 * table.x + random.normal(size=n)

    def estimate(missing, predictions, **settings):
        study = Study(table.assign(y=table.y.mask(missing)), "y", "arm", ["x"], propensity=0.5)
        return ATE(outcome_model=predictions, **settings).fit(study).estimate_

    exact, off = ({0: 0 * table.x + error, 1: 3 * table.x + error} for error in (0, 2))
    assert abs(estimate(random.random(n) < expit(table.x), exact, dropout="weight")) < 0.15
    assert abs(estimate((table.arm == 1) & (random.random(n) < 0.4), off)) < 0.15


@pytest.mark.parametrize("jitter", [0, 1, 4, 15])
def test_unequal_follow_up_is_no_effect_however_times_vary(jitter):
    random, visits = np.random.default_rng(0), [30, 60, 90, 120]
    table = long_trial(
        240, COHORT.assign(arm=COHORT.index % 2), random.normal(size=(240, 4)), visits
    )
    table = table[(table.id % 4 != 1) | (table.visit < 90)]
    table["visit"] += np.floor(jitter * random.uniform(-1, 1, len(table)))
    study = cohort(
        table.assign(y=table.y + table.visit / 20), subject="id", time="visit", propensity=0.5
    )
    ate = ATE(outcome_model=LinearRegression()).fit(study)
    assert abs(ate.estimate_) < 3 * ate.stderr_ < 0.3  # Subjects' own means give -0.75.
    assert_allclose(ate.by_visit().index, visits, atol=max(jitter, 1e-9))


def test_a_distant_visit_is_left_out_and_not_merged():
    def estimate(table):
        return (
            ATE(outcome_model=LinearRegression(), folds=table.id % 4).fit(study_of(table)).estimate_
        )

    table = small_trial()
    late = table[(table.visit == 4) & (table.id < 6)].assign(visit=24, y=50.0)
    with pytest.warns(DataWarning, match="left out: 6.*the times 24"):
        assert estimate(pd.concat([table, late])) == pytest.approx(estimate(table))


def test_no_interval_is_made_from_nothing():
    table = COHORT.assign(z=(COHORT.arm == 1) & (COHORT.index < 30), y=COHORT.index.isin([0, 1, 2]))
    ate = ATE(outcome_model=LogisticRegression()).fit(cohort(table, propensity="p"))
    assert ate.by_subgroup("z").estimate.isna().tolist() == [False, True]
    perfect = cohort(COHORT.assign(y=COHORT.arm), propensity="p")
    assert 0.9 < ate.fit(perfect).conf_int()[0] < ate.conf_int()[1] == 1
    with pytest.warns(DataWarning, match="no standard error"):
        ate.set_params(correction=False).fit(perfect)
    assert np.isnan(ate.stderr_)


def test_clipping_is_counted():
    table = COHORT.assign(p=COHORT.p.mask((COHORT.index < 12) & (COHORT.arm == 0), 1e-4))
    with pytest.warns(DataWarning, match="were clipped"):
        ate = ATE(outcome_model=PREDICTIONS).fit(cohort(table, propensity="p"))
    assert ate.n_clipped_ == np.sum(table.p == 1e-4) > 0


REFUSED = {
    "coupling must be": (dict(coupling="joint"), cohort()),
    "no predictions for 1": (dict(outcome_model={0: COHORT.y0}), cohort(propensity="p")),
    "each of the table's 240 rows": (dict(outcome_model={0: [1], 1: [1]}, folds=[0, 1]), cohort()),
    "has none in the rows 3": (
        dict(outcome_model={0: COHORT.y0.mask(COHORT.index == 3), 1: COHORT.y1}),
        cohort(propensity="p"),
    ),
    "whole of an arm": (dict(folds=COHORT.arm), cohort()),
    "same within each": (dict(folds=np.arange(240) % 3), study_of(small_trial())),
    "at least 3 clusters": (
        {},
        cohort(COHORT.assign(c=COHORT.fold // 2 * 2 + COHORT.arm), cluster="c"),
    ),
    "already gives the propensity": (
        dict(propensity_model=LogisticRegression()),
        cohort(propensity="p"),
    ),
    "predict_proba": (dict(propensity_model=LinearRegression()), cohort()),
    "Expected a jaxite.Study": ({}, COHORT),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_settings_are_named(message):
    settings, study = REFUSED[message]
    with pytest.raises(InputError, match=message):
        ATE(**settings).fit(study)
