"""Working covariances, whitened in closed form in time linear in the rows."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float

from jaxite.core.mixed.layout import Layout
from jaxite.core.runtime.deferred import Matrix, by_rows, materialize
from jaxite.core.runtime.numerics import dot, floats, safe_divide, safe_sqrt


class Covariance(NamedTuple):
    """A correlation matrix with three parts, any of which may be absent.

    Two rows of a subject, `gap` apart, have the correlation::

        cluster + subject + (1 - cluster - subject) exp(-gap / timescale)

    `Covariance()` is independence, and one share alone is exchangeable.

    Attributes:
        cluster: The correlation between two subjects of a cluster.
        subject: The share of the variance in a subject's own intercept.
        timescale: The gap over which serial correlation falls to `1 / e`; zero for none.
        matrix: Visits by visits, in place of the last term.

    Example:
        >>> layout = Layout.of(subject=[0, 0])
        >>> round(float(Covariance(subject=0.6).log_determinant(layout)[0]), 4)  # log(1 - 0.6²)
        -0.4463
    """

    cluster: ArrayLike = 0.0
    subject: ArrayLike = 0.0
    timescale: ArrayLike = 0.0
    matrix: Float[ArrayLike, "visits visits"] | None = None

    @property
    def scalars(self) -> tuple[ArrayLike, ArrayLike, ArrayLike]:
        return self.cluster, self.subject, self.timescale

    @staticmethod
    def ar1(correlation: ArrayLike) -> Covariance:
        """AR(1) in real time, with this correlation between rows one unit of time apart."""
        timescale = jnp.where(jnp.less(correlation, 1), -1 / jnp.log(correlation), jnp.nan)
        return Covariance(timescale=timescale)

    def whiten(self, layout: Layout, values: Float[Array, "rows ..."]) -> Float[Array, "rows ..."]:
        """Return `W values`, where `W' W` is the inverse covariance."""
        columns = jnp.reshape(values, (len(values), -1))
        whitener = Whitener.of(self, layout, columns.dtype)
        means, within = whitener.split(columns)
        direction = whitener.ones * safe_divide(1, safe_sqrt(whitener.information))[layout.subject]
        between = direction[:, None] * whitener.between(means)[layout.subject]
        return (within + between).reshape(values.shape)

    def log_determinant(self, layout: Layout) -> Float[Array, " blocks"]:
        """Return the log determinant of each block's matrix."""
        whitener = Whitener.of(self, layout, floats(*self))
        of_subjects = 2 * layout.sum_by_subject(jnp.log(whitener.sd))
        of_subjects += jnp.log1p(self.subject * whitener.information)
        of_clusters = jnp.log1p(self.cluster * layout.sum_by_block(whitener.precision))
        return layout.sum_by_block(of_subjects) + of_clusters


def serial_decay(gap: Array, timescale: ArrayLike) -> tuple[Array, Array]:
    """Return each row's correlation with the one before, and one minus its square."""
    linked = (gap > 0) & jnp.not_equal(timescale, 0)
    decay = safe_divide(gap, timescale)
    return jnp.where(linked, jnp.exp(-decay), 0), jnp.where(linked, -jnp.expm1(-2 * decay), 1)


def whitening_by_subject(
    matrix: Float[Array, "visits visits"], seen: Bool[Array, "subjects visits"]
) -> Float[Array, "subjects visits visits"]:
    """Return the inverse Cholesky factor of each subject's visits, with zeros for those missed."""
    both, identity = seen[:, :, None] & seen[:, None, :], jnp.eye(len(matrix), dtype=matrix.dtype)
    factor = lax.linalg.cholesky(jnp.where(both, matrix, identity))
    return lax.linalg.triangular_solve(factor, both * identity, left_side=True, lower=True)


def _by_visit(matrix: ArrayLike, layout: Layout, dtype: jnp.dtype) -> Array:
    """Check that the matrix fits the layout. Two rows of a subject at one visit make it NaN."""
    if layout.visit is None or jnp.shape(matrix) != (layout.n_visits,) * 2:
        raise ValueError(
            f"A covariance matrix of shape {jnp.shape(matrix)} needs a layout with a visit for "
            "each of its rows. Give Layout.of the times, as visits=."
        )
    crowded = jnp.sum(layout.seen) < jnp.sum(layout.visit < layout.n_visits)
    return jnp.where(crowded, jnp.nan, jnp.asarray(matrix, dtype))


