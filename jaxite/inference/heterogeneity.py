"""Whether the scores depend on any covariate, by a multiplier bootstrap of whole sampling units.

If the effect is the same for all, the scores' residuals are uncorrelated with every function of the
covariates. Flipping the signs of whole units' residuals shows how large chance makes those
correlations, whatever the noise's variance and however the functions overlap.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from jaxite.core.runtime.pytrees import concatenate
from jaxite.inference.sandwich import BATCH_VALUES, NEGLIGIBLE, Estimates, runs
from jaxite.inference.score_regression import ScoredSubjects

DRAWS = 4000
# More units than this are pooled at random, which keeps the draws valid and their cost bounded.
MOST_POOLS = 400
MOST_PAIRED = 40
STEPS = (0.1, 0.25, 0.5, 0.75, 0.9)
# How the test's level is shared out.
STATISTICS = {
    "strongest line": 0.35,
    "all lines together": 0.35,
    "strongest step or curve": 0.2,
    "strongest product": 0.1,
}
LINE, LINES, CURVE, PRODUCT = range(4)


class Multipliers(NamedTuple):
    pool: np.ndarray
    """Each unit's."""
    normal: np.ndarray
    """Draws by pools. The first draw is all ones, and so gives the study itself."""

    @staticmethod
    def of(subjects: ScoredSubjects, seed: int) -> Multipliers:
        random, order = np.random.default_rng(seed), subjects.unit_order
        pool = random.permutation(len(order))[np.argsort(order)] % MOST_POOLS
        normal = random.standard_normal((DRAWS, pool.max() + 1), np.float32)
        normal[0] = 1
        return Multipliers(pool, normal)

    def pooled(self, by_unit: np.ndarray) -> np.ndarray:
        order, starts = runs(self.pool)
        return np.add.reduceat(by_unit[order], starts)


