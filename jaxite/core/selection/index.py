"""A weighted sum of the covariates, along which the outcome curves.

The square or the exponential of a sum has as many products as there are pairs of covariates, each
too small to be found alone. With the sum as one more covariate, it is a few terms.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from jaxite.core.runtime.numerics import crossed, dot, epsilon, safe_divide, safe_sqrt
from jaxite.core.selection.candidates import largest
from jaxite.core.selection.posterior import inverse_root

DEGREE = 4
FEWEST_STEPS, STEPS, POWER_STEPS = 5, 25, 20
# A gain in log likelihood that is not worth another step.
NEGLIGIBLE = 0.1
# A quartic in a free direction can reach a few outliers, so those who gain most do not count.
OUTLIERS = 5


class LeastSquares(NamedTuple):
    columns: Array
    root: Array

    @staticmethod
    def on(columns: Array) -> LeastSquares:
        gram = dot(columns.T, columns)
        ridge = epsilon(gram) ** 0.6 * (1 + jnp.diagonal(gram))
        return LeastSquares(columns, inverse_root(gram, ridge))

    def coef(self, responses: Array) -> Array:
        return dot(self.root.T, dot(self.root, dot(self.columns.T, responses)))

    def residuals(self, responses: Array) -> Array:
        return responses - dot(self.columns, self.coef(responses))


class _Climb(NamedTuple):
    direction: Array
    precision: Array
    """Of each weight's estimate."""
    merit: Array
    """What it gains over lines alone, by the Bayesian information criterion."""
    rise: Array
    first: Array
    """The log likelihood that it gained before any step."""


def greatest_curvature(weighted: Array, residuals: Array) -> Array:
    """Return Li's first principal Hessian direction."""
    curvature = LeastSquares.on(weighted).coef(residuals[:, None] * weighted)

    def closer(_: int, direction: Array) -> Array:
        direction = dot(curvature, direction)
        return safe_divide(direction, safe_sqrt(dot(direction, direction)))

    return lax.fori_loop(0, POWER_STEPS, closer, jnp.diagonal(curvature))


def find_index(
    covariates: Float[Array, "n m"],
    outcome: Float[Array, " n"],
    in_arm: Float[Array, "n arms"],
    weights: Float[Array, " n"],
) -> Float[Array, " m"]:
    """Return the weights of an index of variance one, or zeros if it is not worth its parameters.

    In each arm, the outcome is a quartic in the index, with or without a line in every covariate.
    Gauss-Newton steps start from the linear predictor, and from the direction of most curvature.
    """
    size, root, n_arms = jnp.sum(weights), safe_sqrt(weights)[:, None], in_arm.shape[1]
    y, coded = root[:, 0] * outcome, root * in_arm
    lines = LeastSquares.on(crossed(coded, jnp.column_stack([1 + 0 * outcome, covariates])))
    width = jnp.sum(jnp.any(root * covariates != 0, axis=0))
    left, curves = lines.residuals(y), n_arms * (DEGREE - 1)
    spare = jnp.maximum(size - n_arms * (1 + width), 1)
    # An unbiased variance already takes off the half that each parameter gains by chance.
    price = (jnp.log(size) - 1) / 2

    def spread(direction: Array) -> Array:
        return safe_sqrt(dot(weights, dot(covariates, direction) ** 2) / size)

    def step(state: _Climb, with_lines: Array) -> _Climb:
        def beyond(columns: Array) -> Array:
            return columns - with_lines * (columns - lines.residuals(columns))

        direction = safe_divide(state.direction, spread(state.direction))
        powers = jnp.stack([dot(covariates, direction) ** n for n in range(DEGREE + 1)], axis=1)
        own = jnp.where(np.arange(DEGREE + 1) < 2, 1 - with_lines, 1)
        quartics = LeastSquares.on(beyond(crossed(coded, own * powers)))
        residuals, coef = quartics.residuals(beyond(y)), quartics.coef(y).reshape(n_arms, -1)
        slope = jnp.sum(dot(coded, coef[:, 1:] * np.arange(1, DEGREE + 1)) * powers[:, :-1], axis=1)
        turned = quartics.residuals(beyond(slope[:, None] * covariates))
        # The index's scale is not determined, so the step is held off that direction.
        anchor = direction * safe_sqrt(jnp.sum(turned**2))
        turning = LeastSquares.on(jnp.vstack([turned, anchor]))
        change = turning.coef(jnp.append(residuals, 0))

        added = curves + width - (1 - with_lines) * n_arms * (width - 1)
        noise = dot(residuals, residuals) / jnp.maximum(spare - added, 1)
        usual = jnp.ones_like(y).at[largest(left**2 - residuals**2, OUTLIERS)[1]].set(0)
        ratio = safe_divide(dot(usual, left**2), dot(usual, residuals**2))
        gain = spare / 2 * jnp.log(ratio * jnp.maximum(spare - added, 1) / spare + epsilon(y))
        merit = gain - price * added
        return _Climb(
            direction=direction + change / jnp.maximum(1, 2 * spread(change)),
            precision=safe_divide(1, noise * jnp.sum(turning.root**2, axis=0)),
            merit=merit,
            rise=merit - state.merit,
            first=jnp.where(state.merit == 0, gain + width / 2, state.first),
        )

    def climb(start: tuple[Array, Array]) -> _Climb:
        def unless_stalled(state: _Climb, number: Array) -> tuple[_Climb, None]:
            hopeless = state.merit + state.rise * (STEPS - number) < 0
            stalled = (number > FEWEST_STEPS) & ((jnp.abs(state.rise) < NEGLIGIBLE) | hopeless)
            return lax.cond(stalled, lambda same, _: same, step, state, start[1]), None

        first = _Climb(start[0], start[0], *jnp.zeros(3, y.dtype))
        return lax.scan(unless_stalled, first, jnp.arange(STEPS))[0]

    linear = dot(dot(weights, in_arm), lines.coef(y).reshape(n_arms, -1)[:, 1:])
    starts = jnp.stack(
        [linear, linear, greatest_curvature(root * covariates, safe_divide(left, root[:, 0]))]
    )
    found = lax.map(climb, (starts, jnp.array([0, 1, 1], y.dtype)))
    # Without lines, a plain sum would do as well: so the linear predictor itself must curve.
    merits = found.merit.at[0].multiply(found.first[1] > price * curves)
    best = jnp.argmax(merits)
    squares = found.direction[best] ** 2 * found.precision[best]
    # A garrote drops the weights that Akaike's criterion would.
    direction = found.direction[best] * jnp.maximum(1 - safe_divide(2, squares), 0)
    # A curve in one or two covariates needs no index.
    worthwhile = (merits[best] > 0) & (jnp.sum(squares > jnp.log(size)) > 2)
    return jnp.where(worthwhile, safe_divide(direction, spread(direction)), 0)
