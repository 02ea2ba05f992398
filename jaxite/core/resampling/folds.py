"""The one way to deal folds. Callers differ only in the order that they deal in."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxite.core.runtime.numerics import namespace, placed


def _scramble(values: Array) -> Array:
    """Hash integers. `jax.random` would add a third of a second to the first call."""
    for multiplier in 0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35:
        values = (values ^ (values >> 15)) * jnp.uint32(multiplier)
    return values ^ (values >> 16)


def deal_folds(
    weights: Float[Array, " units"],
    order: Int[Array, " units"],
    group: Int[Array, " units"],
    n_folds: int,
    seed: ArrayLike | None = 0,
    n_groups: int = 2,
) -> Int[Array, " units"]:
    """Deal units to folds in turn, so that the folds are balanced. A unit's copies share its fold.

    Args:
        weights: Units of weight zero are passed over, so the others get the folds that they would
            have without them.
        order: The units' places, in the order to deal them.
        group: Each unit's group from zero, such as its arm. Each group is dealt separately.
        n_folds, n_groups: Their numbers.
        seed: Every round of the deal starts at a random fold; or at the first if this is None, for
            an order that is random already.

    Returns:
        Each unit's fold, from zero.

    Example:
        >>> folds = deal_folds(jnp.ones(6), jnp.arange(6), jnp.array([0, 0, 0, 1, 1, 1]), 3)
        >>> sorted(folds[:3].tolist())
        [0, 1, 2]
    """
    xp = namespace(weights, order, group) if seed is None else jnp
    member = xp.asarray(group)[order, None] == xp.arange(n_groups)
    counts = xp.cumsum(member & (weights[order, None] > 0), axis=0, dtype=xp.uint32)
    place = xp.sum(member * counts, axis=1, dtype=xp.uint32) - 1
    if seed is not None:
        start = _scramble(_scramble(jnp.asarray(seed).astype(jnp.uint32)) + place // n_folds)
        place += start % n_folds
    return placed((place % n_folds).astype(xp.int32), order)
