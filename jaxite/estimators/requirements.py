"""What the treatment-effect estimators require of a study."""

from typing import Any

import numpy as np

from jaxite.errors import InputError
from jaxite.study.study import Study


def require_study(study: Any) -> None:
    if not isinstance(study, Study):
        raise InputError(f"Expected a jaxite.Study, not {type(study).__name__}.")


def count_by_arm(study: Study, group: Any, least: int, purpose: str = "Each arm") -> list[int]:
    """Count each arm's groups of blocks that have outcomes; raise if any has too few."""
    arrays = study.arrays()
    block = arrays.layout.block_of_subjects[arrays.layout.subject]
    group, arm = np.asarray(group)[block], np.asarray(arrays.arm)[block]
    counts = [len(np.unique(group[arm == each])) for each in range(arrays.n_arms)]
    if min(counts) < least:
        kind = "clusters" if "clusters" in study.facts.counts.index else "subjects"
        labels = study.schema.arms.labels
        found = " and ".join(f"{name!r} has {counts[each]}" for each, name in enumerate(labels))
        raise InputError(f"{purpose} needs outcomes from at least {least} {kind}, but {found}.")
    return counts


def is_binary(study: Study) -> bool:
    arrays = study.arrays()
    return not arrays.is_per_time and bool(np.isin(arrays.outcome, (0, 1)).all())
