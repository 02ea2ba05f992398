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
    status: Hashable | None
    exposure: Any
    weights: Hashable | None

    def __post_init__(self) -> None:
        others = self.treatment, self.time, self.status, self.weights
        for name in *self.outcomes, *others, *self.covariates:
            if not isinstance(name, Hashable):
                raise InputError(
                    f"Give a column by its name, not as a {type(name).__name__}. For a wide "
                    "table, outcome= maps each time to a column's name."
                )
        repeated = [name for name, count in Counter(self.covariates).items() if count > 1]
        if repeated:
            raise InputError(f"covariates lists {examples(repeated)} more than once.")
        if stray := set(self.categorical) - set(self.covariates):
            raise InputError(f"categorical lists {examples(stray)}, which covariates does not.")
        if self.treatment in self.outcomes:
            raise InputError(f"Column {self.treatment!r} cannot be both the outcome and the arm.")
        if self.status is not None and (
            self.wide or self.time is not None or self.exposure is not None
        ):
            raise InputError(
                "With status=, the outcome is one column of censored times. Leave out time= and "
                "exposure=."
            )
        if self.status is not None and self.status in (self.treatment, *self.outcomes):
            raise InputError(
                f"Column {self.status!r} gives the status, so it cannot be the outcome, which is "
                "then the time, or the arm."
            )
        if self.exposure is not None and self.event is not None:
            raise InputError("With exposure=, the outcome is a count. Leave out event=.")
        if self.wide and self.time not in (None, "time"):
            raise InputError(
                "A wide table takes its times from the keys of outcome=. Leave out time=."
            )
        if self.time is not None and not (self.wide or self.subject or self.cluster):
            raise InputError(
                "time= needs subject=, to say whose visits the rows are. For a censored time to "
                "an event, give the time as the outcome, with status= and horizon=."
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

    def refuse_unused_marks(self, columns: list[Hashable]) -> None:
        """Marks are not looked for in ids, arms, times or weights."""
        marked = set(self.missing) if isinstance(self.missing, Mapping) else set()
        design = {self.treatment, self.time, self.weights, *self.subject, *self.cluster}
        measured = {*self.outcomes, *self.covariates} | (set(columns) - design - {*self.strata})
        if unused := marked - measured:
            raise InputError(f"missing lists {examples(unused)}, which is no outcome or covariate.")

    def refuse_leaks(self, measured_at_baseline: Hashable | None) -> None:
        later = {self.treatment, self.status, *self.outcomes} - {measured_at_baseline}
        leaks = [name for name in self.covariates if name in later]
        if leaks:
            raise InputError(
                f"covariates lists {examples(leaks)}, which is the outcome or the arm. Covariates "
                "are measured before treatment; to adjust for the outcome's first value, use "
                "baseline=."
            )
