"""How far an effect from the search may be from the truth, for a subject of given covariates."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxite.core.causal.course import visit_weights
from jaxite.core.causal.ite.further import Frame
from jaxite.core.runtime.pytrees import pytree
from jaxite.core.selection.factors import Factors

ROWS_AT_ONCE = 4096


@pytree
class Uncertainty:
    """The posterior of each trend's terms, and the sampling variance of the average effect.

    Its methods are for the host.
    """

    frame: Frame
    factors: Factors
    loadings: Float[Array, "trends terms arms"]
    """What multiplies a term in each arm, or zero if its errors are in the `remainder`."""
    centers: Float[Array, "trends terms"]
    """The terms' means, as the average has a variance of its own."""
    covariance: Float[Array, "trends terms terms"]
    remainder: Float[Array, "trends contrasts"]
    """The mean square of what the terms that were left out, or never seen, may add."""
    of_average: Float[Array, "visits+1 contrasts"]
    """The variance of the average at each visit, and then over the visits."""
    df: Float[Array, ""]

    def trimmed(self) -> Uncertainty:
        """Drop the terms that have no loading."""
        used = np.asarray(self.loadings).any(axis=2)
        kept = np.argsort(~used, axis=1, kind="stable")[:, : used.sum(axis=1).max()]
        trend = np.arange(len(used))[:, None]
        mask = used[trend, kept]
        covariance = self.covariance[trend[..., None], kept[..., None], kept[:, None]]
        return replace(
            self,
            factors=jax.tree.map(lambda part: part[trend, kept] * mask[..., None], self.factors),
            loadings=self.loadings[trend, kept],
            centers=self.centers[trend, kept] * mask,
            covariance=covariance * mask[..., None] * mask[:, None],
        )

    def variance(
        self, covariates: Any, visits: Any, time: Any, gradient: Float[np.ndarray, "n trends arms"]
    ) -> Float[np.ndarray, "n contrasts"]:
        """A time of NaN asks for the mean over visits. The `gradient` is `Effect.gradient`."""
        timed = ~np.isnan(time)
        shares = visit_weights(visits, np.clip(np.nan_to_num(time), visits[0], visits[-1]))
        total = np.where(timed[:, None], shares @ self.of_average[:-1], self.of_average[-1])
        total += np.sum(self.remainder * ((gradient[..., 1:] + gradient[..., :1]) / 2) ** 2, axis=1)
        for start in range(0, len(time), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            columns = self.frame.read(covariates[rows])
            for trend, covariance in enumerate(self.covariance):
                terms = self.factors.take(trend).products(columns).T - self.centers[trend]
                by_arm = terms[:, None] * self.loadings[trend].T * gradient[rows, trend, :, None]
                contrasts = by_arm[:, 1:] - by_arm[:, :1]
                total[rows] += np.sum(contrasts @ covariance * contrasts, axis=2)
        return total
