"""The exact lasso path, the fused penalty, splines and richer GLS, against independent algebra."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.interpolate import make_interp_spline
from scipy.spatial.distance import pdist

from jaxite import core
from jaxite.core.causal.arms import vertices
from jaxite.core.linear.splines import SplineBasis
from tests.support import generalized_lasso, regression

seeds = st.integers(0, 10**6)


@given(seeds, st.sampled_from([15, 60]))
def test_the_exact_path_needs_no_further_steps(seed, rows):
    X, y = regression(seed, p=24)
    X[:, 5], X[:, 7], weights = X[:, 6], 0, 1.0 * (np.arange(60) < rows)
    factors, fixed = np.random.default_rng(seed).uniform(0.5, 2, 24), np.zeros(24)
    factors[:2], factors[8], factors[10:14], fixed[10:16] = 0, np.inf, 0, 0.05
    loss = core.make_design(X, y, weights=weights, intercept=False).training(1)
    scales = np.append(np.inf, np.geomspace(3, 0.003, 15))
    exact, stepped = (
        core.solve_path(
            loss, core.ElasticNet(), scales, factors, fixed=fixed,
            solver=core.Solver(tol=1e-9, homotopy=homotopy),
        )
        for homotopy in (True, False)
    )  # fmt: skip
    # Once the support spans all the rows, the shortcut may have to hand over.
    assert not exact.steps[: 16 if rows > 24 else 4].any()
    assert_allclose(exact.coef @ X[:rows].T, stepped.coef @ X[:rows].T, atol=1e-5)


def test_a_wrong_shortcut_is_caught():
    loss = core.make_design(*regression(0, p=24), intercept=False).training(1)
    tried, plain = (
        core.solve_path(
            loss, core.ElasticNet(0.5), np.geomspace(3, 0.003, 16), np.ones(24), fixed=np.zeros(24),
            solver=core.Solver(tol=1e-9, homotopy=homotopy),
        )
        for homotopy in (True, False)
    )  # fmt: skip
    assert_allclose(tried.coef, plain.coef, atol=1e-7)


@given(seeds)
def test_the_fused_step_solves_its_problem(seed):
    random = np.random.default_rng(seed)
    point, strength, fusion = random.normal(size=6), random.uniform(0, 0.5), random.uniform(0, 3)
    penalty = core.FusedLasso(fusion, length=6)
    operator = np.vstack([np.eye(6), fusion * np.diff(np.eye(6), axis=0)])
    expected = generalized_lasso(np.eye(6), point, strength * operator)
    assert_allclose(jax.jit(core.FusedLasso.prox)(penalty, point, strength), expected, atol=1e-8)
    entry = jax.jit(core.FusedLasso.entry_strength)(penalty, point)[0]
    moved = [
        jax.jit(core.FusedLasso.prox)(penalty, point, entry * share).any()
        for share in (0.999, 1.001)
    ]
    assert moved == [True, False]


@pytest.mark.parametrize("n_arms", [2, 3, 7])
def test_arms_are_a_unit_apart(n_arms):
    assert_allclose(pdist(vertices(n_arms)), 1)
    assert_allclose(vertices(n_arms).sum(axis=0), 0, atol=1e-15)


def test_the_splines_span_the_natural_b_splines():
    random = np.random.default_rng(0)
    X = np.column_stack([random.lognormal(size=200), random.integers(2, size=200)])
    weights = np.append(np.zeros(3), np.ones(197))
    X[:3, 0] = 100, 150, 200
    splines = jax.tree.map(np.asarray, jax.jit(SplineBasis.of)(X, np.arange(2), weights))
    terms, x = splines.columns(X), X[3:, 0]
    assert not terms[:, 5:].any()
    assert_allclose(np.diff(terms[:3], 2, axis=0), 0, atol=1e-6)
    basis = np.column_stack([np.ones(197), (x - x.mean()) / x.std(), terms[3:, :5]])
    assert_allclose(basis.T @ basis / 197, np.eye(7), atol=1e-8)
    knots = splines.low[0] + np.append(splines.knots[:, 0], 1) / splines.inverse_range[0]
    assert_allclose(knots[1:-1], np.quantile(x, [0.1, 0.3, 0.5, 0.7, 0.9]), rtol=0.1)
    assert knots[0] < x.min() < x.max() < knots[-1] < x.max() + x.std() / 2
    assert abs(knots[:, None] - x).min() > 1e-6  # They are saved, so none is a subject's own.
    splines = make_interp_spline(knots, np.eye(7), bc_type="natural")(x)
    assert_allclose(basis @ (basis.T @ splines / 197), splines, atol=1e-7)


@pytest.mark.parametrize("unstructured", [False, True])
def test_gls_with_covariate_by_time_terms(unstructured):
    random = np.random.default_rng(1)
    subject, visit = np.divmod(random.permutation(160)[:110], 4)
    time, cluster = np.array([1.0, 2, 4, 8])[visit], np.arange(40) // 3
    layout = core.Layout.of(subject, time, cluster, 40, [1, 2, 4, 8])
    matrix = np.cov(random.normal(size=(4, 12)))
    covariance = core.Covariance(0.2, 0.3, 2.0, matrix if unstructured else None)
    own = matrix[visit][:, visit] if unstructured else 0.5 * np.exp(-abs(time[:, None] - time) / 2)
    dense = 0.2 * (cluster[subject, None] == cluster[subject]) + (subject[:, None] == subject) * (
        0.3 + own
    )
    covariates, y, weights = (
        random.normal(size=(40, 3)),
        random.normal(size=110),
        random.uniform(1, 2, 14),
    )
    columns = core.Columns(time[:, None] ** [1, 2], covariates, covariates[:, :2], time)
    X = np.column_stack(
        [columns.by_row, covariates[subject], covariates[subject, :2] * time[:, None]]
    )
    precision = np.linalg.inv(dense) * weights[cluster[subject]]
    fit = jax.jit(core.gls)(y, columns, layout, covariance, weights)
    assert_allclose(fit.coef, np.linalg.solve(X.T @ precision @ X, X.T @ precision @ y), atol=1e-8)
    determinant = jax.jit(core.Covariance.log_determinant)(covariance, layout).sum()
    assert_allclose(determinant, np.linalg.slogdet(dense)[1])


def test_an_unstructured_matrix_is_recovered_despite_dropout():
    random = np.random.default_rng(2)
    truth = np.array([[0.5, 0.4, -0.1], [0.4, 1.0, 0.5], [-0.1, 0.5, 1.5]])
    table = random.multivariate_normal(np.zeros(3), truth, 20_000)
    subject, visit = np.nonzero((table[:, :1] < 0.3) | (np.arange(3) == 0))
    layout = core.Layout.of(subject, visit, visits=range(3))
    found = core.estimate_covariance(table[subject, visit], layout, "unstructured")
    assert_allclose(found.matrix, truth, atol=0.04)
