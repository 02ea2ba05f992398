"""The method that a group-adaptive estimator's settings ask for, and running it in the core."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxite import core
from jaxite.core.adaptive.fit import TUNINGS
from jaxite.core.runtime.threads import interruptibly
from jaxite.errors import InputError
from jaxite.estimators.nets.classes import ByClass
from jaxite.inputs.arguments import check_between, check_choice, check_count

PRIORS = {"elastic-net": None, "bridge": core.Bridge(), "spike-and-slab": core.SpikeAndSlab()}
# The settings that only a single net has, with their defaults.
SINGLE = dict(
    l1_ratio=0.5,
    shrinkage=None,
    prior=None,
    tuning="marginal-likelihood",
    retune=True,
    aic=False,
    one_stderr=False,
    relax=False,
)


def read_prior(prior: Any) -> core.Bridge | core.SpikeAndSlab | None:
    if isinstance(prior, core.Bridge):
        check_between("The bridge's exponent", prior.exponent, 0.05, 1)
        return prior
    if isinstance(prior, core.SpikeAndSlab):
        check_between("The slab's inclusion", prior.inclusion, 1e-9, 1 - 1e-9)
        check_between("The spike's sharpness", prior.sharpness, 1, 1e6)
        return prior
    if prior == "horseshoe":
        raise InputError(
            "The horseshoe has no finite variance, so it cannot be matched to a ridge. "
            "For heavy tails, use prior='bridge' or 'spike-and-slab'."
        )
    check_choice("prior", prior, tuple(PRIORS))
    return PRIORS[prior]


def single_settings(model: Any) -> dict[str, Any] | None:
    """Check the settings, and return those of a single net; or None, for the stacked one."""
    if model.l1_ratio != "auto":
        check_between("l1_ratio, if not 'auto',", model.l1_ratio, 0, 1)
    check_choice("tuning", model.tuning, TUNINGS)
    if model.shrinkage != "auto":
        check_between("shrinkage, if not 'auto',", model.shrinkage, 0, 1e6)
    prior = read_prior(model.prior)
    if model.n_selected is not None:
        check_count("n_selected", model.n_selected, 0)
        if prior is not None or model.l1_ratio == 0:
            raise InputError("n_selected needs the elastic-net prior, with an l1_ratio above zero.")
    if model.aic and model.tuning == "cv":
        raise InputError(
            "aic=True compares marginal likelihoods, so it cannot go with tuning='cv'."
        )
    chooses = model.retune and prior is None and model.n_selected is None
    if (model.one_stderr or model.relax) and not chooses:
        raise InputError(
            "one_stderr= and relax= choose the penalty by cross-validation, so they cannot go with "
            "n_selected=, retune=False or another prior."
        )
    settings = dict(
        l1_ratio=SINGLE["l1_ratio"] if model.l1_ratio == "auto" else float(model.l1_ratio),
        shrinkage=None if model.shrinkage == "auto" else float(model.shrinkage),
        prior=prior,
        tuning=model.tuning,
        **{name: bool(getattr(model, name)) for name in ("retune", "aic", "one_stderr", "relax")},
    )
    return None if model.l1_ratio == "auto" and settings == SINGLE else settings


def _call(arguments: dict[str, Any], free: np.ndarray, settings: dict[str, Any] | None) -> Any:
    function = core.fit_stacked if settings is None else core.fit_group_adaptive
    unpenalized = free if len(free) else None
    fit = interruptibly(function, unpenalized=unpenalized, **arguments, **settings or {})
    return jax.tree.map(np.asarray, fit)


def _call_by_class(arguments: dict[str, Any], free: np.ndarray, settings: Any) -> Any:
    layout, stacked = ByClass.of(arguments, int(arguments["y"].max()) + 1, free)
    codata = replace(arguments["codata"], cell=layout.spread(arguments["codata"].cell, 0))
    free = np.flatnonzero(np.tile(layout.free, layout.n_classes))
    fit = _call(arguments | stacked | {"codata": codata}, free, settings)
    (coef, ridge), (intercept, level) = layout.gather(np.stack([fit.coef, fit.ridge_coef]))
    return fit._replace(coef=coef, intercept=intercept, ridge_coef=ridge, ridge_intercept=level)


def run(
    arguments: dict[str, Any], free: np.ndarray, settings: dict[str, Any] | None, n_selected: Any
) -> Any:
    """Return the core's fit in NumPy, given its `arguments` and the unpenalised columns."""
    call = _call_by_class if arguments["family"] == "multinomial" else _call
    fit = call(arguments, free, settings and settings | {"n_selected": n_selected})
    if settings is not None or n_selected is None:
        return fit
    X, weights = arguments["X"], arguments["weights"]
    projected = core.project(X, fit.coef, min(int(n_selected), X.shape[1]), weights, free)
    coef, shift = map(np.asarray, projected)
    return fit._replace(coef=coef, intercept=fit.intercept + shift)
