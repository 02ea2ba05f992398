"""Solves and log-determinants of square matrices, by one LU factorisation.

`jnp.linalg` turns pivots into a permutation by a loop that, before JAX 0.12, takes ten times as
long as the factorisation of a small matrix.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from jaxite.core.runtime.hardware import single_kernel, unbatched
from jaxite.core.runtime.numerics import dot, placed


@single_kernel
def _permutation(pivots: Array) -> tuple[Array]:
    return (lax.linalg.lu_pivots_to_permutation(pivots, len(pivots)),)


def solve(matrix: Array, target: Array) -> Array:
    factors, pivots, _ = lax.linalg.lu(lax.stop_gradient(matrix))
    (order,) = unbatched(_permutation)(pivots)

    def forward(_: object, target: Array) -> Array:
        half = solve_triangular(factors, target[order], lower=True, unit_diagonal=True)
        return solve_triangular(factors, half)

    def backward(_: object, target: Array) -> Array:
        half = solve_triangular(factors, target, trans=1)
        solved = solve_triangular(factors, half, trans=1, lower=True, unit_diagonal=True)
        return placed(solved, order)

    return lax.custom_linear_solve(lambda x: dot(matrix, x), target, forward, backward)


@jax.custom_jvp
def log_determinant(matrix: Array) -> Array:
    return jnp.sum(jnp.log(jnp.abs(jnp.diagonal(lax.linalg.lu(matrix)[0]))))


@log_determinant.defjvp
def _log_determinant_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (matrix,), (tangent,) = primals, tangents
    inverse = solve(matrix, jnp.eye(len(matrix), dtype=matrix.dtype))
    return log_determinant(matrix), jnp.sum(inverse.T * tangent)
