"""One trend's regression: which terms it holds after a screening, and their posterior."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import logit
from jaxtyping import Float, Int

from jaxite.core.runtime.deferred import by_rows, materialize
from jaxite.core.runtime.numerics import dot, epsilon, safe_divide, safe_sqrt
from jaxite.core.selection.candidates import (
    N_CLASSES,
    Grammar,
    Kind,
    Model,
    best_distinct,
    prior_presence,
    same,
)
from jaxite.core.selection.factors import Factors
from jaxite.core.selection.library import Library
from jaxite.core.selection.posterior import (
    Classes,
    Posterior,
    Regression,
    inverse_root,
    penalty_range,
    settle,
)
from jaxite.core.selection.screening import Offer, screen
from jaxite.core.selection.trends import Trend

# The least that a term of the effect must add to the fit's sum of squares, in units of the noise's
# variance. Many lines may each add a little, but any other shape must pass Akaike's criterion.
LEAST_OF_TERM, LEAST_OF_SHAPE = 0.1, 2.0
# A product must be spread over this many subjects, or it would only fit their noise.
FEWEST_IN_PRODUCT = 8
# The ridge penalties at which a line and any other term start.
FIRST_PENALTIES = 1.0, 10.0
# A trend with no terms is refitted only if a candidate has these log odds.
WORTH_A_FIT = -1.0


class Fit(NamedTuple):
    """Its first terms are the arms' constants, which are not penalised."""

    terms: Int[Array, "terms 4"]
    classes: Int[Array, " terms"]
    posterior: Posterior
    coef: Float[Array, " terms"]
    """Of the terms as they are, not scaled."""
    scale: Float[Array, " terms"]
    """What gives each column norm one; zero for an empty place."""
    covariance: Float[Array, "terms terms"]
    """The mean square of the coefficients' errors, by the posterior."""
    centers: Float[Array, " terms"]
    """Each term's mean, without its role."""
    left_out: Float[Array, " terms"]
    """What each term that is not shown adds to the mean square of the effect's error."""
    values: Float[Array, " subjects"]
    used: Float[Array, ""]
    """The degrees of freedom that it takes from the blocks' means."""
    moved: Float[Array, ""]
    """How far the last refit moved its values, as a chi-square."""

    @staticmethod
    def empty(library: Library, lines: int) -> Fit:
        (subjects, n_arms), dtype = library.in_arm.shape, library.roles.dtype
        zero = jnp.zeros(int(room(subjects, lines, np)), dtype)
        terms = np.zeros((len(zero), 4), np.int32)
        terms[:n_arms, 0] = np.arange(len(library.by_arm))[-n_arms:]
        return Fit(
            terms=jnp.asarray(terms),
            classes=zero.astype(jnp.int32),
            posterior=Posterior(zero + 1, zero, zero[0], zero),
            coef=zero,
            scale=zero,
            covariance=jnp.diag(zero),
            centers=zero,
            left_out=zero,
            values=jnp.zeros(subjects, dtype),
            used=zero[0],
            moved=zero[0],
        )


