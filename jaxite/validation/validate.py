"""Validation of a fitted rule over repeated splits."""

from collections.abc import Mapping
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from jax.sharding import Mesh

from jaxite import core
from jaxite.core.runtime.chunks import MEMORY_BUDGET, Batching
from jaxite.core.runtime.pytrees import concatenate
from jaxite.errors import InputError
from jaxite.estimators.draws import Draws
from jaxite.estimators.fitting import fitting
from jaxite.estimators.omitted import describe_setting
from jaxite.estimators.projection import by_contrast
from jaxite.estimators.requirements import count_by_arm, require_study
from jaxite.inference.sandwich import Estimates
from jaxite.inputs.arguments import check_between, check_count
from jaxite.study.study import Study
from jaxite.validation.held_out import Judged, judge
from jaxite.validation.heterogeneity import heterogeneity_of
from jaxite.validation.ranking import AREAS, SHARES
from jaxite.validation.refits import (
    MOST_REPLICATES,
    Source,
    check_run,
    count_failures,
    fit_study,
    is_net,
)
from jaxite.validation.results import Comparison, Validation

TRAINING_SHARE = 0.5
# Splits are judged in batches of about this many subjects' visits, to bound the memory.
BATCH_VISITS = 2**20


def _means(found: Estimates, index: pd.Index, level: float) -> pd.DataFrame:
    """Take means over the splits that give an interval, if at least half of them do.

    However the splits overlap, their mean has no more squared error than they have on average, so
    that sets the interval's width. Means also add up: a gain is the difference of its two values.
    """
    given = np.isfinite(found.stderr)
    kept = given & (given.mean(axis=0) >= 0.5)
    parts = found.estimate, (found.bounds(level)[1] - found.estimate) ** 2
    tables = [pd.DataFrame(np.where(kept, part, np.nan).reshape(len(kept), -1)) for part in parts]
    estimate, half = tables[0].mean().to_numpy(), tables[1].mean().to_numpy() ** 0.5
    return pd.DataFrame(dict(estimate=estimate, low=estimate - half, high=estimate + half), index)


def _subgroups(study: Study, rule: np.ndarray) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the counts by recommended and received arm, and the covariates' means."""
    arrays, arms = study.arrays(), list(study.schema.arms.labels)
    block = arrays.layout.block_of_subjects
    recommended = pd.Categorical.from_codes(rule, arms)
    received = pd.Categorical.from_codes(np.asarray(arrays.arm)[block], arms)
    unit = pd.Series(np.asarray(arrays.unit)[block])
    units = unit.groupby([recommended, received], observed=False)
    counts = {"subjects": units.size()}
    if "clusters" in study.facts.counts.index:
        counts["clusters"] = units.nunique()
    table = pd.DataFrame(counts).rename_axis(["recommended", "received"]).unstack()
    terms = pd.DataFrame(arrays.covariates, columns=study.schema.covariate_terms)
    return pd.DataFrame(table), pd.DataFrame(terms.groupby(recommended, observed=False).mean()).T


