"""Priors on a coefficient, each with a *rate* that is set by matching its variance."""

from collections.abc import Sequence
from typing import Protocol

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import erfc, gammaln
from jax.typing import ArrayLike

from jaxite.core.runtime.numerics import floats
from jaxite.core.runtime.pytrees import pytree

# This many terms of the continued fraction reach float32's precision at z = 2, float64's at 4.
FRACTION_TERMS = 32
NEWTON_STEPS = 5


def _both(first: ArrayLike, second: ArrayLike) -> Sequence[Array]:
    dtype = floats(first, second)
    return jnp.broadcast_arrays(jnp.asarray(first, dtype), jnp.asarray(second, dtype))


@jax.jit
def prior_variance(rate: ArrayLike, l1_ratio: ArrayLike) -> Array:
    """Return the variance of the density `exp(-rate (l1_ratio |b| + (1 - l1_ratio) b² / 2))`.

    With `s² = 1 / (rate (1 - l1_ratio))` and `z = rate l1_ratio s`, it is `s² (1 + z² - z M(z))`
    for the inverse Mills ratio `M`. That cancels for large `z`, where Laplace's continued fraction
    for `M` turns it into a product.

    Args:
        rate: The prior's rate. Infinity gives zero.
        l1_ratio: From zero for a normal prior to one for Laplace's.

    Returns:
        The variance, with the arguments broadcast together.

    Example:
        >>> [round(float(prior_variance(2.0, l1_ratio)), 6) for l1_ratio in (0.0, 1.0)]
        [0.5, 0.5]

    References:
        Van Nee, van de Brug and van de Wiel (2021), *Fast marginal likelihood estimation of
        penalties for group-adaptive elastic net*, arXiv:2101.03875.
    """
    rate, l1_ratio = _both(rate, l1_ratio)
    finite = jnp.where(jnp.isinf(rate), 1, rate)
    linear, quadratic = finite * l1_ratio, finite * (1 - l1_ratio)
    far = linear >= (2 if rate.dtype == jnp.float32 else 4) * jnp.sqrt(quadratic)

    precision = jnp.where(far, 1, quadratic)
    z = jnp.where(far, 0, linear) / jnp.sqrt(precision)
    mills = (2 / jnp.pi) ** 0.5 * jnp.exp(-(z**2) / 2) / erfc(z / 2**0.5)

    slope, curvature = jnp.where(far, linear, 1), jnp.where(far, quadratic, 0)
    depths = jnp.arange(FRACTION_TERMS, 1, -1, dtype=rate.dtype)
    tail, _ = lax.scan(lambda tail, k: (k / (slope + curvature * tail), None), 0 * slope, depths)
    variance = jnp.where(far, tail / (slope + curvature * tail), (1 + z * (z - mills)) / precision)
    return jnp.where(jnp.isinf(rate), 0, variance)


@jax.jit
def rate_from_variance(variance: ArrayLike, l1_ratio: ArrayLike) -> Array:
    """Invert `prior_variance`, differentiably in both arguments.

    Args:
        variance: A coefficient's prior variance: the noise variance over the ridge penalty.
        l1_ratio: As for `prior_variance`.

    Returns:
        The rate, which is infinite for a variance of zero.

    Example:
        >>> round(float(rate_from_variance(1 / 100, 0.5)), 3)
        24.229
    """
    variance, l1_ratio = _both(variance, l1_ratio)
    target = jnp.where(variance == 0, 1, variance)
    # The root of `1 / variance = rate (1 - l1_ratio) + (rate l1_ratio)² / 2` is exact at both ends.
    ridge = (1 - l1_ratio) * target
    start = 2 / (ridge + jnp.sqrt(ridge**2 + 2 * l1_ratio**2 * target))

    def newton(rate: Array, _: None) -> tuple[Array, None]:
        # On the log scale, the slope lies between -2 and -1.
        value, slope = jax.jvp(lambda rate: prior_variance(rate, l1_ratio), (rate,), (rate,))
        return rate * jnp.exp(jnp.log(target / value) * value / slope), None

    return jnp.where(variance == 0, jnp.inf, lax.scan(newton, start, length=NEWTON_STEPS)[0])


def penalty_from_rate(
    rate: ArrayLike, total_weight: ArrayLike, noise_variance: ArrayLike = 1.0
) -> Array:
    """Return the solver's penalty whose fit is the posterior mode under this rate.

    Args:
        rate: As for `prior_variance`.
        total_weight: The number of rows, or the sum of their weights.
        noise_variance: Of a Gaussian response.

    Returns:
        `rate * noise_variance / total_weight`, for `elastic_net`.

    Example:
        >>> float(penalty_from_rate(25.0, total_weight=100, noise_variance=2.0))
        0.5
    """
    return jnp.multiply(rate, noise_variance) / total_weight


class Prior(Protocol):
    def rate(self, variance: Array) -> Array:
        """Return the rate at which the prior has this variance."""
        ...

    def slope(self, size: Array, rate: Array) -> Array:
        """Return the derivative of the negative log density in `|b|`, at `|b| = size`."""
        ...


@pytree
class Bridge:
    """The prior `exp(-rate |b|^exponent)`, for `fit_group_adaptive`.

    Attributes:
        exponent: In (0, 1]. One is the lasso, and less shrinks large coefficients less.

    Example:
        >>> round(float(Bridge(1.0).rate(jnp.array(0.5))), 3)  # Laplace's variance is 2 / rate².
        2.0
    """

    exponent: ArrayLike = 0.5

    def rate(self, variance: Array) -> Array:
        """Return the rate at which the prior has this variance."""
        power = jnp.asarray(self.exponent, variance.dtype)
        return (jnp.exp(gammaln(3 / power) - gammaln(1 / power)) / variance) ** (power / 2)

    def slope(self, size: Array, rate: Array) -> Array:
        power = jnp.asarray(self.exponent, size.dtype)
        slope = rate * power * jnp.where(size > 0, size, 1) ** (power - 1)
        return jnp.where((size > 0) | (power == 1), slope, jnp.inf)


@pytree
class SpikeAndSlab:
    """A prior for `fit_group_adaptive`: a mixture of a wide Laplace density and a narrow one.

    Attributes:
        inclusion: The share of the wide one, the slab, which has the prior's rate.
        sharpness: How many times narrower the spike is.

    Example:
        >>> slopes = SpikeAndSlab().slope(jnp.array([0.0, 5.0]), jnp.array(1.0))
        >>> slopes.round().tolist()  # A small coefficient is penalised ten times as hard.
        [10.0, 1.0]
    """

    inclusion: ArrayLike = 0.1
    sharpness: ArrayLike = 10.0

    def rate(self, variance: Array) -> Array:
        """Return the slab's rate at which the prior has this variance."""
        share = jnp.asarray(self.inclusion, variance.dtype)
        sharpness = jnp.asarray(self.sharpness, variance.dtype)
        return jnp.sqrt(2 * (share + (1 - share) / sharpness**2) / variance)

    def slope(self, size: Array, rate: Array) -> Array:
        """Return the derivative of the negative log density in `|b|`, at `|b| = size`."""
        share = jnp.asarray(self.inclusion, size.dtype)
        sharpness = jnp.asarray(self.sharpness, size.dtype)
        odds_of_spike = jnp.log((1 - share) * sharpness / share) - (sharpness - 1) * rate * size
        return rate * (1 + (sharpness - 1) * jax.nn.sigmoid(odds_of_spike))
