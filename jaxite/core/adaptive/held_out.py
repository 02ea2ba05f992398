"""Group penalties that descend the cross-validated loss, by its implicit gradient."""

from dataclasses import replace

import jax
from jax import Array, lax

from jaxite.core.adaptive.evidence import Evidence, RidgeData
from jaxite.core.adaptive.matching import match
from jaxite.core.adaptive.minimize import descend
from jaxite.core.model import PenalizedModel
from jaxite.core.solver.path import Solver

# The loss has a kink wherever a feature enters, so the descent gets a budget and a loose tolerance.
EVALUATIONS = 20
SLOPE_TOL = 0.05


def _objective(parameters: Array, shared: tuple, unused: None) -> tuple[Array, None]:
    model, data, evidence, l1_ratio, factor = shared
    factors = match(data, evidence._replace(parameters=parameters), l1_ratio, None).factors
    deviance = replace(model, factors=factors).cross_validate(factor[None]).loss[0]
    # On the scale of a log likelihood, so that shrinkage means what it does there.
    return data.rows * deviance / (2 * evidence.noise_variance) + data.hyperprior(parameters), None


@jax.jit
def descend_held_out_loss(
    model: PenalizedModel, data: RidgeData, start: Evidence, l1_ratio: Array, factor: Array
) -> Array:
    """Return the co-data's parameters. As a choice by cross-validation, they have no derivative."""
    shared = lax.stop_gradient(
        (replace(model, solver=Solver(tol=1e-6)), data, start, l1_ratio, factor)
    )
    return descend(
        _objective, shared[2].parameters, shared, None, SLOPE_TOL, EVALUATIONS
    ).parameters
