"""One lasso for all of a model's terms, with the covariance that its residuals suggest."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxite.core.causal.ite.lassos import Lassos, Tuned
from jaxite.core.causal.ite.method import Estimate
from jaxite.core.causal.ite.sample import Sample
from jaxite.core.causal.ite.terms import Terms, effect_of, fitted, fitted_by_visit
from jaxite.core.mixed.estimation import Estimated
from jaxite.core.runtime.status import unless_cut_short


def fit_together(
    sample: Sample, terms_of: Callable[[Sample], Terms], factors: ArrayLike
) -> Estimate:
    """Tune a pilot lasso, and then fit again with the covariance of the pilot's residuals.

    Each residual is from the fit that left its row out, as in-sample ones would vanish when p > n.
    """
    layout, settings, terms = sample.layout, sample.settings, terms_of(sample)
    given = settings.given_main_effect is not None
    offset, offset_by_visit = sample.given_main_effect() if given else (0, 0)
    outcome = sample.outcome - offset

    def fit_after(coefs: Array, penalty: ArrayLike | None) -> tuple[Array, tuple[Tuned, Estimated]]:
        fold = layout.to_rows(sample.folds)[:, None]
        held_out = jnp.take_along_axis(fitted(sample, terms, coefs.T), fold, axis=1)[:, 0]
        found = sample.covariance(outcome - held_out)
        design = sample.design(outcome, terms.columns, found.covariance)
        lassos = Lassos.of(design, terms.group, sample)
        fit = lassos.fit(lassos.plain(factors), penalty)
        return fit.coefs, (fit, found)

    # As a loop, two tunings compile once.
    start = jnp.zeros((settings.n_folds + 1, len(terms.group)), outcome.dtype)
    coefs, rounds = lax.scan(fit_after, start, length=1 + (settings.penalty is None))
    statuses = jnp.maximum(rounds[0].status, rounds[1].status)
    fit, (covariance, status) = jax.tree.map(lambda part: part[-1], rounds)
    if settings.penalty is not None:
        fit, (covariance, status) = fit_after(coefs, settings.penalty)[1]
    statuses = jnp.append(statuses, jnp.maximum(fit.status, status))
    status, coef = unless_cut_short(statuses.max(), statuses), fit.coefs[-1]
    expected = sample.scaling.outcome(offset_by_visit + fitted_by_visit(sample, terms_of, coef))
    return Estimate(effect_of(sample, terms, coef), expected, covariance, status, fit.penalty)
