"""The derivative of a solution, taken at the proximal fixed point and not through the steps."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxite.core.runtime.numerics import conjugate_gradients, epsilon, safe_divide
from jaxite.core.runtime.status import Status
from jaxite.core.solver.problem import Problem, Solution


@jax.jit
def coef_tangent(problem: Problem, tangent: Problem, solution: Solution) -> Array:
    """Return how each entry's coefficients move as the problem moves along `tangent`.

    A solution satisfies `coef = prox(coef - S gradient(coef))` for step lengths `S`. Let `D` be the
    Jacobian of the proximal step, `H` the loss's Hessian and `r` the fixed-point map's own tangent.
    Writing the answer as `D √S u` gives a symmetric system that needs only products:

        (D - D² + D √S H √S D) u = r / √S
    """
    norms = lax.stop_gradient(problem.penalty.block_max(problem.loss.norms))
    half_step = jnp.where(norms > 0, safe_divide(1, norms), 1)
    step = jnp.square(half_step)

    def of_entry(entry: Array, coef: Array, status: Array) -> Array:
        def gradient(problem: Problem, coef: Array) -> Array:
            return jax.grad(problem.loss)(coef)

        def prox(problem: Problem, point: Array) -> Array:
            strength = problem.strengths(problem.scales[entry, None])[0]
            return problem.penalty.prox(point, jnp.where(norms > 0, strength, jnp.inf), step)

        def fixed_point_map(problem: Problem) -> Array:
            return prox(problem, coef - step * gradient(problem, coef))

        slope, hessian = jax.linearize(lambda coef: gradient(problem, coef), coef)
        _, jacobian = jax.linearize(lambda point: prox(problem, point), coef - step * slope)
        _, shift = jax.jvp(fixed_point_map, (problem,), (tangent,))

        def system(vector: Array) -> Array:
            kept = jacobian(vector)
            image = half_step * hessian(half_step * kept)
            # The ridge keeps derivatives finite where duplicate columns share a coefficient.
            return kept + jacobian(image - kept) + 8 * epsilon(coef) * vector

        def solve(multiply, target: Array) -> Array:  # noqa: ANN001
            answer, error = conjugate_gradients(multiply, target, 50 + 10 * jnp.sum(coef != 0))
            trusted = (status == Status.CONVERGED) & (error < epsilon(coef) ** (1 / 3))
            # An entry that nothing depends on must not spread its failure to the others.
            return jnp.where(trusted | jnp.all(target == 0), answer, jnp.nan)

        solved = lax.custom_linear_solve(system, shift / half_step, solve, symmetric=True)
        return half_step * jacobian(solved) + 0 * solved

    entries = jnp.arange(len(problem.scales)), solution.coef, solution.status
    return lax.map(lambda entry: of_entry(*entry), entries)
