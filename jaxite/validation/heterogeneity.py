"""The test of heterogeneity, on a model's cross-fitted scores."""

from typing import Any

from jax.sharding import Mesh

from jaxite.core.runtime.chunks import MEMORY_BUDGET, Batching
from jaxite.estimators.heterogeneity import Heterogeneity, find_heterogeneity
from jaxite.study.study import Study
from jaxite.validation.refits import check_run, cross_fit


def heterogeneity_of(
    model: Any, study: Study, level: float, repeats: Any, seed: int, batching: Batching
) -> Heterogeneity:
    check_run(model, study, seed, trees=True)
    subjects = cross_fit(model, study, repeats, seed, batching).subjects
    return find_heterogeneity(subjects, study, level, seed)


def heterogeneity(
    ite: Any, study: Study, level: float = 0.95, *, repeats: int | str = "auto", seed: int = 0
) -> Heterogeneity:
    """Test on the whole study whether the effect differs between subjects, and rank the modifiers.

    The model is cross-fitted, as for `intervals`, only to form doubly robust scores. The test asks
    whether those depend on any covariate, by flipping the signs of whole sampling units.

    Args:
        ite: An `ITE` or a `SubgroupTree`, fitted or not.
        study: It needs three sampling units in each arm.
        level: The joint coverage of the modifiers' intervals.
        repeats: How many times to deal the folds, as for `ATE`.
        seed: Decides the folds and the signs.

    Returns:
        A `Heterogeneity`.

    Example:
        >>> import jaxite
        >>> print(jaxite.heterogeneity(jaxite.ITE(), jaxite.simulate().study()).verdict)
        There is evidence that the effect differs between subjects (p < 0.001).

    References:
        Sechidis and others (2025), *WATCH: a workflow to assess treatment effect heterogeneity in
        drug development for clinical trial sponsors*.
    """
    return heterogeneity_of(ite, study, level, repeats, seed, Batching())


def heterogeneity_test(
    ite: Any,
    study: Study,
    splits: int | str = "auto",
    seed: int = 0,
    *,
    chunk_size: int | None = None,
    memory_budget: int = MEMORY_BUDGET,
    vectorize: bool | None = None,
    mesh: Mesh | None = None,
    jit: bool = True,
    progress: bool | None = None,
) -> float:
    """Give the p-value of `heterogeneity` alone. It needs no `higher_is_better`.

    Args:
        ite, study, seed: As for `heterogeneity`.
        splits: How many times to split the study into folds: its `repeats`.
        chunk_size, memory_budget, vectorize, mesh, jit, progress: As for `core.map_replicates`.

    Returns:
        The p-value against the same effect for everyone.

    Example:
        >>> import jaxite
        >>> jaxite.heterogeneity_test(jaxite.ITE(), jaxite.simulate().study()) < 0.01
        True
    """
    batching = Batching(chunk_size, memory_budget, vectorize, mesh, jit, progress)
    return heterogeneity_of(ite, study, 0.95, splits, seed, batching).p_value
