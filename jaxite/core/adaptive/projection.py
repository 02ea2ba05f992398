"""Selecting features after a dense fit: the few whose predictor comes closest to it."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxite.core.linear.standardize import standardize
from jaxite.core.runtime.numerics import dot, epsilon, floats, safe_divide, safe_sqrt

# With far more features than rows, their correlations count for half.
MOST_SHRINKAGE = 0.5


@partial(jax.jit, static_argnames="n_selected")
def project(
    X: Float[ArrayLike, "n p"],
    coef: Float[ArrayLike, "*classes p"],
    n_selected: int,
    weights: Float[ArrayLike, " n"] | None = None,
    unpenalized: Int[ArrayLike, " u"] | None = None,
) -> tuple[Float[Array, "*classes p"], Float[Array, "*classes"]]:
    """Find coefficients on a few features whose predictor is closest to that of `coef`.

    Features are added one at a time, to minimise the expected squared difference on new rows. The
    rows at hand would not do for that, as any n columns fit them exactly. So the features'
    correlations are shrunk toward zero, by `p / (p + n) / 2`.

    Args:
        X, weights: As for `elastic_net`.
        coef: The dense fit's, or a row of them for each class. Classes share the features.
        n_selected: How many features to keep, beside the unpenalised.
        unpenalized: The places of columns that are kept in any case.

    Returns:
        The coefficients, and what to add to the intercept.

    Example:
        >>> import numpy as np
        >>> X = np.random.default_rng(0).normal(size=(60, 4))
        >>> coef, _ = project(X, np.array([0.1, 2.0, 0.0, -1.0]), 2)
        >>> np.flatnonzero(coef).tolist()
        [1, 3]

    References:
        Piironen, Paasiniemi and Vehtari (2020), *Projective inference in high-dimensional
        problems: prediction and feature selection*, Electronic Journal of Statistics 14(1).
    """
    X, coef = jnp.asarray(X, floats(X, coef)), jnp.asarray(coef)
    weights = jnp.full_like(X[:, 0], 1 if weights is None else weights)
    scaled, means, inverse = standardize(X, weights)
    rows = scaled * safe_sqrt(weights / jnp.sum(weights))[:, None]
    varies = inverse != 0
    places = jnp.zeros(0, int) if unpenalized is None else jnp.asarray(unpenalized)
    free, steps = jnp.zeros_like(varies).at[places].set(True), len(places) + n_selected
    count = jnp.sum(varies & ~free)
    shrinkage = (MOST_SHRINKAGE * count / (count + jnp.sum(weights > 0))).astype(X.dtype)
    own = shrinkage * (varies & ~free)
    dense = safe_divide(jnp.atleast_2d(coef), inverse)

    def covariance_with(vectors: Array) -> Array:
        return (1 - shrinkage) * dot(dot(vectors, rows.T), rows) + own * vectors

    def add(state: tuple[Array, ...], step: Array) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
        """A step of Cholesky's factorisation, pivoting on the column that explains the most."""
        factor, cross, variance = state
        left = variance > epsilon(variance) ** 0.5
        left &= free == (step < len(places))  # The unpenalised come first, and may be collinear.
        gain = jnp.where(left, safe_divide(jnp.sum(jnp.square(cross), axis=0), variance), -1)
        best = jnp.argmax(gain)
        scale = left[best] * safe_divide(1, safe_sqrt(variance[best]))
        chosen = (jnp.arange(len(variance)) == best).astype(X.dtype)
        row = scale * (covariance_with(chosen) - dot(factor[:, best], factor))
        explained = scale * cross[:, best]
        state = factor.at[step].set(row), cross - jnp.outer(explained, row), variance - row**2
        return state, (best, explained)

    start = (
        jnp.zeros((steps + 1, len(varies)), X.dtype),
        covariance_with(dense),
        varies * (1 - shrinkage) + own,
    )
    (factor, _, _), (kept, explained) = lax.scan(add, start, jnp.arange(steps))
    upper = jnp.triu(factor[:steps, kept])
    upper += jnp.diag(jnp.diagonal(upper) == 0)
    found = jax.scipy.linalg.solve_triangular(upper, explained)
    sparse = (jnp.zeros_like(dense).at[:, kept].add(found.T) * inverse).reshape(coef.shape)
    return sparse, dot(coef - sparse, means)
