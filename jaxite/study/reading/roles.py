"""The user's statement of which column plays which part, checked before any data is read."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from jaxite.errors import InputError, examples
from jaxite.inputs.arguments import marks_of


@dataclass(frozen=True)
class Roles:
    outcome: Hashable | Mapping[Any, Hashable]
    treatment: Hashable
    covariates: tuple[Hashable, ...]
    categorical: tuple[Hashable, ...]
    subject: tuple[Hashable, ...]
    cluster: tuple[Hashable, ...]
    strata: tuple[Hashable, ...]
    time: Hashable | None
    missing: Any
    event: Any

    def __post_init__(self) -> None:
        for name in *self.outcomes, self.treatment, self.time, *self.covariates:
            if not isinstance(name, Hashable):
                raise InputError(
                    f"Give a column by its name, not as a {type(name).__name__}. For a wide "
                    "table, outcome= maps each time to a column's name."
                )
        marked = set(self.missing) if isinstance(self.missing, Mapping) else set()
        if unused := marked - {*self.outcomes, *self.covariates}:
            raise InputError(f"missing lists {examples(unused)}, which is no outcome or covariate.")
        repeated = [name for name, count in Counter(self.covariates).items() if count > 1]
        if repeated:
            raise InputError(f"covariates lists {examples(repeated)} more than once.")
        if stray := set(self.categorical) - set(self.covariates):
            raise InputError(f"categorical lists {examples(stray)}, which covariates does not.")
        if self.treatment in self.outcomes:
            raise InputError(f"Column {self.treatment!r} cannot be both the outcome and the arm.")
        if self.wide and self.time not in (None, "time"):
            raise InputError(
                "A wide table takes its times from the keys of outcome=. Leave out time=."
            )
        if self.time is not None and not (self.wide or self.subject or self.cluster):
            raise InputError(
                "time= needs subject=, to say whose visits the rows are. It is not for a censored "
                "time to an event."
            )
        ids = self.subject if len(self.subject) == 1 else ()
        for name in {self.time, *ids} & set(self.covariates):
            raise InputError(
                f"Column {name!r} gives the time or the subject. Take it out of covariates."
            )

    @property
    def wide(self) -> bool:
        return isinstance(self.outcome, Mapping)

    @property
    def outcomes(self) -> tuple[Hashable, ...]:
        if isinstance(self.outcome, Mapping):
            return tuple(self.outcome.values())
        return (self.outcome,)

    def marks(self, column: Hashable) -> tuple[Any, ...]:
        """Return the user's own marks for a missing value in this column."""
        return marks_of(self.missing, column)

    def refuse_leaks(self, measured_at_baseline: Hashable | None) -> None:
        later = {self.treatment, *self.outcomes} - {measured_at_baseline}
        leaks = [name for name in self.covariates if name in later]
        if leaks:
            raise InputError(
                f"covariates lists {examples(leaks)}, which is the outcome or the arm. Covariates "
                "are measured before treatment; to adjust for the outcome's first value, use "
                "baseline=."
            )
