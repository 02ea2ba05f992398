"""Penalties: each is a shape, which a strength per coefficient multiplies.

`prox(point, strength, step)` has the signature that jaxopt's solvers expect.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Protocol

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Int

from jaxite.core.runtime.numerics import safe_divide, safe_sqrt
from jaxite.core.runtime.pytrees import pytree

# A pure ridge never reaches zero. Paths start where this much lasso would, as glmnet's do.
SMALLEST_L1_RATIO = 1e-3


class Penalty(Protocol):
    """What the solver needs of a penalty. Any pytree with these members will do.

    Every array has one entry per coefficient. A *block* is a set of coefficients that are selected
    together. A strength of zero leaves a coefficient free, and an infinite one holds it at zero.

    Attributes:
        separable: Whether every block is one coefficient, so that the methods also work on scalars.
        divisible: Whether `take` works, so that the solver can work on a part of the coefficients.

    Example:
        >>> penalty: Penalty = ElasticNet()
        >>> coef, gradient = jnp.array([1.0, 0.0]), jnp.array([-0.5, 2.0])
        >>> penalty.residual(coef, gradient, 0.5).tolist()  # The second should not be at zero.
        [0.0, 1.5]
    """

    separable: ClassVar[bool]
    divisible: ClassVar[bool]

    def value(self, coef: Array, strength: ArrayLike) -> Array:
        """Return the penalty, summed."""
        ...

    def prox(self, point: Array, strength: ArrayLike, step: ArrayLike = 1.0) -> Array:
        """Minimise `|coef - point|² / 2 + step * value(coef, strength)`."""
        ...

    def residual(self, coef: Array, gradient: Array, strength: ArrayLike) -> Array:
        """Return each block's distance from `-gradient` to the penalty's subdifferential."""
        ...

    def entry_strength(self, gradient: Array) -> Array:
        """Return the strength below which a block leaves zero."""
        ...

    def block_max(self, values: Array) -> Array:
        """Replace each value by the largest in its block."""
        ...

    def take(self, index: Array) -> Penalty:
        """Restrict the penalty to these coefficients."""
        ...


def capped(strength: ArrayLike, like: Array) -> Array:
    """Stand a huge number in for infinity, whose product with zero would be NaN."""
    return jnp.minimum(strength, float(jnp.finfo(like.dtype).max) ** 0.5)


class _NormPenalty(ABC):
    """`strength * (l1_ratio |b| + (1 - l1_ratio) |b|² / 2)`, summed over blocks `b`."""

    l1_ratio: Any
    divisible: ClassVar[bool] = True

    @abstractmethod
    def _norms(self, values: Array) -> Array:
        """Replace each value by the norm of its block."""

    def _directions(self, values: Array) -> Array:
        return safe_divide(values, self._norms(values))

    def value(self, coef: Array, strength: ArrayLike) -> Array:
        shape = coef * (self.l1_ratio * self._directions(coef) + (1 - self.l1_ratio) * coef / 2)
        return jnp.sum(capped(strength, coef) * shape)

    def prox(self, point: Array, strength: ArrayLike, step: ArrayLike = 1.0) -> Array:
        amount = capped(strength, point) * step
        cut = amount * self.l1_ratio
        shrunk = (point - cut * self._directions(point)) / (1 + amount * (1 - self.l1_ratio))
        return jnp.where((self._norms(point) < cut) | jnp.isinf(strength), 0, shrunk)

    def residual(self, coef: Array, gradient: Array, strength: ArrayLike) -> Array:
        amount = capped(strength, coef)
        slope = amount * (self.l1_ratio * self._directions(coef) + (1 - self.l1_ratio) * coef)
        slack = jnp.where(jnp.isinf(strength), amount, amount * self.l1_ratio)
        slack = jnp.where(self._norms(coef) == 0, slack, 0)
        return jnp.maximum(self._norms(gradient + slope) - slack, 0)

    def entry_strength(self, gradient: Array) -> Array:
        return self._norms(gradient) / jnp.maximum(self.l1_ratio, SMALLEST_L1_RATIO)


@pytree
class ElasticNet(_NormPenalty):
    """The sum of `strength * (l1_ratio |coef| + (1 - l1_ratio) coef² / 2)`, as a `Penalty`.

    Attributes:
        l1_ratio: From zero for the ridge to one for the lasso.

    Example:
        >>> ElasticNet().prox(jnp.array([3.0, 0.5]), 1.0).tolist()
        [2.0, 0.0]
    """

    l1_ratio: ArrayLike = 1.0
    separable: ClassVar[bool] = True

    def _norms(self, values: Array) -> Array:
        return jnp.abs(values)

    def _directions(self, values: Array) -> Array:
        return jnp.sign(values)

    def block_max(self, values: Array) -> Array:
        return values

    def take(self, index: Array) -> ElasticNet:
        return self


@pytree
class GroupLasso(_NormPenalty):
    """The `ElasticNet` with each group's Euclidean norm in place of `|coef|`.

    A group's members share one strength, which is not scaled by the group's size.

    Attributes:
        groups: Each coefficient's group, from zero to less than the number of coefficients.
        l1_ratio: As for `ElasticNet`.

    Example:
        >>> GroupLasso(jnp.array([0, 0, 1])).prox(jnp.array([0.0, 4.0, 1.0]), 2.5).tolist()
        [0.0, 1.5, 0.0]
    """

    groups: Int[Array, " p"]
    l1_ratio: ArrayLike = 1.0
    separable: ClassVar[bool] = False

    def _norms(self, values: Array) -> Array:
        squares = jax.ops.segment_sum(jnp.square(values), self.groups, len(self.groups))
        return safe_sqrt(squares)[self.groups]

    def block_max(self, values: Array) -> Array:
        return jax.ops.segment_max(values, self.groups, len(self.groups))[self.groups]

    def take(self, index: Array) -> GroupLasso:
        kept = jnp.asarray(self.groups)[index]
        return GroupLasso(jnp.searchsorted(jnp.sort(kept), kept), self.l1_ratio)
