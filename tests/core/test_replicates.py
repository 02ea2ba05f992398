"""Weight vectors, and mapping a procedure over them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.tree_util import Partial
from numpy.testing import assert_allclose, assert_array_equal

from jaxite import core
from jaxite.core.resampling.replicates import replicate_chunks
from jaxite.core.runtime.chunks import Batching
from tests.support import regression

KEY = jax.random.key(0)
X, Y = regression(0, n=30, p=4)
WEIGHTS = np.random.default_rng(0).poisson(1, (23, 30)).astype(float)


def least_squares(X, weights):
    return jnp.linalg.solve(X.T * weights @ X, X.T @ (weights * Y))


@given(st.integers(0, 10**6))
def test_draws_respect_the_strata(seed):
    strata = np.random.default_rng(seed).permutation(np.repeat([7, 2, 4], [9, 4, 17]))
    key, member = jax.random.key(seed), strata[:, None] == [7, 2, 4]
    assert_array_equal(core.bootstrap_weights(key, strata, 8) @ member, [[9, 4, 17]] * 8)
    assert_array_equal(core.split_weights(key, strata, 8) @ member, [[5, 2, 9]] * 8)
    held_out = 1 - np.asarray(core.fold_weights(key, strata, 4, 2)).reshape(2, 4, 30)
    assert_array_equal(held_out.sum(axis=1), 1)
    assert np.ptp(held_out @ member, axis=1).max() <= 1
    assert np.ptp(held_out.sum(axis=2)) <= 1


def test_bootstrap_counts_are_multinomial():
    counts = np.asarray(core.bootstrap_weights(KEY, 10, 20_000))
    assert_allclose(np.cov(counts.T), np.eye(10) - 0.1, atol=0.04)


def test_a_replicate_depends_only_on_the_key_and_its_number():
    whole = core.bootstrap_weights(KEY, 30, 8)
    with jax.enable_x64(False):
        part = np.asarray(core.bootstrap_weights(KEY, 30, np.array([5, 2])))
    assert_array_equal(part, np.asarray(whole)[[5, 2]])


@pytest.mark.parametrize("vectorize", [False, True])
@pytest.mark.parametrize("chunk_size", [None, 1, 5, 100])
def test_any_chunks_give_the_results_of_a_loop(chunk_size, vectorize):
    roots = np.sqrt(WEIGHTS)
    expected = [np.linalg.lstsq(X * root[:, None], Y * root)[0] for root in roots]
    options = dict(chunk_size=chunk_size, vectorize=vectorize)
    assert_allclose(core.map_replicates(Partial(least_squares, X), WEIGHTS, **options), expected)


def test_it_compiles_once_for_all_chunks_and_data():
    traces = []

    def procedure(X, weights):
        traces.append(1)
        return least_squares(X, weights)

    for data, chunk_size in (X, 4), (2 * X, 9):
        core.map_replicates(Partial(procedure, data), WEIGHTS, chunk_size=chunk_size)
    assert len(traces) == 1
    core.map_replicates(Partial(procedure, X[:, :3]), WEIGHTS)
    assert len(traces) == 2  # Another shape does count.


@pytest.mark.parametrize("vectorize", [False, True])
def test_the_memory_budget_bounds_the_chunks(vectorize):
    chunks = replicate_chunks(
        lambda w: jnp.outer(w, w), WEIGHTS, Batching(memory_budget=60_000, vectorize=vectorize)
    )
    sizes = [chunk.nbytes for chunk in chunks]
    assert max(sizes) <= 60_000 < sum(sizes) == 23 * 30 * 30 * 8


def test_failures_are_counted_and_shown(capsys):
    weights = WEIGHTS.copy()
    weights[[3, 20]] = -1
    with pytest.warns(RuntimeWarning, match="2 of 23 replicates failed"):
        fits = core.map_replicates(
            lambda w: core.elastic_net(X, Y, 0.1, weights=w), weights, progress=True
        )
    assert np.flatnonzero(core.failed_replicates(fits)).tolist() == [3, 20]
    assert capsys.readouterr().err.endswith(", 2 failed\n")
    assert core.failed_replicates({"mean": np.array([1.0, np.nan])}).tolist() == [False, True]


def test_host_code_and_gradients():
    medians = core.map_replicates(
        lambda w: np.median(np.repeat(Y, w.astype(int))), WEIGHTS, jit=False
    )
    assert medians[7] == np.median(np.repeat(Y, WEIGHTS[7].astype(int)))
    slope = jax.grad(lambda y: core.map_replicates(lambda w: w @ y, WEIGHTS).sum())(Y)
    assert_allclose(slope, WEIGHTS.sum(axis=0))
    with pytest.raises(ValueError, match="one leading entry"):
        core.map_replicates(jnp.sum, (WEIGHTS, WEIGHTS[1:]))


def test_a_replicate_that_fails_is_tried_again():
    weights = np.arange(7.0)[:, None]
    chunks = replicate_chunks(
        lambda w: jnp.where(w[0] % 3 == 2, jnp.nan, w[0]),
        weights,
        Batching(chunk_size=2),
        retry=lambda w, _: -w[0],
    )
    assert np.concatenate(list(chunks)).tolist() == [0, 1, -2, 3, 4, -5, 6]
