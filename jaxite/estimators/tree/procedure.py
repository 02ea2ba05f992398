"""A tree's settings on one study, checked once, as a function of the units that it may use."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxite import core
from jaxite.core.runtime.chunks import Batching
from jaxite.errors import InputError
from jaxite.estimators.ate.scores import observed_outcomes
from jaxite.estimators.fitting import fitting
from jaxite.estimators.held_out import score_parts
from jaxite.estimators.omitted import refuse_omitted
from jaxite.estimators.requirements import count_by_arm, require_study
from jaxite.estimators.tree.growing import Grower
from jaxite.estimators.tree.parameters import TreeParameters
from jaxite.estimators.tree.splits import Split, leaf_nodes, leaf_of
from jaxite.inference.cuts import course_basis
from jaxite.inference.groups import GroupEffects
from jaxite.inference.sandwich import Estimates
from jaxite.inference.score_regression import ScoredSubjects
from jaxite.inputs.arguments import check_between, check_count
from jaxite.study.study import Study

# The split of the study moves a tree far more than the folds do.
REPEATS = 2
MOST_DEPTH = 6
SPLITS_AT_ONCE = 16


class Grown(NamedTuple):
    splits: dict[int, Split]
    p_values: dict[int, float]
    leaf: np.ndarray
    """Each subject's."""
    judges: ScoredSubjects
    """Those who estimate the leaves' effects have weight."""


class TreeFit(NamedTuple):
    """What a split's held-out subjects are judged by, as in an `ITEFit`."""

    averages: np.ndarray
    predicted: np.ndarray
    propensity: np.ndarray
    status: np.ndarray


def _part(subjects: ScoredSubjects, place: int) -> ScoredSubjects:
    scores, weights = jax.tree.map(
        lambda leaf: leaf[place, None], (subjects.scores, subjects.weights)
    )
    return replace(subjects, scores=scores, weights=weights)


class TreeProcedure:
    """The nuisances are cross-fitted once, on the whole study."""

    def __init__(self, tree: TreeParameters, study: Study) -> None:
        require_study(study)
        refuse_omitted(tree)
        check_count("max_depth", tree.max_depth, 0, MOST_DEPTH)
        check_count("min_subjects", tree.min_subjects, 1)
        check_between("alpha", tree.alpha, 1e-10, 1)
        check_between("choosing_share", tree.choosing_share, 0.1, 0.9)
        count_by_arm(study, study.arrays().unit, 4, "To be split, each arm")
        self.cross_fit = tree._average(REPEATS, tree.seed)._cross_fit(study)[0]
        self.tree, self.study, self.padded = tree, study, self.cross_fit.padded
        self.dropout, self.observed = tree.dropout, observed_outcomes(study)
        self.values = study.schema.decode(np.asarray(study.arrays().covariates))

    def _choosers(self, used: np.ndarray) -> np.ndarray:
        """Draw them within arms, from among the units that are used. Each part needs two."""
        arrays, random = self.padded.real, np.random.default_rng([self.tree.seed, 1])
        units, chosen = random.permutation(arrays.unit_order), np.zeros(len(used))
        for arm in range(arrays.n_arms):
            own = units[(used[units] > 0) & (arrays.unit_arm[units] == arm)]
            count, least = int(self.tree.choosing_share * len(own) + 0.5), min(2, len(own) // 2)
            chosen[own[: np.clip(count, least, len(own) - least)]] = 1
        return chosen

    def _nuisances(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        parts = self.cross_fit.subjects.scores.predicted[0], self.cross_fit.propensity.values
        predicted, propensity = (np.broadcast_to(part, (count, *part.shape)) for part in parts)
        return predicted, propensity

    def _score(self, *parts: np.ndarray) -> list[ScoredSubjects]:
        found = score_parts(
            self.padded, np.stack(parts), *self._nuisances(len(parts)), self.dropout
        )
        if status := found.scores.status.max():
            why = core.Status(int(status)).explanation
            raise InputError(f"A part of the study could not be scored: {why}.")
        return [_part(found, place) for place in range(len(parts))]

    def grow(self, used: np.ndarray) -> Grown:
        """`used` marks padded units. A tree with no split was not chosen, so all estimate it."""
        tree, schema, chosen = self.tree, self.study.schema, self._choosers(used)
        with fitting():
            choosers, judges, everyone = self._score(chosen, used - chosen, used)
        in_time = choosers.visits[None]
        if schema.primary_visit is None:
            in_time = np.vstack([in_time, course_basis(np.asarray(self.padded.real.visits)).T])
        scores = in_time @ choosers.scores.effects()[0]
        grower = Grower(
            covariates=schema.covariates,
            values=self.values,
            scores=scores.reshape(len(scores), -1),
            weights=(choosers.weights * choosers.precision)[0],
            unit=choosers.unit,
            arm=choosers.arm,
            choosing=choosers.weights[0] > 0,
            min_subjects=tree.min_subjects,
        )
        found = grower.grow(everyone.weights[0] > 0, tree.max_depth, tree.alpha)
        splits = {node: split for node, (split, _) in found.items()}
        p_values = {node: p_value for node, (_, p_value) in found.items()}
        leaf = leaf_of(splits, self.values, len(scores))
        return Grown(splits, p_values, leaf, judges if splits else everyone)

    def effects(self, grown: Grown, visits: np.ndarray | None = None) -> Estimates:
        """Return leaves by contrasts, overall or with these weights on the visits."""
        judges = grown.judges if visits is None else grown.judges.at(visits)
        member = grown.leaf[:, None] == np.arange(len(leaf_nodes(grown.splits)))
        member &= judges.weights.T > 0
        return GroupEffects.of(judges, member, "difference", self.observed).estimates

    def over(self, weights: Any, batching: Batching = Batching()) -> Iterator[TreeFit]:
        """Yield stacked fits, a chunk at a time."""
        step = batching.chunk_size or SPLITS_AT_ONCE
        for start in range(0, len(weights), step):
            trees = map(self.grow, weights[start : start + step])
            averages = np.stack([self.effects(each).estimate[each.leaf] for each in trees])
            status = ~np.isfinite(averages).all(axis=(1, 2)) * int(core.Status.UNDETERMINED)
            yield TreeFit(averages, *self._nuisances(len(averages)), status)
