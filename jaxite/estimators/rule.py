"""What every model of who benefits does with new subjects: score them, and recommend an arm."""

from typing import Any

import numpy as np

from jaxite.core.causal.arms import with_control
from jaxite.errors import InputError
from jaxite.estimators.conventions import Estimator
from jaxite.estimators.projection import by_contrast
from jaxite.inputs.arguments import check_between
from jaxite.inputs.table import Table
from jaxite.study.schema import Schema
from jaxite.study.study import Study


def best_arm(benefits: np.ndarray) -> np.ndarray:
    """Return the arm with the greatest benefit over control, which wins a tie."""
    return np.argmax(with_control(benefits), axis=-1)


class Rule(Estimator):
    schema_: Schema

    @property
    def gives_size(self) -> bool:
        return True

    def _effects(self, terms: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return rows by contrasts. A time of NaN asks for the overall effect."""
        raise NotImplementedError

    def decision_function(self, table: Any) -> np.ndarray:
        """Score rows, also for a method that gives a rule and no effect size.

        Args:
            table: As for `predict`.

        Returns:
            What `predict` does; for `"owl"`, a score whose sign is that of the effect.
        """
        effects = self._effects(*self._read(table))
        return effects[:, 0] if effects.shape[1] == 1 else effects

    def recommend(self, table: Any, threshold: float = 0.0, *, share: float = 1.0) -> np.ndarray:
        """Choose arms by the effect at the primary visit, or else averaged over visits.

        The study must give `higher_is_better`.

        Args:
            table: As for `predict`.
            threshold: Treat only for a benefit greater than this. A benefit is in the outcome's
                units, and is positive whichever way the outcome improves.
            share: Treat at most this share of the table's subjects: those who benefit most. If
                there is no room for all who tie, none of them is treated.

        Returns:
            The label of the best arm for each row. Control wins a tie.
        """
        self._require_fit()
        sign = self.schema_.direction("recommend an arm")
        check_between("threshold", threshold, -np.inf)
        check_between("share", share, 0, 1)
        if threshold and not self.gives_size:
            raise InputError(
                "This method gives no effect size to set against a threshold. Use share=."
            )
        terms = self._read(table)[0]
        benefits = sign * self._effects(terms, np.full(len(terms), np.nan))
        greatest = benefits.max(axis=1)
        if share < 1:
            by_subject = greatest
            if not isinstance(table, Study):
                by_subject = self.schema_.subjects_of(Table.of(table)).pick(greatest)
            if (room := int(share * len(by_subject) + 1e-9)) < len(by_subject):
                threshold = max(threshold, -np.partition(-by_subject, room)[room])
        return self.schema_.arms.named((1 + benefits.argmax(axis=1)) * (greatest > threshold))

    def _read(self, table: Any) -> tuple[np.ndarray, np.ndarray]:
        self._require_fit()
        if not isinstance(table, Study):
            return self.schema_.read(Table.of(table))
        if table.schema.covariates != self.schema_.covariates:
            raise InputError(
                "This Study has other covariates than the model. Pass its table instead."
            )
        terms, names = np.asarray(table.arrays().covariates), self.schema_.covariate_terms
        return self.schema_.within_limits(terms, names, table.subjects), np.full(len(terms), np.nan)

    def _rows(self, table: Any) -> Any:
        """Return the index of a result that has an entry for each row and contrast."""
        rows = table.subjects if isinstance(table, Study) else Table.of(table).index
        return by_contrast(self.schema_, rows)
