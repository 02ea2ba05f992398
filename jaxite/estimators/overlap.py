"""Whether the fitted propensities leave the arms comparable."""

import numpy as np

from jaxite.errors import DataWarning, InputError, warn


def _separates(propensity: np.ndarray, in_arm: np.ndarray) -> bool:
    # A handful of units can be told apart by chance.
    apart = len(in_arm) >= 30 and propensity[in_arm].min() > propensity[~in_arm].max()
    return bool(apart and np.mean(propensity * (1 - propensity)) < 0.35 * in_arm.var())


def check_overlap(
    arm: np.ndarray, propensities: np.ndarray, clipped: np.ndarray, population: str = "all"
) -> None:
    separated = any(_separates(own, arm == each) for each, own in enumerate(propensities.T))
    if separated or clipped[arm >= (population == "treated")].mean() > 0.5:
        narrower = {"all": "'treated' or 'overlap'", "treated": "'overlap'"}.get(population)
        advice = f" The average effect may still be estimated with population={narrower}."
        raise InputError(
            "The arms have no overlap: the propensity all but decides who is treated. Keep only "
            "those who could have had either arm, or drop covariates that only reflect the "
            "assignment. For a randomised trial, pass propensity='randomized'."
            + advice
            * bool(narrower and not separated)
        )
    if clipped.any():
        warn(
            f"{clipped.sum()} of {len(clipped)} propensities were near 0 or 1 and were clipped. "
            "The effect for such subjects rests on the model of the outcome.",
            DataWarning,
        )


def shared_range(propensities: np.ndarray) -> tuple[float, float]:
    """Return the least and the greatest, rounded outward unless several share that very value."""
    low, high = propensities.min(), propensities.max()
    low = low if np.sum(propensities == low) > 1 else np.floor(100 * low) / 100
    high = high if np.sum(propensities == high) > 1 else np.ceil(100 * high) / 100
    return float(low), float(high)
