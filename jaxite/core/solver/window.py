"""A window of neighbouring penalties, solved together so that one product checks them all."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float

from jaxite.core.objectives.losses import Loss
from jaxite.core.objectives.penalties import Penalty
from jaxite.core.runtime.numerics import epsilon, safe_divide
from jaxite.core.solver.accelerated import accelerated_steps
from jaxite.core.solver.coordinate import coordinate_steps
from jaxite.core.solver.model import Hessian, Model
from jaxite.core.solver.newton import newton_steps

# A refused step multiplies the damping by this.
RETREAT = 4
HALVINGS = 20


class Goal(NamedTuple):
    penalty: Penalty
    strengths: Float[Array, "m p"]
    limits: Float[Array, "m p"]
    """The optimality residuals to reach."""


class Window(NamedTuple):
    """Each entry's best point so far, with the loss and its gradient there."""

    coef: Float[Array, "m p"]
    gradient: Float[Array, "m p"]
    value: Float[Array, " m"]
    damping: Float[Array, " m"]
    """The entry's curvature over that of the Hessian which the window shares."""
    trend: Float[Array, "2 p"]
    """How the coefficients and the gradient have been moving along the path."""
    reach: Float[Array, " m"]
    """How far along that trend a new entry's solution is expected to lie."""

    @staticmethod
    def at(coef: Array, gradient: Array, value: Array, width: int) -> Window:
        coefs, gradients = jnp.tile(coef, (width, 1)), jnp.tile(gradient, (width, 1))
        ones, trend = jnp.ones(width, coef.dtype), jnp.zeros((2, len(coef)), coef.dtype)
        return Window(coefs, gradients, value * ones, ones, trend, 0 * ones)

    def forecast(self) -> tuple[Float[Array, "m p"], Float[Array, "m p"]]:
        """Return the extrapolated coefficients and gradients."""
        reach = self.reach[:, None]
        return self.coef + reach * self.trend[0], self.gradient + reach * self.trend[1]

    def take(self, index: Array) -> Window:
        coef, gradient, trend = (part[:, index] for part in (self.coef, self.gradient, self.trend))
        return self._replace(coef=coef, gradient=gradient, trend=trend)

    def with_new_hessian(self) -> Window:
        """Forget the damping, except where steps are being refused."""
        return self._replace(damping=jnp.where(self.damping < RETREAT, 1, self.damping))

    def meets(self, goal: Goal) -> Bool[Array, " m"]:
        residuals = jax.vmap(goal.penalty.residual)(self.coef, self.gradient, goal.strengths)
        return ~jnp.any(residuals > goal.limits, axis=1)

    def slide(self, shift: Array, old_scales: Array, new_scales: Array) -> Window:
        """Drop the first `shift` entries. New ones start from the last."""
        width = len(self.value)
        source = jnp.arange(width) + shift
        base = max(width - 4, 0)
        trend = jnp.stack([part[-1] - part[base] for part in (self.coef, self.gradient)])
        reach = (new_scales - old_scales[-1]) / (old_scales[-1] - old_scales[base])
        reach = jnp.where((source >= width) & (reach > 0) & (reach < width), reach, 0)
        coef, gradient, value, damping = (part[jnp.minimum(source, width - 1)] for part in self[:4])
        return Window(coef, gradient, value, damping, trend, reach)


def _line_search(window: Window, coef: Array, loss: Loss, goal: Goal) -> Array:
    """Cut each move that raises the objective to where it is least.

    Damping cannot do this where the loss is flat, as it slows the other directions just as much.
    """
    move = coef - window.coef

    def objective(length: Array) -> Array:
        point = window.coef + length[:, None] * move
        return loss.evaluate(point)[0] + jax.vmap(goal.penalty.value)(point, goal.strengths)

    def halve(step: Array, length: Array) -> Array:
        falling = jax.jvp(objective, (length,), (ones,))[1] < 0
        return length + jnp.ldexp(jnp.where(falling, ones, -ones), -2 - step)

    ones = jnp.ones_like(window.value)
    before = objective(0 * ones)
    rises = ~(objective(ones) <= before + epsilon(before) ** 0.75 * jnp.abs(before))
    length = lax.fori_loop(0, rises.any() * HALVINGS, halve, ones / 2)
    return jnp.where(rises[:, None], window.coef + length[:, None] * move, coef)


def proximal_newton_step(
    window: Window, loss: Loss, hessian: Hessian, goal: Goal, by_coordinates: bool
) -> Window:
    """Minimise each entry's quadratic model, and keep the points where the objective falls."""
    penalty, strengths, limits = goal
    settled = window.meets(goal)
    window = window._replace(reach=jnp.where(settled, 0, window.reach))
    # Solving the model a little further than needed leaves a margin for its error.
    limits = (0.7 if loss.quadratic else 0.5) * limits
    model = Model(hessian, penalty, *window.forecast(), window.damping, strengths, limits)
    coef, stalled = (coordinate_steps if by_coordinates else accelerated_steps)(model, settled)
    if penalty.separable:
        coef = newton_steps(model, coef, stalled)
    if loss.line_search:
        coef = _line_search(window, coef, loss, goal)
    value, gradient = loss.evaluate(coef)
    moved = Window(coef, gradient, value, window.damping, window.trend, jnp.zeros_like(value))
    if loss.quadratic or loss.line_search:
        return moved

    move, rise = coef - window.coef, value - window.value
    # Near the solution the rise is lost in rounding, but the gradients still measure it.
    by_gradients = jnp.sum(move * (gradient + window.gradient), axis=1) / 2
    agree = jnp.abs(rise - by_gradients) <= epsilon(value) ** 0.5 * jnp.abs(window.value)
    before, after = (jax.vmap(penalty.value)(point, strengths) for point in (window.coef, coef))
    change = jnp.where(agree, by_gradients, rise) + after - before
    better = change <= 32 * epsilon(value) * (1 + before)
    curvature = jnp.sum(move * (gradient - window.gradient), axis=1)
    met = safe_divide(curvature, jnp.sum(move * hessian.times(move), axis=1))
    old = window.damping
    damping = jnp.where(better, jnp.clip(met, old / RETREAT, old * RETREAT), old * RETREAT)
    return moved._replace(
        coef=jnp.where(better[:, None], coef, window.coef),
        gradient=jnp.where(better[:, None], gradient, window.gradient),
        value=jnp.where(better, value, window.value),
        damping=jnp.where((window.reach > 0) | (met == 0), old, damping),
    )
