"""The solver against scikit-learn, jaxopt and its own optimality conditions."""

import jax
import jax.numpy as jnp
import jaxopt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import ElasticNet, LogisticRegression, enet_path

from jaxite import core
from jaxite.core import Status
from tests.support import FAMILIES, optimality, regression

seeds = st.integers(0, 10**6)
WIDE = dict(n=40, p=500)
SHAPES = pytest.mark.parametrize("shape", [{}, WIDE], ids=["tall", "wide"])


@SHAPES
@pytest.mark.parametrize("l1_ratio", [1.0, 0.4])
def test_gaussian_fit_matches_scikit_learn(shape, l1_ratio):
    X, y = regression(0, **shape)
    weights = np.random.default_rng(1).random(len(y))
    peer = ElasticNet(0.05, l1_ratio=l1_ratio, tol=1e-14, max_iter=10**6).fit(X, y, weights)
    fit = core.elastic_net(X, y, 0.05, l1_ratio, weights=weights)
    assert fit.status == Status.CONVERGED
    assert_allclose(fit.coef, peer.coef_, atol=1e-8)
    assert_allclose(fit.intercept, peer.intercept_, atol=1e-8)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_logistic_fit_matches_scikit_learn():
    X, y = regression(0, family="logistic")
    peer = LogisticRegression(C=1 / (0.03 * len(y)), l1_ratio=0.6, solver="saga", tol=1e-13)
    peer.set_params(max_iter=10**6, random_state=0).fit(X, y)
    fit = core.elastic_net(X, y, 0.03, 0.6, "logistic")
    assert_allclose(fit.coef, peer.coef_[0], atol=1e-7)


@SHAPES
def test_path_matches_scikit_learn(shape):
    X, y = regression(2, **shape)
    path = core.elastic_net_path(X, y, l1_ratio=0.9, tol=1e-11)
    penalties, coefs, _ = enet_path(
        X - X.mean(0), y - y.mean(), l1_ratio=0.9, eps=0.01, tol=1e-14, max_iter=10**6
    )
    assert_allclose(path.penalties, penalties)
    assert_allclose(path.coef, coefs.T, atol=1e-7)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("blocks", [False, True], ids=["elastic net", "group lasso"])
