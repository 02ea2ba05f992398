"""What a response family offers the solver, all derived from each row's loss."""

from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from jaxite.core.runtime.numerics import dot, epsilon, safe_divide
from jaxite.core.runtime.pytrees import Pytree

# Enough halvings to find a number anywhere in float64's useful range, to rounding error.
BISECTIONS, LARGEST_ASINH = 64, 40.0
# A predictor at which any slope has reached its limit.
FAR = 1e30
# To steer the steps, a straight piece gets this share of the curvature of the parabola that
# touches it and bottoms at zero. Solutions and derivatives do not depend on it.
STRAIGHT_SHARE = 0.003


class Family(Pytree):
    """A loss for each row. For your own, subclass this and write `loss`.

    Pass an instance as `family=`. It then has the solver, cross-validation and derivatives, also
    in its own attributes. The other methods follow from `loss`; replace them only for speed.

    Example:
        >>> class Huber(Family):
        ...     def loss(self, predictor, y):
        ...         inside = jnp.clip(y - predictor, -1, 1)
        ...         return inside * (y - predictor - inside / 2)
        >>> Huber().slope(jnp.zeros(2), jnp.array([0.5, 9.0])).tolist()
        [-0.5, -1.0]
    """

    # Least squares, which Gram matrices and one Newton step solve.
    quadratic: ClassVar[bool] = False
    # It is needed where the loss may have straight pieces, as Huber's has.
    line_search: ClassVar[bool] = True
    # Cox's does not: it couples the rows, and is blind to a constant in the predictor.
    sums_over_rows: ClassVar[bool] = True

    def loss(self, predictor: Array, y: Array) -> Array:
        """Return each row's loss, which must be convex in `predictor` and have no kink.

        The arguments broadcast. If the response has several columns, they are `y[..., 0]` and on.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method loss(predictor, y).")

    def slope(self, predictor: Array, y: Array) -> Array:
        """Return the derivative of each row's loss in its predictor."""
        return jax.jvp(lambda at: self.loss(at, y), (predictor,), (jnp.ones_like(predictor),))[1]

    def curvature(self, predictor: Array, y: Array) -> Array:
        """Return the second derivative."""
        return jax.jvp(lambda at: self.slope(at, y), (predictor,), (jnp.ones_like(predictor),))[1]

    def intercept(self, y: Any, weights: Array, offset: Array) -> Array:
        # About the best lone intercept, for weights that add to one.
        def slope(level: Array) -> Array:
            return dot(weights, self.slope(offset + level, y))

        def bisect(slope: Callable[[Array], Array], zero: Array) -> Array:
            def halve(step: Array, middle: Array) -> Array:
                # A slope that overflows is far out, so the way on is back toward zero.
                sign = jnp.nan_to_num(jnp.sign(slope(jnp.sinh(middle))), nan=jnp.sign(middle))
                return middle - sign * jnp.ldexp(zero + LARGEST_ASINH, -1 - step)

            return jnp.sinh(lax.fori_loop(0, BISECTIONS, halve, zero))

        def solve_line(line: Callable[[Array], Array], value: Array) -> Array:
            return value * safe_divide(1, line(zero + 1))

        zero = jnp.zeros((), weights.dtype)
        return lax.custom_root(slope, zero, bisect, solve_line)

    def escape(self, y: Array) -> Array:
        # The direction in which a row's predictor can run off with no loss, or zero.
        far = jnp.full(len(y), FAR, y.dtype)
        return (self.slope(far, y) == 0).astype(y.dtype) - (self.slope(-far, y) == 0)

    def tamed(self, predictors: Array, y: Array, weights: Array) -> Array:
        # An overflow in a row of weight zero would turn the whole sum into NaN.
        return jnp.where((weights != 0) | jnp.isfinite(self.loss(predictors, y)), predictors, 0)

    def saturated(self, y: Any, weights: Array) -> Array:
        # What `total` lacks of the negative log likelihood.
        return jnp.zeros((), weights.dtype)

    def prepare(self, y: Array) -> Any:
        return y

    def blocks(self, y: Any) -> int:
        # How many times each sample is among the rows, as it is once for each class.
        return 1

    def total(self, predictors: Float[Array, "n m"], y: Any, weights: Array) -> Float[Array, " m"]:
        predictors = self.tamed(predictors, y[:, None], weights[:, None])
        return dot(weights, self.loss(predictors, y[:, None]))

    def held_out(self, predictors: Array, y: Any, weights: Array, inside: Array) -> Array:
        # The loss of a fold, which has the weights `inside`.
        return self.total(predictors, y, inside)

    def slopes(
        self, predictors: Float[Array, "n m"], y: Any, weights: Array
    ) -> Float[Array, "n m"]:
        predictors = self.tamed(predictors, y[:, None], weights[:, None])
        return weights[:, None] * self.slope(predictors, y[:, None])

    def hessian_factor(
        self, columns: Float[Array, "p n"], predictor: Array, y: Any, weights: Array
    ) -> Float[Array, "p n"]:
        # `A`, such that the Hessian in the columns' coefficients is `A A'`.
        predictor = self.tamed(predictor, y, weights)
        curvature = self.curvature(predictor, y)
        if self.line_search:
            parabola = safe_divide(self.slope(predictor, y) ** 2, 2 * abs(self.loss(predictor, y)))
            curvature = jnp.where(curvature > 0, curvature, STRAIGHT_SHARE * parabola)
        return columns * jnp.sqrt(weights * jnp.maximum(curvature, epsilon(predictor)))
