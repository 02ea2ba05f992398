"""A check of the normal approximation on which the marginal likelihood rests."""

from typing import NamedTuple

import numpy as np
from scipy import special

from jaxite.core import Bridge, SpikeAndSlab
from jaxite.core.runtime.numerics import rounding_error

BATCH_VALUES = 2**22
# A number is the elastic net's `l1_ratio`.
Prior = float | Bridge | SpikeAndSlab


class NormalityCheck(NamedTuple):
    """Points of a Q-Q plot. They lie near the diagonal where the approximation is good."""

    theoretical: np.ndarray
    """Quantiles of chi-squared."""
    observed: np.ndarray
    """Sorted squared Mahalanobis distances of linear predictors drawn from the prior."""
    degrees_of_freedom: int


def draw_coefficients(
    prior: Prior, rates: np.ndarray, draws: int, random: np.random.Generator
) -> np.ndarray:
    """Draw from the prior at each rate."""
    shape = draws, len(rates)
    if isinstance(prior, Bridge):
        power = np.asarray(prior.exponent)
        sizes = (random.gamma(1 / power, size=shape) / rates) ** (1 / power)
    elif isinstance(prior, SpikeAndSlab):
        narrowing = np.where(random.random(shape) < np.asarray(prior.inclusion), 1, prior.sharpness)
        sizes = random.exponential(size=shape) / (rates * narrowing)
    elif prior == 1:
        sizes = random.exponential(size=shape) / rates
    else:
        # The size is a normal's excess over `z` standard deviations.
        sd = 1 / np.sqrt(rates * (1 - prior))
        z, tail = rates * prior * sd, random.exponential(size=shape)
        excess = -special.ndtri_exp(special.log_ndtr(-z) - tail) - z
        sizes = sd * np.where(z < 1e3, excess, tail / np.maximum(z, 1))
    return sizes * random.choice([-1, 1], shape)


def check_normality(
    X: np.ndarray, prior: Prior, rates: np.ndarray, variances: np.ndarray, draws: int, seed: int
) -> NormalityCheck:
    """`X` holds the penalised columns, in any units."""
    # Less one of its values, a constant column has no rounding error in its mean.
    varying = (X - X[0]).std(axis=0) > rounding_error(X[0])
    X, rates, sds = X[:, varying], rates[varying], np.sqrt(variances[varying])
    scaled = (X - X.mean(axis=0)) * (sds / X.std(axis=0))
    _, values, directions = np.linalg.svd(scaled, full_matrices=False)
    # In these directions, a normal prior would give independent standard normal scores.
    directions = directions[values > 1e-10 * values[0]] / sds
    random, batch = np.random.default_rng(seed), max(1, BATCH_VALUES // len(rates))
    counts = np.diff(np.append(np.arange(0, draws, batch), draws))
    scores = np.vstack([draw_coefficients(prior, rates, n, random) @ directions.T for n in counts])
    theoretical = special.chdtri(len(directions), 1 - (np.arange(draws) + 0.5) / draws)
    return NormalityCheck(theoretical, np.sort(np.sum(scores**2, axis=1)), len(directions))
