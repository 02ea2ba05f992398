"""`elastic_net_path` and `cv_elastic_net` on arrays and tables."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Lasso
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from jaxite import ConvergenceWarning, InputError, cv_elastic_net, elastic_net_path
from jaxite.core import Status
from tests.support import optimality, regression

X, Y = regression(0)
BINARY = regression(0, family="logistic")[1]
FRAME = pd.DataFrame(X).add_prefix("gene")
NO_EVENTS = np.column_stack([X[:, 1:], (BINARY == 0) & (X[:, 0] < 0)])
PENALTIES = np.array([0.3, 0.1, 0.01])


def path(X=X, y=Y, **options):
    return elastic_net_path(X, y, **dict(penalties=PENALTIES, tol=1e-11) | options)


def test_cross_validation_matches_a_scikit_learn_pipeline():
    wild, folds = X * np.geomspace(0.01, 100, 12), np.arange(60) % 4
    cv = cv_elastic_net(
        wild, Y, folds=np.array(list("abcd"))[folds], penalties=PENALTIES, tol=1e-11
    )
    for index, penalty in enumerate(PENALTIES):
        peer = make_pipeline(StandardScaler(), Lasso(penalty, tol=1e-14, max_iter=10**6))
        scores = -cross_val_score(
            peer, wild, Y, cv=PredefinedSplit(folds), scoring="neg_mean_squared_error"
        )
        assert_allclose(cv.loss[index], scores.mean())
        assert_allclose(cv.loss_stderr[index], scores.std(ddof=1) / 2)
        assert_allclose(cv.predict(wild)[:, index], peer.fit(wild, Y).predict(wild), atol=1e-8)
    assert cv.best_penalty == PENALTIES[cv.loss.argmin()]


def test_colon_path_is_optimal(real_data):
    X = real_data("colon_X.csv.gz").to_numpy()
    X, response = (X - X.mean(0)) / X.std(0), real_data("colon_samples.csv").response
    fit = elastic_net_path(X, response, family="binomial", l1_ratio=0.5)
    assert fit.classes == ["Progr", "TherBenefit"]
    y = (response == "TherBenefit").to_numpy(float)
    fits = zip(fit.coef, fit.intercept, fit.penalties, strict=True)
    assert max(optimality(X, y, *each, 0.5, "logistic") for each in fits) < 1e-4 * fit.penalties[0]


def test_cox_and_poisson_match_glmnet(real_data):
    reference = json.loads((Path(__file__).parents[1] / "reference" / "glmnet.json").read_text())
    survival, smokers = real_data("nki70_y.csv"), real_data("nhefs.csv")
    cases = {
        "cox": dict(X=real_data("nki70_X.csv.gz"), y=survival.assign(time=np.ceil(survival.time))),
        "poisson": dict(
            X=smokers[["sex", "race", "age", "school", "wt71", "ht"]],
            y=smokers.smokeintensity,
            offset=np.log(smokers.smokeyrs),
        ),
    }
    for family, data in cases.items():
        expected, folds = reference[family], np.arange(len(data["y"])) % 4
        options = dict(family=family, l1_ratio=0.6, penalties=expected["penalties"], tol=1e-10)
        fit = cv_elastic_net(**data, folds=folds, **options)
        assert_allclose(fit.coef, expected["coef"], atol=1e-6)
        assert_allclose(fit.loss, expected["loss"], rtol=1e-6)


def test_penalty_factors_of_zero_two_and_infinity():
    least_squares = np.linalg.lstsq(np.column_stack([X, np.ones(60)]), Y)[0][:-1]
    assert_allclose(elastic_net_path(X, Y, penalty_factors=np.zeros(12)).coef[0], least_squares)
    doubled = path(penalty_factors=np.full(12, 2))
    assert_allclose(doubled.coef, path(penalties=2 * PENALTIES).coef, atol=1e-9)
    left_out = path(penalty_factors=[np.inf] + [1] * 11)
    assert not left_out.coef[:, 0].any()
    assert_allclose(left_out.coef[:, 1:], path(X[:, 1:]).coef, atol=1e-9)


def test_the_grid_starts_where_the_first_penalised_feature_enters():
    factors = pd.Series([0] + [1] * 11, FRAME.columns)[::-1]
    fit = elastic_net_path(FRAME, Y, penalty_factors=factors)
    assert np.flatnonzero(fit.coef[0]).tolist() == [0]
    assert np.count_nonzero(fit.coef[1]) > 1


def test_penalties_keep_the_order_they_were_given_in():
    mixed = path(penalties=PENALTIES[[1, 2, 0]])
    assert_array_equal(mixed.penalties, PENALTIES[[1, 2, 0]])
    assert_array_equal(mixed.coef, path().coef[[1, 2, 0]])


def test_constant_duplicate_and_offset_columns():
    clean, odd = X.copy(), X.copy()
    clean[:, 10:] = 0
    odd[:, 0], odd[:, 10], odd[:, 11] = 1e9 + X[:, 0], 0.1, X[:, 1]
    fit = path(odd)
    assert not fit.coef[:, 10].any()
    assert_allclose(fit.predict(odd), path(clean).predict(clean), atol=1e-5)
    odd[:, 10] = np.arange(60) == 0
    assert np.isfinite(cv_elastic_net(odd, Y, folds=4, penalties=PENALTIES).loss).all()


def test_tables_are_matched_by_name():
    fit = path(FRAME)
    assert_array_equal(fit.coef, path().coef)
    assert_array_equal(path(pl.DataFrame(X)).coef, fit.coef)
    assert_allclose(fit.predict(FRAME.iloc[:1, ::-1].assign(note="x")), fit.predict(X)[:1])
    with pytest.raises(InputError, match="no column 'gene3'"):
        fit.predict(FRAME.drop(columns="gene3"))


def test_folds_follow_the_seed_and_not_the_order_of_rows():
    order = np.random.default_rng(0).permutation(60)
    options = dict(folds=4, penalties=PENALTIES)
    first = cv_elastic_net(X, Y, **options)
    assert_array_equal(cv_elastic_net(X[order], Y[order], **options).folds, first.folds[order])
    assert (cv_elastic_net(X, Y, seed=1, **options).folds != first.folds).any()


def test_two_events_can_be_cross_validated_and_one_cannot():
    assert np.isfinite(cv_elastic_net(X, np.arange(60) < 2, family="logistic").loss).all()
    with pytest.raises(InputError, match="all 1 rows of class True"):
        cv_elastic_net(X, np.arange(60) < 1, family="logistic")


@pytest.mark.parametrize(
    ("options", "status"),
    [
        (dict(y=X[:, 0] > 0, family="logistic", penalties=[0.3, 0.1, 0]), Status.SEPARATED),
        (dict(y=X[:, 0] > 0, family="logistic", penalty_factors=[0] + [1] * 11), Status.SEPARATED),
        (dict(X=NO_EVENTS, y=BINARY, family="poisson", penalties=[0.3, 0.1, 0]), Status.SEPARATED),
        (
            dict(X=NO_EVENTS, y=np.c_[Y**2, BINARY], family="cox", penalties=[0.3, 0.1, 0]),
            Status.SEPARATED,
        ),
        (dict(y=BINARY, family="logistic", max_steps=1), Status.STEP_LIMIT),
        (dict(X=regression(0, p=100)[0], penalties=[0.3, 0.1, 1e-16]), Status.UNDETERMINED),
    ],
)
def test_failures_are_flagged_with_one_warning(options, status):
    with pytest.warns(ConvergenceWarning) as caught:
        fit = path(**options | dict(tol=1e-4))
    assert len(caught) == 1
    assert caught[0].filename == __file__
    assert fit.status[-1] == status


def test_a_tiny_penalty_is_solved_to_its_own_scale():
    wide, y = regression(0, p=100)
    fit = elastic_net_path(wide, y, penalties=[0.3, 0.1, 1e-7], standardize=False)
    assert optimality(wide, y, fit.coef[-1], fit.intercept[-1], 1e-7) < 1e-9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            dict(X=FRAME.assign(gene2=FRAME.gene2.mask(FRAME.index == 7))),
            "'gene2', first nan in row 7",
        ),
        (dict(X=np.where(X > 2.5, np.inf, X)), "infinite"),
        (dict(X=FRAME.assign(gene1="high")), "'gene1' must hold numbers"),
        (dict(X=X[0]), "rows and columns"),
        (dict(y=Y[1:]), "59 entries"),
        (dict(y=np.ones(60)), "1 in all 60 rows"),
        (dict(y=np.ones(60), family="logistic"), "needs 2 classes"),
        (dict(weights=-np.ones(60)), "weights must not be"),
        (dict(penalties=[-1]), "penalties must not be"),
        (dict(X=FRAME, y=pd.Series(Y)[::-1]), "another order"),
        (dict(alpha=0.5), "l1_ratio="),
        (dict(y=np.c_[Y**2, 1 + BINARY], family="cox"), "1 where seen"),
        (dict(y=Y, family="poisson"), "below 0"),
        (dict(l1_ratio=2), "l1_ratio"),
        (dict(family="gamma"), "family"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(InputError, match=message):
        path(**options)


def test_data_of_similar_size_compile_nothing(compiles):
    def usual():
        cv_elastic_net(X, Y)

    def similar():
        assert cv_elastic_net(X[:-7, :-2], Y[:-7]).coef.shape == (100, 10)

    assert not compiles(similar, after=usual)
    # The detector does fire, for a size that no other test may use.
    assert compiles(lambda: cv_elastic_net(*regression(0, n=2900)), after=usual)


@pytest.mark.parametrize("options", [{}, dict(y=BINARY, family="logistic")], ids=["grams", "rows"])
def test_a_column_that_varies_only_by_rounding_is_constant(options):
    rounded = np.c_[X[:, :11], np.where(BINARY > 0, 0.3, 0.1 + 0.2)]
    assert not path(**options | dict(X=rounded)).coef[:, 11].any()
    # A small spread around a large mean, as of times in seconds, is real.
    shifted = path(**options | dict(X=X + 1e10, standardize=True))
    assert_allclose(shifted.coef, path(**options | dict(standardize=True)).coef, atol=1e-4)


def test_free_and_dropped_coefficients_leave_their_group():
    groups, factors = np.arange(12) // 4, np.array([0, 1, np.inf, 1] + [1] * 8)
    fit = path(groups=groups, penalty_factors=factors, penalties=[50, 0.3, 0.1], standardize=False)
    assert_allclose(fit.coef[0], [np.polyfit(X[:, 0], Y, 1)[0]] + [0] * 11, atol=1e-8)
    coef, gradient = fit.coef[2], (fit.predict(X)[:, 2] - Y) @ X / len(Y)
    assert coef[2] == 0
    assert gradient[0] == pytest.approx(0, abs=1e-7)
    assert_allclose(gradient[[1, 3]], -0.1 * coef[[1, 3]] / np.linalg.norm(coef[[1, 3]]), atol=1e-7)
    with pytest.raises(InputError, match="differ within the groups 1\\."):
        path(groups=groups, penalty_factors=np.where(np.arange(12) == 5, 2, factors))
