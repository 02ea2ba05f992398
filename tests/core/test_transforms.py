"""The solver under `jit`, `vmap` and `grad`, in both precisions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxite import core
from tests.support import finite_difference, regression

FAMILIES = ["gaussian", pytest.param("logistic", marks=pytest.mark.slow)]


def inputs(family, **shape):
    X, y = regression(0, family=family, **shape)
    random = np.random.default_rng(0)
    return dict(
        X=X,
        y=np.clip(y, 0.1, 0.9) if family == "logistic" else y,
        penalty=np.append([0.0, np.inf], np.full(X.shape[1] - 2, 0.06)),
        l1_ratio=np.float64(0.7),
        weights=random.uniform(0.5, 2, len(y)),
        offset=0.1 * random.normal(size=len(y)),
    )


@pytest.mark.parametrize(
    ("family", "shape", "options"),
    [
        ("gaussian", {}, dict(standardize=True)),
        ("logistic", {}, {}),
        ("gaussian", dict(n=40, p=500), {}),
        ("logistic", {}, dict(groups=np.append([0, 1], 2 + np.arange(10) // 3))),
    ],
    ids=["gaussian", "logistic", "wide", "groups"],
)
def test_derivatives_match_finite_differences(family, shape, options):
    point = inputs(family, **shape)
    random = np.random.default_rng(1)
    probe = random.normal(size=point["X"].shape[1])

    def summary(point):
        fit = core.elastic_net(**point, family=family, tol=0.0, **options)
        return fit.coef @ probe + fit.intercept

    gradient = jax.grad(summary)(point)
    for name, value in point.items():
        direction = random.normal(size=np.shape(value))
        if name == "penalty":
            direction = np.where(value == 0.06, 0.06, 0)
        expected = finite_difference(
            lambda moved, name=name: summary(point | {name: moved}), value, direction, 1e-6
        )
        assert abs(expected) > 1e-4
        assert_allclose(np.sum(gradient[name] * direction), expected, rtol=1e-5, err_msg=name)


def test_second_and_forward_derivatives():
    X, y = regression(2, family="logistic")

    def size(penalty):
        return jnp.sum(core.elastic_net(X, y, penalty, 0.5, "logistic", tol=0.0).coef ** 2)

    slope = jax.jit(jax.grad(size))
    assert_allclose(jax.jacfwd(size)(0.05), slope(0.05), rtol=1e-9)
    expected = finite_difference(slope, 0.05, 1.0, 1e-6)
    assert_allclose(jax.jit(jax.grad(slope))(0.05), expected, rtol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_compositions_of_transforms_agree(family):
    X, y = regression(3, family=family)
    weights = np.random.default_rng(3).poisson(1, (3, len(y))).astype(float)

    def size(weights):
        return jnp.sum(core.elastic_net(X, y, 0.05, 0.8, family, weights).coef ** 2)

    values, gradients = zip(*map(jax.value_and_grad(size), weights), strict=True)
    mapped = jax.jit(jax.vmap(jax.value_and_grad(size)))(weights)
    assert_allclose(mapped[0], np.array(values), rtol=1e-9)
    assert_allclose(mapped[1], np.array(gradients), atol=1e-9)
    total = jax.grad(lambda weights: jnp.sum(jax.vmap(size)(weights)))(weights)
    assert_allclose(total, np.array(gradients), atol=1e-9)


@pytest.mark.slow
def test_a_jitted_wide_path_grows_its_working_set():
    X, y = regression(4, n=40, p=500)

    def path(l1_ratio):
        return core.elastic_net_path(X, y, l1_ratio=l1_ratio, tol=1e-11)

    ratios = np.array([1.0, 0.02])
    mapped = jax.jit(jax.vmap(path))(ratios)
    assert not mapped.status.any()
    assert np.count_nonzero(mapped.coef[1, -1]) > 256
    for coef, ratio in zip(mapped.coef, ratios, strict=True):
        assert_allclose(coef, path(ratio).coef, atol=1e-7)


@pytest.mark.parametrize("family", FAMILIES)
def test_cross_validated_loss_is_differentiable(family):
    X, y = regression(5, family=family)

    @jax.jit
    def loss(factors):
        options = dict(family=family, penalty_factors=factors, standardize=True, tol=0.0)
        penalties = jnp.array([0.1, 0.03])
        return core.cv_elastic_net(X, y, np.arange(60) % 3, 3, penalties, **options).loss[1]

    factors, direction = np.ones(12), np.random.default_rng(5).normal(size=12)
    expected = finite_difference(loss, factors, direction)
    assert_allclose(jax.grad(loss)(factors) @ direction, expected, rtol=1e-5)


def test_gradients_are_finite_for_awkward_columns_and_nan_for_a_failed_solve():
    X, y = regression(6, family="logistic")
    X[:, 4], X[:, 5], X[:, 6] = 0.1, X[:, 0], 1e9 + X[:, 6]

    def size(X, max_steps):
        fit = core.elastic_net(X, y, 0.02, 1.0, "logistic", standardize=True, max_steps=max_steps)
        return jnp.sum(fit.coef**2)

    assert np.isfinite(jax.grad(size)(X, 200)).all()
    assert np.isnan(jax.grad(size)(X, 1)).any()


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("x64", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_float32_stays_float32(family, x64):
    X, y = regression(7, n=40, p=500, family=family)

    def size(X, y):
        fit = core.elastic_net(X, y, 0.05, 0.9, family)
        return jnp.sum(fit.coef**2), fit

    exact_gradient, exact = jax.grad(size, has_aux=True)(X, y)
    with jax.enable_x64(x64):
        single = X.astype(np.float32), y.astype(np.float32)
        gradient, fit = jax.grad(size, has_aux=True)(*single)
        cv = core.cv_elastic_net(*single, np.arange(40) % 3, 3, family=family)
    assert fit.coef.dtype == gradient.dtype == cv.loss.dtype == cv.coef.dtype == np.float32
    assert not np.any(fit.status)
    assert not np.any(cv.status)
    assert_allclose(np.asarray(fit.coef), exact.coef, atol=2e-4)
    assert_allclose(np.asarray(gradient), exact_gradient, atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_long_sums_do_not_stall_a_logistic_fit(dtype):
    X, y = (part.astype(dtype) for part in regression(8, n=50_000, family="logistic"))
    assert not core.elastic_net_path(X, y, family="logistic", tol=0.0).status.any()