def _batches(places: np.ndarray, values_each: int) -> list[np.ndarray]:
    step = max(1, BATCH_VALUES // values_each)
    return [places[start : start + step] for start in range(0, len(places), step)]


def _curves(column: np.ndarray) -> np.ndarray:
    """Return steps at a few quantiles, and the distance from the middle rank."""
    _, place, counts = np.unique(column, return_inverse=True, return_counts=True)
    rank = ((np.cumsum(counts) - counts / 2) / len(column))[place]
    return np.column_stack([rank[:, None] > STEPS, np.abs(rank - 0.5)])


def _features(terms: np.ndarray, room: int) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield each batch's statistic, its columns, and the one or two terms behind each."""
    every = np.arange(terms.shape[1])
    for batch in _batches(every, room):
        yield LINE, terms[:, batch], batch[:, None]
    # The terms are centred, and a missing value is zero.
    inside = (terms > terms.min(axis=0)) & (terms < terms.max(axis=0)) & (terms != 0)
    for batch in _batches(every[inside.any(axis=0)], room * (len(STEPS) + 1)):
        columns = np.hstack([_curves(terms[:, place]) for place in batch])
        yield CURVE, columns, np.repeat(batch, len(STEPS) + 1)[:, None]
    if len(every) <= MOST_PAIRED:
        for batch in _batches(np.column_stack(np.triu_indices(len(every), 1)), room):
            yield PRODUCT, terms[:, batch[:, 0]] * terms[:, batch[:, 1]], batch


def _squared_scores(
    subjects: ScoredSubjects, columns: np.ndarray, multipliers: Multipliers, signs: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield each contrast's, as draws by columns. Every draw has its own mean and variance."""
    weights, scores = subjects.weights[0] / subjects.weights.sum(), subjects.scores
    centered = columns - weights @ columns
    size = np.sqrt(weights @ centered**2)
    centered /= np.where(size > NEGLIGIBLE * np.abs(columns).max(axis=0), size, np.inf)
    loadings = weights[:, None] * np.column_stack([np.ones(len(weights)), centered])
    totals = multipliers.pooled(subjects.sum_by_unit(loadings))[:, 1:].astype(signs.dtype)
    inverse = scores.in_arm[0] / scores.propensity[0]
    for contrast, effects in enumerate((subjects.visits @ scores.effects()[0]).T, 1):
        parts = loadings * (effects - weights @ effects)[:, None]
        if scores.linearization is not None:
            own = loadings * (inverse[:, contrast] - inverse[:, 0])[:, None]
            parts += scores.indirect_influence((own[:, None] * subjects.visits[:, None])[None])[0]
        unit = max(np.linalg.norm(parts[:, 0]), NEGLIGIBLE * np.abs(effects).max()) or 1
        parts = multipliers.pooled(subjects.sum_by_unit(parts / unit)).astype(signs.dtype)
        mean, parts = signs @ parts[:, :1], parts[:, 1:]
        variance = mean * (mean * np.sum(totals**2, axis=0) - signs @ (2 * parts * totals))
        # Where a rare feature happens to miss the few large residuals, a sandwich is far too small.
        # So none is taken below one, which is its value for independent subjects and equal noise.
        variance = np.maximum(variance + np.sum(parts**2, axis=0), 1)
        yield (signs @ parts) ** 2 / variance


def _upper_tails(draws: np.ndarray) -> np.ndarray:
    """Return the share of the draws that reach each one, to within rounding."""
    below = np.sort(draws).searchsorted(draws * (1 - 1e-4) - 1e-6)
    return 1 - below / len(draws)


class Test(NamedTuple):
    p_value: float
    by_statistic: dict[str, tuple[float, np.ndarray]]
    """Each one's own p-value, and the places of the terms that gave its maximum."""


def bootstrap_test(subjects: ScoredSubjects, terms: np.ndarray, seed: int) -> Test:
    """Combine the statistics by their least p-value, which the same draws calibrate."""
    subjects = replace(subjects, weights=subjects.weights * subjects.precision)
    multipliers = Multipliers.of(subjects, seed)
    signs, draws = np.sign(multipliers.normal), np.zeros((len(STATISTICS), DRAWS))
    strongest = [np.zeros(0, int)] * len(STATISTICS)
    for kind, columns, places in _features(terms, max(DRAWS, len(terms) * subjects.n_visits)):
        for squares in _squared_scores(subjects, columns, multipliers, signs):
            if squares[0].max() > draws[kind, 0]:
                strongest[kind] = places[squares[0].argmax()]
            draws[kind] = np.maximum(draws[kind], squares.max(axis=1))
            if kind == LINE:
                draws[LINES] += squares.sum(axis=1)
    tails, used = np.array([_upper_tails(each) for each in draws]), draws.any(axis=1)
    least = np.min(tails.T / list(STATISTICS.values()), axis=1, where=used, initial=np.inf)
    found = zip(STATISTICS, tails[:, 0], strongest, used, strict=True)
    by_statistic = {name: (float(tail), places) for name, tail, places, ran in found if ran}
    return Test(float(np.mean(least <= least[0])), by_statistic)


class Slopes(NamedTuple):
    """The scores' slope on each term alone, as terms by contrasts."""

    estimates: Estimates
    largest: np.ndarray
    """Draws of the greatest of them in size, in standard errors, if all were zero."""

    @staticmethod
    def of(subjects: ScoredSubjects, terms: np.ndarray, seed: int) -> Slopes:
        multipliers, slope = Multipliers.of(subjects, seed), np.array([[0.0, 1.0]])
        room = subjects.scores.predicted.size
        parts, largest = [], np.zeros(DRAWS - 1)
        for batch in _batches(np.arange(terms.shape[1]), max(DRAWS, 4 * room)):
            columns = terms[:, batch].T
            regression = subjects.regress(
                np.stack([np.ones_like(columns), columns], -1)[:, :, None]
            )
            parts.append(Estimates(*(part[:, 0] for part in regression.estimates(slope))))
            influence = regression.influence(slope).reshape(parts[-1].stderr.size, -1).T
            pooled = multipliers.pooled(influence * np.isfinite(parts[-1].stderr).ravel())
            pooled /= np.maximum(np.linalg.norm(pooled, axis=0), 1e-300)
            sizes = np.abs(multipliers.normal[1:] @ pooled.astype(np.float32))
            largest = np.maximum(largest, sizes.max(axis=1))
        return Slopes(Estimates(*(part[None] for part in concatenate(parts))).single(), largest)

    @property
    def n_slopes(self) -> int:
        return max(int(np.isfinite(self.estimates.stderr).sum()), 1)

    def own_level(self, level: float) -> float:
        """Return the level of each interval at which all hold together at this one."""
        critical = float(np.quantile(self.largest, level))
        tail = 2 * float(ndtr(-critical))
        return 1 - min(max(tail, (1 - level) / self.n_slopes), 1 - level)

    def adjusted(self, p_values: np.ndarray) -> np.ndarray:
        """Allow for the number of slopes. Beyond the draws' reach, that is Bonferroni's bound."""
        sizes: Any = -ndtri(p_values / 2)
        beyond: Any = DRAWS - np.sort(self.largest).searchsorted(sizes)
        return np.clip(beyond / DRAWS, p_values, p_values * self.n_slopes)
