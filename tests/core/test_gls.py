"""Covariances and GLS against dense algebra."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn.linear_model import Lasso

from jaxite import core
from jaxite.core import Covariance
from tests.support import dense_covariance, finite_difference

ROWS, SUBJECTS, CLUSTERS = 150, 45, 12
COVARIANCES = {
    "independence": Covariance(),
    "exchangeable": Covariance(cluster=0.4),
    "ar1": Covariance(timescale=1.5),
    "nested": Covariance(0.3, 0.4),
    "all three": Covariance(0.2, 0.3, 2.0),
}
EACH = pytest.mark.parametrize("covariance", COVARIANCES.values(), ids=COVARIANCES)
seeds = st.integers(0, 10**6)


class Case:
    """Shuffled rows at irregular times, in very unequal subjects and clusters."""

    def __init__(self, seed, covariance):
        random = np.random.default_rng(seed)
        self.subject = (SUBJECTS * random.random(ROWS) ** 2).astype(int)
        clusters = np.append(
            (CLUSTERS * random.random(SUBJECTS - 1) ** 3).astype(int), CLUSTERS - 1
        )
        self.cluster, self.time = clusters[self.subject], random.uniform(0, 6, ROWS)
        self.layout = core.Layout.of(self.subject, self.time, clusters, SUBJECTS)
        self.dense = self.covariance(covariance)
        by_subject = np.column_stack([np.ones(SUBJECTS), random.normal(size=(SUBJECTS, 4))])
        self.columns = core.Columns(np.column_stack([self.time, self.time**2]), by_subject)
        self.X = np.column_stack([self.columns.by_row, by_subject[self.subject]])
        self.noise = np.linalg.cholesky(self.dense) @ random.normal(size=ROWS)
        self.y = self.X @ [0.3, 0, 1, 1, -1, 0, 0] + self.noise
        self.weights = random.uniform(0.5, 3, CLUSTERS)

    def covariance(self, covariance):
        return dense_covariance(self.subject, self.cluster, self.time, covariance)

    def whitened(self):
        """Rows whose plain sum of squares is the weighted mean over clusters of r' V⁻¹ r."""
        scale = np.sqrt(self.weights[self.cluster] / self.weights.sum())
        rows = scale[:, None] * np.column_stack([self.X, self.y])
        rows = np.linalg.solve(np.linalg.cholesky(self.dense), rows)
        return rows[:, :-1], rows[:, -1]


@EACH
@given(seeds)
def test_whitening_loss_and_determinant(covariance, seed):
    case = Case(seed, covariance)
    whitening = jax.jit(Covariance.whiten)(covariance, case.layout, np.eye(ROWS))
    assert_allclose(whitening.T @ whitening @ case.dense, np.eye(ROWS), atol=1e-8)
    log_determinant = jax.jit(Covariance.log_determinant)(covariance, case.layout).sum()
    assert_allclose(log_determinant, np.linalg.slogdet(case.dense)[1], atol=1e-8)
    loss = jax.jit(core.gls_loss)(case.y, case.layout, covariance, case.weights)
    assert_allclose(loss, np.sum(case.whitened()[1] ** 2) / 2)


@EACH
@given(seeds)
def test_unpenalised_fit(covariance, seed):
    case = Case(seed, covariance)
    fit = core.gls(case.y, case.columns, case.layout, covariance, case.weights)
    assert fit.status == core.Status.CONVERGED
    assert_allclose(fit.coef, np.linalg.lstsq(*case.whitened())[0], atol=1e-9)


@EACH
def test_lasso_matches_scikit_learn_on_whitened_rows(covariance):
    case = Case(0, covariance)
    peer = Lasso(1.5 / ROWS, fit_intercept=False, tol=1e-14, max_iter=10**6).fit(*case.whitened())
    fit = core.gls(case.y, case.columns, case.layout, covariance, case.weights, penalty=1.5)
    assert 0 < np.count_nonzero(peer.coef_) < 7
    assert_allclose(fit.coef, peer.coef_, atol=1e-8)