class Whitener(NamedTuple):
    """Whitening in steps: filter over time, split off each subject's mean, whiten the means.

    Columns that are constant within a subject need only the last step.
    """

    layout: Layout
    carried: Float[Array, " rows"] | Float[Array, "subjects visits visits"]
    """How much of the row before each one carries over; or each subject's whitening matrix."""
    sd: Float[Array, " rows"]
    """The standard deviation of what is new in each row."""
    ones: Float[Array, " rows"]
    """A filtered column of ones."""
    information: Float[Array, " subjects"]
    """Its squared length: the precision of a subject's mean, given the random intercepts."""
    precision: Float[Array, " subjects"]
    """The same, given only the cluster's intercept."""
    cluster_variance: Float[Array, ""]

    @staticmethod
    def of(covariance: Covariance, layout: Layout, dtype: jnp.dtype) -> Whitener:
        cluster, subject, timescale = (jnp.asarray(part, dtype) for part in covariance.scalars)
        if covariance.matrix is None:
            carried, new = serial_decay(jnp.asarray(layout.gap, dtype), timescale)
            new *= 1 - cluster - subject
            sd = jnp.sqrt(new if layout.importance is None else new / layout.importance)
            ones = (1 - carried) / sd
        else:
            carried = whitening_by_subject(_by_visit(covariance.matrix, layout, dtype), layout.seen)
            sd = 1 / jnp.diagonal(carried, axis1=1, axis2=2)[layout.cell]
            ones = jnp.sum(carried, axis=2)[layout.cell]
        information = layout.sum_by_subject(jnp.square(ones))
        precision = information / (1 + subject * information)
        return Whitener(layout, carried, sd, ones, information, precision, cluster)

    def _filter(self, columns: Float[Array, "rows m"]) -> Float[Array, "rows m"]:
        layout = self.layout
        if self.carried.ndim == 1:
            return (columns - self.carried[:, None] * columns[layout.previous]) / self.sd[:, None]
        table = jnp.zeros((*self.carried.shape[:2], columns.shape[1]), columns.dtype)
        return dot(self.carried, table.at[layout.cell].set(columns))[layout.cell]

    def split(self, columns: Float[Array, "rows m"]) -> tuple[Array, Array]:
        """Return each subject's GLS means, and the whitened rows less those means."""
        layout, ones, filtered = self.layout, self.ones[:, None], self._filter(jnp.asarray(columns))
        means = safe_divide(layout.sum_by_subject(ones * filtered), self.information[:, None])
        return means, filtered - ones * means[layout.subject]

    def between(self, means: Matrix) -> Any:
        layout, precision = self.layout, self.precision[:, None]
        total = layout.sum_by_block(precision)
        growth = jnp.sqrt(1 + self.cluster_variance * total)
        shrinkage = self.cluster_variance / (growth * (1 + growth))
        if layout.cluster is None:
            return by_rows(jnp.multiply, means, safe_sqrt(precision) * (1 - shrinkage * precision))
        values = materialize(means)
        pooled = layout.to_subjects(shrinkage * layout.sum_by_block(precision * values))
        return safe_sqrt(precision) * (values - pooled)


def gls_loss(
    residuals: Float[Array, " rows"],
    layout: Layout,
    covariance: Covariance,
    weights: Float[Array, " blocks"] | None = None,
) -> Float[Array, ""]:
    """Return half the weighted mean over blocks of `r' V⁻¹ r`.

    Args:
        residuals: `r`, by row.
        layout: Which rows belong together.
        covariance: What gives each block's matrix `V`.
        weights: How many times each block counts.

    Returns:
        A scalar, differentiable in the residuals, the covariance and the weights.

    Example:
        >>> layout = Layout.of(subject=[0, 0])
        >>> round(float(gls_loss(jnp.ones(2), layout, Covariance(subject=0.25))), 4)
        0.8
    """
    squares = layout.sum_by_subject(jnp.square(covariance.whiten(layout, residuals)))
    weights = jnp.ones(layout.n_blocks, squares.dtype) if weights is None else weights
    return dot(weights, layout.sum_by_block(squares)) / (2 * jnp.sum(weights))
