"""What stands for a setting that a saved model does not hold."""

from dataclasses import dataclass
from typing import Any

from jaxite import core
from jaxite.errors import InputError, examples


@dataclass(frozen=True)
class Omitted:
    """It was code, such as a learner, or values for the rows of the study."""

    description: str


def describe_setting(value: Any) -> str:
    if isinstance(value, Omitted):
        return value.description
    if isinstance(value, str):
        return value
    if hasattr(value, "fit") or isinstance(value, core.Method):
        return type(value).__name__
    return "supplied"


def refuse_omitted(estimator: Any) -> None:
    if names := [name for name, value in vars(estimator).items() if isinstance(value, Omitted)]:
        raise InputError(
            f"A saved model does not hold its {examples(names)}. To fit it again, give that with "
            "set_params."
        )
