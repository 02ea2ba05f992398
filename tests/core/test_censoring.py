"""The score of a censored time or a count, against independent sums and known truths."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from jaxite import core
from jaxite.core.causal.follow_up import measure_of
from jaxite.core.causal.scores import score
from tests.support import finite_difference

LARGE = 30_000


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64(True):
        yield


def completed(arrays, predicted, weights=None, dropout="auto"):
    count = len(arrays.arm)
    predicted = np.broadcast_to(np.reshape(predicted, (-1, 1, 1)), (count, 1, 2))
    weights = np.ones(count) if weights is None else weights
    return score(arrays, 1.0 * predicted, np.full((count, 2), 0.5), weights, dropout).outcomes[:, 0]


def censored(time, censoring, X, horizon, **more):
    arm, status = np.arange(len(time)) % 2, time <= censoring
    y = np.minimum(time, censoring)
    return core.StudyArrays.of(y, X, arm, propensity=0.5, status=status, horizon=horizon, **more)


@pytest.mark.parametrize("seed", range(6))
def test_the_mean_is_kaplan_and_meiers_with_ties_and_copies(seed):
    random = np.random.default_rng(seed)
    time, censoring = random.integers(0, 12, (2, 120)).astype(float)
    copies = random.integers(3, size=120)
    arrays = censored(time, censoring, random.normal(size=(120, 1)), 6, measure="risk")
    outcomes = completed(arrays, 0.3, 1.0 * copies, "ignore")
    for own in np.arange(120) % 2 == [[0], [1]]:
        ends, lost = (
            np.repeat(each[own], copies[own])
            for each in (np.minimum(time, censoring), censoring < time)
        )
        curve = stats.ecdf(stats.CensoredData.right_censored(ends, lost)).sf
        assert_allclose(np.average(outcomes[own], weights=copies[own]), 1 - curve.evaluate(6))


def test_with_no_censoring_the_outcome_is_left_as_it_is():
    time, X = np.random.default_rng(0).exponential(size=(2, 120))
    arrays = censored(time, time + 1, X[:, None], 1, measure="risk")
    assert_allclose(completed(arrays, X / 10), time <= 1, atol=1e-12)


@pytest.mark.parametrize("right", ["censoring", "event"])
def test_one_right_model_is_enough(right):
    random = np.random.default_rng(1)
    x, event, censoring = random.normal(size=LARGE), *random.exponential(size=(2, LARGE))
    hazard = np.exp(np.abs(x + 1) - 1 if right == "censoring" else x)
    leaving = 0.5 * np.exp(0.7 * x if right == "censoring" else 2.0 * (np.abs(x - 1) < 1) - 1)
    arrays = censored(event / hazard, censoring / leaving, x[:, None], 1)
    truth = -np.expm1(-hazard) / hazard
    predicted = 0.5 if right == "censoring" else truth
    errors = completed(arrays, predicted) - truth
    stderr = errors.std() / np.sqrt(LARGE)
    assert abs(errors.mean()) < 3 * stderr
    assert np.mean(completed(arrays, predicted, dropout="ignore") - truth) > 5 * stderr


def test_an_exposure_that_follows_the_rate_does_not_tilt_its_mean():
    random = np.random.default_rng(2)
    x = random.normal(size=LARGE)
    rate, exposure = np.exp(x / 2), np.exp(-x / 2) * random.uniform(0.001, 1, LARGE)
    counts = random.poisson(rate * exposure)
    arrays = core.StudyArrays.of(counts, x[:, None], np.arange(LARGE) % 2, exposure=exposure)
    errors = completed(arrays, 1.0) - rate
    assert abs(errors.mean()) < 3 * errors.std() / np.sqrt(LARGE)
    assert counts.sum() / exposure.sum() < 0.85 * rate.mean()
    assert errors.std() < 0.7 * np.std(counts / exposure - rate)


def test_the_restricted_mean_is_the_area_under_the_curve():
    hazards, lengths = np.array([0.3, 0.0, 2.0]), np.array([1.0, 0.5, 0.7])
    starts = np.cumsum(lengths) - lengths
    area = integrate.quad(
        lambda t: np.exp(-hazards @ np.clip(t - starts, 0, lengths)), 0, 2.2, points=starts
    )
    assert_allclose(measure_of(hazards[None, :, None], lengths, "restricted-mean"), area[0])


@pytest.mark.slow
def test_a_traced_time_has_a_derivative():
    random = np.random.default_rng(3)
    time, X = random.exponential(size=120), random.normal(size=(120, 2))
    status, arm = random.random(120) < 0.7, np.arange(120) % 2

    def mean(time):
        arrays = core.StudyArrays.of(time, X, arm, propensity=0.5, status=status, horizon=1.0)
        scores = score(arrays, jnp.full((120, 1, 2), 0.5), jnp.full((120, 2), 0.5), jnp.ones(120))
        return scores.effects().mean()

    direction = random.normal(size=120) * time
    slope = jax.jit(jax.grad(mean))(time) @ direction
    assert_allclose(slope, finite_difference(jax.jit(mean), time, direction, 1e-8), rtol=1e-4)
    assert np.isnan(jax.jit(mean)(-time))
