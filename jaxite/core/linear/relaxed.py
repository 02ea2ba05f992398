"""The relaxed net: each fit blended with the unpenalised fit of the features that it selects."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from jaxite.core.linear.tuner import Choice, Tuner, choose
from jaxite.core.objectives.losses import Loss, RowLoss
from jaxite.core.objectives.penalties import ElasticNet
from jaxite.core.runtime.execution import map_folds
from jaxite.core.runtime.status import Status
from jaxite.core.solver.path import solve_path
from jaxite.core.solver.problem import Solution

# The shares of the unpenalised fit that are tried, as in glmnet.
RELAXATIONS = np.linspace(0, 1, 5)
# A fit with more features than this is not relaxed.
MOST_REFITTED = 256


class Relaxed(NamedTuple):
    """At each penalty, the blend with the least held-out loss."""

    path: Solution
    choice: Choice
    relaxation: Float[Array, " path"]


@jax.jit
def _refit(loss: Loss, path: Solution, free: Array, start: Array) -> tuple[Array, Array]:
    """Return the unpenalised fits and their statuses. Once one fails, larger ones would too."""

    def solve(support: Array) -> tuple[Array, Array]:
        places, part = jnp.arange(len(support)), loss
        if isinstance(loss, RowLoss):
            places = jnp.argsort(~support)[: min(MOST_REFITTED, len(loss.weights))]
            part = loss.take(places)
        factors = jnp.where(support[places], 0, jnp.inf)
        fit = solve_path(part, ElasticNet(), jnp.ones(1), factors, start=start[places])
        too_many = jnp.sum(support) > jnp.minimum(len(places), loss.rows - 1)
        status = jnp.maximum(fit.status[0], too_many * Status.UNDETERMINED)
        return jnp.zeros_like(start).at[places].set(fit.coef[0]), status.astype(jnp.int32)

    def step(last: tuple[Array, Array, Array], support: Array) -> tuple[tuple, tuple]:
        new = (last[2] == Status.CONVERGED) & jnp.any(support != last[0])
        fit = lax.cond(new, solve, lambda _: last[1:], support)
        return (support, *fit), fit

    supports = (path.coef != 0) | free
    return lax.scan(step, (~supports[0], start, jnp.int32(0)), supports)[1]


@jax.jit
def _blend(path: Solution, refits: Array, status: Array) -> Solution:
    """Return the path at each relaxation in turn."""
    refits = jnp.where(status[:, None] == Status.CONVERGED, refits, path.coef)
    shares = jnp.asarray(RELAXATIONS, refits.dtype)[:, None, None]
    coef = (path.coef + shares * (refits - path.coef)).reshape(-1, refits.shape[1])
    status = jnp.maximum(path.status, (shares[..., 0] > 0) * status).ravel()
    return Solution(coef, status, *(jnp.tile(part, len(shares)) for part in path[2:]))


def _of_training_set(shared: tuple[Tuner, Array], fold: Array) -> tuple[Array, Solution]:
    tuner, penalties = shared
    path, (factors, start) = tuner.solve(fold, penalties), tuner.without(fold)
    blends = _blend(path, *_refit(tuner.design.training(fold), path, factors == 0, start))
    return tuner.design.held_out(fold, blends.coef), blends


def _held_out(shared: tuple[Tuner, Array], fold: Array) -> tuple[Array, Array]:
    loss, blends = _of_training_set(shared, fold)
    return loss, blends.status


@jax.jit
def _best_blends(choice: Choice, blends: Solution) -> Relaxed:
    losses = choice.loss.reshape(len(RELAXATIONS), -1)
    best = jnp.argmin(losses, axis=0)
    places = best * len(best) + jnp.arange(len(best))
    loss, stderr, status = (part[places] for part in choice[:3])
    path = Solution(*(part[places] for part in blends))
    choice = Choice(loss, stderr, status, jnp.argmin(loss))
    return Relaxed(path, choice, jnp.asarray(RELAXATIONS, loss.dtype)[best])


def cross_validate_relaxed(tuner: Tuner, penalties: Array) -> Relaxed:
    """Each training set selects its own features, and refits those."""
    design, shared = tuner.design, (tuner, penalties)
    held_out, statuses = map_folds(_held_out, shared, design.n_folds)
    _, blends = _of_training_set(shared, jnp.asarray(tuner.all_rows))
    return _best_blends(choose(held_out, design.fold_weights, statuses, blends.status), blends)
