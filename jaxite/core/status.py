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
                "there are more unpenalised coefficients than rows, so no fit is unique; "
                "raise the penalty"
            ),
            Status.SEPARATED: (
                "unpenalised terms separate the classes, so their coefficients are infinite; "
                "penalise them"
            ),
            Status.NOT_FINITE: "a value is missing or infinite, or a weight or penalty is negative",
        }[self]
