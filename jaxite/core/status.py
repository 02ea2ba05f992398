"""How a solve ended."""

from enum import IntEnum


class Status(IntEnum):
    """Codes that results carry as integer arrays. Larger is worse, so `max` combines them."""

    CONVERGED = 0
    STEP_LIMIT = 1
    WORKING_SET_FULL = 2
    UNDETERMINED = 3
    SEPARATED = 4
    NOT_FINITE = 5

    @property
    def explanation(self) -> str:
        return {
            Status.CONVERGED: "the fit converged",
            Status.STEP_LIMIT: "the step limit was reached; raise max_steps or the penalty",
            Status.WORKING_SET_FULL: "the support outgrew max_working_set; raise it",
            Status.UNDETERMINED: (
                "there is too little data: more unpenalised coefficients than rows, or a single "
                "fold or arm"
            ),
            Status.SEPARATED: (
                "unpenalised terms separate the outcomes, so their coefficients are infinite; "
                "penalise them"
            ),
            Status.NOT_FINITE: "a value is missing, infinite or out of its range",
        }[self]
