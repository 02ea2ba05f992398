"""The quadratic model of a loss, which the inner steps minimise."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import cho_solve
from jaxtyping import Float

from jaxite.core.objectives.losses import Loss, RowLoss
from jaxite.core.objectives.penalties import Penalty
from jaxite.core.runtime.hardware import item
from jaxite.core.runtime.numerics import dot, epsilon, safe_divide
from jaxite.core.runtime.pytrees import pytree


def _solve(matrix: Array, target: Array) -> Array:
    # LAPACK wants columns. Without the transpose, XLA would turn the Hessian round at every step.
    return cho_solve((lax.linalg.cholesky(matrix.T, symmetrize_input=False), True), target)


@pytree
class DenseHessian:
    """A Hessian held whole. The image of a move is the Hessian times that move."""

    rows: Float[Array, "k k"]
    diagonal: Float[Array, " k"]

    def slope(self, image: Array, index: Array) -> Array:
        return item(image, index)

    def times(self, moves: Array) -> Array:
        return dot(moves, self.rows)

    def solve(self, unit: Array, extra: Array, target: Array) -> Array:
        """Solve `(U H U + diag(extra)) x = target`, where `U` is `diag(unit)`."""
        return _solve(self.rows * unit * unit[:, None] + jnp.diag(extra), target)


@pytree
class FactoredHessian:
    """The Hessian `rows rows'`, for many more coefficients than observations.

    The image of a move is `rows'` times that move.
    """

    rows: Float[Array, "k n"]
    diagonal: Float[Array, " k"]

    def slope(self, image: Array, index: Array) -> Array:
        return jnp.sum(item(self.rows, index) * image)

    def times(self, moves: Array) -> Array:
        return dot(dot(moves, self.rows), self.rows.T)

    def solve(self, unit: Array, extra: Array, target: Array) -> Array:
        """Solve `(U H U + diag(extra)) x = target` approximately, by Woodbury's identity."""
        extra = jnp.maximum(extra, epsilon(extra) ** 0.5)  # The identity divides by it.
        rows = self.rows * unit[:, None]
        small = dot(rows.T / extra, rows) + jnp.eye(rows.shape[1], dtype=rows.dtype)
        return (target - dot(rows, _solve(small, dot(target / extra, rows)))) / extra


Hessian = DenseHessian | FactoredHessian


def largest_dense(n_rows: int) -> int:
    """Return the number of coefficients beyond which the factored Hessian is the cheaper."""
    return max(2 * n_rows, 256)


def hessian_of(loss: Loss, coef: Array, rough: Array | None = None) -> Hessian:
    """Form the Hessian at `coef`; where `rough` is true, from float32 products.

    Those take less than half the time. The Hessian only steers the steps, so the answer keeps its
    precision, but an ill-conditioned problem needs the exact one to make progress.
    """
    if not isinstance(loss, RowLoss):
        dense = loss.hessian(coef)
        return DenseHessian(dense, jnp.diagonal(dense))
    factor = loss.hessian_factor(coef)
    if len(factor) > largest_dense(factor.shape[1]):
        return FactoredHessian(factor, jnp.sum(jnp.square(factor), axis=1))

    def exact() -> Array:
        factor = loss.hessian_factor(coef)
        return dot(factor, factor.T)

    def single() -> Array:
        unit = (loss.hessian_factor(coef) * safe_divide(1, loss.norms)[:, None]).astype(jnp.float32)
        return dot(unit, unit.T) * loss.norms * loss.norms[:, None]

    worthwhile = coef.dtype == jnp.float64 and len(factor) * factor.size > 2**23
    dense = lax.cond(rough, single, exact) if worthwhile and rough is not None else exact()
    return DenseHessian(dense, jnp.diagonal(dense))


@pytree
class Model:
    """For each entry of a window, `gradient' d + damping d' H d / 2 + penalty(anchor + d)`."""

    hessian: Hessian
    penalty: Penalty
    anchor: Float[Array, "m k"]
    gradient: Float[Array, "m k"]
    damping: Float[Array, " m"]
    strengths: Float[Array, "m k"]
    limits: Float[Array, "m k"]
    """The optimality residuals at which to stop."""

    def residuals(self, coefs: Array, gradients: Array) -> Float[Array, "m k"]:
        return jax.vmap(self.penalty.residual)(coefs, gradients, self.strengths)
