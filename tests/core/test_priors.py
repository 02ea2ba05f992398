"""Prior variances against numerical integration."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.integrate import quad

from jaxite import core
from tests.support import finite_difference

RATES, RATIOS = np.meshgrid(np.logspace(-6, 10, 17), [0, 1e-6, 0.01, 0.3, 0.5, 0.99, 0.999999, 1])


def integrated_variance(energy, width):
    def moment(power):
        return quad(
            lambda u: u**power * np.exp(-energy(width * u)), 0, np.inf, epsrel=1e-13, epsabs=0
        )[0]

    return width**2 * moment(2) / moment(0)


@given(st.floats(-6, 10), st.floats(0, 1))
def test_variance_matches_integration(log_rate, l1_ratio):
    rate = 10**log_rate
    width = 1 / (rate * l1_ratio + np.sqrt(rate * (1 - l1_ratio)))
    expected = integrated_variance(
        lambda b: rate * (l1_ratio * b + (1 - l1_ratio) * b**2 / 2), width
    )
    assert_allclose(core.prior_variance(rate, l1_ratio), expected, rtol=1e-10)


def test_the_whole_reference_table(real_data):
    table = real_data("../reference/elastic_net_prior_variance.csv")
    ratio, rate, variance = table.to_numpy().T
    assert_allclose(core.prior_variance(rate, ratio), variance, rtol=1e-10)
    assert_allclose(core.rate_from_variance(variance, ratio), rate, rtol=1e-10)


def test_the_talks_table_and_the_limits():
    rates = core.rate_from_variance(np.array([[1e-2], [1e-8]]), np.array([0.5, 1]))
    assert_allclose(rates, [[24.2294, 14.1421], [28279.3, 14142.1]], rtol=5e-6)
    assert core.rate_from_variance(0.0, 0.5) == np.inf
    assert core.prior_variance(np.inf, 0.5) == 0
    single = core.prior_variance(RATES.astype(np.float32), RATIOS.astype(np.float32))
    assert single.dtype == np.float32
    assert_allclose(single, core.prior_variance(RATES, RATIOS.astype(np.float32)), rtol=1e-4)


@pytest.mark.parametrize("function", [core.prior_variance, core.rate_from_variance])
def test_derivatives(function):
    def logged(log_value, ratio):
        return jax.numpy.log(function(jax.numpy.exp(log_value), ratio))

    point = np.log(RATES)
    by_value, by_ratio = jax.grad(lambda *both: logged(*both).sum(), (0, 1))(point, RATIOS)
    assert np.isfinite(by_ratio).all()
    assert_allclose(by_value, finite_difference(lambda x: logged(x, RATIOS), point, 1), rtol=1e-7)
    inner = slice(2, -2)
    expected = finite_difference(lambda ratio: logged(point[inner], ratio), RATIOS[inner], 1, 1e-6)
    assert_allclose(by_ratio[inner], expected, rtol=1e-5, atol=1e-7)


def test_concave_priors_have_their_variance_and_slope():
    variance, sizes = np.array(0.04), np.array([0.01, 0.3, 2.0])
    bridge, mixture = core.Bridge(0.6), core.SpikeAndSlab(0.2, 8.0)
    first, second = float(bridge.rate(variance)), float(mixture.rate(variance))
    energies = [
        lambda b: first * b**0.6,
        lambda b: -np.logaddexp(np.log(0.2) - second * b, np.log(0.8 * 8) - 8 * second * b),
    ]
    for prior, energy in zip((bridge, mixture), energies, strict=True):
        assert_allclose(integrated_variance(energy, 0.2), variance, rtol=1e-8)
        slopes = prior.slope(sizes, prior.rate(variance))
        assert_allclose(slopes, finite_difference(energy, sizes, 1, 1e-7), rtol=1e-6)
