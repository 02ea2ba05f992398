"""What a user tells `SubgroupTree`, whose docstring explains each."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from jaxite.estimators.ate.estimator import ATE
from jaxite.estimators.rule import Rule


@dataclass(eq=False, repr=False)
class TreeParameters(Rule):
    max_depth: int = 3
    _: KW_ONLY
    min_subjects: int = 30
    alpha: float = 0.05
    choosing_share: float = 0.7
    outcome_model: Any = None
    propensity_model: Any = None
    dropout: str = "auto"
    seed: int = 0

    def _average(self, repeats: Any, seed: int) -> ATE:
        """Return the estimator whose cross-fitted models the tree uses."""
        models = dict(outcome_model=self.outcome_model, propensity_model=self.propensity_model)
        return ATE(repeats=repeats, dropout=self.dropout, seed=seed, **models)
