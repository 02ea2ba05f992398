"""What a method of individual effects is told, and what it returns."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from jaxite.core.adaptive.codata import CoData
from jaxite.core.causal.ite.effects import Effect
from jaxite.core.mixed.covariance import Covariance
from jaxite.core.runtime.numerics import pytree, static

EFFECTS = ("linear", "spline", "time-varying")
MAIN_EFFECTS = ("auto", "linear")
LOSSES = ("squared", "logistic")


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
    """

    function: Callable[[Any, Array, Array], Array] = static()
    params: Any
    optimizer: Any = static(default=None)
    steps: int = static(default=500)
    weight_decay: ArrayLike = 0.0


@pytree
class Settings:
    """The arguments of `fit_ite`, each split into what is compiled in and what is traced."""

    method: str = static()
    structure: str = static()
    effect: str = static()
    main_effect: str = static()
    loss: str = static()
    dropout: str = static()
    by_visit: bool = static()
    """Whether the average effect is the study's at each visit, and not a model's line in time."""
    n_folds: int = static()
    covariance: Covariance | None
    function: EffectFunction | None
    given_main_effect: Float[ArrayLike, " rows"] | None
    codata: CoData | None
    penalty: ArrayLike | None
    """None chooses it by cross-validation, as for `fusion`."""
    fusion: ArrayLike | None
    folds: Int[ArrayLike, " units"] | None
    seed: ArrayLike
    tol: ArrayLike
    homotopy: bool | Literal["only"] = static(default=True)
    """As for `Solver`. With `"only"`, a fit fails if any of its paths is cut short."""


class Estimate(NamedTuple):
    effect: Effect
    expected: Float[Array, "subjects visits"]
    """The outcome expected under the arm received, in the data's units."""
    penalty: Float[Array, ""]
    adaptive: Bool[Array, ""]
    covariance: Covariance
    status: Int[Array, ""]
