"""A window of neighbouring penalties, solved together so that one product checks them all."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from jaxite.core.losses import Loss
from jaxite.core.numerics import divide, epsilon
from jaxite.core.penalties import Penalty
from jaxite.core.solver.accelerated import accelerated_steps
from jaxite.core.solver.coordinate import coordinate_steps
from jaxite.core.solver.model import Hessian, Model
from jaxite.core.solver.newton import newton_steps


class Goal(NamedTuple):
    penalty: Penalty
    strengths: Float[Array, "m p"]
    limits: Float[Array, "m p"]
    """The optimality residuals to reach."""


class Window(NamedTuple):
    coef: Float[Array, "m p"]
    gradient: Float[Array, "m p"]
    value: Float[Array, " m"]
    """The loss; infinite while an entry and its gradient are only extrapolated."""
    damping: Float[Array, " m"]
    """The entry's curvature over that of the Hessian which the window shares."""

    @property
    def middle(self) -> Float[Array, " p"]:
        return self.coef[len(self.coef) // 2]

    def meets(self, goal: Goal) -> Bool[Array, " m"]:
        residuals = jax.vmap(goal.penalty.residual)(self.coef, self.gradient, goal.strengths)
        return ~jnp.any(residuals > goal.limits, axis=1) & ~jnp.isinf(self.value)

    def slide(self, shift: Array, old_scales: Array, new_scales: Array) -> "Window":
        """Drop the first `shift` entries, and extrapolate the path into the new ones."""
        width = len(self.value)
        source = jnp.arange(width) + shift
        fresh = source >= width
        kept = Window(*(part[jnp.minimum(source, width - 1)] for part in self))
        base = max(width - 4, 0)
        reach = (new_scales - old_scales[-1]) / (old_scales[-1] - old_scales[base])
        reach = jnp.where(fresh & (reach > 0) & (reach < width), reach, 0)[:, None]
        return Window(
            kept.coef + reach * (self.coef[-1] - self.coef[base]),
            kept.gradient + reach * (self.gradient[-1] - self.gradient[base]),
            jnp.where(fresh, jnp.inf, kept.value),
            kept.damping,
        )


def proximal_newton_step(
    window: Window, loss: Loss, hessian: Hessian, goal: Goal, by_coordinates: bool
) -> Window:
    """Minimise each entry's quadratic model, and keep the points where the objective falls."""
    penalty, strengths, limits = goal
    # Solving the model a little further than needed leaves a margin for its error.
    limits = (0.7 if loss.quadratic else 0.5) * limits
    model = Model(hessian, penalty, window.coef, window.gradient, window.damping, strengths, limits)
    inner_steps = coordinate_steps if by_coordinates else accelerated_steps
    coef, stalled = inner_steps(model, window.meets(goal))
    if penalty.separable:
        coef = newton_steps(model, coef, stalled)
    value, gradient = loss.evaluate(coef)
    if loss.quadratic:
        return Window(coef, gradient, value, window.damping)

    before = window.value + jax.vmap(penalty.value)(window.coef, strengths)
    after = value + jax.vmap(penalty.value)(coef, strengths)
    better = after <= before + 32 * epsilon(value) * (1 + jnp.abs(before))
    move = coef - window.coef
    met = divide(
        jnp.sum(move * (gradient - window.gradient), axis=1),
        jnp.sum(move * hessian.times(move), axis=1),
    )
    measured = jnp.isfinite(window.value) & (met > 0)
    damping = jnp.where(
        measured, jnp.clip(met, window.damping / 4, window.damping * 4), window.damping
    )
    return Window(
        jnp.where(better[:, None], coef, window.coef),
        jnp.where(better[:, None], gradient, window.gradient),
        jnp.where(better, value, window.value),
        jnp.where(better, damping, 4 * window.damping),
    )
