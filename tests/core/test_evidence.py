"""The marginal likelihood against dense algebra and squeezy, and the whole fit under transforms."""

import json
import os
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.linalg import null_space

from jaxite import core
from jaxite.core.adaptive.evidence import search
from tests.support import finite_difference, regression

GROUPS = np.arange(60) // 20
LOG_PENALTIES = np.log([10.0, 40, 200])


def kernels_of(X, groups=GROUPS):
    return np.stack([X[:, groups == g] @ X[:, groups == g].T for g in np.unique(groups)])


def response(family, X, y):
    random = np.random.default_rng(0)
    if family == "cox":
        return np.column_stack([np.ceil(3 * np.exp(-y / 2)), random.random(len(y)) < 0.7])
    return {"gaussian": y, "logistic": 1.0 * (y > 0), "poisson": random.poisson(np.exp(y / 2))}[
        family
    ]


def log_likelihood(family, eta, y):
    if family == "cox":
        at_risk = y[:, 0] >= y[:, [0]]
        return y[:, 1] @ (eta - jnp.log(at_risk @ jnp.exp(eta)))
    if family == "poisson":
        return jax.scipy.stats.poisson.logpmf(y, jnp.exp(eta)).sum()
    return y @ eta - jnp.logaddexp(0, eta).sum()


@pytest.mark.parametrize("family", ["logistic", "poisson", "cox"])
def test_laplace_approximation_matches_one_in_coefficient_space(family):
    X, y = regression(0, n=30, p=61)
    X, free, y = X[:, 1:], X[:, :1], response(family, X, y)
    terms = np.column_stack([X * np.exp(-LOG_PENALTIES / 2)[GROUPS], free, np.ones(30)])

    def energy(coef):
        return coef[:60] @ coef[:60] / 2 - log_likelihood(family, terms @ coef, y)

    mode = optimize.minimize(jax.jit(jax.value_and_grad(energy)), np.zeros(62), jac=True, tol=1e-10)
    expected = -mode.fun - np.linalg.slogdet(jax.jit(jax.hessian(energy))(mode.x)[:60, :60])[1] / 2

    def value(log_penalties):
        return core.log_marginal_likelihood(
            log_penalties, kernels_of(X), y, family, unpenalized=free
        )

    assert_allclose(value(LOG_PENALTIES), expected, atol=1e-6)
    direction = np.array([1, -2, 0.5])
    slope = finite_difference(value, LOG_PENALTIES, direction)
    assert_allclose(jax.grad(value)(LOG_PENALTIES) @ direction, slope, rtol=1e-6)
    assert np.isfinite(jax.grad(value)(np.array([3, 800, np.inf]))).all()


def test_reml_is_the_likelihood_of_contrasts_and_zero_weights_are_absent():
    X, y = regression(1, n=30, p=60)
    weights = 1.0 * (np.arange(30) >= 5)
    contrasts = null_space(np.ones((1, 25)))
    covariance = np.eye(25) + np.tensordot(np.exp(-LOG_PENALTIES), kernels_of(X[5:]), 1)
    covariance, z = contrasts.T @ covariance @ contrasts, contrasts.T @ y[5:]
    variance = z @ np.linalg.solve(covariance, z) / 24
    expected = stats.multivariate_normal(cov=variance * covariance).logpdf(z) - np.log(25) / 2
    assert_allclose(
        core.log_marginal_likelihood(LOG_PENALTIES, kernels_of(X), y, weights=weights), expected
    )


def test_squeezys_values_on_the_colon_data(real_data):
    X, samples = real_data("colon_X.csv.gz"), real_data("colon_samples.csv")
    kernels = kernels_of(
        ((X - X.mean()) / X.std()).to_numpy(), real_data("colon_codata.csv").group.to_numpy()
    )
    age, y = stats.zscore(samples.age, ddof=1), (samples.response == "TherBenefit").to_numpy(float)
    path = Path(os.environ["JAXITE_DATA"]).parent / "reference" / "squeezy_colon.json"
    reference = json.loads(path.read_text())
    cases = {
        "linear_response_age_noise_variance_0.5": (
            1e-8,
            dict(y=np.asarray(age), noise_variance=0.5),
        ),
        "logistic": (0.004, dict(y=y, family="logistic")),
        "logistic_with_age_unpenalised": (
            0.004,
            dict(y=y, family="logistic", unpenalized=np.c_[age]),
        ),
    }
    for name, (allowed, options) in cases.items():
        for point in reference[name]:
            evaluate = jax.value_and_grad(core.log_marginal_likelihood)
            value, gradient = evaluate(np.log(point["ridge_penalties"]), kernels, **options)
            assert_allclose(-value, point["value"], rtol=0, atol=allowed)
            assert_allclose(-gradient, point["gradient_in_log_penalties"], rtol=0, atol=allowed)


