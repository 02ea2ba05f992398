"""The estimator of subgroups as a few rules."""

from typing import Any, Self

import numpy as np
import pandas as pd

from jaxite.errors import InputError
from jaxite.estimators.projection import by_contrast
from jaxite.estimators.summary import Summary
from jaxite.estimators.tree.parameters import TreeParameters
from jaxite.estimators.tree.procedure import TreeProcedure
from jaxite.estimators.tree.splits import conditions, leaf_nodes, leaf_of
from jaxite.estimators.tree.summary import describe_rules, summarize
from jaxite.inference.sandwich import Estimates
from jaxite.study.study import Study

LEVEL = 0.95


class SubgroupTree(TreeParameters):
    """Subgroups with different effects, as a few rules: an interaction tree with honest leaves.

    A random part of the sampling units chooses the splits, and the rest estimate the leaves'
    effects, so that their intervals hold. Each split is the one whose two sides differ most clearly
    in their doubly robust scores: in the overall effect, or in its whole course over time.

    Args:
        max_depth: The most conditions in a rule.
        min_subjects: The fewest in a leaf.
        alpha: About the chance of any split where the effect is the same for all. With 1, the
            tree is not pruned.
        choosing_share: The share of the units that choose the splits.
        outcome_model, propensity_model, dropout: As for `ATE`.
        seed: Decides who chooses, and the folds. Fix it before seeing the results.

    Attributes:
        leaves_: By leaf, and by treated arm if there are several: its `rule`, its effect with a 95%
            interval, its `subjects`, and how many of those were `held_out` to estimate it.
        splits_: By node, the `covariate`, the conditions for the `left` and `right`, and a
            `p_value` that allows for the search. The children of node `k` are `2k` and `2k + 1`.
        visits_: The times of the visits, or None.
        n_failed_: How many fits of the nuisance models failed, and fell back on the arms' means.

    Example:
        >>> import jaxite
        >>> study = jaxite.simulate().study()
        >>> tree = jaxite.SubgroupTree(max_depth=1, alpha=1).fit(study)
        >>> tree.splits_.covariate[1] in ("x1", "x2"), len(tree.leaves_)
        (True, 2)

    References:
        Wei, Liu, Su, Zhao and Jiang (2020), *Precision medicine: subgroup identification in
        longitudinal trajectories*, Statistical Methods in Medical Research 29(9).
    """

    def fit(self, study: Study) -> Self:
        """Grow and prune the tree, and estimate the effect in each leaf.

        Args:
            study: The trial or cohort. Each arm needs outcomes from four sampling units.

        Returns:
            This estimator, fitted.
        """
        return self._fit(TreeProcedure(self, study), study)

    def _fit(self, procedure: TreeProcedure, study: Study) -> Self:
        grown = procedure.grow(procedure.padded.weights)
        self.schema_, self.facts_, self._wild_values = study.schema, study.facts, study.wild_values
        self._splits, self._p_values = grown.splits, grown.p_values
        self.visits_ = study.arrays().layout.visit_times
        visits = [] if self.visits_ is None else np.eye(len(self.visits_))
        found = [procedure.effects(grown, each) for each in [None, *visits]]
        # Leaves by contrasts, overall and then at each visit.
        self._estimates = Estimates(*map(np.stack, zip(*found, strict=True)))
        held_out = grown.leaf[grown.judges.weights[0] > 0]
        self._counts = np.stack([np.bincount(grown.leaf), np.bincount(held_out)], axis=1)
        self.n_failed_ = int(np.count_nonzero(procedure.cross_fit.statuses))
        return self

    @property
    def leaves_(self) -> pd.DataFrame:
        self._require_fit()
        nodes, covariates = leaf_nodes(self._splits), self.schema_.covariates
        index = by_contrast(self.schema_, pd.RangeIndex(len(nodes), name="leaf"))
        table, leaf = self._table(0, slice(None), index, LEVEL), index.get_level_values("leaf")
        rules = [", and ".join(conditions(self._splits, covariates, n).values()) for n in nodes]
        table.insert(0, "rule", [rules[each] or "everyone" for each in leaf])
        return table.assign(subjects=self._counts[leaf, 0], held_out=self._counts[leaf, 1])

    @property
    def splits_(self) -> pd.DataFrame:
        self._require_fit()
        covariates, rows = self.schema_.covariates, {}
        for node, (place, *_) in sorted(self._splits.items()):
            sides = (conditions(self._splits, covariates, 2 * node + j)[place] for j in (0, 1))
            rows[node] = covariates[place].name, *sides, self._p_values[node]
        columns = ["covariate", "left", "right", "p_value"]
        return pd.DataFrame(rows.values(), pd.Index(list(rows), int, name="node"), columns)

    def by_visit(self, level: float = LEVEL) -> pd.DataFrame:
        """Tabulate each leaf's effect at each visit, for a study with times.

        Args:
            level: The intervals' coverage.

        Returns:
            The columns of `ATE.overall`, by leaf, visit and, if there are several, treated arm.
        """
        self._require_fit()
        if self.visits_ is None:
            raise InputError("The study has no times, so each leaf has only an overall effect.")
        index = by_contrast(self.schema_, pd.Index(self.visits_, name=self.schema_.time_term))
        leaves = range(len(self._counts))
        tables = [self._table(slice(1, None), leaf, index, level) for leaf in leaves]
        return pd.concat(tables, keys=leaves, names=["leaf"])

    def apply(self, table: Any) -> np.ndarray:
        """Find the leaf of each row.

        Args:
            table: As for `predict`.

        Returns:
            Its number in `leaves_`.
        """
        return self._leaf(self._read(table)[0])

    def predict(self, table: Any) -> np.ndarray:
        """Predict treated minus control: the effect in each row's leaf.

        Args:
            table: Rows with the study's covariates. One with a follow-up time gets the effect at
                the nearest visit. Or the fitted `Study`, for each of its subjects.

        Returns:
            The effect for each row. With several arms, a column for each other arm minus control.
        """
        return self.decision_function(table)

    def predict_interval(self, table: Any, level: float = LEVEL) -> pd.DataFrame:
        """Give the interval of the mean effect in each row's leaf.

        Args:
            table: As for `predict`.
            level: The intervals' coverage.

        Returns:
            The `estimate`, `low` and `high` for each row and, if there are several, each treated
            arm.
        """
        found = self._table(*self._cells(*self._read(table)), self._rows(table), level)
        return found.filter(["estimate", "low", "high"])

    def rules(self) -> list[str]:
        """Return a sentence for each leaf, with its effect and its 95% interval."""
        return describe_rules(self)

    def summary(self) -> Summary:
        """Return the data, the rules and their effects, to print in a terminal or a notebook."""
        self._require_fit()
        return summarize(self)

    def __str__(self) -> str:
        return "\n".join(self.rules()) if hasattr(self, "schema_") else repr(self)

    def _leaf(self, terms: np.ndarray) -> np.ndarray:
        return leaf_of(self._splits, self.schema_.decode(terms), len(terms))

    def _cells(self, terms: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        visits = np.zeros(1) if self.visits_ is None else self.visits_
        nearest = 1 + np.searchsorted((visits[1:] + visits[:-1]) / 2, times)
        return np.where(np.isnan(times), 0, nearest), self._leaf(terms)

    def _effects(self, terms: np.ndarray, times: np.ndarray) -> np.ndarray:
        largest = self.schema_.largest_effect
        return self._estimates.estimate[self._cells(terms, times)].clip(-largest, largest)

    def _table(self, visit: Any, leaf: Any, index: Any, level: float) -> pd.DataFrame:
        found = Estimates(*(part[visit, leaf] for part in self._estimates))
        return found.table(index, level, self.schema_.largest_effect)
