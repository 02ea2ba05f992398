"""Growing an interaction tree on doubly robust scores, and pruning it."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from jaxite.estimators.tree.splits import Split
from jaxite.inference.cuts import BestCut, Node
from jaxite.inference.sandwich import comparable
from jaxite.study.cut_points import cut_points
from jaxite.study.reading.covariates import Covariate

CUT_SHARES = np.linspace(0.1, 0.9, 20)
# With more levels than this, a category is split only into one level and the rest.
MOST_COMBINED = 5


def _candidates(
    place: int, covariate: Covariate, values: np.ndarray, everyone: np.ndarray
) -> list[Split]:
    """Those who lack the covariate go with its mean, or its commonest level, or on their own."""
    absent, known = np.isnan(values), everyone[~np.isnan(everyone)]
    if covariate.levels is None:
        mean, low, high = float(known.mean()), float(known.min()), float(known.max())
        if np.isin(known, (low, high)).all():
            splits = [Split(place, low, None, 2 * mean <= low + high, high)]
        else:
            cuts = cut_points(values, CUT_SHARES).tolist()
            splits = [Split(place, cut, None, mean <= cut) for cut in cuts]
        return splits + [Split(place, np.inf, None, False)] * int(absent.any())
    present = np.unique(values[~absent]).astype(int).tolist()
    largest = len(present) // 2 if len(present) <= MOST_COMBINED else 1
    sets = [
        levels
        for size in range(1, largest + 1)
        for levels in combinations(present, size)
        if 2 * size < len(present) or levels[0] == present[0]
    ]
    commonest = np.bincount(known.astype(int)).argmax()
    splits = [Split(place, np.nan, levels, commonest in levels) for levels in sets]
    return splits + [Split(place, np.nan, (), True)] * int(absent.any())


class Grower(NamedTuple):
    """Only the `scores` of those `choosing` are read. The rest give their covariates and arms."""

    covariates: tuple[Covariate, ...]
    values: list[np.ndarray]
    scores: np.ndarray
    """Subjects by responses: the overall contrasts, then any of the course."""
    weights: np.ndarray
    unit: np.ndarray
    arm: np.ndarray
    choosing: np.ndarray
    min_subjects: int

    def _fit_to_split(self, rows: np.ndarray, left: np.ndarray) -> np.ndarray:
        """Say which cuts leave enough subjects, and both arms in both parts, on either side."""
        sides, chooses = np.hstack([left, ~left]), self.choosing[rows, None]
        parts = np.stack([sides & chooses, sides & ~chooses])
        enough = comparable(parts, self.unit[rows], self.arm[rows]).all(axis=(0, 2))
        return (enough & (sides.sum(axis=0) >= self.min_subjects)).reshape(2, -1).all(axis=0)

    def _best_cuts(self, rows: np.ndarray) -> Iterator[tuple[BestCut, Split]]:
        """Yield each covariate's."""
        chooses = self.choosing[rows]
        own, n_contrasts = rows[chooses], self.arm.max()
        node = Node.of(self.scores[own], self.weights[own], self.unit[own], n_contrasts)
        for place, (covariate, column) in enumerate(zip(self.covariates, self.values, strict=True)):
            values = column[rows]
            if not (splits := _candidates(place, covariate, values, column)):
                continue
            left = np.column_stack([split.goes_left(values) for split in splits])
            if len(fit := np.flatnonzero(self._fit_to_split(rows, left))):
                best = node.best_cut(left[chooses][:, fit])
                yield best, splits[fit[best.place]]

    def _grow(
        self, rows: np.ndarray, node: int, depth: int, alpha: float
    ) -> tuple[dict[int, tuple[Split, float]], float]:
        """Return the subtree that pruning by the weakest link keeps, and its gain over its cost.

        A split gains the log of `alpha` over its p-value. That allows for the cuts and covariates
        tried, and for the nodes at its depth.
        """
        if not depth or len(rows) < 2 * self.min_subjects:
            return {}, 0
        if not (found := list(self._best_cuts(rows))):
            return {}, 0
        best, split = min(found, key=lambda each: each[0])
        tries = len(found) * 2 ** (node.bit_length() - 1)
        p_value = min(max(best.p_value * tries, 1e-300), 1.0)
        kept, gain = {node: (split, p_value)}, np.log(alpha / p_value)
        left = split.goes_left(self.values[split.covariate][rows])
        for child, side in enumerate([left, ~left], 2 * node):
            below, more = self._grow(rows[side], child, depth - 1, alpha)
            kept, gain = kept | below, gain + more
        return (kept, gain) if gain >= 0 else ({}, 0)

    def grow(self, used: np.ndarray, depth: int, alpha: float) -> dict[int, tuple[Split, float]]:
        """Return each node's split with its p-value."""
        rows = np.flatnonzero(used)
        return self._grow(rows[np.argsort(self.unit[rows], kind="stable")], 1, depth, alpha)[0]
