"""How alike the arms' covariates are."""

import numpy as np


def standardized_differences(
    values: np.ndarray, in_arm: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return each term's largest difference from control, in pooled standard deviations."""
    seen, in_arm = ~np.isnan(values), 1.0 * in_arm
    values = np.nan_to_num(values - np.fmax.reduce(values))  # Makes constants exactly zero.

    def means(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
        return weights.T @ values / np.maximum(weights.T @ seen, 1e-300)

    squares = seen * (values - in_arm @ means(in_arm, values)) ** 2
    spread, by_arm = (
        np.sqrt(np.mean(means(in_arm, squares), axis=0)),
        means(in_arm * weights, values),
    )
    gaps = (by_arm[1:] - by_arm[0]) / np.where(spread > 0, spread, np.inf)
    return gaps[np.argmax(np.abs(gaps), axis=0), np.arange(len(spread))]
