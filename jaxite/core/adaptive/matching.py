"""From ridge penalties to the solver's, through priors of the same variance."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jaxite.core.adaptive.evidence import Evidence, RidgeData
from jaxite.core.adaptive.priors import Prior, penalty_from_rate, rate_from_variance


class Scales(NamedTuple):
    """One strength of shrinkage on its three scales, for standardised data."""

    ridge_penalties: Float[Array, " m"]
    rates: Float[Array, " m"]
    penalties: Float[Array, " m"]


class Matched(NamedTuple):
    cells: Scales
    groups: Scales
    """The common level alone, then with each of the co-data's parameters added to it."""
    per_rate: Float[Array, ""]
    """The solver's penalty for a rate of one."""
    factors: Float[Array, " p"]
    """Each column's penalty."""


@jax.jit
def match(data: RidgeData, evidence: Evidence, l1_ratio: Array, prior: Prior | None) -> Matched:
    parameters, noise_variance = evidence.parameters, evidence.noise_variance
    by_group = parameters[0] + parameters.at[0].set(0)
    ridge_penalties = jnp.exp(jnp.append(by_group, data.codata.log_ridge_penalties(parameters)))
    variances = noise_variance / ridge_penalties
    rates = rate_from_variance(variances, l1_ratio) if prior is None else prior.rate(variances)
    per_rate = penalty_from_rate(1.0, data.rows, noise_variance)
    scales, split = (ridge_penalties, rates, per_rate * rates), len(parameters)
    cells = Scales(*(scale[split:] for scale in scales))
    groups = Scales(*(scale[:split] for scale in scales))
    return Matched(cells, groups, per_rate, data.by_column(cells.penalties))