def test_each_lane_is_the_loss_without_its_fold():
    covariance, folds = COVARIANCES["all three"], np.arange(CLUSTERS) % 3
    case = Case(1, covariance)
    design = core.gls_design(case.y, case.columns, case.layout, covariance, case.weights, folds, 3)
    coef = np.random.default_rng(1).normal(size=7)

    def loss(weights):
        return core.gls_loss(case.y - case.X @ coef, case.layout, covariance, weights)

    for fold in range(3):
        assert_allclose(design.training(fold)(coef), loss(case.weights * (folds != fold)))
        held_out = design.held_out(fold, coef[None])[0] / design.fold_weights[fold]
        assert_allclose(held_out, loss(case.weights * (folds == fold)))


@pytest.mark.parametrize("structure", ["exchangeable", "ar1", "nested"])
@pytest.mark.parametrize("seed", range(4))
def test_estimates_maximise_the_dense_likelihood(structure, seed):
    truth = COVARIANCES[structure]
    case, free = Case(seed, truth), np.array(truth[:3]) > 0

    def deviance(parameters):
        values = np.zeros(3)
        values[free] = parameters
        if values.min() < 0 or values[:2].sum() >= 1:
            return np.inf
        dense = case.covariance(Covariance(*values))
        squares = case.noise @ np.linalg.solve(dense, case.noise)
        return ROWS * np.log(squares) + np.linalg.slogdet(dense)[1]

    tight = dict(xatol=1e-7, fatol=1e-12)
    peer = minimize(deviance, np.array(truth[:3])[free], method="Nelder-Mead", options=tight)
    estimate = np.array(core.estimate_covariance(case.noise, case.layout, structure)[:3])
    assert not estimate[~free].any()
    assert deviance(estimate[free]) <= peer.fun + 1e-6


@pytest.mark.parametrize("truth", [Covariance(subject=0.5), Covariance(timescale=2.0)])
def test_auto_finds_the_structure_of_repeated_measures(truth):
    time = np.array([0, 1, 2, 4, 8.0])
    dense = dense_covariance(np.zeros(5), np.zeros(5), time, truth)
    noise = np.random.default_rng(0).multivariate_normal(np.zeros(5), dense, 2000).ravel()
    layout = core.Layout.of(np.repeat(np.arange(2000), 5), np.tile(time, 2000))
    assert_allclose(np.array(core.estimate_covariance(noise, layout)[:3]), truth[:3], rtol=0.06)


@pytest.mark.parametrize("structure", ["exchangeable", "ar1", "nested"])
def test_estimates_stay_positive_definite(structure):
    case = Case(2, Covariance())
    for residuals in np.zeros(ROWS), case.cluster - 4.0, case.subject - 9.0:
        estimate = jax.tree.map(float, core.estimate_covariance(residuals, case.layout, structure))
        assert np.linalg.eigvalsh(case.covariance(estimate)).min() > 0


@pytest.mark.slow
@pytest.mark.parametrize("structure", ["ar1", "nested"])
def test_feasible_gls_is_differentiable_and_runs_in_float32(structure):
    case = Case(3, COVARIANCES[structure])

    @jax.jit
    def summary(y, weights, columns):
        covariance = core.estimate_covariance(y - y.mean(), case.layout, structure, weights)
        return jnp.sum(core.gls(y, columns, case.layout, covariance, weights, 0.2, tol=0.0).coef)

    by_y, by_weights = jax.grad(summary, (0, 1))(case.y, case.weights, case.columns)
    direction = np.random.default_rng(3).normal(size=ROWS)
    expected = finite_difference(
        lambda y: summary(y, case.weights, case.columns), case.y, direction
    )
    assert_allclose(by_y @ direction, expected, rtol=1e-5)
    direction = direction[:CLUSTERS]
    expected = finite_difference(
        lambda w: summary(case.y, w, case.columns), case.weights, direction
    )
    assert_allclose(by_weights @ direction, expected, rtol=1e-5)

    arguments = case.y, case.weights, case.columns
    single = summary(*jax.tree.map(np.float32, arguments))
    assert single.dtype == np.float32
    assert_allclose(single, summary(*arguments), atol=1e-3)


def test_memory_follows_the_rows_when_one_cluster_is_huge():
    clusters = np.append(np.zeros(5000, int), 1 + np.arange(6000) // 2)
    layout, rows = core.Layout.of(np.arange(11000), cluster=clusters), np.ones(11000)
    columns = core.Columns(np.zeros((11000, 0)), rows[:, None])
    compiled = core.gls_design.lower(rows, columns, layout, Covariance(0.3)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 50 * rows.nbytes
