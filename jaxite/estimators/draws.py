"""Random weights for a study's padded units, drawn a batch at a time as they are needed."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import jax
import numpy as np

from jaxite.estimators.padding import PaddedStudy

BATCH_VALUES = 2**20
LARGEST_BATCH = 64


# From a key, the units' strata and the replicates' numbers, to weights.
Draw = Callable[[Any, np.ndarray, np.ndarray], Any]


class Draws:
    """A sequence of weight vectors, stratified by arm. Spare units get zero."""

    def __init__(
        self, draw: Draw, count: int, padded: PaddedStudy, seed: int, each: int = 1
    ) -> None:
        """`draw` is one of the core's, and gives `each` vectors for each of `count` numbers."""
        arrays, used = padded.arrays, padded.weights > 0
        order = np.asarray(arrays.unit_order)
        order = order[np.argsort(~used[order], kind="stable")]
        strata = np.where(used, arrays.unit_arm, arrays.n_arms)[order].astype(np.int32)
        per_batch = int(np.clip(BATCH_VALUES // (each * len(used)), 1, LARGEST_BATCH))

        @lru_cache(2)
        def batch(place: int) -> np.ndarray:
            numbers = np.arange(per_batch, dtype=np.int32) + place * per_batch
            drawn = np.asarray(draw(jax.random.key(seed), strata, numbers), float)
            return drawn[:, np.argsort(order)] * used

        self._batch, self._size, self._length = batch, each * per_batch, count * each

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, places: slice) -> np.ndarray:
        wanted = range(*places.indices(self._length))
        return np.array([self._batch(place // self._size)[place % self._size] for place in wanted])
