"""The group-adaptive estimators: what they recover, and the inputs they take."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import jaxite
from jaxite import GroupAdaptiveClassifier as Classifier
from jaxite import GroupAdaptiveCox as Cox
from jaxite import GroupAdaptiveRegressor as Regressor
from jaxite import InputError, core
from jaxite.estimators.nets.concordance import concordance
from jaxite.estimators.nets.normality import draw_coefficients
from tests.support import optimality, regression

N, P = 80, 200
GROUPS = np.array(list("abcd")).repeat(50)
RANDOM = np.random.default_rng(0)
COEF = np.append(RANDOM.normal(size=10), np.zeros(P - 10))
X, NEW = RANDOM.normal(size=(N, P)), RANDOM.normal(size=(500, P))
Y = X @ COEF + RANDOM.normal(size=N)
FRAME = pd.DataFrame(X).add_prefix("g")


def error(coef):
    return np.sum((coef - COEF) ** 2)


@pytest.fixture(scope="module")
def model():
    return Regressor(GROUPS, 0.5).fit(X, Y)


def test_strong_codata_beat_the_plain_elastic_net(model):
    assert model.groups_ == list("abcd")
    assert model.uses_codata_
    assert model.ridge_penalties_[0] < model.ridge_penalties_[1:].min() / 10
    assert error(model.coef_) < 0.6 * error(Regressor(l1_ratio=0.5).fit(X, Y).coef_)
    assert np.count_nonzero(model.coef_) < np.count_nonzero(model.ridge_coef_) == P


def test_the_three_scales_lead_to_the_reported_fit(model):
    variance = model.noise_variance_ / Y.var()
    assert_allclose(
        core.prior_variance(model.rates_, 0.5), variance / model.ridge_penalties_, rtol=1e-5
    )
    assert_allclose(model.penalties_, model.factor_ * variance * model.rates_ / N)
    scaled, coef = (X - X.mean(0)) / X.std(0), model.coef_ * X.std(0) / Y.std()
    assert (
        optimality(scaled, Y / Y.std(), coef, Y.mean() / Y.std(), model.feature_penalties_, 0.5)
        < 1e-8
    )


def test_units_and_the_order_of_rows_do_not_matter(model):
    random = np.random.default_rng(1)
    units, order = np.geomspace(1e-3, 1e3, P), random.permutation(N)
    other = Regressor(GROUPS, 0.5).fit((X * units + 5)[order], 1000 * Y[order] - 3)
    assert_allclose(other.predict(NEW * units + 5), 1000 * model.predict(NEW) - 3, atol=0.05)


@pytest.mark.slow
def test_group_variances_and_noise_are_recovered_on_bootstrap_draws_too():
    variances, groups, estimates = np.array([0.04, 0.004]), np.arange(400) // 200, []
    for seed in range(12):
        random = np.random.default_rng(seed)
        X = random.normal(size=(320, 400))
        y = X @ (random.normal(size=400) * np.sqrt(variances[groups])) + 2 * random.normal(size=320)
        for rows in np.arange(320), random.integers(320, size=320):
            fit = Regressor(groups, retune=False, shrinkage=0).fit(X[rows], y[rows])
            estimates.append([*fit.noise_variance_ / fit.ridge_penalties_, fit.noise_variance_])
    estimates = np.reshape(estimates, (12, 2, 3))
    stderr = estimates.std(axis=0, ddof=1) / np.sqrt(12)
    assert (np.abs(estimates.mean(axis=0) - [*variances, 4]) < 3 * stderr).all()
    assert (stderr[:, [0, 2]] < [0.004, 0.5]).all()


def test_codata_are_matched_by_name_in_every_form(model):
    named = pd.Series(GROUPS, FRAME.columns).sample(frac=1, random_state=0)
    sets = {label: [*named.index[named == label], "unmeasured"] for label in "dcba"}
    for groups in named, named.to_dict(), sets, named.rename("set").reset_index():
        fit = Regressor(groups, 0.5).fit(FRAME, Y)
        assert_allclose(fit.coef_, model.coef_, atol=1e-9)
    assert_allclose(fit.predict(FRAME.iloc[:, ::-1].assign(extra="?")), model.predict(X), atol=1e-8)
    with pytest.raises(InputError, match="no entry for the columns 'g7'"):
        Regressor(named.drop("g7")).fit(FRAME, Y)


def test_overlapping_groups_average_their_variances():
    fit = Regressor({"first": range(30), "second": range(20, 120)}, retune=False).fit(X, Y)
    assert fit.groups_ == ["first", "second", "(no group)"]
    first, second, rest = 1 / fit.ridge_penalties_
    assert_allclose(
        1 / fit.feature_ridge_penalties_[[0, 25, 50, 150]],
        [first, (first + second) / 2, second, rest],
    )


def test_continuous_codata_with_gaps_beside_groups():
    random = np.random.default_rng(1)
    p_values = np.where(
        np.arange(P) % 9 == 8, np.nan, np.where(COEF != 0, 1e-3, 1) * random.random(P)
    )
    groups = pd.DataFrame({"chromosome": np.arange(P) % 3, "strand": np.arange(P) % 2})
    fit = Regressor(groups, codata=p_values).fit(X, Y)
    assert fit.groups_[-1] == ("strand", 1)
    ridge = fit.feature_ridge_penalties_
    assert np.median(ridge[:10]) < np.median(ridge[10:]) / 10
    assert error(fit.coef_) < 0.6 * error(Regressor(l1_ratio=0.5).fit(X, Y).coef_)


def test_unpenalised_columns_duplicates_constants_and_groups_of_one():
    table = FRAME.assign(g198=FRAME.g0, g199=1e9)
    groups = np.where(np.arange(P) < 30, np.arange(P), -1)
    fit = Regressor(groups, unpenalized=["g150"]).fit(table, Y)
    assert (fit.coef_[199], fit.feature_penalties_[150]) == (0, 0)
    assert (fit.predict(table) - Y) @ table.g150 == pytest.approx(0, abs=1e-6)
    assert fit.score(table, Y) > 0.8


def test_a_column_that_varies_only_by_rounding_is_constant():
    rounded, exact = (FRAME.assign(g7=np.where(Y > 0, 0.3, other)) for other in (0.1 + 0.2, 0.3))
    fit, expected = Regressor(GROUPS).fit(rounded, Y), Regressor(GROUPS).fit(exact, Y)
    assert fit.coef_[7] == fit.ridge_coef_[7] == 0
    assert_allclose(fit.coef_, expected.coef_, atol=1e-9)
    assert_allclose(fit.normality_check(rounded).observed, fit.normality_check(exact).observed)


def test_aic_and_the_guard_drop_useless_codata():
    useless = np.random.default_rng(1).permutation(np.arange(P) % 50)
    assert np.ptp(Regressor(useless, aic=True, retune=False).fit(X, Y).ridge_penalties_) == 0
    assert np.ptp(Regressor(GROUPS, aic=True, retune=False).fit(X, Y).ridge_penalties_) > 0
    guarded = Regressor(np.arange(P) % 10, 0.5).fit(X, Y)  # One true feature in each group.
    assert not guarded.uses_codata_
    assert_allclose(guarded.coef_, Regressor(l1_ratio=0.5).fit(X, Y).coef_, atol=1e-6)


@pytest.mark.parametrize("count", [0, 1, 7, 40])
@pytest.mark.parametrize("l1_ratio", ["auto", 0.5])
def test_a_chosen_number_of_features(count, l1_ratio):
    assert np.count_nonzero(Regressor(GROUPS, l1_ratio, n_selected=count).fit(X, Y).coef_) == count


def test_tuning_by_the_gradient_of_the_held_out_loss():
    fit = Regressor(GROUPS, tuning="cv", folds=4).fit(X, Y)
    assert fit.penalties_[0] < fit.penalties_[1:].min() / 2
    assert error(fit.coef_) < 0.6 * error(Regressor(l1_ratio=0.5).fit(X, Y).coef_)


def test_tuning_by_the_held_out_loss_without_retuning():
    fit = Regressor(GROUPS, tuning="cv", folds=4, retune=False).fit(X, Y)
    assert fit.factor_ == 1
    assert fit.penalties_[0] < fit.penalties_[1:].min() / 2
    assert error(fit.coef_) < 0.6 * error(Regressor(l1_ratio=0.5).fit(X, Y).coef_)


@pytest.mark.parametrize("prior", [core.Bridge(), core.SpikeAndSlab()], ids=["bridge", "spike"])
def test_concave_priors_reach_a_stationary_point(prior, model):
    fit = Regressor(GROUPS, prior=prior).fit(X, Y)
    scaled, coef = (X - X.mean(0)) / X.std(0), fit.coef_ * X.std(0) / Y.std()
    slopes = np.asarray(prior.slope(np.abs(coef), fit.feature_rates_))
    slopes = slopes * fit.feature_penalties_ / fit.feature_rates_
    assert optimality(scaled, Y / Y.std(), coef, Y.mean() / Y.std(), slopes) < 1e-6
    assert 3 < np.count_nonzero(coef) < np.count_nonzero(model.coef_)


@pytest.mark.parametrize("prior", [0.0, 0.5, 0.999, 1.0, core.Bridge(0.7), core.SpikeAndSlab()])
def test_prior_draws_have_the_priors_variance(prior):
    variance = np.array([1e-8, 0.01, 50], np.float32)
    rates = (
        core.rate_from_variance(variance, prior)
        if isinstance(prior, float)
        else prior.rate(variance)
    )
    draws = draw_coefficients(prior, np.asarray(rates, float), 400_000, np.random.default_rng(0))
    assert_allclose(draws.var(axis=0), variance, rtol=0.05)


def test_the_qq_check_is_straight_for_a_normal_prior_and_not_for_a_spiky_one():
    normal = Regressor(GROUPS, l1_ratio=0, retune=False).fit(X, Y).normality_check(X, 2000)
    spiky = Regressor(GROUPS, prior="spike-and-slab").fit(X, Y).normality_check(X, 2000)
    assert normal.degrees_of_freedom == N - 1
    assert_allclose(normal.observed[100:-100], normal.theoretical[100:-100], rtol=0.04)
    assert spiky.observed.std() > 2 * spiky.theoretical.std()


def test_separable_classes_and_text_labels():
    labels = np.where(X[:, 0] > 0, "yes", "no")
    fit = Classifier(GROUPS).fit(X, labels)
    assert_array_equal(fit.classes_, ["no", "yes"])
    assert fit.score(NEW, np.where(NEW[:, 0] > 0, "yes", "no")) > 0.85
    assert_allclose(fit.predict_proba(NEW)[:, 1], expit(fit.decision_function(NEW)))


def test_counts_with_an_exposure():
    random = np.random.default_rng(1)
    exposure = random.uniform(10, 1000, N)
    counts = random.poisson(exposure * np.exp(X @ COEF / 5 - 3))
    fit = Regressor(GROUPS, family="poisson").fit(X, counts, offset=np.log(exposure))
    assert error(5 * fit.coef_) < 0.3 * error(0)
    assert fit.predict(X, offset=np.log(exposure)).sum() == pytest.approx(counts.sum())
    with pytest.raises(InputError, match="fitted with an offset"):
        fit.predict(X)
    errors = counts - exposure * np.exp(X @ fit.coef_ + fit.intercept_)
    assert fit.score(X, counts, offset=np.log(exposure)) == pytest.approx(
        1 - np.mean(errors**2) / counts.var()
    )
    with pytest.raises(InputError, match="offset has the rows of X in another order"):
        fit.score(FRAME, counts, offset=pd.Series(np.log(exposure))[::-1])


def test_a_search_scores_with_the_offset():
    offset = 20 * np.random.default_rng(1).normal(size=N)
    with sklearn.config_context(enable_metadata_routing=True):
        model = Regressor(GROUPS, retune=False).set_fit_request(offset=True)
        search = GridSearchCV(model.set_score_request(offset=True), {"l1_ratio": [0.5]}, cv=6)
        assert search.fit(X, Y + offset, offset=offset).best_score_ > 0.95


def test_survival_curves_are_breslows():
    random = np.random.default_rng(1)
    time, event = np.ceil(random.exponential(5 * np.exp(-X @ COEF))), random.random(N) < 0.8
    fit = Cox(GROUPS).fit(X, np.rec.fromarrays([event, time], names="status,days"))
    risk = np.exp(fit.predict(X))
    # Curves are exact at any time that three events share, and after the last event.
    days, tied = np.unique(time[event], return_counts=True)
    asked = [0, *days[tied >= 3][:2], days[-1]]
    hazard = [sum(1 / risk[time >= t].sum() for t in time[event & (time <= end)]) for end in asked]
    assert_allclose(fit.predict_survival(X, asked), np.exp(-np.outer(risk, hazard)))
    assert np.corrcoef(fit.predict(NEW), NEW @ COEF)[0, 1] > 0.7
    assert fit.score(X, np.c_[time, event]) > 0.75


def test_concordance_counts_pairs():
    random = np.random.default_rng(0)
    time, risk = random.integers(9, size=(2, 70))
    event, weights = random.random(70) < 0.6, random.random(70)
    outlived = (time[:, None] < time) | ((time[:, None] == time) & ~event)
    pairs = np.outer(weights * event, weights) * outlived
    expected = np.sum(pairs * (1 + np.sign(risk[:, None] - risk)) / 2) / pairs.sum()
    assert concordance(np.c_[time, event], risk, weights) == pytest.approx(expected)


@pytest.mark.slow
def test_the_colon_data(real_data):
    X, samples = real_data("colon_X.csv.gz"), real_data("colon_samples.csv")
    groups, y = (
        real_data("colon_codata.csv")[["feature", "group"]],
        samples.response == "TherBenefit",
    )
    talk = Classifier(groups, shrinkage=0, retune=False).fit(X, y)
    assert talk.log_marginal_likelihood_ == pytest.approx(-42.0703, abs=1e-4)
    assert (round(talk.ridge_penalties_[0]), round(talk.rates_[0])) == (100, 24)
    assert talk.ridge_penalties_[1:].min() > 1e5

    five = real_data("colon_codata_five.csv").set_index("feature")
    sources = dict(groups=five.select_dtypes(exclude=float), codata=five.select_dtypes(float))
    chances = np.zeros((5, len(y)))
    for seed, chance in enumerate(chances):
        for held_out in (samples.fold == fold for fold in range(1, 11)):
            fit = Classifier(**sources, seed=seed).fit(X[~held_out], y[~held_out])
            chance[held_out] = fit.predict_proba(X[held_out])[:, 1]
    assert np.mean([roc_auc_score(y, chance) for chance in chances]) >= 0.62
    assert np.mean([brier_score_loss(y, chance) for chance in chances]) <= 0.163


@pytest.mark.filterwarnings("ignore::jaxite.errors.DataWarning", "ignore:Skipping check")
@pytest.mark.parametrize(
    "estimator", [Regressor(), pytest.param(Classifier(), marks=pytest.mark.slow)], ids=str
)
def test_scikit_learns_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert len(results) > 40
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}


@pytest.mark.slow
def test_pipeline_and_grid_search():
    named = pd.Series(GROUPS, FRAME.columns)[::-1]
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), Regressor(named))
    grid = {"groupadaptiveregressor__l1_ratio": [0.5, 1]}
    assert GridSearchCV(pipeline, grid, cv=6).fit(FRAME, Y).best_score_ > 0.6


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (dict(prior="horseshoe"), "no finite variance"),
        (dict(groups=GROUPS[1:]), "199 entries"),
        (dict(groups=RANDOM.random(P)), "looks continuous"),
        (dict(groups={"set": ["absent"]}), "No group holds"),
        (dict(codata=GROUPS), "groups=, not codata="),
        (dict(unpenalized=["age"]), "'age', which X does not have"),
        (dict(shrinkage=-1), "shrinkage"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(jaxite.InputError, match=message):
        Regressor(**settings).fit(FRAME, Y)


def test_columns_named_by_numbers_are_matched_by_name_too():
    X, y = regression(0)
    X = pd.DataFrame(X, columns=np.arange(12)[::-1] * 7)
    model = Regressor().fit(X, y)
    assert_allclose(model.predict(X[sorted(X)]), model.predict(X))
    assert model.summary().sections["Selected features, from the strongest"][0].index[0] in (77, 70)
