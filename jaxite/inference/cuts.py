"""The evidence that the effect differs across the best of a covariate's cuts."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc, gammaln

from jaxite.inference.sandwich import NEGLIGIBLE

# The part of the level that goes to the overall effect, and not to its whole course over time.
OVERALL_SHARE = 0.75


def course_basis(visits: np.ndarray) -> np.ndarray:
    """Span the cubic splines with one knot, less the constant. Up to five visits are left free."""
    time = (visits - np.median(visits)) / (np.ptp(visits) or 1)
    terms = [time**0, time, time**2, time**3, np.maximum(time, 0) ** 3][: len(visits)]
    return np.linalg.qr(np.column_stack(terms))[0][:, 1:]


def tail_of_largest(statistic: float, df: int, angles: np.ndarray) -> float:
    """Bound the chance that any in a chain of chi-squares reaches this, given the angles between.

    The first may, or one may where the one before did not. Davies's formula bounds each of those.
    """
    if statistic <= df:
        return 1.0 + len(angles)
    log_rate = (df - 1) / 2 * np.log(statistic / 2) - statistic / 2 - gammaln(df / 2)
    tail = chdtrc(df, statistic)
    return float(tail + np.minimum(angles * np.exp(log_rate) / np.sqrt(np.pi), tail).sum())


class BestCut(NamedTuple):
    p_value: float
    """Allowing for all the cuts tried. It is a bound, and may exceed one."""
    weakness: float
    """Minus the statistic, which breaks a tie between p-values that round to zero."""
    place: int


class Node(NamedTuple):
    """The subjects who choose a split, sorted by sampling unit."""

    residuals: np.ndarray
    """Their scores less the mean: the overall contrasts first, then any of the course."""
    weights: np.ndarray
    starts: np.ndarray
    n_contrasts: int

    @staticmethod
    def of(scores: np.ndarray, weights: np.ndarray, unit: np.ndarray, n_contrasts: int) -> Node:
        weights = weights / weights.sum()
        residuals = scores - weights @ scores
        size = np.sqrt(weights @ residuals**2)
        residuals /= np.where(size > NEGLIGIBLE * np.abs(scores).max(), size, np.inf)
        return Node(residuals, weights, np.unique(unit, return_index=True)[1], n_contrasts)

    def best_cut(self, left: np.ndarray) -> BestCut:
        """`left` is subjects by cuts. Each is judged by a score test with a sandwich variance."""
        sides: Any = self.weights[:, None] * (left - self.weights @ left)
        parts: Any = sides.T[:, :, None] * (len(left) * self.residuals)
        if len(self.starts) < len(left):
            parts = np.add.reduceat(parts, self.starts, axis=1)
        width = parts.shape[2]
        root: Any = np.linalg.cholesky(parts.mT @ parts + NEGLIGIBLE * len(left) * np.eye(width))
        squares = np.linalg.solve(root, parts.sum(axis=1)[..., None])[..., 0] ** 2
        # Where a small side happens to miss the few large residuals, a sandwich is far too small.
        # So none is taken below its value for independent subjects and equal noise.
        share = self.weights @ left
        equal = np.outer(share * (1 - share), (len(left) * self.weights) ** 2 @ self.residuals**2)
        found = np.sum(parts**2, axis=1)
        sides /= np.linalg.norm(sides, axis=0)
        cosines = abs((sides[:, 1:] * sides[:, :-1]).sum(axis=0))
        angles = np.arccos(cosines.clip(max=1))

        def best(df: int, share: float) -> BestCut:
            ratio = found[:, :df].sum(axis=1) / (equal[:, :df].sum(axis=1) + NEGLIGIBLE)
            statistics = squares[:, :df].sum(axis=1) * ratio.clip(max=1)
            largest = float(statistics.max())
            p_value = tail_of_largest(largest, df, angles) / share
            return BestCut(p_value, -largest, int(statistics.argmax()))

        if width == self.n_contrasts:
            return best(width, 1)
        return min(best(self.n_contrasts, OVERALL_SHARE), best(width, 1 - OVERALL_SHARE))
