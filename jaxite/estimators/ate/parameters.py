"""What a user tells `ATE`, whose docstring explains each."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from jaxite.estimators.conventions import Estimator


@dataclass(eq=False, repr=False)
class ATEParameters(Estimator):
    coupling: str = "auto"
    _: KW_ONLY
    population: str = "all"
    folds: Any = 5
    repeats: int | str = "auto"
    outcome_model: Any = None
    propensity_model: Any = None
    groups: Any = None
    codata: Any = None
    l1_ratio: float | None = None
    weighting: str = "subjects"
    dropout: str = "auto"
    correction: bool = True
    seed: int = 0
