"""How treatment was assigned, and whether the data agree with what the user said of it."""

from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri

from jaxite.errors import InputError, examples
from jaxite.inputs.cells import cited, label, read_numbers, require_present
from jaxite.inputs.table import Table
from jaxite.study.reading.arms import Arms
from jaxite.study.reading.cohort import Cohort
from jaxite.study.reading.groups import Groups
from jaxite.study.reading.roles import Roles

RANDOMIZED = ("randomized", "randomised")
# How often a sound study is told that its arms look unbalanced.
FALSE_ALARM_RATE = 1e-3


class Assignment(NamedTuple):
    """One entry for each block: each thing that was assigned a treatment."""

    arm: np.ndarray
    propensity: np.ndarray | None
    stratum: np.ndarray | None
    randomized: bool
    description: str
    concerns: list[str]


def _per_block(values: np.ndarray, blocks: Groups, what: str) -> np.ndarray:
    mixed = blocks.varying(values)
    if len(mixed):
        raise InputError(
            f"{what} must be the same wherever one assignment of treatment applies, "
            f"but varies within {examples(blocks.ids[mixed])}. Correct those rows."
        )
    return blocks.pick(values)


def _probability(table: Table, blocks: Groups, source: Any) -> np.ndarray:
    if isinstance(source, Real):
        if not 0 < float(source) < 1:
            raise InputError(f"A propensity must lie strictly between 0 and 1, not {source!r}.")
        return np.full(len(blocks), float(source))
    if not isinstance(source, Hashable):
        raise InputError(
            "propensity must be a number, a column's name, a mapping by arm, 'randomized' or None."
        )
    column = table[source]
    values = read_numbers(column)
    require_present(column, np.isnan(blocks.pick(values))[blocks.codes], "propensity")
    outside = (values <= 0) | (values >= 1)
    if outside.any():
        raise InputError(
            f"Propensities must lie strictly between 0 and 1, but column {source!r} has "
            f"{cited(column, outside)}. Drop those who could not have had either arm."
        )
    return _per_block(values, blocks, f"Column {source!r}")


def _known_propensity(table: Table, blocks: Groups, arms: Arms, propensity: Any) -> np.ndarray:
    """Return each block's probability of each arm in use, given that it got one of them."""
    if not isinstance(propensity, Mapping):
        if len(arms.labels) > 2:
            raise InputError("With more than two arms, give propensity as a mapping by arm.")
        treated = _probability(table, blocks, propensity)
        return np.column_stack([1 - treated, treated])
    sources = {label(arm): source for arm, source in propensity.items()}
    absent = [arm for arm in arms.labels if label(arm) not in sources]
    if absent:
        raise InputError(f"propensity has no entry for {examples(absent)}. Give one for each arm.")
    propensities = np.column_stack(
        [_probability(table, blocks, sources[label(arm)]) for arm in arms.labels]
    )
    total = propensities.sum(axis=1, keepdims=True)
    if (most := total.max()) > 1.02:
        raise InputError(f"The arms' propensities add up to {most:.3g}, which is more than 1.")
    return propensities / total


