"""The default method: a main effect with spline terms, fitted together with the effect.

In each candidate fit, the effect minimises Quan's loss given the fitted main effect. That main
effect is consistent without the propensity, which is what makes this doubly robust.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxite.core.causal.ite.function import train
from jaxite.core.causal.ite.lassos import Lasso, Lassos, Tuned
from jaxite.core.causal.ite.method import Estimate, Method
from jaxite.core.causal.ite.modifier_codata import codata_factors
from jaxite.core.causal.ite.sample import Sample
from jaxite.core.causal.ite.sequence import Fits, LassoMaker, tune_in_turn
from jaxite.core.causal.ite.terms import (
    Terms,
    by_effect_column,
    effect_of,
    effect_terms,
    fitted,
    fitted_by_visit,
    flexible_main_terms,
    linear_main_terms,
)
from jaxite.core.mixed.covariance import Covariance
from jaxite.core.runtime.pytrees import stack

# These were chosen by simulation, over sparse, weak, dense and absent effects.
SPLINE_FACTOR = 1.4
ENTRY_MARGIN, TERM_MARGIN = 2.0, 0.5
TEMPERATURE, LEAST_WEIGHT = 5.0, 0.4


def _blend(fits: list[Tuned]) -> tuple[Tuned, Array]:
    """Average the fits that cross-validation can hardly tell apart; also say which one leads.

    Picking one would add the noise of that choice. The rest get no weight, to keep it sparse.
    """
    every = stack(fits)
    lead = jnp.argmin(every.cost)
    costs = jnp.where(jnp.isfinite(every.cost), every.cost, jnp.finfo(every.cost.dtype).max)
    weights = jnp.exp((costs[lead] - costs) / TEMPERATURE)
    weights = jnp.where(weights >= LEAST_WEIGHT, weights, 0)[:, None, None]
    coefs = jnp.sum(jnp.where(weights > 0, every.coefs, 0) * weights, axis=0) / jnp.sum(weights)
    return jax.tree.map(lambda part: part[lead], every)._replace(coefs=coefs), lead


class _Candidates(NamedTuple):
    """The lassos that the method tries. Each method is a `LassoMaker`."""

    terms: Terms
    factors: Array
    main: np.ndarray
    """The penalised terms of the main effect."""

    # Two fits settle the main effect's penalties: a few terms with splines, or many lines.
    def sparse(self, lassos: Lassos, fits: Fits) -> Lasso:
        return lassos.adaptive(fits["pilot"], self.main | self.terms.modifiers)

    def linear(self, lassos: Lassos, fits: Fits) -> Lasso:
        return lassos.plain(jnp.where(self.terms.main_spline, jnp.inf, self.factors))

    @property
    def main_models(self) -> dict[str, LassoMaker]:
        return {"sparse": self.sparse, "linear": self.linear} if self.main.any() else {}

    def main_strengths(self, model: str, lassos: Lassos, fits: Fits) -> ArrayLike:
        if model not in self.main_models:
            return 0.0
        strengths = self.main_models[model](lassos, fits).strengths(fits[model].penalty)
        return jnp.where(self.main, strengths, 0)

    # The modifiers get a penalty of their own: adaptive suits a few strong ones, plain many weak.
    def adaptive(self, model: str, lassos: Lassos, fits: Fits) -> Lasso:
        fixed = self.main_strengths(model, lassos, fits)
        lasso = lassos.adaptive(fits["pilot"], self.terms.modifiers, fixed)
        return lasso._replace(entry_margin=ENTRY_MARGIN, term_margin=TERM_MARGIN)

    def plain(self, lassos: Lassos, fits: Fits) -> Lasso:
        fixed = self.main_strengths("linear", lassos, fits)
        lasso = lassos.plain(self.factors * self.terms.modifiers, fixed)
        return lasso._replace(entry_margin=ENTRY_MARGIN)


def _fit(sample: Sample, outcome: Array, tried: _Candidates) -> tuple[Tuned, ArrayLike, Covariance]:
    """Return the fit, whether the modifiers' leading lasso is adaptive, and the covariance."""
    terms, factors, models = tried.terms, tried.factors, tried.main_models
    penalty = sample.settings.penalty
    mains = list(models) or ["linear"]
    adaptive = {f"adaptive, {model}": partial(tried.adaptive, model) for model in mains}
    tuned = {**adaptive, "plain": tried.plain} if penalty is None else {}
    lassos, covariance, fits = tune_in_turn(sample, outcome, terms, factors, {**models, **tuned})
    if tuned:
        one_penalty = [lassos.rescore(fits["pilot"]), fits["linear"]] if models else []
        fit, lead = _blend([fits[name] for name in tuned] + one_penalty)
        is_adaptive = lead < len(adaptive)
    else:
        fixed = tried.main_strengths("linear", lassos, fits)
        if models:
            sparse = tried.main_strengths("sparse", lassos, fits)
            fixed = jnp.where(fits["sparse"].cost < fits["linear"].cost, sparse, fixed)
        fit = lassos.fit(lassos.plain(factors * terms.modifiers, fixed), penalty)
        is_adaptive = False
    statuses = [fit.status, *(fits[name].status for name in ("pilot", *models))]
    return fit._replace(status=jnp.max(jnp.stack(statuses))), is_adaptive, covariance


def _terms(sample: Sample) -> Terms:
    if sample.settings.given_main_effect is not None:
        return effect_terms(sample)
    main_terms = flexible_main_terms if sample.settings.flexible_main_effect else linear_main_terms
    return main_terms(sample).join(effect_terms(sample))


class Joint(Method):
    by_visit = takes_main_effect = takes_logistic_loss = takes_any_effect = True

    def estimate(self, sample: Sample) -> Estimate:
        settings, terms = sample.settings, _terms(sample)
        given = settings.given_main_effect is not None
        offset, offset_by_visit = sample.given_main_effect() if given else (0, 0)
        outcome = sample.outcome - offset
        main = ~terms.effect & ~terms.free & settings.flexible_main_effect
        factors = np.where(terms.main_spline, SPLINE_FACTOR, main | terms.modifiers)
        factors = jnp.tile(jnp.asarray(factors, outcome.dtype), (settings.n_folds + 1, 1))
        status = 0
        if settings.codata is not None:
            _, covariance, fits = tune_in_turn(sample, outcome, terms, factors, {})
            by_covariate, status = codata_factors(sample, outcome, terms, fits["pilot"], covariance)
            status = jnp.maximum(status, fits["pilot"].status)
            by_column = by_effect_column(sample, by_covariate)
            factors = factors.at[:, np.flatnonzero(terms.effect)].multiply(by_column)
        fit, adaptive, covariance = _fit(sample, outcome, _Candidates(terms, factors, main))
        coef = fit.coefs[-1]
        mean = sample.scaling.outcome(offset_by_visit + fitted_by_visit(sample, _terms, coef))
        effect, status = effect_of(sample, terms, coef), jnp.maximum(status, fit.status)
        estimate = Estimate(effect, mean, covariance, status, fit.penalty, adaptive)
        if settings.function is None:
            return estimate
        coef = jnp.where(terms.effect, 0, coef)
        main_by_visit = offset_by_visit + fitted_by_visit(sample, _terms, coef)
        main_effect = offset + fitted(sample, terms, coef)
        return train(sample, settings.function, main_effect, main_by_visit, estimate)
