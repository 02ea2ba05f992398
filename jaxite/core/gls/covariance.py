"""Working covariances, whitened in closed form in time linear in the rows."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float

from jaxite.core.gls.layout import Layout
from jaxite.core.numerics import divide, dot, root


class Covariance(NamedTuple):
    """A correlation matrix with three parts, any of which may be absent.

    Two subjects of a cluster have correlation `cluster`. Two rows of a subject, `gap` apart, have

        cluster + subject + (1 - cluster - subject) exp(-gap / timescale)

    `Covariance()` is independence, and one share alone is exchangeable.

    >>> layout = Layout.of(subject=[0, 0])
    >>> round(float(Covariance(subject=0.6).log_determinant(layout)[0]), 4)  # log(1 - 0.6²)
    -0.4463
    """

    cluster: ArrayLike = 0.0
    subject: ArrayLike = 0.0
    timescale: ArrayLike = 0.0

    @staticmethod
    def ar1(correlation: ArrayLike) -> "Covariance":
        """AR(1) in real time, with this correlation between rows one unit of time apart."""
        return Covariance(
            timescale=jnp.where(jnp.less(correlation, 1), -1 / jnp.log(correlation), jnp.nan)
        )

    def whiten(self, layout: Layout, values: Float[Array, "rows ..."]) -> Float[Array, "rows ..."]:
        """Return `W values`, where `W' W` is the inverse covariance."""
        columns = jnp.reshape(values, (len(values), -1))
        whitener = Whitener.of(self, layout, columns.dtype)
        means, within = whitener.split(columns)
        direction = whitener.ones * divide(1, root(whitener.information))[layout.subject]
        between = direction[:, None] * whitener.between(means)[layout.subject]
        return (within + between).reshape(values.shape)

    def log_determinant(self, layout: Layout) -> Float[Array, " blocks"]:
        whitener = Whitener.of(self, layout, jnp.result_type(float, *self))
        of_subjects = 2 * layout.sum_by_subject(jnp.log(whitener.spread))
        of_subjects += jnp.log1p(self.subject * whitener.information)
        of_clusters = jnp.log1p(self.cluster * layout.sum_by_block(whitener.precision))
        return layout.sum_by_block(of_subjects) + of_clusters


def serial_decay(gap: Array, timescale: ArrayLike) -> tuple[Array, Array]:
    """Return each row's correlation with the one before, and one minus its square."""
    linked = (gap > 0) & jnp.not_equal(timescale, 0)
    decay = divide(gap, timescale)
    return jnp.where(linked, jnp.exp(-decay), 0), jnp.where(linked, -jnp.expm1(-2 * decay), 1)


class Whitener(NamedTuple):
    """Whitening in steps: filter over time, split off each subject's mean, whiten the means.

    Columns that are constant within a subject need only the last step.
    """

    layout: Layout
    carried: Float[Array, " rows"]
    spread: Float[Array, " rows"]
    """The standard deviation of what is new in each row."""
    ones: Float[Array, " rows"]
    """A filtered column of ones."""
    information: Float[Array, " subjects"]
    """Its squared length: the precision of a subject's mean, given the random intercepts."""
    precision: Float[Array, " subjects"]
    """The same, given only the cluster's intercept."""
    cluster_variance: Float[Array, ""]

    @staticmethod
    def of(covariance: Covariance, layout: Layout, dtype: jnp.dtype) -> "Whitener":
        cluster, subject, timescale = (jnp.asarray(part, dtype) for part in covariance)
        carried, new = serial_decay(jnp.asarray(layout.gap, dtype), timescale)
        spread = jnp.sqrt(new * (1 - cluster - subject))
        ones = (1 - carried) / spread
        information = layout.sum_by_subject(jnp.square(ones))
        return Whitener(
            layout,
            carried,
            spread,
            ones,
            information,
            information / (1 + subject * information),
            cluster,
        )

    def split(self, columns: Float[Array, "rows m"]) -> tuple[Array, Array]:
        """Return each subject's GLS means, and the whitened rows less those means."""
        layout, ones, columns = self.layout, self.ones[:, None], jnp.asarray(columns)
        filtered = (columns - self.carried[:, None] * columns[layout.previous]) / self.spread[
            :, None
        ]
        means = divide(layout.sum_by_subject(ones * filtered), self.information[:, None])
        return means, filtered - ones * means[layout.subject]

    def between(self, means: Float[Array, "subjects m"]) -> Float[Array, "subjects m"]:
        layout, precision = self.layout, self.precision[:, None]
        total = layout.sum_by_block(precision)
        growth = jnp.sqrt(1 + self.cluster_variance * total)
        pull = self.cluster_variance / (growth * (1 + growth))
        pooled = layout.to_subjects(pull * layout.sum_by_block(precision * means))
        return root(precision) * (means - pooled)


def gls_loss(
    residuals: Float[Array, " rows"],
    layout: Layout,
    covariance: Covariance,
    weights: Float[Array, " blocks"] | None = None,
) -> Float[Array, ""]:
    """Return half the weighted mean over blocks of `r' V⁻¹ r`.

    >>> layout = Layout.of(subject=[0, 0])
    >>> round(float(gls_loss(jnp.ones(2), layout, Covariance(subject=0.25))), 4)
    0.8
    """
    squares = layout.sum_by_subject(jnp.square(covariance.whiten(layout, residuals)))
    weights = jnp.ones(layout.n_blocks, squares.dtype) if weights is None else weights
    return dot(weights, layout.sum_by_block(squares)) / (2 * jnp.sum(weights))
