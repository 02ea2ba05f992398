"""`SubgroupTree`, and the rules of `recommend`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binom
from sklearn.base import clone
from sklearn.linear_model import LinearRegression

import jaxite
from jaxite import InputError, SubgroupTree
from jaxite.inference.cuts import Node, tail_of_largest
from tests.support import small_trial, study_of, three_arm_study

TABLE = small_trial(subjects=400)


def with_effect(effect, seed=0):
    random = np.random.default_rng(seed)
    noise = random.normal(size=400)[TABLE.id] + random.normal(size=len(TABLE))
    return TABLE.assign(y=TABLE.z + noise + (TABLE.arm == "drug") * TABLE.eval(effect))


def grown(study, **settings):
    return SubgroupTree(outcome_model=LinearRegression(), **settings).fit(study)


STEPS = with_effect("4.0 * (site == 'c') + 4.0 * (site != 'c') * (x > 0.5) * 2 - 2")


@pytest.fixture(scope="module")
def tree():
    return grown(study_of(STEPS), max_depth=2)


def test_a_cuts_statistic_is_the_score_test_of_dense_algebra():
    random = np.random.default_rng(0)
    scores, left, unit = (
        random.normal(size=(60, 2)),
        random.random((60, 1)) < 0.3,
        np.arange(60) // 3,
    )
    parts = ((left - left.mean()) * (scores - scores.mean(axis=0))).reshape(20, 3, 2).sum(axis=1)
    total = parts.sum(axis=0)
    best = Node.of(scores, np.ones(60), unit, 2).best_cut(left)
    equal = 60 * left.var() * scores.var(axis=0)
    ratio = min(np.mean(np.sum(parts**2, axis=0) / equal), 1)
    assert -best.weakness == pytest.approx(ratio * total @ np.linalg.solve(parts.T @ parts, total))


def test_a_side_that_misses_a_few_large_scores_is_no_evidence():
    scores, left = 1.0 * (np.arange(200) < 15)[:, None], np.arange(200)[:, None] >= 180
    assert Node.of(scores, np.ones(200), np.arange(200), 1).best_cut(left).p_value > 0.1


@pytest.mark.parametrize(("df", "statistic"), [(1, 8), (4, 15)])
def test_the_bound_on_the_best_cut_holds_and_is_close(df, statistic):
    shares, draws = (
        np.linspace(0.1, 0.9, 20),
        np.random.default_rng(0).normal(size=(40_000, df, 20)),
    )
    covariance = np.minimum.outer(shares, shares) - np.outer(shares, shares)
    correlation = covariance / np.sqrt(np.outer(*[np.diag(covariance)] * 2))
    largest = np.sum((draws @ np.linalg.cholesky(correlation).T) ** 2, axis=1).max(axis=1)
    bound = tail_of_largest(statistic, df, np.arccos(np.diag(correlation, 1)))
    assert 1 < bound / np.mean(largest > statistic) < 1.7


def test_it_finds_the_rules_and_reads_new_rows_by_them(tree):
    assert set(tree.splits_.covariate) == {"x", "site"}
    leaves, subjects = tree.leaves_, STEPS.drop_duplicates("id").drop(columns="visit")
    leaf = tree.apply(subjects)
    for number, rule in leaves.rule.items():
        condition = rule.replace("is a or b", "!= 'c'").replace("is c", "== 'c'").replace(",", "")
        assert_array_equal(subjects.eval(condition), leaf == number)
    assert_array_equal(leaves.subjects, np.bincount(leaf))
    assert leaves.held_out.sum() == 120
    assert_allclose(tree.predict(subjects), leaves.estimate[leaf])
    assert_allclose(tree.predict_interval(subjects).low, leaves.low[leaf])
    at_last = tree.by_visit().xs(4, level="visit").estimate
    assert_allclose(tree.predict(subjects.assign(visit=4)), at_last[leaf])
    assert_allclose(tree.by_visit().estimate.groupby("leaf").mean(), leaves.estimate)
    assert all(rule in str(tree) for rule in leaves.rule)


def test_ids_order_and_units_change_nothing(tree):
    table = STEPS.sample(frac=1, random_state=0).assign(id=lambda t: "s" + t.id.astype(str))
    other = clone(tree).fit(study_of(table.assign(y=table.y * 1e-9)))
    assert other.leaves_.rule.tolist() == tree.leaves_.rule.tolist()
    assert_allclose(other.leaves_.estimate * 1e9, tree.leaves_.estimate)


def test_courses_that_cross_are_split_unless_a_visit_is_primary():
    table = with_effect("2.0 * (x > 0) * ((visit == 4) * 1.0 - (visit == 1) * 1.0)")
    assert grown(study_of(table)).splits_.covariate[1] == "x"
    assert grown(study_of(table, primary_visit=2)).splits_.empty


def test_noise_is_left_unsplit_and_its_forced_leaves_cover():
    studies = [study_of(with_effect("1.0", seed)) for seed in range(40)]
    assert sum(len(grown(each).splits_) > 0 for each in studies) <= binom.ppf(0.999, 40, 0.05)
    leaves = pd.concat([grown(each, alpha=1, max_depth=2).leaves_ for each in studies])
    low, high = binom.interval(0.999, len(leaves), 0.5)
    assert len(leaves) > 100
    assert (
        low
        <= np.sum(leaves.p_value.notna() & (abs(leaves.estimate - 1) < 0.68 * leaves.stderr))
        <= high
    )


def test_missing_values_are_named_in_the_rule_that_takes_them():
    table = with_effect("5.0 * (id < 120)").assign(x=lambda t: t.x.mask(t.id < 120))
    found = grown(study_of(table), max_depth=1)
    assert found.leaves_.rule.tolist() == ["x is known", "x is missing"]
    table = with_effect("5.0 * (x > 0.7)").assign(x=lambda t: t.x.mask(t.id < 20))
    low, high = (found := grown(study_of(table), max_depth=1)).leaves_.rule
    assert low.endswith("(or missing)")
    assert "missing" not in high
    assert not found.apply(table[table.id < 20]).any()


def test_several_arms_and_validation():
    found = grown(three_arm_study(), max_depth=1, alpha=1)
    assert found.leaves_.index.tolist() == [(0, "high"), (0, "low"), (1, "high"), (1, "low")]
    assert found.predict(TABLE).shape == (1200, 2)
    checked = jaxite.validate(SubgroupTree(outcome_model=LinearRegression()), study_of(STEPS), 5)
    assert checked.heterogeneity_p_value < 0.001
    assert (checked.value.low.dropna() > 0).all()
    assert (checked.rate.low > 0).all()


def test_a_threshold_or_a_share_limits_who_is_treated(tree):
    ite = jaxite.ITE().fit(study_of(table := small_trial(), higher_is_better=False))
    benefit = -ite.predict(table.drop(columns="visit"))
    assert_array_equal(ite.recommend(table, threshold=1.5) == "drug", benefit > 1.5)
    uneven = table[(table.visit == 1) | (table.x < 0)]
    treated = uneven.id[ite.recommend(uneven, share=0.1) == "drug"].unique()
    assert set(treated) == set(np.argsort(-benefit[::3])[:8])
    assert_array_equal(ite.recommend(table, share=0.99), ite.recommend(table))
    best = tree.leaves_.loc[tree.leaves_.estimate.idxmax()].subjects
    assert np.sum(tree.recommend(study_of(STEPS), share=(best + 1) / 400) == "drug") == best
    assert "drug" not in tree.recommend(study_of(STEPS), share=(best - 1) / 400)
    with pytest.raises(InputError, match="share must be"):
        ite.recommend(table, share=20)


@pytest.mark.parametrize("setting", [dict(max_depth=-1), dict(alpha=5), dict(choosing_share=1)])
def test_bad_settings(setting):
    with pytest.raises(InputError, match=f"{next(iter(setting))} must be"):
        SubgroupTree(**setting).fit(study_of(TABLE))


def test_few_clusters_leave_two_in_each_part():
    table = TABLE.assign(arm=np.where(TABLE.id < 200, "drug", "placebo"), ward=TABLE.id // 40)
    table["y"] = table.z + 10 * (table.arm == "drug") * (table.x > 0)
    found = grown(study_of(table, cluster="ward"), alpha=1, max_depth=1)
    assert found.leaves_.held_out.sum() == 160
    assert found.leaves_.stderr.notna().tolist() == [True, True]
