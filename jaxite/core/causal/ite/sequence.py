"""A pilot lasso and the lassos that follow from it, tuned in one loop so that it compiles once."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxite.core.causal.ite.lassos import Lasso, Lassos, Tuned
from jaxite.core.causal.ite.sample import Sample
from jaxite.core.causal.ite.terms import Terms, fitted
from jaxite.core.mixed.covariance import Covariance
from jaxite.core.mixed.estimation import Estimated
from jaxite.core.runtime.status import unless_cut_short

Fits = dict[str, Tuned]
LassoMaker = Callable[[Lassos, Fits], Lasso]
"""It makes a lasso from the fits before it, of which the first is the `"pilot"`."""


def tune_in_turn(
    sample: Sample, outcome: Array, terms: Terms, pilot: Array, later: dict[str, LassoMaker]
) -> tuple[Lassos, Covariance, Fits]:
    """Tune a plain lasso with the `pilot` factors, and then each of the `later` ones.

    Those take their covariance from the pilot's residuals, each from the fit that left its row
    out. In-sample residuals would vanish when p > n.
    """
    layout = sample.layout

    def pose(coefs: Array) -> tuple[Lassos, Estimated]:
        fold = layout.to_rows(sample.folds)[:, None]
        held_out = jnp.take_along_axis(fitted(sample, terms, coefs.T), fold, axis=1)[:, 0]
        found = sample.covariance(outcome - held_out)
        design = sample.design(outcome, terms.columns, found.covariance)
        return Lassos.of(design, terms.group, sample), found

    def lasso_of(maker: LassoMaker, lassos: Lassos, fits: Fits) -> Lasso:
        return jax.tree.map(lambda part: jnp.asarray(part, outcome.dtype), maker(lassos, fits))

    def named(fits: Tuned) -> Fits:
        return {name: jax.tree.map(itemgetter(place), fits) for place, name in enumerate(every)}

    every = {"pilot": lambda lassos, _: lassos.plain(pilot), **later}
    makers = [partial(lasso_of, maker) for maker in every.values()]

    def advance(state: tuple, number: Array) -> tuple[tuple, None]:
        posed, fits = state
        posed = lax.cond(number < 2, lambda: pose(fits.coefs[0]), lambda: posed)
        fit = posed[0].tune(lax.switch(number, makers, posed[0], named(fits)))
        return (posed, jax.tree.map(lambda old, new: old.at[number].set(new), fits, fit)), None

    coefs = jnp.zeros((len(makers), sample.settings.n_folds + 1, len(terms.group)), outcome.dtype)
    fits = Tuned(coefs, coefs[:, 0, 0], coefs[:, 0, 0], jnp.zeros(len(makers), jnp.int32))
    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(pose, coefs[0]))
    (posed, fits), _ = lax.scan(advance, (blank, fits), jnp.arange(len(makers)))
    lassos, (covariance, status) = posed if later else pose(fits.coefs[0])
    fits = fits._replace(status=jnp.maximum(unless_cut_short(fits.status, fits.status), status))
    return lassos, covariance, named(fits)
