"""The pieces of the search, each against a plain calculation."""

from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import norm

from jaxite import core
from jaxite.core.mixed.covariance import Whitener
from jaxite.core.selection import posterior
from jaxite.core.selection.factors import FEWEST_AT_KNOT, Shape, make_dictionary
from jaxite.core.selection.index import find_index
from jaxite.core.selection.trends import Trend, trends_at
from tests.support import dense_covariance

seeds = st.integers(0, 10**6)
dictionary_of, index_of, settled = map(jax.jit, (make_dictionary, find_index, posterior.settle))


def halved(values, weights, depth):
    if depth == 0 or len(np.unique(values)) < 2:
        return []
    knot = np.average(values, weights=weights)
    sides = values <= knot + 1e-9, values > knot + 1e-9
    return [knot, *(k for side in sides for k in halved(values[side], weights[side], depth - 1))]


@given(seeds)
def test_factors_are_centred_and_their_knots_are_means_of_several_subjects(seed):
    random = np.random.default_rng(seed)
    X = np.column_stack([random.lognormal(size=100), random.poisson(1, 100), random.random(100)])
    weights = random.permutation(np.resize([0, 1, 2, 1, 0.5], 100))
    X -= np.average(X, 0, weights)
    X /= np.sqrt(np.average(X**2, 0, weights))
    kept = weights > 0
    found = dictionary_of(np.where(kept[:, None], X, 1e6), np.arange(3), weights)
    factors = jax.tree.map(np.asarray, found.factors).take(np.asarray(found.usable))
    X, weights = X[kept], weights[kept]

    assert_allclose((factors.at(X.T[factors.covariate]) @ weights)[1:], 0, atol=1e-9)
    beyond = np.asarray(found.beyond_lines(X)).reshape(-1, 3, len(X))
    assert_allclose(
        np.sum(beyond * X.T * weights, axis=2)[found.usable[4:].reshape(-1, 3)], 0, atol=1e-8
    )
    for place, column in enumerate(X.T):
        knots = factors.knot[(factors.shape == Shape.STEP) & (factors.covariate == place)]
        assert np.abs(knots[:, None] - halved(column, weights, 3)).min(axis=1).max() < 1e-6
        above = np.sum(column > knots[:, None], axis=1)
        assert np.minimum(above, len(X) - above).min() >= FEWEST_AT_KNOT


def test_trends_are_orthogonal():
    visits = np.array([1.0, 2, 4, 12])
    trends = trends_at(visits, visits)
    gram = trends.T @ trends
    assert_allclose(gram, np.diag(gram.diagonal()), atol=1e-12)
    assert_allclose(np.polyfit(visits, trends[:, 2], 2)[0], 1 / visits.var())


@pytest.mark.parametrize("power", [0, 1])
def test_a_trends_regression_is_dense_gls_with_clusters_and_gaps(power):
    random = np.random.default_rng(power)
    subject, time = np.repeat(np.arange(12), 3), np.tile([1.0, 2, 4], 12)
    subject, time = (each[np.arange(36) % 5 > 0] for each in (subject, time))
    cluster, weights = np.arange(12) // 3, np.array([1, 2, 0.5, 1])
    covariance, layout = (
        core.Covariance(0.2, 0.3, 1.5),
        core.Layout.of(subject, time, cluster),
    )
    shape, residuals, columns = (
        (time - 2) ** power,
        random.normal(size=len(time)),
        random.normal(size=(12, 2)),
    )

    @jax.jit
    def found():
        trend = Trend.of(Whitener.of(covariance, layout, float), jnp.asarray(weights), shape)
        slope = trend.slope(jnp.asarray(residuals))
        gram, _, products, _ = trend.cross_products(jnp.asarray(columns), slope)
        return gram, products, trend.squares(slope)

    inverse = np.linalg.inv(dense_covariance(subject, cluster[subject], time, covariance))
    design = shape[:, None] * np.eye(12)[subject]
    weighted = design.T * weights[cluster[subject]] @ inverse
    hessian, slope = weighted @ design, weighted @ residuals
    expected = (
        columns.T @ hessian @ columns,
        columns.T @ slope,
        slope @ np.linalg.solve(hessian, slope),
    )
    for ours, dense in zip(found(), expected, strict=True):
        assert_allclose(ours, dense, rtol=1e-9)


@given(seeds)
def test_with_orthogonal_terms_the_posterior_is_that_of_enumerating_all_models(seed):
    scores, size, present = np.random.default_rng(seed).normal(size=5) * [1, 1, 2, 3, 4], 300.0, 0.3
    regression = posterior.Regression(
        np.eye(5), scores, size, size, np.zeros(5, bool), np.array(1.0)
    )
    classes = posterior.Classes(np.zeros(5, int), np.array([5.0]), np.array([present]), np.ones(5))
    start = posterior.Posterior(np.ones(5), np.zeros(5), np.array(1.0), np.zeros(5))
    found = settled(regression, classes, start)

    variances, mixture = map(np.asarray, posterior._slab(jnp.array(size + 30)))
    slabs = norm.pdf(scores[:, None], scale=np.sqrt(1 + variances))
    total, inclusion, mean = (1 - present) * norm.pdf(scores).prod(), 0, 0
    rates = 6.0 ** -np.linspace(1, 0, posterior.RATES) * 6 / 7
    for shares, rate, there in product(mixture.T, rates, product([0, 1], repeat=5)):
        weight = np.where(there, rate * slabs @ shares, (1 - rate) * norm.pdf(scores)).prod()
        weight *= present / posterior.RATES / posterior.SCALES
        shrinkage = slabs @ (shares * variances / (1 + variances)) / (slabs @ shares)
        total, inclusion = total + weight, inclusion + weight * np.array(there)
        mean += weight * shrinkage * there
    assert_allclose(found.inclusion, inclusion / total, rtol=1e-6)
    assert_allclose(1 / (1 + found.penalties), mean / total, rtol=0.01)


@given(seeds)
def test_an_index_is_found_where_the_outcome_curves_along_one_and_only_there(seed):
    random = np.random.default_rng(seed)
    X, noise = random.normal(size=(300, 8)), random.normal(size=300)
    direction, in_arm = np.array([1, -1, 1, 1, 0, 0, 0, 0]) / 2, np.eye(2)[np.arange(300) % 2]
    found = index_of(X, 3 * (X @ direction) ** 2 + noise, in_arm, np.ones(300))
    assert abs(found @ direction) > 0.99 * np.linalg.norm(found) > 0
    assert not index_of(X, 3 * X @ direction + noise, in_arm, np.ones(300)).any()
