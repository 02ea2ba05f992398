"""From the arguments of `fit_ite` to a method and its settings, checked against the study."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxite.core.adaptive.codata import CoData
from jaxite.core.causal.arrays import StudyArrays
from jaxite.core.causal.ite import comparisons
from jaxite.core.causal.ite.fused import Fused
from jaxite.core.causal.ite.joint import Joint
from jaxite.core.causal.ite.method import Method
from jaxite.core.causal.ite.refit import ALRD, TwoStepRefit
from jaxite.core.causal.ite.settings import EFFECTS, LOSSES, MAIN_EFFECTS, EffectFunction, Settings
from jaxite.core.causal.ite.two_stage import TwoStage
from jaxite.core.causal.missing.dropout import DROPOUTS
from jaxite.core.mixed.covariance import Covariance
from jaxite.core.mixed.structures import Automatic, CovarianceStructure, Independence, as_structure
from jaxite.core.objectives.families import Gaussian, Logistic, Poisson
from jaxite.core.runtime.choices import check_name, chosen
from jaxite.core.solver.path import Solver

# Tight enough that finite differences of the whole procedure agree with its derivative.
ITE_TOL = 1e-9
METHODS = {
    "joint": Joint(),
    "two-step": comparisons.TwoStep(),
    "two-step-refit": TwoStepRefit(),
    "alrd": ALRD(),
    "two-stage": TwoStage(),
    "unaugmented": comparisons.Unaugmented(),
    "full": comparisons.Full(),
    "fused": Fused(),
    "a-learning": comparisons.ALearning(),
    "owl": comparisons.OutcomeWeighted(),
}


def as_method(method: str | Method) -> Method:
    return chosen("method", method, METHODS, Method)


def _unless_named(name: str, value: Any, choices: Iterable[str]) -> Any:
    """Return a value that was given in place of a named choice, or else None."""
    if not isinstance(value, str):
        return value
    check_name(name, value, choices)
    return None


def _takes_poisson_loss(arrays: StudyArrays, method: Method, settings: Settings) -> bool:
    own_parts = settings.function, settings.codata, settings.given_main_effect
    plain = isinstance(settings.structure, Independence) and all(part is None for part in own_parts)
    return arrays.is_per_time and method.searches(settings) and plain


def _conflict(arrays: StudyArrays, method: Method, settings: Settings) -> str | None:
    """Return the first reason why these do not go together, if there is one."""
    given = settings.given_main_effect is not None
    logistic, poisson = (isinstance(settings.family, each) for each in (Logistic, Poisson))
    special = settings.function is not None or settings.codata is not None
    independent = isinstance(settings.structure, Independence)
    if objection := method.objection(arrays, settings):
        return objection
    if settings.indices and not (method.searches(settings) and settings.family.quadratic):
        return (
            "effect='index' needs method='joint' and the squared loss, with no numeric penalty "
            "and no main_effect='linear'."
        )
    if poisson and not _takes_poisson_loss(arrays, method, settings):
        return (
            "loss='poisson' is for a count with an exposure, or a censored time. It needs "
            "method='joint' with a named effect, no co-data, and the default penalty, main_effect "
            "and covariance."
        )
    if logistic and arrays.is_per_time:
        return "loss='logistic' is not for a count or a censored time. Leave loss as it is."
    if special and (logistic or not method.takes_any_effect):
        return "An effect function and co-data need method='joint' and the squared loss."
    if logistic and (given or not method.takes_logistic_loss):
        return "loss='logistic' needs method='joint' or 'full', with a main effect of its own."
    if (logistic or settings.dropout == "weight") and not independent:
        return "loss='logistic' and dropout='weight' need covariance='auto' or 'independence'."
    if given and not method.takes_main_effect:
        names = {type(each): name for name, each in METHODS.items()}
        name = names.get(type(method), type(method).__name__)
        return f"method={name!r} has no use for a given main effect."
    if settings.time_varying and arrays.time is None:
        return "effect='time-varying' needs each visit's time."
    if settings.structure.by_visit and arrays.time is None:
        return "A covariance by visit needs each visit's time."
    return None


def make_settings(
    arrays: StudyArrays,
    method: Method,
    *,
    effect: str | EffectFunction,
    covariance: str | CovarianceStructure | Covariance,
    penalty: ArrayLike | str,
    main_effect: str | Float[ArrayLike, " rows"],
    loss: str,
    dropout: str,
    codata: CoData | None,
    fusion: ArrayLike | str,
    n_folds: int,
    folds: Int[ArrayLike, " units"] | None,
    seed: ArrayLike,
    tol: float,
) -> Settings:
    check_name("loss", loss, ["auto", *LOSSES])
    check_name("dropout", dropout, DROPOUTS)
    structure = as_structure(covariance)
    automatic = isinstance(structure, Automatic)
    main = main_effect if isinstance(main_effect, str) else "auto"
    classical = main == "linear" and isinstance(penalty, int | float) and penalty == 0
    settings = Settings(
        effect=effect if isinstance(effect, str) else "auto",
        main_effect=main,
        dropout=dropout,
        by_visit=method.by_visit and not classical,
        time_varying=isinstance(effect, str) and effect == "time-varying",
        n_folds=n_folds,
        structure=Independence() if automatic else structure,
        family=LOSSES.get(loss, Gaussian()),
        function=_unless_named("effect", effect, EFFECTS),
        given_main_effect=_unless_named("main_effect", main_effect, MAIN_EFFECTS),
        codata=codata,
        penalty=_unless_named("penalty", penalty, ["auto"]),
        fusion=_unless_named("fusion", fusion, ["auto"]),
        folds=folds,
        seed=seed,
        solver=Solver(tol, homotopy=True),
    )
    if (
        loss == "auto"
        and settings.effect == "auto"
        and _takes_poisson_loss(arrays, method, settings)
    ):
        settings = replace(settings, family=Poisson())
    if automatic and settings.family.quadratic and dropout != "weight":
        settings = replace(settings, structure=as_structure(method.default_covariance))
    one_of_several = arrays.primary_visit is not None and arrays.layout.n_visits > 1
    if one_of_several and not method.free_in_time(settings):
        # Modifiers that are the same at every visit would not be those of the primary one.
        settings = replace(settings, time_varying=True)
    if message := _conflict(arrays, method, settings):
        raise ValueError(message)
    return settings
