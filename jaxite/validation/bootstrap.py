"""The cluster bootstrap of a whole fit, tuning included."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from jax.sharding import Mesh

from jaxite import core
from jaxite.core.runtime.chunks import MEMORY_BUDGET, Batching
from jaxite.estimators.draws import Draws
from jaxite.estimators.fitting import fitting
from jaxite.estimators.ite.coefficients import NamedTerms
from jaxite.estimators.projection import by_contrast
from jaxite.estimators.rule import best_arm
from jaxite.estimators.summary import Passage, Summarized, Summary
from jaxite.inputs.arguments import check_count
from jaxite.validation.refits import MOST_REPLICATES, check_run, count_failures, fit_study, is_net

MOST_TERMS_SHOWN = 20


@dataclass(frozen=True, repr=False)
class Bootstrap(Summarized):
    """How much a fit moves between resamples of its study, as `bootstrap` returns it.

    Attributes:
        coef: Replicates by the terms of the study's own fit, with NaN where one failed. A step or
            a hinge at another knot counts as the same term. With several arms, the columns are
            pairs of a term and an arm. Its percentiles are not confidence intervals, as the fit
            shrinks and selects: use `jaxite.intervals`.
        selection_frequency: The share of replicates in which each term is not zero.
        stability: For each subject, the share of replicates that agree with the study's own fit on
            the best arm. With several arms it needs `higher_is_better`, and is otherwise None.
        recommended: That fit's best arm for each subject, if `higher_is_better` is known.
        n_failed: How many replicates failed. They count in none of the shares.

    Example:
        >>> import jaxite
        >>> resampled = jaxite.bootstrap(jaxite.ITE(), jaxite.simulate().study(), 5)
        >>> resampled.coef.shape, bool(resampled.stability.mean() > 0.9)
        ((5, 32), True)
    """

    coef: pd.DataFrame
    selection_frequency: pd.Series
    stability: pd.Series | None
    recommended: pd.Series | None
    n_failed: int

    def summary(self) -> Summary:
        often = self.selection_frequency.nlargest(MOST_TERMS_SHOWN).to_frame("share of replicates")
        sections: dict[str, list[Passage]] = {
            "Bootstrap": [f"{len(self.coef)} replicates, of which {self.n_failed} failed."],
            "The terms selected most often": [often] * bool(len(often)),
            "The best arm": [],
        }
        if self.stability is not None:
            mean, steady = self.stability.mean(), np.mean(self.stability >= 0.9)
            sections["The best arm"] = [
                f"A replicate agrees with the study's own fit for {mean:.0%} of subjects. "
                f"For {steady:.0%} of them, at least nine in ten do."
            ]
        return Summary(sections)


def bootstrap(
    ite: Any,
    study: Any,
    replicates: int = 1000,
    seed: int = 0,
    *,
    chunk_size: int | None = None,
    memory_budget: int = MEMORY_BUDGET,
    vectorize: bool | None = None,
    mesh: Mesh | None = None,
    jit: bool = True,
    progress: bool | None = None,
) -> Any:
    """Refit `ite` on resamples of whole clusters or subjects, drawn within arms.

    Args:
        ite: An `ITE` or a group-adaptive estimator, fitted or not. Every replicate repeats its
            tuning. A stacked net has every feature, so without `n_selected` each replicate selects
            25 of them, or a quarter if that is fewer.
        study: The trial or cohort; for a net, `(X, y)` as for `validate`.
        replicates: How many resamples to draw.
        seed: Decides the resamples.
        chunk_size, memory_budget, vectorize, mesh, jit, progress: As for `core.map_replicates`.

    Returns:
        A `Bootstrap`, or for a net a `NetBootstrap`.

    Example:
        >>> import jaxite
        >>> resampled = jaxite.bootstrap(jaxite.ITE(), jaxite.simulate().study(), 5)
        >>> resampled.selection_frequency[["x1", "x2"]].tolist()
        [1.0, 1.0]
    """
    batching = Batching(chunk_size, memory_budget, vectorize, mesh, jit, progress)
    if is_net(ite):
        from jaxite.validation.nets import bootstrap_net  # It loads much of scikit-learn.

        return bootstrap_net(ite, study, replicates, seed, batching)
    check_run(ite, study, seed)
    check_count("replicates", replicates, 1, MOST_REPLICATES)
    schema, arms = study.schema, study.schema.arms
    sign = -1 if schema.higher_is_better is False else 1
    procedure, own, best = fit_study(ite, study, sign)
    named = NamedTerms.of(own.effect_, study)
    columns = by_contrast(schema, named.names)
    coef, statuses = np.full((replicates, len(columns)), np.nan), np.zeros(replicates, np.int8)
    agreements, start = np.zeros(len(study.subjects)), 0
    with fitting():
        draws = Draws(core.bootstrap_weights, replicates, procedure.padded, seed)
        for fits in procedure.over(draws, batching):
            sound, here = fits.status == 0, slice(start, start + len(fits.status))
            if fits.coef is not None:
                coef[here] = named.coef(fits).reshape(len(sound), -1)
            agreements += np.sum(best_arm(sign * fits.averages[sound]) == best, axis=0)
            statuses[here], start = fits.status, here.stop
    failed = count_failures(statuses, "replicates")
    coef[statuses != 0] = np.nan

    shape = replicates, len(named.names), len(arms.labels) - 1
    selected = (np.abs(coef) > 0).reshape(shape).any(axis=2)
    frequency = selected.sum(axis=0) / (replicates - failed)
    stability = pd.Series(agreements / (replicates - failed), study.subjects, name="stability")
    recommended = pd.Series(arms.named(best), study.subjects, name="recommended")
    directed = schema.higher_is_better is not None
    return Bootstrap(
        coef=pd.DataFrame(coef, columns=columns, copy=False),
        selection_frequency=pd.Series(frequency, named.names, name="selection_frequency"),
        stability=stability if directed or len(arms.labels) == 2 else None,
        recommended=recommended if directed else None,
        n_failed=failed,
    )
