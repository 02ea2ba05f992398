"""What the replicates of an `ITE` share."""

from copy import copy
from hashlib import blake2b
from inspect import signature
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxite import core
from jaxite.errors import ConvergenceWarning, InputError, warn
from jaxite.estimators.ite.estimator import ITE, best_arm
from jaxite.estimators.ite.procedure import Procedure
from jaxite.estimators.requirements import require_study
from jaxite.inputs.arguments import check_count
from jaxite.study.study import Study

MOST_REPLICATES = 1_000_000


class Source(NamedTuple):
    """Which study and which settings a result is about, as digests that hold none of their data."""

    study: str
    settings: str

    @staticmethod
    def of(ite: ITE, study: Study) -> Source:
        settings = [(name, getattr(ite, name)) for name in signature(ITE).parameters]
        described = study.schema.terms, study.schema.arms, study.schema.higher_is_better
        return Source(_digest([study.arrays(), repr(described)]), _digest(settings))

    def matches(self, ite: ITE, study: Study) -> bool:
        return self == Source.of(ite, study)


def _digest(tree: Any) -> str:
    leaves, structure = jax.tree.flatten(tree, lambda part: isinstance(part, dict))
    digest = blake2b(repr(structure).encode())
    for leaf in leaves:
        numeric = hasattr(leaf, "shape") and np.asarray(leaf).dtype.kind in "biuf"
        digest.update(np.ascontiguousarray(leaf).data if numeric else repr(leaf).encode())
    return digest.hexdigest()


def check_run(ite: Any, study: Any, seed: Any) -> None:
    if not isinstance(ite, ITE):
        raise InputError(f"Expected a jaxite.ITE, fitted or not, but got {type(ite).__name__}.")
    check_count("seed", seed, 0, 2**32 - 1)
    require_study(study)


def fit_study(ite: ITE, study: Study, sign: int) -> tuple[Procedure, ITE, np.ndarray]:
    """Return the procedure, its fit to the whole study, and each subject's best arm by that."""
    procedure = Procedure(ite, study)
    fitted = copy(ite)._fit(procedure, study)
    effects = fitted.decision_function(study).reshape(len(study.subjects), -1)
    return procedure, fitted, best_arm(sign * effects)


def count_failures(statuses: np.ndarray, what: str) -> int:
    """Warn once of any failures; raise if nothing is left."""
    failed, total = int(np.count_nonzero(statuses)), len(statuses)
    why = core.Status(int(statuses.max())).explanation
    if failed == total:
        raise InputError(f"All {failed} {what} failed: {why}.")
    if failed:
        warn(f"{failed} of {total} {what} failed and are left out: {why}.", ConvergenceWarning)
    return failed
