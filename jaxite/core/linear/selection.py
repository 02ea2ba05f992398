"""Choosing a penalty from held-out losses."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxite.core.runtime.numerics import dot, safe_divide, safe_sqrt
from jaxite.core.runtime.status import Status


class Choice(NamedTuple):
    loss: Float[Array, " path"]
    """The mean held-out deviance, twice the loss; infinite where a fit failed."""
    stderr: Float[Array, " path"]
    """Its standard error, from the spread between folds."""
    status: Int[Array, " path"]
    """The worst status among the folds and the fit on all rows."""
    best: Int[Array, ""]


@jax.jit
def choose(
    held_out: Float[Array, "folds path"],
    fold_weights: Float[Array, " folds"],
    fold_status: Int[Array, "folds path"],
    full_status: Int[ArrayLike, "*path"],
) -> Choice:
    """Pick the least held-out loss among the penalties whose every fit converged.

    `held_out` holds weighted sums, and `fold_weights` adds to one. Empty folds are ignored.
    """
    used = (fold_weights != 0)[:, None]
    status = jnp.maximum(jnp.max(jnp.where(used, fold_status, 0), axis=0), full_status)
    status = jnp.where(jnp.sum(used) < 2, jnp.maximum(status, Status.UNDETERMINED), status)
    deviances = 2 * safe_divide(jnp.where(used, held_out, 0), fold_weights[:, None])
    mean = dot(fold_weights, deviances)
    stderr = safe_sqrt(
        safe_divide(dot(fold_weights, jnp.square(deviances - mean)), jnp.sum(used) - 1)
    )
    loss = jnp.where((status == Status.CONVERGED) & jnp.isfinite(mean), mean, jnp.inf)
    return Choice(loss, stderr, status, jnp.argmin(loss))
