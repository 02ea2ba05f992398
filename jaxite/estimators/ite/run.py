"""Running the core's fit of individual effects, with as little compiled as will do."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial

from jaxite import core
from jaxite.core.causal.ite.fit import estimate
from jaxite.core.causal.ite.settings import Settings
from jaxite.core.resampling.replicates import caller
from jaxite.core.runtime.threads import interruptibly


def first_try(arrays: core.StudyArrays, settings: Settings) -> Partial:
    """Exact lasso paths nearly always suffice, and the rest of the solver is slow to compile."""
    return Partial(estimate, arrays, replace(settings, homotopy="only"))


def finish(arrays: core.StudyArrays, settings: Settings, weights: np.ndarray, fit: Any) -> Any:
    """Fit again with the whole solver, if the first try was cut short or failed in a worse way."""
    if np.asarray(fit.status) >= core.Status.WORKING_SET_FULL:
        return interruptibly(caller(True), Partial(estimate, arrays, settings), weights)
    return fit


def run(arrays: core.StudyArrays, settings: Settings, weights: np.ndarray) -> Any:
    fit = interruptibly(caller(True), first_try(arrays, settings), weights)
    return jax.tree.map(np.asarray, finish(arrays, settings, weights, fit))
