"""The table of subgroups, the test of heterogeneity and what follows treatment."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression

from jaxite import ATE, InputError
from tests.support import small_trial, study_of, three_arm_study

TABLE = small_trial(subjects=120).drop_duplicates("id")
TABLE = TABLE.assign(age=40 + TABLE.id % 30, centre=TABLE.id % 3, who="patient")
SIGN = 2 * (TABLE.arm == "drug") - 1


def once(table=TABLE, **changes):
    return study_of(table, time=None, **changes)


def unadjusted(table=TABLE, **changes):
    """Each score is twice the outcome, signed by the arm."""
    zero = dict.fromkeys(["drug", "placebo"], np.zeros(len(table)))
    return ATE(outcome_model=zero).fit(once(table, **changes))


def adjusted(study):
    return ATE(outcome_model=LinearRegression(), repeats=2).fit(study)


def test_rows_are_the_means_of_scores_with_counts_and_welchs_test():
    table = TABLE.assign(y=TABLE.y - TABLE.y.mean())
    found = unadjusted(table).by_subgroup(["site", "age"], cuts={"age": 50})
    scores, young = 2 * SIGN * table.y, table.age <= 50
    assert found.loc["age"].index.tolist() == ["<= 50", "> 50"]
    assert_allclose(found.estimate["site"], scores.groupby(table.site).mean())
    assert_allclose(found.loc["site", ["treated", "control"]], pd.crosstab(table.site, table.arm))
    welch = stats.ttest_ind(scores[young], scores[~young], equal_var=False)
    assert found.p_interaction["age"].iloc[0] == pytest.approx(welch.pvalue, rel=0.02)
    groups = [own for _, own in scores.groupby(table.site)]
    anova = stats.f_oneway(*groups, equal_var=False)
    assert found.p_interaction["site"].iloc[0] == pytest.approx(anova.pvalue, rel=0.15)


def test_numbers_are_cut_at_round_quartiles_and_a_lone_name_keeps_its_values():
    ate = unadjusted(TABLE.assign(z=TABLE.z.mask(TABLE.id < 9)))
    assert len(ate.by_subgroup("age")) == 30
    assert len(ate.by_subgroup(["age"])) == len(ate.by_subgroup("x")) == 4
    assert ate.by_subgroup("x").subjects.between(24, 36).all()
    assert max(map(len, ate.by_subgroup("x").index)) <= len("> -0.25 and <= -0.25")
    assert ate.by_subgroup("z").subjects["missing"] == 9


def test_events_are_counted_and_equal_ratios_show_no_interaction():
    table = small_trial(subjects=4000).drop_duplicates("id")
    table["risk"] = np.where(table.site == "a", 0.9, 0.3) * np.where(table.arm == "drug", 0.5, 1)
    table["y"] = 1 * (table.groupby(["arm", "site"]).id.rank(pct=True) <= table.risk)
    ate = adjusted(once(table))
    found = ate.by_subgroup("site", scale="ratio")
    assert_allclose(found.treated_events, table[table.arm == "drug"].groupby("site").y.sum())
    assert found.p_interaction.iloc[0] > 0.5 > 1e-6 > ate.by_subgroup("site").p_interaction.iloc[0]


def test_baseline_risk_follows_the_direction_and_not_a_subjects_own_outcome():
    found = adjusted(once(higher_is_better=False)).by_subgroup("baseline_risk")
    reverse = adjusted(once()).by_subgroup("baseline_risk")
    assert found.index[0] == "lowest quarter"
    assert_allclose(found.estimate, reverse.estimate[::-1])
    # A held-out mean is lowest for those whose own outcome is highest.
    flat = ATE(outcome_model=DummyRegressor(), repeats=10).fit(once()).by_subgroup("baseline_risk")
    assert flat.index.tolist() == ["lowest to highest quarter"]


def test_other_columns_are_read_as_they_were_and_never_pickled():
    table = TABLE.assign(age=TABLE.age.mask(TABLE.id < 5, 999))
    ate = unadjusted(table, missing={"age": 999})
    table["age"] = 0
    assert ate.by_subgroup(["age"]).subjects["age", "missing"] == 5
    assert b"patient" not in (content := pickle.dumps(ate))
    assert len(pickle.loads(content).by_subgroup("site")) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (dict(covariate="y"), "cannot define subgroups"),
        (dict(covariate="agee"), "'age'"),
        (dict(covariate=[]), "one factor or more"),
        (dict(covariate=["site"], cuts={"site": 1}), "is a category"),
        (dict(covariate=["x"], cuts={"z": 1}), "not among the factors"),
        (dict(covariate=["x"], cuts={"x": ["high"]}), "numbers, not"),
    ],
)
def test_a_mistaken_factor_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        unadjusted().by_subgroup(**arguments)


def noise_and(effect, seed):
    """The noise is skewed, and grows with z."""
    random = np.random.default_rng(seed)
    noise = (random.exponential(size=120) - 1) * np.exp(TABLE.z / 2)
    return TABLE.assign(y=random.permutation(SIGN) * noise + SIGN * effect / 2)


def test_the_test_has_its_size_and_the_intervals_hold_together():
    found = [unadjusted(noise_and(1, seed)).heterogeneity(0.8) for seed in range(150)]
    low, high = stats.binom.interval(0.999, 150, 0.2)
    assert low <= sum(each.p_value <= 0.2 for each in found) <= high
    named = [(each.modifiers.low * each.modifiers.high > 0).any() for each in found]
    assert low <= sum(named) <= high


@pytest.mark.parametrize(
    ("effect", "statistic", "terms"),
    [
        ("3 * x", "strongest line", "x"),
        ("5 * (abs(x) > 0.7)", "strongest step or curve", "x"),
        ("5 * x * z", "strongest product", "x and z"),
    ],
)
def test_each_kind_of_modifier_is_found_in_any_units(effect, statistic, terms):
    table = noise_and(TABLE.eval(effect), 0)
    found = unadjusted(table).heterogeneity()
    assert found.p_value < 0.01
    assert found.statistics.terms[statistic] == terms
    assert found.statistics.p_value[statistic] == found.statistics.p_value.min()
    scaled = table.assign(y=table.y * 1e-12, x=table.x * 1e9).sample(frac=1, random_state=0)
    assert unadjusted(scaled).heterogeneity().p_value == pytest.approx(found.p_value, abs=1e-3)


def test_modifiers_are_the_marginal_slopes_with_wider_intervals():
    ate = adjusted(three_arm_study())
    found, alone = ate.heterogeneity().modifiers, ate.local(["x"]).coef.loc["x"]
    assert_allclose(found.loc["x"].sort_index().stderr, alone.sort_index().stderr)
    assert set(found.index[:2]) == {("x", "low"), ("z", "high")}
    assert found.low["x", "low"] < alone.low["low"] < alone.estimate["low"]
    assert adjusted(study_of(TABLE, covariates=[], time=None)).heterogeneity().p_value == 1


@pytest.mark.slow
def test_what_follows_treatment_modifies_only_through_its_expected_value():
    """The marker shares the outcome's noise, so splitting by it would make a modifier."""
    random = np.random.default_rng(0)
    table = small_trial(subjects=600).drop_duplicates("id")
    own, treated = random.normal(size=600), table.arm == "drug"
    table = table.assign(y=own + treated * table.x, noise=own)
    table = table.assign(
        idle=(table.z + own).where(treated), useful=(table.x / 2 + own).where(treated)
    )
    ate = adjusted(once(table))
    idle, useful = (ate.post_treatment(name) for name in ("idle", "useful"))
    assert idle.slope.low.item() < 0 < idle.slope.high.item() < 0.4
    assert useful.slope.estimate.item() == pytest.approx(2, abs=0.7)
    assert useful.quarters.estimate.is_monotonic_increasing
    assert np.corrcoef(useful.expected, table.x)[0, 1] > 0.9
    for name, message in ("noise", "do not predict"), ("x", "is a covariate"):
        with pytest.raises(InputError, match=message):
            ate.post_treatment(name)


def test_the_test_is_the_same_whatever_the_population():
    table = noise_and(1, 0).eval("y = y + 3 * x**2")
    fits = [
        ATE(population=each, outcome_model=LinearRegression(), repeats=1)
        for each in ("all", "treated")
    ]
    found = [each.fit(once(table)).heterogeneity().p_value for each in fits]
    assert found[0] == found[1] > 0.05


def test_a_subject_with_repeated_events_counts_once():
    table = small_trial().assign(y=lambda t: 1 * (t.y > 0))
    found = adjusted(study_of(table)).by_subgroup("site")
    ever = table[table.arm == "drug"].groupby(["site", "id"]).y.max()
    assert_allclose(found.treated_events, ever.groupby("site").sum())


def test_a_tail_that_misses_the_few_events_is_no_evidence():
    events = (SIGN > 0) & (TABLE.x < TABLE.x.quantile(0.9)) & (TABLE.id % 4 == 0)
    found = unadjusted(TABLE.assign(y=1 * events)).heterogeneity()
    assert found.statistics.p_value["strongest step or curve"] > 0.05
