"""The default finds an effect's shape, says what it found, and knows how far it may be off."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.special import expit, logit

import jaxite
from jaxite import ITE, InputError
from tests.designs import study, trial, within_chance

SHAPES = {
    "curve": (lambda t: t.x1**2, "The effect follows a curve in x1."),
    "step": (lambda t: 3 * (t.x2 > 0.8), "x2"),
    "product": (lambda t: 1.5 * t.x1 * t.x3, "How the effect varies with x1 depends on x3."),
    "growth": (lambda t: 0.5 * t.x3 * t.visit, "How the effect varies with x3 depends on visit."),
}


def shaped(seed, effect, **design):
    table = trial(seed, **design)
    return table.assign(y=table.y + table.arm * effect(table), effect=1 + effect(table))


def error(fit, new):
    return np.sqrt(np.mean((fit.predict(new) - new.effect) ** 2))


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_is_found_named_and_far_better_than_a_line(shape):
    effect, words = SHAPES[shape]
    new, named, errors = shaped(999, effect), [], []
    for seed in range(10):
        fit = ITE().fit(study(shaped(seed, effect)))
        named.append(
            words in fit.shapes_.finding[0] and fit.shapes_.finding[0] in str(fit.summary())
        )
        errors.append(error(fit, new))
    X = np.column_stack([new[["x1", "x2", "x3", "visit"]], np.ones(len(new))])
    of_best_line = np.sqrt(np.linalg.lstsq(X, new.effect)[1][0] / len(new))
    assert sum(named) >= 9
    assert np.mean(errors) < 0.7 * of_best_line


def test_a_plain_effect_is_reported_as_plain():
    linear, constant = (
        [ITE().fit(study(trial(seed, slope=b))) for seed in range(60)] for b in (1, 0)
    )
    plain = [fit for fit in linear if fit.shapes_.empty]
    assert len(plain) >= 0.85 * 60
    assert list(plain[0].coef_.index) == ["intercept", "visit", "x1", "x2", "x3"]
    assert "No curve, step or product was found" in str(plain[0].summary())
    assert np.mean([not fit.coef_.iloc[2:].any() for fit in constant]) >= 0.8


@pytest.fixture(scope="module")
def rich():
    table = shaped(0, lambda t: sum(effect(t) for effect, _ in SHAPES.values()))
    table = table.assign(x1=50 + 10 * table.x1, x2=table.x2 / 100, x3=table.x3 - 4)
    return table, ITE().fit(study(table))


def test_the_coefficients_give_the_predictions_as_the_manual_says(rich):
    table, fit = rich
    centered, knots = table - table.mean(), iter(fit.effect_.further.knots()[:, 0])
    by_hand = fit.coef_["intercept"] + table[fit.coef_.index[1:5]] @ fit.coef_[1:5]
    for name, coef in fit.coef_[5:].items():
        knot = next(knots)
        if match := re.fullmatch(r"(x\d)\^(\d)", name):
            column = centered[match[1]] ** int(match[2])
        elif match := re.fullmatch(r"(x\d)>[-.\d]+", name):
            column = 1.0 * (table[match[1]] > knot)
        elif match := re.fullmatch(r"\((x\d)[-+.\d]+\)\+", name):
            column = (table[match[1]] - knot).clip(0)
        else:
            column = centered[name.split(":")].prod(axis=1)
        by_hand += coef * (column if ":" in name else column - column.mean())
    assert {"x1^2", "x1:x3", "x3:visit"} < set(fit.coef_.index)
    # What is left is the same for everyone at a visit, and has a mean of zero.
    left = fit.predict(table) - by_hand
    assert_allclose([left.mean(), *left.groupby(table.visit).std()], 0, atol=1e-8)


def test_shapes_survive_saving_and_reach_the_figures(rich, tmp_path):
    table, fit = rich
    jaxite.save(fit, tmp_path / "model")
    loaded = jaxite.load(tmp_path / "model")
    assert loaded.predict_interval(table).equals(fit.predict_interval(table))
    assert str(loaded.summary()) == str(fit.summary())

    ax = jaxite.plots.curve(loaded, study(table), "x3", Figure().subplots(), by="visit")
    x, effect = ax.lines[2].get_data()
    expected = fit.predict_interval(pd.DataFrame({**fit.fill_, "x3": x, "visit": 4}))
    assert_allclose(effect, expected.estimate)
    assert ax.collections[2].get_paths()[0].vertices[:, 1].max() == pytest.approx(
        expected.high.max()
    )


def test_the_bootstrap_counts_further_terms_by_name(rich):
    table, fit = rich
    found = jaxite.bootstrap(fit, study(table), 20)
    assert list(found.coef.columns) == list(fit.coef_.index)
    assert found.selection_frequency["x3:visit"] == 1
    assert found.coef["x3:visit"].mean() == pytest.approx(0.5, abs=0.15)


def test_an_index_is_named_with_its_weights():
    def effect(table):
        return 2 * (table.x1 - table.x2 + table.x3) ** 2

    table = shaped(0, effect)
    fit = ITE().fit(study(table))
    assert_allclose(fit.index_ / fit.index_["x1"], [1, -1, 1], atol=0.1)
    assert fit.shapes_.covariate[0] == "index"
    assert "less its mean" in " ".join(str(fit.summary()).split())
    x, y = jaxite.plots.curve(fit, study(table), "index", Figure().subplots()).lines[0].get_data()
    assert np.polyfit(x, y, 2)[0] == pytest.approx(6, rel=0.25)


@pytest.mark.parametrize("shape", [None, *SHAPES])
def test_intervals_cover_without_being_idle(shape):
    effect = SHAPES[shape][0] if shape else lambda table: table.x1
    new, covered, widths, errors = shaped(999, effect), [], [], []
    for seed in range(20):
        found = (fit := ITE().fit(study(shaped(seed, effect)))).predict_interval(new)
        covered.append(new.effect.between(found.low, found.high).mean())
        widths.append(np.mean(found.high - found.low))
        errors.append(error(fit, new))
    assert np.mean(covered) >= 0.9
    assert np.mean(widths) < 2 * 3.92 * np.mean(errors)


def test_intervals_follow_the_rows_and_the_level(rich):
    table, fit = rich
    rows = table.iloc[[5, 2]]
    wide, narrow = fit.predict_interval(rows), fit.predict_interval(rows, 0.5)
    assert list(wide.index) == [5, 2]
    assert_allclose(wide.estimate, fit.predict(rows))
    assert_allclose((narrow.high - narrow.low) / (wide.high - wide.low), 0.674 / 1.96, rtol=0.01)
    assert len(fit.predict_interval(study(table))) == 200
    with pytest.raises(InputError, match="level"):
        fit.predict_interval(rows, 95)
    with pytest.raises(InputError, match="needs a fit by the marginal likelihood"):
        ITE("full").fit(study(table)).predict_interval(rows)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Treatment is taken as randomised")
@pytest.mark.parametrize("right", ["propensity", "main effect"])
def test_one_right_model_is_enough(right):
    """No term can follow the wrong main effect, whose bias under the wrong propensity is over 1."""
    found = []
    for seed in range(40):
        table, random = trial(seed, 2000, [1], treated=0), np.random.default_rng([seed, 1])
        wave = np.sin(60 * table.x2) if right == "propensity" else table.x1 * table.x2
        propensity = expit(0.5 * table.x1 + np.clip(wave, -1, 1))
        arm = 1 * (random.random(2000) < propensity)
        table = table.assign(arm=arm, y=table.y + 3 * wave + arm * (1 + table.x1))
        table["p"] = propensity if right == "propensity" else 0.5
        fit = ITE().fit(study(table, time=None, propensity="p"))
        low, high = fit.predict(pd.DataFrame({"x1": [-1, 1], "x2": 0, "x3": 0}))
        found.append([(low + high) / 2, (high - low) / 2])
    assert within_chance(found, [1, 1]), np.mean(found, axis=0)


@pytest.mark.slow
@pytest.mark.parametrize("design", ["clusters", "three levels", "three arms", "risk", "log odds"])
def test_a_curve_is_found_in_every_design(design):
    random = np.random.default_rng(0)
    table = trial(0, 3000, [1, 2] if design == "three levels" else [1], treated=0)
    roles, cluster = dict(propensity="randomized"), table.id // 5
    table["arm"] = cluster % 2
    if design in ("clusters", "three levels"):
        table, roles["cluster"] = table.assign(cluster=cluster), "cluster"
        table["y"] += random.normal(size=600)[cluster]
    if design == "three arms":
        table["arm"], roles["control"] = table.id % 3, 0
    effect, treated = table.x1**2 - 1, table.arm == table.arm.max()
    if design in ("risk", "log odds"):
        control = expit(0.5 * table.x2)
        effect = expit(0.5 * table.x2 + effect) - control
        table["y"] = 1 * (random.random(len(table)) < control + treated * effect)
    else:
        table["y"] += treated * effect
    fit = ITE(loss="logistic" if design == "log odds" else "squared").fit(study(table, **roles))
    truth = np.column_stack([0 * effect] * (design == "three arms") + [effect]).ravel()
    found = fit.predict_interval(table)
    assert fit.shapes_.finding[0] == "The effect follows a curve in x1."
    assert np.sqrt(np.mean((found.estimate - truth) ** 2)) < 0.4 * effect.std()
    assert np.mean((found.low <= truth) & (truth <= found.high)) > 0.9


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*were clipped")
def test_the_average_effect_allows_for_confounding_by_a_product_and_a_step():
    errors = []
    for seed in range(20):
        table = trial(seed, 1000, [1], treated=0)
        hidden = table.x1 * table.x2 + 2 * (table.x3 > 0) - 1
        arm = 1 * (np.random.default_rng([seed, 1]).random(1000) < expit(0.7 * hidden))
        table = table.assign(arm=arm, y=table.y + 2 * hidden + arm)
        ate = jaxite.ATE(repeats=1).fit(study(table, time=None, propensity=None))
        errors.append((ate.estimate_ - 1) / ate.stderr_)
    assert within_chance(errors, 0)
    assert 0.6 < np.std(errors) < 1.5


def once(seed, n, **roles):
    """Return a table of ten covariates, and what makes a study of it with other columns."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(n, 10))).add_prefix("x").assign(arm=np.arange(n) % 2)
    names = list(table)[:10]
    return (
        table,
        random,
        lambda **new: jaxite.Study(table.assign(**new), "y", "arm", names, **roles),
    )


