"""A tree's splits, where they send subjects, and its leaves in words.

The root is node 1, and the children of node `k` are `2 k` on the left and `2 k + 1`.
"""

from typing import NamedTuple

import numpy as np

from jaxite.study.cut_points import describe_range
from jaxite.study.reading.covariates import Covariate


class Split(NamedTuple):
    covariate: int
    cut: float
    """A number goes left if it is at most this."""
    levels: tuple[int, ...] | None
    """A category goes left if it is among these."""
    missing_left: bool
    above: float | None = None
    """Of a number with only two values in the study, the one that is not the cut."""

    def goes_left(self, values: np.ndarray) -> np.ndarray:
        left = values <= self.cut if self.levels is None else np.isin(values, self.levels)
        return np.where(np.isnan(values), self.missing_left, left)


def leaf_nodes(splits: dict[int, Split], node: int = 1) -> list[int]:
    """List them from left to right."""
    if node not in splits:
        return [node]
    return leaf_nodes(splits, 2 * node) + leaf_nodes(splits, 2 * node + 1)


def leaf_of(splits: dict[int, Split], values: list[np.ndarray], length: int) -> np.ndarray:
    """Return each subject's place among the leaves, given each covariate's values."""
    nodes = np.ones(length, int)
    for node, split in sorted(splits.items()):
        nodes = np.where(nodes == node, 2 * node + ~split.goes_left(values[split.covariate]), nodes)
    return np.argmax(nodes[:, None] == leaf_nodes(splits), axis=1)


def _condition(covariate: Covariate, sides: list[tuple[Split, bool]]) -> str:
    """Join all that a path asks of one covariate. `sides` say whether it went left."""
    missing = covariate.missing > 0 and all(split.missing_left == left for split, left in sides)
    if covariate.levels is None:
        low = max((split.cut for split, left in sides if not left), default=-np.inf)
        high = min((split.cut for split, left in sides if left), default=np.inf)
        if low == np.inf:
            return f"{covariate.name} is missing"
        words = describe_range(low, high) or "is known"
        for split, left in sides:
            if split.above is not None:
                words = f"= {split.cut if left else split.above:.10g}"
        return f"{covariate.name} {words}" + " (or missing)" * missing
    levels = [
        name
        for code, name in enumerate(covariate.levels)
        if all((code in (split.levels or ())) == left for split, left in sides)
    ]
    if 2 < len(levels) == len(covariate.levels) - 1:
        (other,) = set(covariate.levels) - set(levels)
        return f"{covariate.name} is not {other}" + " (or missing)" * missing
    return f"{covariate.name} is {' or '.join(levels + ['missing'] * missing)}"


def conditions(
    splits: dict[int, Split], covariates: tuple[Covariate, ...], node: int
) -> dict[int, str]:
    """Say what the subjects of a node have in common, by covariate."""
    by_covariate: dict[int, list[tuple[Split, bool]]] = {}
    for steps in range(node.bit_length() - 1, 0, -1):
        split, child = splits[node >> steps], node >> (steps - 1)
        by_covariate.setdefault(split.covariate, []).append((split, child % 2 == 0))
    return {place: _condition(covariates[place], sides) for place, sides in by_covariate.items()}