def _require_overlap(arm: np.ndarray, stratum: np.ndarray, strata: Groups) -> None:
    n_arms = arm.max() + 1
    lone = np.flatnonzero(np.bincount(np.unique(stratum * n_arms + arm) // n_arms) < n_arms)
    if len(lone):
        raise InputError(
            f"There is no overlap in the strata {examples(strata.ids[lone])}: each lacks an "
            "arm. Merge them with others, or give the design's propensity as a number."
        )


def _clearly(deviations: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Say which deviations are beyond chance, allowing for how many are tested."""
    limit = ndtri(1 - FALSE_ALARM_RATE / (2 * max(len(deviations), 1)))
    return (deviations**2 > limit**2 * variances) & (variances > 0)


def _mismatch(treated: np.ndarray, propensity: np.ndarray, stratum: np.ndarray) -> list[str]:
    """Test the treated share, overall and by stratum, and its trend with the propensity."""
    surprise, variance = treated - propensity, propensity * (1 - propensity)
    trend = propensity - propensity[0]
    trend -= trend.mean()
    deviations = [surprise.sum(), surprise @ trend, *np.bincount(stratum, surprise)]
    variances = [variance.sum(), variance @ trend**2, *np.bincount(stratum, variance)]
    off = _clearly(np.array(deviations), np.array(variances))
    if not off.any():
        return []
    detail = f"it averages {propensity.mean():.2f}, but {treated.mean():.0%} were treated"
    if not off[0]:
        detail = "the treated share does not follow it" + ("" if off[1] else " in every stratum")
    return [
        f"The propensity does not match the data: {detail}. It must be the chance of the treated "
        "arm, among the two compared."
    ]


def _unbalanced(treated: np.ndarray, terms: pd.DataFrame, stratum: np.ndarray) -> np.ndarray:
    """Say which terms clearly predict the arm within strata. There is one row for each block."""
    values, share = terms.to_numpy(), np.empty(len(terms))
    centered = np.empty(terms.shape, order="F")
    order = np.argsort(stratum, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(stratum[order])) + 1):
        own, share[rows] = values[rows], treated[rows].mean()
        seen = ~np.isnan(own)
        own -= np.fmax.reduce(own)  # Makes constants exactly zero.
        own[~seen] = 0
        own -= own.sum(axis=0) / np.maximum(seen.sum(axis=0), 1)
        centered[rows] = np.multiply(own, seen, out=own)
    deviations = (treated - share) @ centered
    return _clearly(deviations, (share * (1 - share)) @ np.square(centered, out=centered))


def _shares_differ(treated: np.ndarray, site: np.ndarray) -> bool:
    """Pearson's test that sites allocate alike."""
    sizes, share = np.bincount(site), treated.mean()
    statistic = np.sum((np.bincount(site, treated) - sizes * share) ** 2 / sizes) / treated.var()
    return bool(chdtrc(len(sizes) - 1, statistic) < FALSE_ALARM_RATE)


def _stray_arms(treated: np.ndarray, site: np.ndarray, clusters: Groups) -> list[str]:
    """A few clusters with both arms look more like entry errors than a multi-site design."""
    mixed = Groups(site, clusters.ids).varying(treated)
    if len(mixed) > 0.15 * np.sum(np.bincount(site) > 1):
        return []
    return [
        f"Only {len(mixed)} of the clusters hold both arms, so treatment is taken as assigned by "
        "subject. If it was assigned by cluster, correct those rows.\n"
        f"They are {examples(clusters.ids[mixed])}."
    ]


def _refuse_copies_of_the_arm(treated: np.ndarray, terms: pd.DataFrame) -> None:
    # In a very small study, a binary covariate can match the arm by chance.
    if len(treated) < 20:
        return
    values = terms.to_numpy()
    first, second = values[np.argmin(treated)], values[np.argmax(treated)]
    copies = (first != second) & (values == np.where(treated[:, None], second, first)).all(axis=0)
    if copies.any():
        raise InputError(
            f"There is no overlap: {examples(terms.columns[copies])} is the arm under another "
            "name. Take it out of covariates, which are measured before treatment (see baseline=)."
        )


def read_assignment(
    cohort: Cohort, roles: Roles, blocks: Groups, propensity: Any, terms: pd.DataFrame
) -> Assignment:
    """Read the arms' probabilities. `terms` holds each block's mean of each covariate term."""
    arm = blocks.pick_code(cohort.arm)
    treated, table = (arm > 0).astype(float), cohort.table
    randomized = isinstance(propensity, str) and propensity in RANDOMIZED
    stratum, within = np.zeros(len(blocks), np.int32), ""
    if roles.strata:
        strata = Groups.read(table, roles.strata, "stratum", cohort.subjects)
        within = f" within {examples(roles.strata)}"
        stratum = _per_block(strata.codes, blocks, "The stratum").astype(np.int32)
        if randomized or propensity is None:
            _require_overlap(arm, stratum, strata)
    _refuse_copies_of_the_arm(treated, terms)

    propensities, concerns = None, []
    if cohort.clusters is not None and blocks is not cohort.clusters:
        site = blocks.pick_code(cohort.clusters.codes)
        concerns += _stray_arms(treated, site, cohort.clusters)
        if not within and _shares_differ(treated, site):
            if propensity is None:
                stratum, within = site, f" within {examples(roles.cluster)}"
            elif randomized or isinstance(propensity, Real):
                concerns.append(
                    f"The treated share clearly differs by {examples(roles.cluster)}. Pass that "
                    "as strata=, with propensity='randomized'."
                )
    description = ("the arms' shares" if randomized else "estimated from the covariates") + within
    ignores_covariates = randomized
    if propensity is not None and not randomized:
        propensities = _known_propensity(table, blocks, cohort.arms, propensity)
        of_treatment, description = 1 - propensities[:, 0], "known"
        if propensities.shape[1] == 2 and np.ptp(propensities[:, 1]) == 0:
            description = f"known, {of_treatment[0]:.3g}"
        concerns += _mismatch(treated, of_treatment, stratum)
        ignores_covariates = np.ptp(of_treatment) == 0
    if ignores_covariates and (unbalanced := _unbalanced(treated, terms, stratum)).any():
        concerns.append(
            f"Treatment is taken as randomised, but {examples(terms.columns[unbalanced])} clearly "
            "predict the arm. If allocation differed by stratum, pass strata=; to estimate it, "
            "propensity=None."
        )
    stratum = stratum if within else None
    return Assignment(arm, propensities, stratum, randomized, description, concerns)