@pytest.mark.parametrize("outcome", ["rare", "skewed", "one curve"])
def test_neither_outliers_nor_one_covariates_curve_make_an_index(outcome):
    with_index = 0
    for seed in range(30):
        table, random, make = once(seed, 250, propensity=0.5)
        noise = random.normal(size=250)
        y = {"rare": 1 * (noise > 1.8), "skewed": np.exp(noise)}.get(
            outcome, noise + 2 * table.arm * table.x0**2
        )
        with warnings.catch_warnings(action="ignore", category=jaxite.DataWarning):
            with_index += ITE().fit(make(y=y)).index_ is not None
    assert with_index <= 2


@pytest.mark.slow
@pytest.mark.parametrize("risks", [(0.01, 0.05), (0.05, 0.6), (0.97, 0.9)])
def test_the_log_odds_ratio_is_the_crude_one_where_no_covariate_matters(risks):
    table, random, make = once(0, 2000, propensity=0.5)
    y = pd.Series(1 * (random.random(2000) < np.take(risks, table.arm)))
    crude = np.diff(logit(y.groupby(table.arm).mean()))[0]
    assert ITE(loss="logistic").fit(make(y=y)).coef_["intercept"] == pytest.approx(crude, abs=0.05)


@pytest.mark.slow
def test_a_small_group_that_is_mostly_treated_gets_its_own_propensity():
    for seed in range(5):
        table, random, make = once(seed, 1000)
        group = random.random(1000) < 0.1
        arm = 1 * (random.random(1000) < np.where(group, 0.7, 0.05))
        y = arm + 2 * group + table.x1 + random.normal(size=1000)
        ate = jaxite.ATE(repeats=1).fit(make(x0=1 * group, arm=arm, y=y))
        fitted, seen = (
            pd.Series(np.asarray(each)).groupby(group).mean() for each in (ate.propensity_[1], arm)
        )
        assert_allclose(fitted, seen, atol=0.04)
        assert abs(ate.estimate_ - 1) < 3.5 * ate.stderr_ < 0.8