def room(subjects: Any, lines: Any, xp: Any) -> Any:
    """Return how many terms a regression holds: its lines, unless they are many, and then more."""
    further = xp.minimum(xp.ceil(3 * xp.sqrt(1.0 * subjects) - 0.01), 192).astype(int)
    return xp.minimum(lines, xp.clip(subjects // 2, 64, 1024)) + further + 8


def _columns(covariates: Array, roles: Array, factors: Factors, role: Array) -> Array:
    return (factors.products(covariates) * roles.T[role]).T


def _values(covariates: Array, roles: Array, factors: Factors, role: Array, coef: Array) -> Array:
    return dot(coef[None], _columns(covariates, roles, factors, role).T).T


def _without_outliers(trend: Trend, slope: Array, used: Array) -> tuple[Array, Array]:
    """Return slopes clipped as Huber's are, and their noise's variance.

    No subject may hold over an eighth of the sum of squares, unless within three standard
    deviations. So the limit grows with the study, and the mean stays the target.
    """

    def variance(slope: Array) -> Array:
        return trend.squares(slope) / jnp.maximum(trend.size - used, 1) + epsilon(slope)

    def clipped(_: int, slope: Array) -> Array:
        most = variance(slope) * trend.information * jnp.maximum(trend.size / 8, 9)
        return jnp.clip(slope, -safe_sqrt(most), safe_sqrt(most))

    slope = lax.fori_loop(0, 3, clipped, slope)
    return slope, variance(slope)


def _dispersion(trend: Trend, slope: Array) -> Array:
    """Rows of events are taken as independent, so this allows for their likeness."""
    totals = trend.whitener.layout.sum_by_block(slope)
    expected = dot(trend.subject_weights, trend.information)
    return safe_divide(dot(trend.weights, totals**2), expected)


def _renewed(fit: Fit, offer: Offer, n_free: int, count: Array) -> tuple[Array, Array]:
    """Return the terms to hold next, and which places they fill.

    The constants come first, then the terms that may well be in, and then the likeliest others.
    """
    place, inclusion = jnp.arange(len(fit.coef)), fit.posterior.inclusion
    # A term that is held has been judged given the others, which a candidate has not.
    odds = logit(jnp.clip(inclusion, 1e-30, 0.5)) + 3
    odds += (inclusion > 0.05) * (1e3 - jnp.log(fit.posterior.penalties))
    odds = jnp.where(place < n_free, 1e5 - place, jnp.where(fit.scale > 0, odds, -jnp.inf))
    offered = jnp.minimum(offer.odds, 500 + 10 * jnp.log1p(jnp.maximum(offer.odds, 0)))
    pool = jnp.concatenate([fit.terms, offer.terms])
    places, there = best_distinct(pool, jnp.append(odds, offered), len(place))
    return pool[places], there & (place < count)


def _shown(grammar: Grammar, terms: Array, squares: Array, number: Array) -> Array:
    """Say which terms to keep, given the cross-products of their fitted values over the noise.

    A term is kept or dropped in all arms at once. The shapes of the same covariates are judged
    together, as they may share one curve between them.
    """
    effect = grammar.in_effect(terms)
    line = (grammar.kind_of(terms[:, 1:]) == Kind.LINE) & (number == 0)
    own = dot((same(terms[:, 1:], terms[:, 1:]) & effect).astype(squares.dtype), squares.diagonal())
    first, second, third = covariates = grammar.covariate[terms[:, 1:]].T
    ends = jnp.column_stack([covariates.min(0), covariates.max(0), first + second + third, line])
    kin = same(ends, ends) & effect
    together = dot(kin.astype(squares.dtype), jnp.sum(kin * squares, axis=1))
    return ~effect | ((own >= LEAST_OF_TERM) & (line | (together >= LEAST_OF_SHAPE)))


class Step(NamedTuple):
    """What one trend's refit starts from."""

    library: Library
    trend: Trend
    number: Array
    slope: Float[Array, " subjects"]
    noise: Float[Array, ""]
    estimates_noise: bool

    def refit(self, fit: Fit, terms: Array, there: Array, classes: Classes) -> Fit:
        library, trend, number, slope, noise, estimates_noise = self
        grammar, factors = library.grammar, library.dictionary.factors.take(terms[:, 1:])
        parts, how = (library.covariates, library.roles), dict(factors=factors, role=terms[:, 0])
        columns = by_rows(_columns, *parts, **how)
        slope = slope + trend.times(fit.values)
        gram, between, products, spread = trend.cross_products(columns, slope)
        # Of a term that is zero but for rounding, the scaled column would be noise.
        usable = there & (gram.diagonal() > epsilon(gram) * gram[0, 0])
        usable &= (terms[:, 2] == 0) | (spread >= FEWEST_IN_PRODUCT)
        scale = safe_divide(1, safe_sqrt(gram.diagonal() * usable))
        gram, between = (each * scale * scale[:, None] for each in (gram, between))
        free, products = jnp.arange(len(terms)) < library.in_arm.shape[1], products * scale
        known = None if estimates_noise else noise
        regression = Regression(gram, products, trend.squares(slope), trend.size, free, known)

        line, (least, most) = grammar.kind_of(terms[:, 1:]) == Kind.LINE, penalty_range(gram)
        kept = (same(terms, fit.terms) & (fit.scale > 0)).astype(gram.dtype)
        fresh = jnp.where(line, *FIRST_PENALTIES)
        penalties = jnp.where(kept.any(axis=1), dot(kept, fit.posterior.penalties), fresh)
        penalties = jnp.where(scale == 0, most, jnp.where(free, least, penalties))
        start = fit.posterior._replace(penalties=penalties, noise=noise)
        posterior = settle(regression, classes, start)

        whole = inverse_root(gram, posterior.penalties)
        mean = dot(dot(whole, products), whole)
        shown = free | _shown(grammar, terms, gram * mean * mean[:, None] / posterior.noise, number)
        root = inverse_root(gram * shown * shown[:, None], posterior.penalties) * shown
        coef = dot(dot(root, products), root)
        errors = posterior.noise * dot(whole.T, whole) + jnp.outer(mean - coef, mean - coef)
        errors += jnp.diag(posterior.doubt)
        constant = (same(terms[:, :1], terms[:, :1]) & free) * scale
        values = materialize(by_rows(_values, *parts, **how, coef=coef * scale))[:, 0]
        change = values - fit.values
        return Fit(
            terms=terms,
            classes=classes.of_term.astype(jnp.int32),
            posterior=posterior,
            coef=coef * scale,
            scale=scale,
            covariance=errors * scale * scale[:, None],
            centers=safe_divide(jnp.sum(constant * gram, axis=1), scale),
            left_out=~shown
            * jnp.sum(errors * gram * ~shown, axis=1)
            * jnp.sum(constant**2, axis=1),
            values=values,
            used=jnp.sum(dot(root, between) * root),
            moved=dot(trend.subject_weights * change, trend.times(change)) / posterior.noise,
        )


def improve(
    library: Library,
    trend: Trend,
    residuals: Float[Array, " rows"],
    fits: Fit,
    number: Array,
    *,
    lines_only: Array,
    count: Array,
    least_dispersion: Array | None,
) -> Fit:
    """Screen the candidates of the trend of this `number`, and refit it with `count` terms."""
    grammar, fit = library.grammar, jax.tree.map(lambda part: part[number], fits)
    slope, dtype = trend.slope(residuals), residuals.dtype
    if least_dispersion is None:
        slope, noise = _without_outliers(trend, slope, fit.used)
    else:
        noise = jnp.maximum(_dispersion(trend, slope), least_dispersion)

    active = fits.posterior.inclusion > 0.5
    here = (jnp.arange(len(active)) == number)[:, None]
    flat = fits.terms.reshape(-1, 4), (active & here).ravel(), (active & ~here).ravel()
    model, strength = Model.of(grammar, *flat), -jnp.log(fits.posterior.penalties).ravel()
    found = jnp.zeros(N_CLASSES, dtype).at[fit.classes].add(fit.posterior.inclusion)
    scores, information = trend.subject_weights * jnp.stack(
        [slope / jnp.sqrt(noise), trend.information]
    )
    room = count, len(fit.coef)
    offer = screen(library, model, strength, found, number, lines_only, scores, information, room)
    terms, there = _renewed(fit, offer, library.in_arm.shape[1], count)
    classes = Classes(
        of_term=model.classify(grammar, terms),
        sizes=jnp.maximum(offer.sizes, 1).astype(dtype),
        present=prior_presence(grammar, number).astype(dtype),
        tilt=grammar.tilt_of(terms),
    )
    step = Step(library, trend, number, slope, noise, least_dispersion is None)
    return lax.cond(
        (number == 0) | active[number].any() | (offer.odds.max() > WORTH_A_FIT),
        lambda: step.refit(fit, terms, there, classes),
        lambda: fit._replace(moved=0 * fit.moved, posterior=fit.posterior._replace(noise=noise)),
    )
