"""The search: rounds of screening candidates and weighing them, until the fit stops moving.

The first round tries lines alone. Each round also renews the working covariance and, for a loss
that is not squared, takes a Newton step.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from jaxite.core.mixed.covariance import Covariance, Whitener
from jaxite.core.mixed.estimation import Estimated
from jaxite.core.runtime.deferred import by_rows, product
from jaxite.core.runtime.numerics import dot, epsilon, safe_divide
from jaxite.core.runtime.status import Status
from jaxite.core.selection.factors import Factors
from jaxite.core.selection.library import Library, Predictors, make_library
from jaxite.core.selection.posterior import inverse_root
from jaxite.core.selection.regression import Fit, improve, room
from jaxite.core.selection.trends import Trend
from jaxite.core.selection.working import Response, working

ROUNDS = 8
# A round that moves nothing by more than this chi-square is the last.
SETTLED = 2.0
# A guarded Newton step stops short, so the course's last one must be this much smaller.
NEWTON_STRICTNESS = 20


class Found(NamedTuple):
    fits: Fit
    """One for each trend, stacked."""
    course: Float[Array, " q"]
    covariance: Covariance
    status: Int[Array, ""]
    moved: Float[Array, ""]
    """The largest chi-square by which the last round moved a trend or the course."""
    center: Float[Array, " rows"]
    """The predictor at which that round made the loss quadratic."""


def _explained(response: Response, fits: Fit) -> Float[Array, " rows"]:
    return jnp.sum(fits.values[:, response.layout.subject].T * response.trends, axis=1)


def _course_step(
    response: Response, residuals: Array, covariance: Covariance
) -> tuple[Array, Array]:
    """Also return the sum of squares that it explains."""
    layout = response.layout
    white = covariance.whiten(layout, jnp.column_stack([response.course, residuals]))
    gram = dot(white.T * layout.to_rows(response.weights), white)
    root = inverse_root(gram[:-1, :-1], epsilon(gram) ** 0.65 * (1 + jnp.diagonal(gram)[:-1]))
    scores = dot(root, gram[:-1, -1])
    return dot(scores, root), dot(scores, scores)


def _covariance(response: Response, residuals: Array, used: Array) -> Estimated:
    """The fit has taken up some of the blocks' own intercepts, which the covariance needs back."""
    layout, weights = response.layout, response.weights
    by_row = jnp.stack([residuals, jnp.ones_like(residuals)], axis=1)
    totals, rows = layout.sum_by_block(layout.sum_by_subject(by_row)).T
    blocks = dot(weights, jnp.sign(rows))
    inflation = jnp.sqrt(blocks / jnp.maximum(blocks - used, 1))
    restored = residuals + (inflation - 1) * layout.to_rows(safe_divide(totals, rows))
    covariance, status = response.structure.fit(restored, layout, weights)
    return Estimated(jax.tree.map(lambda part: jnp.asarray(part, rows.dtype), covariance), status)


def _library(predictors: Predictors, response: Response) -> Library:
    layout, weights = response.layout, response.layout.to_subjects(response.weights)
    seen = jnp.sign(layout.sum_by_subject(jnp.ones_like(response.y)))
    shares = safe_divide(weights * seen, layout.to_subjects(layout.sum_by_block(seen)))
    quadratic = response.family.quadratic
    outcome = layout.mean_by_subject(response.y - quadratic * response.offset)
    if response.family.of_rates:  # The rate of a short exposure may be huge.
        surprise = response.y - response.family.mean(response.level())
        outcome = layout.sum_by_subject(response.importance * surprise)
    return make_library(
        predictors, jnp.where(shares > 0, outcome, 0), weights, shares, response.family
    )


def search(predictors: Predictors, response: Response) -> tuple[Library, Found]:
    """Regress the response on the terms that the marginal likelihood favours."""
    layout, dtype, weights = response.layout, response.y.dtype, response.weights
    # Neither copies nor inverse propensities are new subjects, so weights add to Kish's size.
    response = response._replace(weights=weights * jnp.sum(weights) / dot(weights, weights))
    library, n_trends = _library(predictors, response), response.trends.shape[1]
    # The room that is compiled is for every row and column, and what is used for those that count.
    lines, n_roles = library.covariates.shape[1], len(library.by_arm)
    varying = jnp.sum(library.grammar.usable[1 : 1 + lines])
    count = room(jnp.sum(layout.to_subjects(weights) > 0), n_roles * varying, jnp)

    def advance(found: Found, number: Array) -> Found:
        predictor = _explained(response, found.fits) + dot(response.course, found.course)
        residuals, rows, center, least = working(
            response, predictor + response.offset, found.center
        )
        change, moved = _course_step(response._replace(layout=rows), residuals, found.covariance)
        residuals -= dot(response.course, change)
        covariance, status = _covariance(response, residuals, found.fits.used[0])
        whitener = Whitener.of(covariance, rows, dtype)
        target = residuals + _explained(response, found.fits)

        def of_trend(fits: Fit, place: Array) -> tuple[Fit, None]:
            trend = Trend.of(whitener, response.weights, response.trends[:, place])
            left = jnp.where(layout.to_rows(weights) > 0, target - _explained(response, fits), 0)
            fit = improve(
                library,
                trend,
                left,
                fits,
                place,
                lines_only=number == 0,
                count=count,
                least_dispersion=least,
            )
            return jax.tree.map(lambda old, new: old.at[place].set(new), fits, fit), None

        fits = lax.scan(of_trend, found.fits, jnp.arange(n_trends))[0]
        moved *= (1 if response.family.quadratic else NEWTON_STRICTNESS) / fits.posterior.noise[0]
        moved = jnp.maximum(fits.moved.max(), moved)
        return Found(fits, found.course + change, covariance, status, moved, center)

    def unless_settled(found: Found, number: Array) -> tuple[Found, None]:
        moving = (number < 2) | (found.moved > SETTLED)
        return lax.cond(moving, advance, lambda same, _: same, found, number), None

    empty = Fit.empty(library, n_roles * lines)
    shape = jax.eval_shape(response.structure.fit, response.y, layout, weights)[0]
    matrix = None if shape.matrix is None else jnp.eye(layout.n_visits, dtype=dtype)
    zero = jnp.zeros((), dtype)
    level = zero if response.family.quadratic else response.level()
    start = Found(
        fits=jax.tree.map(lambda part: jnp.stack([part] * n_trends), empty),
        course=jnp.full(response.course.shape[1], level),
        covariance=Covariance(zero, zero, zero, matrix),
        status=jnp.int32(0),
        moved=zero,
        center=jnp.zeros_like(response.y) + level + response.offset,
    )
    found = lax.scan(unless_settled, start, jnp.arange(ROUNDS))[0]
    finite = jnp.isfinite(found.fits.coef).all() & jnp.isfinite(found.course).all()
    status = jnp.where(finite, found.status, Status.NOT_FINITE).astype(jnp.int32)
    return library, found._replace(status=status)


def _products(covariates: Array, factors: Factors) -> Array:
    return factors.products(covariates).T


def values_by_arm(library: Library, fits: Fit) -> Float[Array, "trends subjects arms"]:
    """Return each trend's fit under every arm, without any terms of the propensity."""

    def of_trend(fit: tuple[Array, Array]) -> Array:
        terms, coef = fit
        factors = library.dictionary.factors.take(terms[:, 1:])
        columns = by_rows(_products, library.covariates, factors=factors)
        return product(columns, coef[:, None] * library.loadings(terms))

    return lax.map(of_trend, (fits.terms, fits.coef))
