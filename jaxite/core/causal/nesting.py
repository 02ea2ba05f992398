"""The steps of `StudyArrays.of`: what nests in what, the schedule, and checks of the design."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxite.core.runtime.choices import check_name
from jaxite.core.runtime.numerics import namespace
from jaxite.core.runtime.probe import is_traced

# Past this, distinct times are no schedule, and every table by visit would be huge.
MOST_DISTINCT_TIMES = 100

type Rule = tuple[Any, str]


def check_lengths(kind: str, count: int, **given: Any) -> None:
    for name, values in given.items():
        if values is not None and (shape := np.shape(values)) != (count,):
            raise ValueError(f"{name} needs an entry for each of {count} {kind}s, not {shape}.")


def numbered(labels: Any) -> Any:
    return np.unique(labels, return_inverse=True)[1].astype(np.int32)


def nest(arm: Any, cluster: Any, assigned_by_cluster: bool | None) -> tuple[Any, Any, Any, bool]:
    """Return each subject's unit and block, each block's first subject, and if blocks are units."""
    each = np.arange(len(arm), dtype=np.int32)
    if cluster is None:
        return each, each, each, True
    unit = numbered(cluster)
    first = np.unique(unit, return_index=True)[1]
    if assigned_by_cluster is None:
        assigned_by_cluster = is_traced(arm) or np.array_equal(arm[first][unit], arm)
    return (unit, unit, first, True) if assigned_by_cluster else (unit, each, each, False)


def schedule(time: np.ndarray | None, visits: Any) -> Any:
    if time is not None and not np.isfinite(time).all():
        raise ValueError("A time is missing. Leave out the rows of missed visits.")
    if visits is not None and (time is None or not (np.diff(visits) > 0).all()):
        raise ValueError("visits must rise, and needs each row's time.")
    if time is None or visits is not None:
        return visits
    if len(distinct := np.unique(time)) > MOST_DISTINCT_TIMES:
        raise ValueError(f"There are {len(distinct)} distinct times. Give the schedule as visits=.")
    return distinct


def propensity_table(propensity: Any, n_subjects: int, xp: Any) -> Any:
    """Return known propensities as subjects by arms."""
    if isinstance(propensity, str):
        check_name("A propensity that is text", propensity, ["randomized"])
    if propensity is None or isinstance(propensity, str):
        return None
    values = xp.asarray(propensity)
    check_lengths("subject", n_subjects, propensity=values if values.ndim == 1 else None)
    values = values if values.ndim == 2 else xp.stack([1 - values, values], axis=-1)
    return xp.broadcast_to(values, (n_subjects, values.shape[-1]))


def count_arms(given: int | None, arm: Any, propensity: Any) -> int:
    seen = 0 if is_traced(arm) else int(arm.max()) + 1
    n_arms = given or max(2 if propensity is None else propensity.shape[1], seen)
    if propensity is not None and propensity.shape[1] != n_arms:
        raise ValueError(f"With {n_arms} arms, propensity needs a column for each.")
    return n_arms


def design_rules(arm: Any, peer: Any, n_arms: int, propensity: Any) -> list[Rule]:
    """`peer` is the first subject of each subject's block."""
    known_arm = namespace(arm).isin(arm, np.arange(n_arms))
    rules = [(known_arm, f"Number the arms from 0 to {n_arms - 1}.")]
    rules.append((arm[peer] == arm, "Arms vary inside a cluster."))
    if propensity is not None:
        sound = (propensity.min(axis=1) > 0) & (abs(propensity.sum(axis=1) - 1) < 1e-4)
        rules.append((sound, "Each subject's propensities must be positive, and add to one."))
        rules.append((propensity[peer] == propensity, "Propensities vary inside a cluster."))
    return rules


def endpoint_rules(outcome: Any, exposure: Any, status: Any, horizon: Any) -> list[Rule]:
    if (status is None) != (horizon is None) or not (status is None or exposure is None):
        raise ValueError("A censored time needs both status and horizon, and has no exposure.")
    if exposure is not None:
        sound = (outcome >= 0) & (exposure > 0)
        return [(sound, "A count cannot be negative, and its exposure must be positive.")]
    if status is not None:
        sound = (outcome >= 0) & ((status == 0) | (status == 1)) & (horizon > 0)
        return [(sound, "A time cannot be negative, a status is 0 or 1, and a horizon positive.")]
    return []


def checked(outcome: Any, rules: list[Rule]) -> Any:
    """Refuse an unsound study; or where it is traced, spoil the outcome so that fits fail."""
    for sound, message in rules:
        if is_traced(sound):
            outcome = jnp.where(sound.all(), outcome, jnp.nan)
        elif not sound.all():
            raise ValueError(message)
    return outcome


def places(name: str, given: Any, count: int) -> Any:
    """Return places among `count` entries; by default, each in turn."""
    values = np.arange(count) if given is None else np.asarray(given)
    if values.dtype == bool or not np.isin(values, np.arange(count)).all():
        raise ValueError(f"{name} takes whole numbers from 0 to {count - 1}.")
    return values.astype(np.int32)


def is_complete(layout: Any, time: np.ndarray | None) -> bool:
    if time is None:
        return len(np.unique(layout.subject)) == layout.n_subjects
    once_each = len(time) == layout.n_subjects * layout.n_visits and not layout.repeats_a_visit
    return once_each and np.array_equal(layout.visit_times[layout.visit], time)
