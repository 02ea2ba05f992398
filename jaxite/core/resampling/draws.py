"""Weight vectors for bootstrap draws, splits and folds, each within strata such as the arms."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxite.core.resampling.folds import deal_folds
from jaxite.core.runtime.numerics import placed


class _Strata(NamedTuple):
    """Units sorted by stratum, with where each one's stratum starts and how large it is."""

    order: Array
    first: Array
    size: Array

    @staticmethod
    def of(strata: Array, within: Array) -> _Strata:
        places = jnp.arange(len(strata), dtype=jnp.int32)
        strata, _, order = lax.sort((strata, within, places), num_keys=2)
        change = strata[1:] != strata[:-1]
        first = lax.cummax(jnp.where(jnp.append(True, change), places, 0))
        last = lax.cummin(jnp.where(jnp.append(change, True), places, len(places)), reverse=True)
        return _Strata(order, first, last - first + 1)

    @staticmethod
    def shuffled(key: Array, strata: Array) -> _Strata:
        return _Strata.of(strata, jax.random.bits(key, strata.shape, jnp.uint32))

    def by_unit(self, values: Array) -> Array:
        return placed(values, self.order)


def _each(draw: Callable[[Array], Array], key: Array, numbers: Array) -> Array:
    return jax.vmap(lambda number: draw(jax.random.fold_in(key, number)))(numbers).astype(float)


def _read(units: int | ArrayLike, replicates: int | ArrayLike) -> tuple[ArrayLike, ArrayLike]:
    strata = np.zeros(units, np.int32) if isinstance(units, int | np.integer) else units
    numbers = np.arange(replicates) if isinstance(replicates, int | np.integer) else replicates
    return jnp.asarray(strata), jnp.asarray(numbers)


@jax.jit
def _bootstrap(key: Array, strata: Array, numbers: Array) -> Array:
    sorted_units = _Strata.of(strata, jnp.arange(len(strata)))

    def draw(key: Array) -> Array:
        # The dtype is named, as the draws would otherwise depend on whether float64 is on.
        place = jax.random.randint(key, strata.shape, 0, sorted_units.size, jnp.int32)
        return sorted_units.by_unit(jnp.bincount(sorted_units.first + place, length=len(strata)))

    return _each(draw, key, numbers)


@jax.jit
def _split(key: Array, strata: Array, numbers: Array, share: Array) -> Array:
    def draw(key: Array) -> Array:
        sorted_units = _Strata.shuffled(key, strata)
        nearest = jnp.floor(share * sorted_units.size + 0.5)
        training = jnp.clip(nearest, 1, jnp.maximum(sorted_units.size - 1, 1))
        return sorted_units.by_unit(jnp.arange(len(strata)) - sorted_units.first < training)

    return _each(draw, key, numbers)


@partial(jax.jit, static_argnames="n_folds")
def _fold(key: Array, strata: Array, numbers: Array, n_folds: int) -> Array:
    def draw(key: Array) -> Array:
        order, ones = _Strata.shuffled(key, strata).order, jnp.ones(len(strata))
        fold = deal_folds(ones, order, 0 * order, n_folds, seed=None, n_groups=1)
        return fold != jnp.arange(n_folds)[:, None]

    return _each(draw, key, numbers).reshape(-1, len(strata))


def bootstrap_weights(
    key: Array,
    units: int | Int[ArrayLike, " units"],
    replicates: int | Int[ArrayLike, " replicates"],
) -> Float[Array, "replicates units"]:
    """Count how often each unit is drawn with replacement. Every stratum keeps its size.

    Args:
        key: A key of `jax.random`.
        units: The number of units, or each one's stratum, such as `study.arrays().unit_arm`.
        replicates: How many to draw; or the numbers of some out of a long run, since a replicate
            depends only on the key and its own number.

    Returns:
        Weights, as replicates by units.

    Example:
        >>> bootstrap_weights(jax.random.key(0), 5, 2).sum(axis=1).tolist()
        [5.0, 5.0]
    """
    return _bootstrap(key, *_read(units, replicates))


def split_weights(
    key: Array,
    units: int | Int[ArrayLike, " units"],
    replicates: int | Int[ArrayLike, " replicates"],
    training_share: ArrayLike = 0.5,
) -> Float[Array, "replicates units"]:
    """Give one to a random share of each stratum, and zero to the rest, who are held out.

    Args:
        key, units, replicates: As for `bootstrap_weights`.
        training_share: The share that gets one. A stratum of two or more has some on each side.

    Returns:
        Weights, as replicates by units.

    Example:
        >>> split_weights(jax.random.key(0), 6, 2).sum(axis=1).tolist()
        [3.0, 3.0]
    """
    return _split(key, *_read(units, replicates), training_share)


def fold_weights(
    key: Array,
    units: int | Int[ArrayLike, " units"],
    n_folds: int,
    repeats: int | Int[ArrayLike, " repeats"] = 1,
) -> Float[Array, "repeats*folds units"]:
    """Give zero to each fold in turn, and one to the rest. Folds are balanced within strata.

    Args:
        key, units: As for `bootstrap_weights`.
        n_folds: The number of folds.
        repeats: How many times to deal them; or the numbers of some repeats.

    Returns:
        A row of weights for each fold of each repeat. A repeat's folds follow one another.

    Example:
        >>> fold_weights(jax.random.key(0), 4, n_folds=2).sum(axis=0).tolist()
        [1.0, 1.0, 1.0, 1.0]
    """
    return _fold(key, *_read(units, repeats), n_folds)