class _Splits(NamedTuple):
    splits: int
    seed: int
    training_share: float
    batching: Batching

    def run(self, ite: Any, study: Study, sign: int) -> tuple[Judged, np.ndarray]:
        """Return every split's judgement, and each subject's best arm by the whole study."""
        check_run(ite, study, self.seed, trees=True)
        check_count("splits", self.splits, 1, MOST_REPLICATES)
        check_between("training_share", self.training_share, 0.1, 0.9)
        count_by_arm(study, study.arrays().unit, 4, "To be split, each arm")
        procedure, _, rule = fit_study(ite, study, sign)
        parts, start = [], 0
        with fitting():
            draw = partial(core.split_weights, training_share=float(self.training_share))
            draws = Draws(draw, self.splits, procedure.padded, self.seed)
            for fits in procedure.over(draws, self.batching):
                training = draws[start : start + len(fits.status)]
                start += len(training)
                step = max(1, BATCH_VISITS // fits.predicted[0, ..., 0].size)
                for first in range(0, len(training), step):
                    part = itemgetter(slice(first, first + step))
                    batch = jax.tree.map(part, fits)
                    parts.append(judge(procedure, batch, part(training), sign))
        return concatenate(parts), rule


def _validate(ite: Any, study: Study, splits: _Splits, level: float) -> Validation:
    schema = study.schema
    found, rule = splits.run(ite, study, schema.direction("validate a rule"))
    failed, sound = count_failures(found.status, "splits"), found.status == 0
    evf = pd.Series(np.where(sound, found.evf, np.nan), name="evf").rename_axis("split")
    found = jax.tree.map(lambda leaf: leaf[sound], found)

    arms = pd.Index(schema.arms.labels, name="recommended")
    policies = pd.Index(["the rule", *(f"all {arm}" for arm in arms)], name="policy")
    gains = _means(found.gains, policies[1:], level)
    value = gains.rename(columns={"estimate": "gain"}).reindex(policies)
    value.insert(0, "value", found.values.mean(axis=0))
    groups = _means(found.groups, by_contrast(schema, arms), level)
    groups.insert(0, "share", np.repeat(found.shares.mean(axis=0), len(arms) - 1))
    thirds = by_contrast(schema, pd.Index(["least", "middle", "most"], name="predicted benefit"))
    table, profile = _subgroups(study, rule)
    in_order = _means(found.in_order, pd.Index([*SHARES, *AREAS]), level)
    curve = in_order.head(len(SHARES)).set_axis(pd.Index(SHARES, name="share treated"))
    heterogeneity = heterogeneity_of(ite, study, level, "auto", splits.seed, splits.batching)
    return Validation(
        evf=evf,
        heterogeneity=heterogeneity,
        value=value,
        groups=groups,
        thirds=_means(found.quantiles, thirds, level),
        curve=curve.assign(at_random=SHARES * curve.estimate.iloc[-1]),
        rate=in_order.tail(len(AREAS)),
        table=table,
        profile=profile,
        level=level,
        n_failed=failed,
        source=Source.of(ite, study),
    )


def validate(
    ite: Any,
    study: Any,
    splits: int = 100,
    seed: int = 0,
    *,
    training_share: float = TRAINING_SHARE,
    level: float = 0.95,
    chunk_size: int | None = None,
    memory_budget: int = MEMORY_BUDGET,
    vectorize: bool | None = None,
    mesh: Mesh | None = None,
    jit: bool = True,
    progress: bool | None = None,
) -> Any:
    """Refit `ite` on random parts of the study, and judge each fit on the rest.

    Splits keep clusters whole and are drawn within arms. Every fit repeats its own tuning.

    Args:
        ite: An `ITE` or a `SubgroupTree`, fitted or not. A list or a mapping compares several.
            Or a group-adaptive estimator, which is cross-validated on its `folds`, dealt anew
            until there have been `splits` refits.
        study: It must give `higher_is_better`, and have four sampling units in each arm. For a
            net it is `(X, y)`, or with more arguments of its fit, `(X, y, {"offset": ...})`.
        splits: How many times to split it.
        seed: Decides the splits.
        training_share: The share of the units that each fit gets.
        level: The intervals' coverage.
        chunk_size, memory_budget, vectorize, mesh, jit, progress: As for `core.map_replicates`.

    Returns:
        A `Validation`, or for several methods a `Comparison`; for a net, a `NetValidation`.

    Example:
        >>> import jaxite
        >>> checked = jaxite.validate(jaxite.ITE(), jaxite.simulate().study(), 5)
        >>> checked.value.value.idxmax()
        'the rule'

    References:
        For the empirical value function, Quan (2023), *Novel Statistical Methods on Identifying
        Subgroups and Predicting Individualized Treatment Effects with Clustered/Longitudinal Data*
        (talk).
    """
    batching = Batching(chunk_size, memory_budget, vectorize, mesh, jit, progress)
    if is_net(ite):
        from jaxite.validation.nets import validate_net  # It loads much of scikit-learn.

        return validate_net(ite, study, splits, seed, batching)
    require_study(study)
    check_between("level", level, 0.01, 0.999999)
    plan = _Splits(splits, seed, training_share, batching)
    if isinstance(ite, list | tuple):
        named = {describe_setting(getattr(each, "method", "tree")): each for each in ite}
        ite = named if len(named) == len(ite) else dict(enumerate(ite))
    if not isinstance(ite, Mapping):
        return _validate(ite, study, plan, level)
    if not ite:
        raise InputError("Give at least one model to validate.")
    return Comparison({name: _validate(each, study, plan, level) for name, each in ite.items()})
