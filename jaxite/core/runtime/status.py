"""How a solve ended."""

from enum import IntEnum

import jax.numpy as jnp
from jax import Array


class Status(IntEnum):
    """How a fit ended. Results carry these as integer arrays; `max` combines them.

    Attributes:
        CONVERGED: It succeeded.
        STEP_LIMIT: An iteration reached its cap.
        WORKING_SET_FULL: The support outgrew `max_working_set`.
        UNDETERMINED: The data cannot settle it, as with more unpenalised terms than rows.
        SEPARATED: Unpenalised terms separate the outcomes.
        NOT_FINITE: A value is NaN, infinite or out of its range.
        CUT_SHORT: The exact path ended early under `Solver(homotopy="only")`.

    Example:
        >>> Status(5).explanation
        'a value is missing, infinite or out of its range'
    """

    CONVERGED = 0
    STEP_LIMIT = 1
    WORKING_SET_FULL = 2
    UNDETERMINED = 3
    SEPARATED = 4
    NOT_FINITE = 5
    CUT_SHORT = 6

    @property
    def explanation(self) -> str:
        """What happened and what may help, as a phrase for a message."""
        return _EXPLANATIONS[self]


_EXPLANATIONS = {
    Status.CONVERGED: "the fit converged",
    Status.STEP_LIMIT: (
        "the step limit was reached; look for extreme values or nearly equal columns, or "
        "penalise more"
    ),
    Status.WORKING_SET_FULL: (
        "more terms were selected than the solver had room for; penalise more, or use fewer terms"
    ),
    Status.UNDETERMINED: (
        "there is too little data: more unpenalised coefficients than rows, or a single fold or arm"
    ),
    Status.SEPARATED: (
        "unpenalised terms separate the outcomes, so their coefficients are infinite; "
        "penalise them or leave them out"
    ),
    Status.NOT_FINITE: "a value is missing, infinite or out of its range",
    Status.CUT_SHORT: "the exact path ended early, and no other solver was allowed",
}


def unless_cut_short(status: Array, others: Array) -> Array:
    """A choice among fits of which some were cut short may not be the choice among full ones."""
    cut_short = jnp.any(others == Status.CUT_SHORT)
    return jnp.where(cut_short, Status.CUT_SHORT, status).astype(jnp.int32)
