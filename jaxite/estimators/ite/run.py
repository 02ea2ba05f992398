"""Running the core's fit of individual effects, with as little compiled as will do."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.tree_util import Partial

from jaxite import core
from jaxite.core.causal.ite.fit import estimate
from jaxite.core.causal.ite.settings import Settings
from jaxite.core.runtime.chunks import caller
from jaxite.core.runtime.threads import interruptibly


class Run(NamedTuple):
    """Exact lasso paths nearly always suffice, and the rest of the solver is slow to compile."""

    arrays: core.StudyArrays
    method: core.Method
    settings: Settings

    def first_try(self) -> Partial:
        solver = replace(self.settings.solver, homotopy="only")
        return Partial(estimate, self.arrays, self.method, replace(self.settings, solver=solver))

    def finish(self, weights: np.ndarray, fit: Any) -> Any:
        """Fit again with all of the solver, if the first try was cut short."""
        if np.asarray(fit.status) == core.Status.CUT_SHORT:
            return interruptibly(caller(True), Partial(estimate, *self), weights)
        return fit

    def once(self, weights: np.ndarray) -> Any:
        fit = interruptibly(caller(True), self.first_try(), weights)
        return jax.tree.map(np.asarray, self.finish(weights, fit))