def test_our_losses_and_steps_plug_into_jaxopt(family, blocks):
    X, y = regression(3, family=family)
    penalty = core.GroupLasso(np.arange(12) // 3) if blocks else core.ElasticNet(0.7)
    loss = core.make_design(X, y, family=family, intercept=False).training(1)
    peer = jaxopt.ProximalGradient(loss, penalty.prox, tol=1e-12, maxiter=10**5, stepsize=0.1)
    strength = 0.3 if family == "gaussian" else 0.15
    expected = peer.run(jnp.zeros(12), strength).params
    assert 0 < np.count_nonzero(expected) < 12
    assert_allclose(
        core.solve_path(loss, penalty, np.array([strength])).coef[0], expected, atol=1e-8
    )


def test_group_lasso_matches_jaxopts_own_operator():
    X, y = regression(4)
    peer = jaxopt.ProximalGradient(
        lambda coef: jnp.mean((y - X @ coef.ravel()) ** 2) / 2,
        jax.vmap(jaxopt.prox.prox_group_lasso, (0, None, None)),
        tol=1e-12,
        maxiter=10**5,
        stepsize=0.1,
    )
    expected = peer.run(jnp.zeros((4, 3)), 0.2).params.ravel()
    fit = core.elastic_net(X, y, 0.2, groups=np.arange(12) // 3, intercept=False)
    assert_allclose(fit.coef, expected, atol=1e-8)


@given(seeds)
def test_group_lasso_is_optimal_with_unequal_scattered_groups(seed):
    X, y = regression(seed, **WIDE)
    groups = 7 * np.random.default_rng(seed).integers(120, size=500)
    fit = core.elastic_net(X, y, 0.25, groups=groups)
    assert fit.status == Status.CONVERGED
    coef = np.asarray(fit.coef)
    gradient = (X @ coef + float(fit.intercept) - y) @ X / len(y)
    for group in np.unique(groups):
        block, pull = coef[groups == group], gradient[groups == group]
        if block.any():
            assert_allclose(pull, -0.25 * block / np.linalg.norm(block), atol=1e-9)
        else:
            assert np.linalg.norm(pull) <= 0.25 + 1e-9


@SHAPES
@pytest.mark.parametrize("family", FAMILIES)
@given(seeds, st.sampled_from([0.05, 0.5, 1.0]), st.sampled_from([0.0, 0.3, 0.95]))
def test_optimality_conditions_hold(shape, family, seed, l1_ratio, correlation):
    X, y = regression(seed, family=family, correlation=correlation, **shape)
    random = np.random.default_rng(seed)
    penalty = 10 ** random.uniform(-2.5, -0.5) * random.uniform(0.5, 2, X.shape[1])
    penalty[[5, 6]] = 0, np.inf
    weights, offset = random.exponential(size=len(y)), 0.3 * random.normal(size=len(y))
    fit = core.elastic_net(X, y, penalty, l1_ratio, family, weights, offset)
    assert fit.status == Status.CONVERGED
    residual = optimality(X, y, fit.coef, fit.intercept, penalty, l1_ratio, family, weights, offset)
    assert residual < 1e-9


@SHAPES
@pytest.mark.parametrize("family", FAMILIES)
@given(seeds, st.sampled_from([1e-3, 1e-4, 1e-8]))
def test_tol_bounds_the_residual_along_a_path(shape, family, seed, tol):
    X, y = regression(seed, family=family, **shape)
    X -= X.mean(axis=0)  # The residual is defined on centred columns.
    path = jax.tree.map(np.asarray, core.elastic_net_path(X, y, family=family, tol=tol))
    assert not path.status.any()
    assert not path.coef[0].any()
    fits = zip(path.coef, path.intercept, path.penalties, strict=True)
    assert max(optimality(X, y, *fit, family=family) for fit in fits) <= tol * path.penalties[0]


@pytest.mark.parametrize(
    "shape", [{}, pytest.param(WIDE, marks=pytest.mark.slow)], ids=["tall", "wide"]
)
@pytest.mark.parametrize("family", FAMILIES)
@given(seeds, st.sampled_from([0, 0.95, 0.999]), st.sampled_from([0.05, 1.0]))
def test_skewed_collinear_and_separable_data_converge(shape, family, seed, correlation, l1_ratio):
    X, y = regression(seed, correlation=correlation, **shape)
    X[:, 4:8], X[:, 8:10], X[:, 10] = np.exp(1.5 * X[:, :4]), X[:, :2] > 1, X[:, 0]
    y = y if family == "gaussian" else 1.0 * (X[:, 0] >= np.sort(X[:, 0])[-3])
    path = core.elastic_net_path(X, y, family=family, l1_ratio=l1_ratio, min_ratio=1e-4)
    assert not path.status.any()


@pytest.mark.parametrize("family", FAMILIES)
@given(seeds)
def test_weights_count_rows(family, seed):
    X, y = regression(seed, family=family)
    counts = np.random.default_rng(seed).permutation(np.resize([0, 1, 2], len(y)))
    rows = np.repeat(np.arange(len(y)), counts)
    options = dict(family=family, l1_ratio=0.8, standardize=True, tol=1e-11)
    copied = core.elastic_net_path(X[rows], y[rows], **options)
    X[counts == 0] = 1e6
    weighted = core.elastic_net_path(X, y, weights=counts, **options)
    assert_allclose(weighted.penalties, copied.penalties)
    assert_allclose(weighted.coef, copied.coef, atol=1e-8)


@SHAPES
@pytest.mark.parametrize("family", FAMILIES)
def test_gradient_steps_agree_with_coordinate_steps(shape, family):
    X, y = regression(5, family=family, **shape)
    paths = [
        core.elastic_net_path(X, y, family=family, tol=1e-11, inner=inner)
        for inner in ("coordinate", "gradient")
    ]
    assert not paths[1].status.any()
    assert_allclose(paths[0].coef, paths[1].coef, atol=1e-7)


@SHAPES
@pytest.mark.parametrize("family", FAMILIES)
def test_cross_validation_equals_separate_fits(shape, family):
    X, y = regression(6, family=family, **shape)
    random = np.random.default_rng(6)
    folds, weights = random.choice(3, len(y), p=[0.5, 0.3, 0.2]), random.exponential(size=len(y))
    options = dict(family=family, standardize=True, tol=1e-11)
    cv = core.cv_elastic_net(X, y, folds, 3, weights=weights, **options)
    deviance = np.zeros(100)
    for fold in range(3):
        path = core.elastic_net_path(
            X, y, cv.penalties, weights=weights * (folds != fold), **options
        )
        eta = X @ np.asarray(path.coef).T + np.asarray(path.intercept)
        logistic = 2 * (np.logaddexp(0, eta) - y[:, None] * eta)
        deviance += (weights * (folds == fold)) @ (
            (y[:, None] - eta) ** 2 if family == "gaussian" else logistic
        )
    assert_allclose(cv.loss, deviance / weights.sum(), rtol=1e-7)
    assert cv.best_penalty == cv.penalties[np.argmin(deviance)]


def test_no_penalty_is_least_squares_however_collinear():
    X, y = regression(7, correlation=0.99999)
    expected = np.linalg.lstsq(np.column_stack([X, np.ones(len(y))]), y)[0]
    assert_allclose(core.elastic_net(X, y, 0.0).coef, expected[:-1], rtol=1e-6)


def test_ridge_on_wide_data_matches_dense_algebra():
    X, y = regression(8, **WIDE)
    centered = X - X.mean(0)
    expected = centered.T @ np.linalg.solve(centered @ centered.T + 40 * 0.5 * np.eye(40), y)
    assert_allclose(core.elastic_net(X, y, 0.5, 0.0).coef, expected, atol=1e-9)


def test_columns_in_wild_units_are_all_fitted():
    X, y = regression(9)
    units = 10.0 ** np.linspace(-6, 6, 12)
    fit = core.elastic_net(X * units, y, 0.05 * units)
    assert_allclose(fit.coef * units, core.elastic_net(X, y, 0.05).coef, atol=1e-8)


def test_an_outgrown_working_set_is_flagged_and_cannot_win():
    X, y = regression(10, **WIDE)
    cv = core.cv_elastic_net(X, y, np.arange(40) % 3, 3, max_working_set=12)
    failed = np.asarray(cv.status) == Status.WORKING_SET_FULL
    assert failed[-1]
    assert not failed[0]
    assert np.isinf(np.asarray(cv.loss)[failed]).all()
    assert cv.status[cv.best_index] == Status.CONVERGED


def test_folds_must_be_numbered_from_zero_and_be_several():
    X, y = regression(10)
    for folds in 1 + np.arange(60) % 3, np.zeros(60, int):
        assert core.cv_elastic_net(X, y, folds, 3, standardize=True).status.all()


def test_failures_have_their_own_status():
    X, y = regression(11, family="logistic")
    wide, wide_y = regression(11, **WIDE)
    rare = X.copy()
    rare[:, 0] = (y == 1) & (np.arange(len(y)) < 9)
    only_first = np.where(np.arange(12) == 0, 0, 0.05)
    cases = {
        "steps": (Status.STEP_LIMIT, core.elastic_net(X, y, 0.01, 1.0, "logistic", max_steps=1)),
        "complete": (
            Status.SEPARATED,
            core.elastic_net(X, 1.0 * (X[:, 0] > 0), 0.0, 1.0, "logistic"),
        ),
        "partial": (Status.SEPARATED, core.elastic_net(rare, y, only_first, 1.0, "logistic")),
        "one class": (Status.SEPARATED, core.elastic_net(X, 0 * y, 0.1, 1.0, "logistic")),
        "p > n": (Status.UNDETERMINED, core.elastic_net(wide, wide_y, 0.0)),
        "labels": (Status.NOT_FINITE, core.elastic_net(X, 2 * y - 1, 0.1, 1.0, "logistic")),
        "nan": (Status.NOT_FINITE, core.elastic_net(np.where(X > 2, np.nan, X), y, 0.1)),
        "penalty": (Status.NOT_FINITE, core.elastic_net(X, y, -0.1)),
        "weights": (Status.NOT_FINITE, core.elastic_net(X, y, 0.1, weights=X[:, 0] + 1)),
    }
    assert {name: Status(int(fit.status)) for name, (_, fit) in cases.items()} == {
        name: status for name, (status, _) in cases.items()
    }


def test_an_extreme_row_alone_is_not_separation():
    X, y = regression(12, family="logistic")
    X[0, 0], y[0] = 100, 1
    penalty = np.where(np.arange(12) == 0, 0, 0.05)
    assert core.elastic_net(X, y, penalty, 1.0, "logistic").status == Status.CONVERGED
