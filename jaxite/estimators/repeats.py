"""Cross-fitting again and again, until the way that the folds were dealt no longer matters.

Each unit's predictions are averaged over the repeats, none of which saw it, and then scored once.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from jaxite import core
from jaxite.core.causal.cross_fitting import Nuisances, held_out, out_of_fold, score_held_out
from jaxite.estimators.draws import Draws
from jaxite.estimators.padding import PaddedStudy
from jaxite.inference.score_regression import ScoredSubjects
from jaxite.inputs.arguments import check_count

FIRST_REPEATS, MOST_REPEATS = 2, 200
# What the seed may add, in standard errors. It leaves a margin below the tenth that is promised.
SEED_SHARE = 0.08


def check_repeats(repeats: Any) -> None:
    if not (isinstance(repeats, str) and repeats == "auto"):
        check_count("repeats, if not 'auto',", repeats, 1, 1000)


class CrossFit(NamedTuple):
    subjects: ScoredSubjects
    """Of all subjects, whatever the population."""
    propensity: Any
    """A `Propensity`, in NumPy."""
    statuses: np.ndarray
    """Of the fit to each training set, and last of the scores."""
    n_repeats: int
    seed_share: float
    """How far another seed would move the estimate, in standard errors. NaN for one repeat."""
    prognosis: np.ndarray
    """Each subject's percentile of the outcome expected under control."""
    padded: PaddedStudy


class CrossFitter:
    """`fit_each` stacks a fit for each row of padded weights. The caller must be in float64."""

    def __init__(
        self,
        padded: PaddedStudy,
        fit_each: Callable[[np.ndarray], Nuisances],
        dropout: str,
        population: str = "all",
    ) -> None:
        self.padded, self.fit_each = padded, fit_each
        self.dropout, self.population = dropout, population
        self.arrays = jax.device_put(padded.arrays)
        self.predictions: list[Any] = []
        self.statuses: list[Any] = []
        self.percentiles: list[np.ndarray] = []

    def with_folds(self, folds: np.ndarray, n_folds: int) -> CrossFit:
        kept = self.padded.pad("units", folds) != np.arange(n_folds)[:, None]
        self._add(self.padded.weights * kept[None])
        return self._result()

    def dealt(self, n_folds: int, repeats: Any, seed: int) -> CrossFit:
        def draw(key: Any, strata: np.ndarray, numbers: np.ndarray) -> Any:
            return core.fold_weights(key, strata, n_folds, numbers)

        most = MOST_REPEATS if repeats == "auto" else repeats
        draws = Draws(draw, most, self.padded, seed, n_folds)
        wanted = FIRST_REPEATS if repeats == "auto" else repeats
        while True:
            for repeat in range(len(self.predictions), wanted, 2):
                training = draws[repeat * n_folds : min(repeat + 2, wanted) * n_folds]
                self._add(training.reshape(-1, n_folds, training.shape[1]))
            found = self._result()
            if wanted == most or not found.seed_share > SEED_SHARE:
                return found
            # A few repeats may overstate the need, so it is judged again on the way.
            needed = np.ceil(wanted * (found.seed_share / SEED_SHARE) ** 2)
            wanted = int(min(needed, 3 * wanted, most))

    def _add(self, training: np.ndarray) -> None:
        """Fit these training sets, as repeats by folds by units."""
        padded = self.padded
        outcomes, propensity, status = self.fit_each(training.reshape(-1, training.shape[2]))
        fits = Nuisances(
            padded.pad("subjects", outcomes, 1), padded.pad_propensity(propensity), status
        )
        self.statuses.append(np.asarray(status))
        for repeat, sets in enumerate(training):
            places = repeat * len(sets) + np.arange(len(sets))
            self.percentiles.append(self._percentiles(np.asarray(outcomes)[places], sets))
            own = jax.tree.map(lambda part, places=places: part[places], fits)
            self.predictions.append(
                jax.device_get(held_out(self.arrays, padded.weights, sets, own))
            )

    def _percentiles(self, outcomes: np.ndarray, training: np.ndarray) -> np.ndarray:
        """Rank each subject among all, by the one fit that left them out.

        Held-out predictions cannot be ranked across folds. A high outcome raises the other folds'
        predictions, so the subject's own would seem low, and make an interaction from nothing.
        """
        real = self.padded.real
        expected = self.padded.trim("subjects", outcomes[..., 0], 1) @ real.visit_shares
        ranks = pd.DataFrame(expected.T).rank(pct=True).to_numpy().T
        return out_of_fold(ranks, training, real.unit[real.layout.block_of_subjects])

    def _score(self, outcomes: Any, propensity: Any) -> tuple[ScoredSubjects, Any]:
        padded, status = self.padded, max(each.status for each in self.predictions)
        scores, propensity = score_held_out(
            self.arrays,
            padded.weights,
            Nuisances(outcomes, propensity, status),
            self.dropout,
            self.population,
        )
        scores = padded.trim_scores(jax.tree.map(lambda part: np.asarray(part)[None], scores))
        values, clipped = (padded.trim("blocks", part) for part in propensity[:2])
        trimmed = propensity._replace(values=values, clipped=clipped)
        return ScoredSubjects.of(padded.real, scores), trimmed

    def _result(self) -> CrossFit:
        count, each = len(self.predictions), [found[:2] for found in self.predictions]
        total = jax.tree.map(lambda *parts: sum(parts), *each)
        subjects, propensity = self._score(*jax.tree.map(lambda part: part / count, total))
        share = np.nan
        if count > 1:
            others = (jax.tree.map(lambda a, b: (a - b) / (count - 1), total, own) for own in each)
            share = self._seed_share(subjects, [self._score(*part)[0] for part in others])
        statuses = np.concatenate([*self.statuses, subjects.scores.status])
        prognosis = np.mean(self.percentiles, axis=0)
        return CrossFit(subjects, propensity, statuses, count, share, prognosis, self.padded)

    def _seed_share(self, subjects: ScoredSubjects, without_each: list[ScoredSubjects]) -> float:
        """Use the jackknife over repeats.

        A few repeats tell little of the total's variance, but much of the units' own. A unit moves
        another's score as much as it is moved in turn, which can double the sum of those.
        """
        estimated = self.padded.real.estimates_propensity
        estimate, parts = subjects.in_population(self.population, estimated).shares_of_effect()
        each = [found.in_population(self.population, estimated) for found in without_each]
        moved = np.stack([found.shares_of_effect(estimate)[1] for found in each])
        variance = np.maximum(2 * moved.var(axis=0).sum(axis=0), moved.sum(axis=1).var(axis=0))
        squares = np.sum(parts**2, axis=0)
        shares = (len(each) - 1) * variance / np.where(squares > 0, squares, np.inf)
        return float(np.sqrt(shares.max()))
