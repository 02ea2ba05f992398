"""The default, stacked fit, and the chores of an omics study."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

import jaxite
from jaxite import DataWarning, InputError, core
from jaxite import GroupAdaptiveClassifier as Classifier
from jaxite import GroupAdaptiveRegressor as Regressor
from jaxite.core.adaptive import stacking
from jaxite.core.objectives.families import Logistic
from tests.estimators.test_group_adaptive import COEF, FRAME, GROUPS, NEW, N, P, X, Y, error
from tests.support import regression

SMALL, RESPONSE = regression(0)
TABLE = pd.DataFrame(SMALL).add_prefix("g")


@pytest.fixture(scope="module")
def model():
    return Regressor(GROUPS).fit(X, Y)


def test_the_stack_leans_to_the_kind_of_fit_that_suits_the_data(model):
    plain = Regressor().fit(X, Y)
    net = jaxite.cv_elastic_net(X, Y / Y.std(), l1_ratio=0.5)
    assert error(model.coef_) < 0.7 * error(plain.coef_)
    assert error(plain.coef_) < error(Y.std() * net.coef[net.best_index]) < error(plain.ridge_coef_)
    assert plain.stack_.loc["elastic net"].sum() > 3 * plain.stack_.loc["ridge"].sum()
    dense = Regressor().fit(X, X @ np.random.default_rng(1).choice([-1, 1], P))
    assert dense.stack_.loc["ridge"].sum() > dense.stack_.loc["elastic net"].sum()


def test_the_summary_says_what_each_source_contributed():
    random = np.random.default_rng(1)
    numbers = pd.DataFrame({"p": np.where(COEF != 0, 0.01, 1) * random.random(P)})
    fit = Regressor(pd.DataFrame({"strand": np.arange(P) % 2}), codata=numbers).fit(X, Y)
    assert fit.sources_.favours["p"] == "low values"
    gain = fit.sources_["held-out gain"]
    assert gain["p"] > 10 > 2 > gain["strand"]
    assert "low values" in str(fit.summary())


def test_units_the_order_of_rows_and_rows_of_weight_zero_do_not_matter(model):
    units, order = np.geomspace(1e-3, 1e3, P), np.random.default_rng(1).permutation(N)
    other = Regressor(GROUPS).fit((X * units + 5)[order], 1000 * Y[order] - 3)
    assert_allclose(other.predict(NEW * units + 5), 1000 * model.predict(NEW) - 3, atol=0.05)
    weights = 1.0 * (np.arange(N) >= 10)
    spoilt = Regressor(GROUPS).fit(X + 9 * (weights == 0)[:, None], Y * weights, weights)
    assert_allclose(spoilt.coef_, Regressor(GROUPS).fit(X, Y, weights).coef_, atol=1e-7)


def test_stacking_weights_maximise_their_stated_objective():
    random = np.random.default_rng(0)
    truth = random.normal(size=90)
    members = truth[:, None] * [0, 0.3, 1, 3] + random.normal(size=(90, 4))
    y, shares = 1.0 * (random.random(90) < expit(2 * truth)), np.array([0.1, 0.2, 0.3, 0.4])

    def cost(weights):
        return np.sum(np.logaddexp(0, members @ weights) - y * (members @ weights))

    shapes = softmax(np.log(shares) - [cost(each) / 4 for each in np.eye(4)]) + stacking.FLOOR / 4
    best = minimize(
        lambda u: cost(np.exp(u)) + 4 * (np.exp(u).sum() - shapes @ u), -np.ones(4), tol=1e-12
    )
    with jax.enable_x64(True):
        held_out = stacking.HeldOut(0 * y, members, y, np.ones(90), Logistic())
        found = jax.jit(stacking.stacking_weights)(held_out, shares)
    assert_allclose(found, np.exp(best.x), atol=1e-5)


@pytest.mark.slow
def test_the_stacked_fit_is_differentiable_under_jit():
    codata, folds = core.CoData.of_groups(np.arange(12) // 4), np.arange(60) % 3
    direction = np.random.default_rng(0).normal(size=60)

    def coef(step):
        y = RESPONSE + step * direction
        return core.fit_stacked(SMALL, y, codata, n_folds=3, folds=folds, tol=1e-6).coef

    with jax.enable_x64(True):
        moved = jax.jit(lambda step: jax.jvp(coef, (step,), (1.0,)))
        (above, _), (below, _), (_, slope) = (moved(step) for step in (1e-4, -1e-4, 0.0))
        assert_allclose(slope, (np.asarray(above) - np.asarray(below)) / 2e-4, atol=1e-4)


def test_projection_solves_its_least_squares_and_keeps_free_columns():
    dense, free = np.random.default_rng(0).normal(size=P), np.arange(P) == 3
    with jax.enable_x64(True):
        coef, shift = map(np.asarray, core.project(X, dense, 5, unpenalized=np.array([3])))
    shrinkage, kept = (P - 1) / (P - 1 + N) / 2, coef != 0
    covariance = (1 - shrinkage) * np.cov(X.T, ddof=0) + shrinkage * np.diag(X.var(0) * ~free)
    assert (kept.sum(), kept[3]) == (6, True)
    assert_allclose((covariance @ (coef - dense))[kept], 0, atol=1e-10)
    assert np.mean(X @ coef + shift) == pytest.approx(np.mean(X @ dense))


def test_a_few_features_keep_most_of_the_fit(model):
    panel = Regressor(GROUPS, n_selected=10).fit(X, Y)
    assert error(panel.coef_) < 1.5 * error(model.coef_)


def test_categories_equal_their_indicators_and_are_marked():
    site = np.array(["b", "a ", "c"] * 20)
    y, groups = RESPONSE + 3 * (site == "c"), np.arange(12) // 4
    fit = Regressor(groups, unpenalized=["site"]).fit(TABLE.assign(site=site), y)
    coded = TABLE.assign(b=1 * (site == "b"), c=1 * (site == "c"))
    assert fit.terms_[-2:] == ["site[b]", "site[c]"]
    assert_allclose(fit.coef_, Regressor(groups, unpenalized=["b", "c"]).fit(coded, y).coef_)
    assert fit.coef_[-1] == pytest.approx(3, abs=0.8)
    assert set(fit.summary().sections["Unpenalised covariates"][0].kind) == {"category, against a"}
    assert_allclose(
        fit.predict(TABLE.assign(site=site)[2:3]), coded[2:3] @ fit.coef_ + fit.intercept_
    )
    with pytest.raises(InputError, match="not in the fitted study: 'd'"):
        fit.predict(TABLE.assign(site="d"))
    with pytest.raises(InputError, match="list a categorical covariate in unpenalized="):
        Regressor().fit(TABLE.assign(site=site), y)


def test_missing_values_get_the_mean_of_the_rows_with_weight():
    gaps, weights = TABLE.mask(np.random.default_rng(0).random((60, 12)) < 0.1), np.arange(60) >= 9
    filled = gaps.fillna(gaps[weights].mean())
    fit, expected = (
        Regressor(folds=np.arange(60) % 5).fit(each, RESPONSE, weights) for each in (gaps, filled)
    )
    assert fit.n_missing_ == gaps[weights].isna().sum().sum()
    assert_allclose(fit.predict(gaps), expected.predict(filled))
    with pytest.warns(DataWarning, match="Over half of the values are missing in 'g2'"):
        Regressor().fit(TABLE.assign(g2=TABLE.g2[:20]), RESPONSE)
    with pytest.raises(InputError, match="infinite"):
        Regressor().fit(gaps.assign(g2=np.inf), RESPONSE)


@pytest.mark.filterwarnings("ignore:X has values far")
def test_counts_are_pointed_out_and_depth_is_normalised_away():
    counts = np.exp(X / 2 + np.linspace(2, 9, P)).round()
    with pytest.warns(DataWarning, match="look like raw counts"):
        assert "look like raw counts" in str(Regressor().fit(counts, Y).summary())
    fit = Regressor(normalize="log-cpm").fit(counts, Y)
    logs = np.log2(1 + 1e6 * counts / counts.sum(axis=1, keepdims=True))
    assert_allclose(fit.predict(7 * counts), Regressor().fit(logs, Y).predict(logs))
    assert not Regressor().fit(np.digitize(X, [0, 1]), Y).raw_counts_
    with pytest.raises(InputError, match="needs counts"):
        fit.predict(X)


def test_gene_sets_match_in_any_case_and_beside_other_groups(tmp_path):
    lines = ["true\tna\t" + "\t".join(f"G{i}" for i in range(20)) + "\tabsent\t", "other\t\tX1\tX2"]
    (path := tmp_path / "sets.gmt").write_text("\r\n".join(lines), encoding="utf-8-sig", newline="")
    strand = pd.DataFrame({"strand": np.arange(P) % 2}, FRAME.columns)
    fit = Regressor([jaxite.read_gmt(path), strand], retune=False).fit(FRAME, Y)
    assert fit.groups_[:2] == [("gene sets", "true"), ("gene sets", "(no group)")]
    assert (fit.group_sizes_[0], fit.sources_.favours["gene sets"]) == (20, "true")
    path.write_text("a\tna\tENSG1\tENSG2\n")
    with pytest.raises(InputError, match="No group holds any column"):
        Regressor(jaxite.read_gmt(path)).fit(FRAME, Y)


def test_a_multinomial_path_is_scikit_learns():
    y = np.array(list("abc"))[np.digitize(RESPONSE, [-1, 1])]
    path = jaxite.elastic_net_path(SMALL + 3, y, "multinomial", 0.5, [0.05], False, tol=1e-9)
    peer = LogisticRegression(
        alpha=60 * 0.05, l1_ratio=0.5, solver="saga", tol=1e-12, max_iter=10**5
    )
    peer.fit(SMALL, y)
    assert_allclose(path.coef[0], peer.coef_, atol=1e-6)
    assert_allclose(path.predict(SMALL + 3)[:, 0], peer.predict_proba(SMALL), atol=1e-6)


@pytest.mark.slow
def test_three_classes_in_one_fit():
    def labels(X):
        return np.array(["low", "mid", "top"])[np.argmax(X[:, :3], axis=1)]

    fit = Classifier(GROUPS, n_selected=3).fit(np.column_stack([X[:, :-1], [0.1] * N]), labels(X))
    assert_array_equal(np.flatnonzero(fit.coef_.any(axis=0)), [0, 1, 2])
    new = np.column_stack([NEW[:, :-1], [0.1] * 500])
    assert fit.score(new, labels(NEW)) > 0.8
    assert_allclose(fit.predict_proba(new), softmax(new @ fit.coef_.T + fit.intercept_, axis=1))
    assert "for top" in str(fit.summary())


def test_the_one_stderr_penalty_and_the_relaxed_refit():
    plain, relaxed = (
        jaxite.cv_elastic_net(X, Y, 5, n_penalties=16, relax=r) for r in (False, True)
    )
    bound = (plain.loss + plain.loss_stderr)[plain.best_index]
    assert plain.one_stderr_penalty == plain.penalties[plain.loss <= bound].max()
    assert plain.one_stderr_index < plain.best_index
    assert (relaxed.loss <= plain.loss + 1e-9).all()
    assert relaxed.loss.min() < 0.95 * plain.loss.min()
    at = relaxed.best_index
    kept, share = plain.coef[at] != 0, relaxed.relaxation[at]
    refit = np.linalg.lstsq(np.column_stack([X[:, kept], np.ones(N)]), Y)[0][:-1]
    assert_allclose(
        relaxed.coef[at, kept], share * refit + (1 - share) * plain.coef[at, kept], 1e-5
    )


@pytest.mark.slow
def test_a_single_net_takes_both_rules():
    best, sparing = (Regressor(GROUPS, relax=True, one_stderr=each).fit(X, Y) for each in (0, 1))
    assert np.count_nonzero(sparing.coef_) < np.count_nonzero(best.coef_) < 30
    assert error(best.coef_) < error(Regressor(GROUPS, 0.5).fit(X, Y).coef_)
    assert "one relaxed net" in str(best.summary())


def test_held_out_scores_are_those_of_fits_that_never_saw_the_rows():
    folds = np.arange(60) % 6
    checked = jaxite.validate(Regressor(folds=folds), (SMALL, RESPONSE))
    alone = Regressor(folds=folds).fit(SMALL, RESPONSE * (folds != 2), folds != 2)
    assert_allclose(checked.predictions[folds == 2], alone.predict(SMALL[folds == 2]), atol=1e-8)
    expected = 1 - np.mean((checked.predictions - RESPONSE) ** 2) / RESPONSE.var()
    assert checked.scores.estimate["R²"] == pytest.approx(expected)


def test_noise_scores_no_better_than_chance_and_signal_is_selected_often():
    noise = np.random.default_rng(3).permutation(Y)
    score = jaxite.validate(Regressor(np.arange(P) % 4), (X, noise), 10).scores.loc["R²"]
    assert score.estimate < 2 * score.stderr < 0.3
    resampled = jaxite.bootstrap(Regressor(GROUPS, n_selected=10), (FRAME, Y), 12)
    frequency = resampled.selection_frequency.to_numpy()
    assert frequency[np.abs(COEF) > 1].min() > 0.9 > 0.05 > frequency[10:].mean()
    assert (resampled.n_selected, resampled.n_failed) == (pytest.approx(10), 0)


def test_copies_are_held_out_together_and_chance_knows_the_offset():
    twice = np.tile(SMALL[:30], (2, 1)), np.tile(RESPONSE[:30], 2)
    predictions = jaxite.validate(Regressor(), twice, 5).predictions
    assert_allclose(predictions[:30], predictions[30:])
    offset, noise = np.random.default_rng(5).normal(size=(2, 60))
    checked = jaxite.validate(Regressor(), (SMALL, 9 * offset + noise, {"offset": 9 * offset}), 5)
    assert checked.scores["by chance"]["mean squared error"] == pytest.approx(noise.var())


@pytest.mark.slow
def test_a_rare_level_that_separates_is_named_and_spoils_nothing_else():
    y = RESPONSE > 0
    table = TABLE.assign(site=np.where(y & (y.cumsum() < 3), "rare", ["a", "b"] * 30))
    with pytest.warns(jaxite.ConvergenceWarning, match=r"'site\[rare\]'"):
        checked = jaxite.validate(Classifier(unpenalized=["site"]), (table, y), 5)
    assert checked.n_failed == 0
    without = jaxite.validate(Classifier(), (TABLE, y), 5)
    assert checked.scores.estimate["AUC"] > without.scores.estimate["AUC"] - 0.05


def test_collinear_covariates_take_no_features_place():
    table = TABLE.assign(site=list("ab") * 30, batch=list("xy") * 30)
    fit = Regressor(unpenalized=["site", "batch"], n_selected=3).fit(table, RESPONSE)
    assert np.count_nonzero(fit.coef_[:12]) == 3