@pytest.mark.parametrize(
    ("family", "rows"),
    [("gaussian", 200), pytest.param("cox", 200, marks=pytest.mark.slow), ("gaussian", 40)],
)
def test_the_fit_reaches_the_maximum_in_either_form(family, rows):
    X, y = regression(2, n=rows, p=60)
    X, y = stats.zscore(X), response(family, X, stats.zscore(y))
    fit = core.fit_group_adaptive(
        X, y, core.CoData.of_groups(GROUPS), family=family, shrinkage=0.0, retune=False
    )
    value, gradient = jax.value_and_grad(core.log_marginal_likelihood)(
        np.log(fit.cells.ridge_penalties), kernels_of(X), y, family
    )
    assert fit.status == core.Status.CONVERGED
    assert_allclose(fit.log_marginal_likelihood, value, rtol=1e-8)
    assert np.abs(gradient).max() < 1e-4
    if family == "gaussian":
        ridge = np.linalg.solve(X.T @ X + np.diag(fit.cells.ridge_penalties[GROUPS]), X.T @ y)
        assert_allclose(fit.ridge_coef, ridge, atol=1e-9)


def test_tall_data_never_meets_an_n_by_n_matrix():
    X, y = jax.ShapeDtypeStruct((100_000, 60), float), jax.ShapeDtypeStruct((100_000, 2), float)
    codata = core.CoData.of_groups(GROUPS)
    traced = jax.make_jaxpr(
        lambda X, y: core.fit_group_adaptive(X, y, codata, family="cox", retune=False)
    )
    program = str(traced(X, y))
    assert search.__name__ in program
    assert "[100000,60]" in program  # This is how a shape is written.
    assert "100000,100000" not in program


@pytest.mark.slow
def test_the_whole_fit_under_jit_vmap_and_grad():
    X, y = regression(3, n=40, p=60)
    random, codata = np.random.default_rng(3), core.CoData.of_groups(GROUPS)
    weights = random.poisson(1.5, (2, 40)).astype(float)

    def summary(y, weights):
        fit = core.fit_group_adaptive(X, y, codata, weights, n_folds=3)
        return jnp.sum(fit.coef[:4] * jnp.array([1, -1, 1, 1])) + fit.groups.rates[1]

    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(summary), (None, 0)))(y, weights)
    assert_allclose(values, [summary(y, each) for each in weights], rtol=1e-5)
    direction = random.normal(size=40)
    expected = finite_difference(lambda y: summary(y, weights[0]), y, direction, 1e-3)
    assert_allclose(gradients[0] @ direction, expected, rtol=2e-3)
    assert not gradients[0][weights[0] == 0].any()


@pytest.mark.slow
def test_float32():
    X, y = regression(4, n=40, p=60, family="logistic")
    options = dict(codata=core.CoData.of_groups(GROUPS), family="logistic", retune=False)
    fit = core.fit_group_adaptive(X.astype(np.float32), y.astype(np.float32), **options)
    assert (fit.coef.dtype, fit.status) == (np.float32, core.Status.CONVERGED)
    assert_allclose(fit.coef, core.fit_group_adaptive(X, y, **options).coef, atol=2e-3)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("gaussian", {}),
        ("gaussian", dict(noise_variance=1.0)),
        ("gaussian", dict(unpenalized=np.arange(1990.0, 2020)[:, None])),
        ("poisson", {}),
        ("cox", {}),
    ],
)
def test_float32_with_features_that_are_not_centred(family, options):
    X, y = regression(5, n=30, p=60)
    arguments = LOG_PENALTIES - 3, kernels_of(X + 8), response(family, X, y), family
    expected = float(core.log_marginal_likelihood(*arguments, **options))
    with jax.enable_x64(False):
        value = core.log_marginal_likelihood(*arguments, **options)
    assert value.dtype == np.float32
    assert float(value) == pytest.approx(expected, abs=0.01)


def test_a_known_noise_variance_keeps_the_features_means():
    X, y = regression(5, n=30, p=60)
    kernels = kernels_of(X + 8)
    covariance = 2 * (np.eye(30) + np.tensordot(np.exp(-LOG_PENALTIES), kernels, 1))
    pull = np.linalg.solve(covariance, np.ones(30))
    expected = stats.multivariate_normal(cov=covariance).logpdf(y - pull @ y / pull.sum())
    value = core.log_marginal_likelihood(LOG_PENALTIES, kernels, y, noise_variance=2.0)
    assert_allclose(value, expected)
