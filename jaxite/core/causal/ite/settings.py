"""What a method of individual effects is told."""

from collections.abc import Callable
from typing import Any

from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxite.core.adaptive.codata import CoData
from jaxite.core.mixed.structures import CovarianceStructure
from jaxite.core.objectives.families import Exponential, Gaussian, Logistic, Poisson
from jaxite.core.runtime.pytrees import pytree, static
from jaxite.core.solver.path import Solver

EFFECTS = ("auto", "linear", "spline", "time-varying", "index")
MAIN_EFFECTS = ("auto", "linear")
LOSSES = {"squared": Gaussian(), "logistic": Logistic(), "poisson": Poisson()}


@pytree
class EffectFunction:
    """An effect of any form, to be trained with optax on the weighted GLS loss.

    Attributes:
        function: `function(params, covariates, time)`, for one subject's vector of covariate terms
            and one time, both in the data's units. It returns treated minus control; with several
            arms, a vector of each other arm minus control.
        params: Where training starts: any pytree of floats.
        optimizer: An optax optimiser. The default is L-BFGS, run until it converges.
        steps: The most steps, each on all the data.
        weight_decay: Adds this times half the sum of the squared parameters.

    Example:
        >>> import numpy as np
        >>> from jaxite import core
        >>> x, noise = np.random.default_rng(0).normal(size=(2, 100))
        >>> arm = np.arange(100) % 2
        >>> y = arm * (3 + 2 * x) + noise / 10
        >>> arrays = core.StudyArrays.of(y, x[:, None], arm, propensity=0.5)
        >>> def line(params, covariates, time):
        ...     return params[0] + params[1] * covariates[0]
        >>> effect = EffectFunction(line, params=np.zeros(2))
        >>> fit = core.fit_ite(arrays, effect=effect, main_effect="linear", penalty=0.0)
        >>> fit.effect.params.round().tolist()
        [3.0, 2.0]
    """

    function: Callable[[Any, Array, Array], Array] = static()
    params: Any
    optimizer: Any = static(default=None)
    steps: int = static(default=500)
    weight_decay: ArrayLike = 0.0


@pytree
class Settings:
    """The arguments of `fit_ite`, each split into what is compiled in and what is traced."""

    effect: str = static()
    main_effect: str = static()
    dropout: str = static()
    by_visit: bool = static()
    """Whether the average effect is the study's at each visit, and not a model's line in time."""
    time_varying: bool = static()
    """Whether each modifier has a slope in time."""
    n_folds: int = static()
    structure: CovarianceStructure
    family: Exponential
    function: EffectFunction | None
    given_main_effect: Float[ArrayLike, " rows"] | None
    codata: CoData | None
    penalty: ArrayLike | None
    """None leaves it to the data, as for `fusion`."""
    fusion: ArrayLike | None
    folds: Int[ArrayLike, " units"] | None
    seed: ArrayLike
    solver: Solver

    @property
    def splines(self) -> bool:
        return self.effect == "spline"

    @property
    def indices(self) -> bool:
        return self.effect == "index"

    @property
    def flexible_main_effect(self) -> bool:
        return self.main_effect == "auto"

    @property
    def searches(self) -> bool:
        """Whether the joint method selects the effect's terms by the search, not by a lasso."""
        return self.penalty is None and self.flexible_main_effect

    @property
    def learns_form(self) -> bool:
        """Indices start from a fit of any form, too."""
        return self.effect in ("auto", "index") and self.searches
