"""The fused lasso over a few visits."""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float

from jaxite.core.objectives.penalties import ElasticNet, capped
from jaxite.core.runtime.pytrees import pytree, static


def _denoise(values: Float[Array, "length blocks"], cut: Float[Array, " blocks"]) -> Array:
    """Minimise `|x - values|² / 2 + cut * sum(|diff(x)|)` exactly, down each column.

    Given the entry after it, an entry is that one clipped to where the slope of the cost of all
    earlier entries lies within `±cut`. The ends of that range are nested clips of running means.
    """
    length = len(values)
    sums = jnp.cumsum(values, axis=0)
    counts = jnp.arange(1, length + 1, dtype=values.dtype)[:, None]
    # The last entry has nothing after it, so its slope is zero.
    totals = sums + jnp.array([-1, 1], values.dtype)[:, None, None] * cut * (counts < length)

    def narrow(first: Array, ends: Array) -> Array:
        run, total = counts - 1 - first, totals - sums[first]
        count = jnp.maximum(run, 1)
        narrowed = jnp.clip(ends, (total - cut) / count, (total + cut) / count)
        return jnp.where(run > 0, narrowed, ends)

    def clip(later: Array, ends: Array) -> tuple[Array, Array]:
        entry = jnp.clip(later, ends[0], ends[1])
        return entry, entry

    ends = lax.fori_loop(0, length - 1, narrow, totals / counts)
    return lax.scan(clip, ends[0, -1], ends.transpose(1, 0, 2), reverse=True)[1]


@pytree
class FusedLasso:
    """The sum over blocks of `strength * (sum(|b|) + fusion * sum(|diff(b)|))`, as a `Penalty`.

    Attributes:
        fusion: The cost of a jump between neighbours, relative to that of a coefficient's size.
        length: Coefficients form this many equal runs, such as visits, and a block takes the same
            place in each. Its members share one strength.

    Example:
        >>> FusedLasso(1.0, length=2).prox(jnp.array([3.0, 4.0]), 1.0).tolist()
        [2.5, 2.5]

    References:
        Huling et al. (2019), as described in:
        Quan (2023), *Novel Statistical Methods on Identifying Subgroups and Predicting
        Individualized Treatment Effects with Clustered/Longitudinal Data* (talk).
    """

    fusion: ArrayLike
    length: int = static()
    separable: ClassVar[bool] = False
    divisible: ClassVar[bool] = False

    def _runs(self, values: ArrayLike, like: Array) -> Float[Array, "length blocks"]:
        return jnp.broadcast_to(values, like.shape).reshape(self.length, -1)

    def value(self, coef: Array, strength: ArrayLike) -> Array:
        blocks, amount = self._runs(coef, coef), self._runs(capped(strength, coef), coef)[0]
        jumps = jnp.sum(jnp.abs(jnp.diff(blocks, axis=0)), axis=0)
        return jnp.sum(amount * (jnp.sum(jnp.abs(blocks), axis=0) + self.fusion * jumps))

    def prox(self, point: Array, strength: ArrayLike, step: ArrayLike = 1.0) -> Array:
        cut = self._runs(capped(strength, point) * step * self.fusion, point)[0]
        smooth = _denoise(self._runs(point, point), cut)
        return ElasticNet().prox(smooth.ravel(), strength, step)

    def residual(self, coef: Array, gradient: Array, strength: ArrayLike) -> Array:
        """The move of one proximal-gradient step, which suits columns of about unit norm."""
        return self.block_max(jnp.abs(coef - self.prox(coef - gradient, strength)))

    def entry_strength(self, gradient: Array) -> Array:
        """A block leaves zero by a run of neighbouring visits."""
        first, last = np.triu_indices(self.length)
        visits = np.arange(self.length)
        runs = (first[:, None] <= visits) & (visits <= last[:, None])
        ends = ((first > 0).astype(int) + (last < self.length - 1)).astype(gradient.dtype)
        costs = runs.sum(axis=1).astype(gradient.dtype) + self.fusion * ends
        slopes = jnp.abs(jnp.sum(runs[:, :, None] * self._runs(gradient, gradient), axis=1))
        return jnp.tile(jnp.max(slopes / costs[:, None], axis=0), self.length)

    def block_max(self, values: Array) -> Array:
        return jnp.tile(jnp.max(self._runs(values, values), axis=0), self.length)

    def take(self, index: Array) -> FusedLasso:
        raise NotImplementedError("A fused lasso is always solved whole.")
