"""Group penalties that descend the cross-validated loss, by its implicit gradient."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxite.core.adaptive.evidence import Evidence, RidgeData
from jaxite.core.adaptive.matching import match
from jaxite.core.linear.tuner import Tuner
from jaxite.core.runtime.status import Status
from jaxite.core.solver.minimize import descend
from jaxite.core.solver.path import Solver

# The loss has a kink wherever a feature enters, so the descent gets a budget and a loose tolerance.
EVALUATIONS = 20
SLOPE_TOL = 0.05


def _objective(parameters: Array, shared: tuple, unused: Array) -> tuple[Array, Array]:
    """In place of a warm start, the descent carries the status of the folds' fits."""
    tuner, data, evidence, l1_ratio, factor = shared
    factors = match(data, evidence._replace(parameters=parameters), l1_ratio, None).factors
    choice = replace(tuner, factors=factors).cross_validate(factor[None])
    # On the scale of a log likelihood, so that shrinkage means what it does there.
    cost = data.rows * choice.loss[0] / (2 * evidence.noise_variance)
    return cost + data.hyperprior(parameters), choice.status[0].astype(jnp.int32)


@jax.jit
def descend_held_out_loss(
    tuner: Tuner, data: RidgeData, start: Evidence, l1_ratio: Array, factor: Array
) -> tuple[Array, Array]:
    """Return the co-data's parameters, and the status of the folds' fits there.

    As a choice by cross-validation, they have no derivative. Spending the budget is no failure.
    """
    tuner = replace(tuner, solver=Solver(tol=1e-6))
    shared = lax.stop_gradient((tuner, data, start, l1_ratio, factor))
    unscored = jnp.int32(Status.STEP_LIMIT)  # It stands if not even the start can be scored.
    end = descend(_objective, shared[2].parameters, shared, unscored, SLOPE_TOL, EVALUATIONS)
    return end.parameters, end.warm_start
