"""What the replicates of an `ITE` or a tree share."""

from copy import copy
from hashlib import blake2b
from inspect import signature
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxite import core
from jaxite.core.causal.cross_fitting import Nuisances
from jaxite.core.runtime.chunks import Batching
from jaxite.core.runtime.pytrees import concatenate
from jaxite.errors import ConvergenceWarning, InputError, warn
from jaxite.estimators.fitting import fitting
from jaxite.estimators.ite.estimator import ITE
from jaxite.estimators.ite.procedure import Procedure
from jaxite.estimators.overlap import check_overlap
from jaxite.estimators.repeats import CrossFit, CrossFitter, check_repeats
from jaxite.estimators.requirements import count_by_arm, require_study
from jaxite.estimators.rule import best_arm
from jaxite.estimators.tree.estimator import SubgroupTree
from jaxite.estimators.tree.procedure import TreeProcedure
from jaxite.inputs.arguments import check_count
from jaxite.study.study import Study

MOST_REPLICATES = 1_000_000
FOLDS = 5


class Source(NamedTuple):
    """Which study and which settings a result is about, as digests that hold none of their data."""

    study: str
    settings: str

    @staticmethod
    def of(ite: Any, study: Study) -> Source:
        kind = SubgroupTree if isinstance(ite, SubgroupTree) else ITE  # Not a subclass's own.
        settings = [(name, getattr(ite, name)) for name in signature(kind).parameters]
        described = study.schema.terms, study.schema.arms, study.schema.higher_is_better
        return Source(_digest([study.arrays(), repr(described)]), _digest(settings))

    def matches(self, ite: Any, study: Study) -> bool:
        return self == Source.of(ite, study)


def _digest(tree: Any) -> str:
    leaves, structure = jax.tree.flatten(tree, lambda part: isinstance(part, dict))
    digest = blake2b(repr(structure).encode())
    for leaf in leaves:
        numeric = hasattr(leaf, "shape") and np.asarray(leaf).dtype.kind in "biuf"
        digest.update(np.ascontiguousarray(leaf).data if numeric else repr(leaf).encode())
    return digest.hexdigest()


def is_net(model: Any) -> bool:
    """Say whether it is a group-adaptive estimator, without loading scikit-learn if it is not."""
    return hasattr(model, "normality_check")


def check_run(model: Any, study: Any, seed: Any, trees: bool = False) -> None:
    if not isinstance(model, (ITE, SubgroupTree) if trees else ITE):
        kinds = f"jaxite.ITE{', SubgroupTree' * trees} or group-adaptive estimator"
        raise InputError(f"Expected a {kinds}, fitted or not, but got {type(model).__name__}.")
    check_count("seed", seed, 0, 2**32 - 1)
    require_study(study)


def fit_study(model: Any, study: Study, sign: int) -> tuple[Any, Any, np.ndarray]:
    """Return the procedure, its fit to the whole study, and each subject's best arm by that."""
    kind: Any = TreeProcedure if isinstance(model, SubgroupTree) else Procedure
    procedure = kind(model, study)
    fitted = copy(model)._fit(procedure, study)
    effects = fitted.decision_function(study).reshape(len(study.subjects), -1)
    return procedure, fitted, best_arm(sign * effects)


def cross_fit(model: Any, study: Study, repeats: Any, seed: int, batching: Batching) -> CrossFit:
    """Score every subject by fits that left them out. An `ITE` uses the joint method for that."""
    check_repeats(repeats)
    if isinstance(model, SubgroupTree):
        return model._average(repeats, seed)._cross_fit(study)[0]
    arrays: Any = study.arrays()
    n_folds = min(FOLDS, sum(count_by_arm(study, arrays.unit, 3, "To be cross-fitted, each arm")))
    joint = copy(model)
    joint.method = "joint"
    procedure = Procedure(joint, study)

    def fit_each(weights: np.ndarray) -> Nuisances:
        chunks = procedure.over(weights, batching)
        return concatenate(Nuisances(fit.predicted, fit.propensity, fit.status) for fit in chunks)

    with fitting():
        found = CrossFitter(procedure.padded, fit_each, model.dropout).dealt(n_folds, repeats, seed)
    if status := found.statuses.max():
        raise InputError(f"A fold's fit failed: {core.Status(int(status)).explanation}.")
    check_overlap(arrays.arm, *found.propensity[:2])
    return found


def count_failures(statuses: np.ndarray, what: str) -> int:
    """Warn once of any failures; raise if nothing is left."""
    failed, total = int(np.count_nonzero(statuses)), len(statuses)
    why = core.Status(int(statuses.max())).explanation
    if failed == total:
        raise InputError(f"All {failed} {what} failed: {why}.")
    if failed:
        warn(f"{failed} of {total} {what} failed and are left out: {why}.", ConvergenceWarning)
    return failed
