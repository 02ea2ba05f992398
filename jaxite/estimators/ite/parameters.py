"""What a user tells `ITE`, whose docstring explains each."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from jaxite.core.causal.ite.method import Method
from jaxite.estimators.rule import Rule


@dataclass(eq=False, repr=False)
class ITEParameters(Rule):
    method: str | Method = "joint"
    effect: Any = "auto"
    covariance: Any = "auto"
    penalty: str | float = "auto"
    _: KW_ONLY
    main_effect: Any = "auto"
    propensity_model: Any = None
    loss: str = "auto"
    dropout: str = "auto"
    groups: Any = None
    codata: Any = None
    fusion: str | float = "auto"
    folds: Any = 5
    seed: int = 0
