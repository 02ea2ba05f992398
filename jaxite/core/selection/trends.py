"""A subject's course as a level, a slope and a bend, each of which has a regression of its own.

Given the other two, the GLS loss is a weighted least-squares problem with one row per subject.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jaxite.core.mixed.covariance import Whitener
from jaxite.core.runtime.deferred import Matrix, materialize, sum_over_tiles
from jaxite.core.runtime.numerics import dot, namespace, safe_divide, safe_sqrt


def time_scale(visits: Float[Any, " visits"]) -> Float[Any, ""]:
    return visits.std() if len(visits) > 1 else 1 + 0 * visits[0]


def trends_at(visits: Float[Any, " visits"], time: Float[Any, " n"]) -> Float[Any, "n trends"]:
    """Return polynomials in time that are orthogonal over the visits. It takes NumPy arrays too."""
    visits, time = ((each - visits.mean()) / time_scale(visits) for each in (visits, time))
    trends = [1 + 0 * time, time, time * (time - (visits**3).mean()) - 1]
    return namespace(time).stack(trends[: len(visits)], axis=1)


class Trend(NamedTuple):
    """The loss of a value by subject, `v`, is `v' H v / 2`. Clusters take a part off `H`."""

    whitener: Whitener
    weights: Float[Array, " blocks"]
    within: Float[Array, " rows"]
    shared: Float[Array, " subjects"]
    """The precision of the subject's mean, times the trend's."""
    information: Float[Array, " subjects"]
    """The diagonal of `H` if there were no clusters, and no weights."""
    pooling: Float[Array, " blocks"]

    @staticmethod
    def of(whitener: Whitener, weights: Array, trend: Float[Array, " rows"]) -> Trend:
        layout, variance = whitener.layout, whitener.cluster_variance
        means, within = (part[:, 0] for part in whitener.split(trend[:, None]))
        shared = whitener.precision * means
        information = layout.sum_by_subject(within**2) + shared * means
        pooling = variance / (1 + variance * layout.sum_by_block(whitener.precision))
        return Trend(whitener, weights, within, shared, information, pooling)

    @property
    def subject_weights(self) -> Float[Array, " subjects"]:
        return self.whitener.layout.to_subjects(self.weights)

    @property
    def size(self) -> Float[Array, ""]:
        return dot(self.subject_weights, (self.information > 0).astype(self.weights.dtype))

    def _pooled(self, values: Array) -> Array:
        layout = self.whitener.layout
        return self.shared * layout.to_subjects(self.pooling * layout.sum_by_block(values))

    def slope(self, residuals: Float[Array, " rows"]) -> Float[Array, " subjects"]:
        """Return how fast the loss falls with each subject's value, before their weight."""
        means, within = (part[:, 0] for part in self.whitener.split(residuals[:, None]))
        own = self.whitener.layout.sum_by_subject(self.within * within) + self.shared * means
        return own - self._pooled(self.whitener.precision * means)

    def times(self, values: Float[Array, " subjects"]) -> Float[Array, " subjects"]:
        """Multiply by `H`, before the weights."""
        return self.information * values - self._pooled(self.shared * values)

    def squares(self, slope: Float[Array, " subjects"]) -> Float[Array, ""]:
        """Return the sum of squared residuals that this slope stands for: `slope' H⁻¹ slope`."""
        layout, ratio = self.whitener.layout, safe_divide(self.shared, self.information)
        left = 1 - self.pooling * layout.sum_by_block(ratio * self.shared)
        pooled = self.pooling * layout.sum_by_block(ratio * slope) ** 2 / left
        own = safe_divide(slope**2, self.information)
        return dot(self.subject_weights, own) + dot(self.weights, pooled)

    def cross_products(self, columns: Matrix, slope: Array) -> tuple[Array, Array, Array, Array]:
        """Return the columns' `H`, the part of it that lies between blocks, and their slopes.

        Last is the effective number of subjects over which each column's squares are spread.
        """
        layout, weights = self.whitener.layout, self.subject_weights

        def sums(rows: Array, by_row: Array) -> tuple[Array, Array, Array]:
            white = jnp.where(by_row[:, 0] > 0, rows.T * by_row[:, 0], 0)
            return dot(white, white.T), dot(white, by_row[:, 1]), jnp.sum(white**4, axis=1)

        root = safe_sqrt(weights * self.information)
        by_subject = jnp.column_stack([root, safe_divide(weights * slope, root)])
        gram, products, fourth = sum_over_tiles(sums, columns, by_subject)
        spread = safe_divide(gram.diagonal() ** 2, fourth)
        if layout.cluster is None:
            return gram, gram, products, spread
        pooled = layout.sum_by_block((jnp.sign(root) * self.shared)[:, None] * materialize(columns))
        totals = layout.sum_by_block(self.whitener.precision)
        between = dot(pooled.T * self.weights * (safe_divide(1, totals) - self.pooling), pooled)
        return gram - dot(pooled.T * self.weights * self.pooling, pooled), between, products, spread
