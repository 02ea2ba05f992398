"""A spike-and-slab regression, whose classes of terms each learn how many and how large they are.

A term is absent, or has a coefficient from a heavy-tailed slab. A class is empty, or has a rate of
inclusion and a scale for its slab, which are averaged over a grid by their marginal likelihood.

The posterior is approximated by a ridge regression. Each term's *cavity* is the estimate that it
would have with no penalty of its own, given the others' penalties. The spike and slab say how far
to shrink that, and the term's penalty is set to shrink it as far.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jaxite.core.runtime.numerics import dot, epsilon, safe_divide

STEPS = 12
# The sizes of the grids.
VARIANCES, SCALES, RATES = 8, 4, 5
# In units of a coefficient's sampling variance. A smaller slab cannot be told from the spike.
SMALLEST_SCALE = 3.0


class Regression(NamedTuple):
    """Cross-products of whitened columns of norm one, or zero for an empty place."""

    gram: Float[Array, "terms terms"]
    products: Float[Array, " terms"]
    squares: Float[Array, ""]
    size: Float[Array, ""]
    free: Bool[Array, " terms"]
    noise: Float[Array, ""] | None
    """Its variance, unless that is to be estimated."""


class Classes(NamedTuple):
    of_term: Int[Array, " terms"]
    sizes: Float[Array, " classes"]
    """They count the candidates that are not in the regression too."""
    present: Float[Array, " classes"]
    """The prior probability that it is not empty."""
    tilt: Float[Array, " terms"]
    """What multiplies the class's rate for each term."""


class Posterior(NamedTuple):
    penalties: Float[Array, " terms"]
    """Ridge penalties, which are the noise's variance over each term's prior variance."""
    inclusion: Float[Array, " terms"]
    noise: Float[Array, ""]
    doubt: Float[Array, " terms"]
    """The posterior variance that the ridge leaves out: that of whether the term is there."""


def penalty_range(like: Array) -> tuple[float, float]:
    """Penalties beyond these are as good as none and as infinite, and would lose digits."""
    return epsilon(like) ** 0.65, epsilon(like) ** -0.4


def inverse_root(gram: Array, penalties: Array) -> Array:
    """Return `R`, where `R' R` is the inverse of the penalised Gram matrix."""
    factor = lax.linalg.cholesky(gram + jnp.diag(penalties), symmetrize_input=False)
    identity = jnp.eye(len(gram), dtype=gram.dtype)
    return lax.linalg.triangular_solve(factor, identity, left_side=True, lower=True)


def _slab(largest: Array) -> tuple[Float[Array, " variances"], Float[Array, "variances scales"]]:
    """Return normal variances, and the mixture of them that is Student's t at each scale."""
    variances = largest ** jnp.linspace(0, 1, VARIANCES, dtype=largest.dtype)
    steps = jnp.arange(SCALES, dtype=largest.dtype) / (SCALES - 0.5)
    ratios = SMALLEST_SCALE * (largest / SMALLEST_SCALE) ** steps / variances[:, None]
    return variances, jax.nn.softmax(jnp.log(ratios) - ratios, axis=0)


def _weigh(
    squares: Array, information: Array, counted: Array, classes: Classes, size: Array
) -> tuple[Array, Array, Array]:
    """From each cavity's squared z score, return the posterior's inclusion and two moments.

    Those are the mean and the mean square of the factor by which the cavity is shrunk.
    """
    # By its place, as the derivative of `max` is NaN where XLA rounds two copies differently.
    largest = jnp.maximum(
        (counted * squares)[jnp.argmax(counted * squares)], size + 10 * SMALLEST_SCALE
    )
    variances, mixture = _slab(largest)
    signal = information[:, None] * variances
    shrinkage = signal / (1 + signal)
    log_factors = (squares[:, None] * shrinkage - jnp.log1p(signal)) / 2
    # Both are divided by the larger, as Bayes factors overflow.
    peak = jnp.maximum(lax.stop_gradient(log_factors).max(axis=1), 0)
    factors, absent = jnp.exp(log_factors - peak[:, None]), jnp.exp(-peak)[:, None, None]

    sizes = classes.sizes[:, None]
    rates = (sizes + 1) ** -jnp.linspace(1, 0, RATES, dtype=sizes.dtype) * (1 - 1 / (sizes + 2))
    own = rates[classes.of_term]
    rate = jnp.minimum(classes.tilt[:, None] * own, own[:, -1:])[:, None]
    likelihood = (1 - rate) * absent + rate * dot(factors, mixture)[..., None]
    member = counted * (classes.of_term == jnp.arange(len(sizes))[:, None])
    evidence = dot(member, jnp.log(likelihood).reshape(len(peak), -1) + peak[:, None])
    # A candidate that was screened out is taken to have a score of zero.
    unseen = 1 - dot(lax.rsqrt(1 + variances), mixture)[:, None]
    outside = jnp.maximum(sizes - member.sum(axis=1, keepdims=True), 0)
    evidence += outside * jnp.log1p(-rates[:, None] * unseen).reshape(len(sizes), -1)
    prior = jnp.log(classes.present / (1 - classes.present) / (SCALES * RATES))
    belief = jax.nn.softmax(jnp.pad(evidence + prior[:, None], ((0, 0), (0, 1))))[:, :-1]

    by_scale = jnp.sum(
        belief[classes.of_term].reshape(likelihood.shape) * rate / likelihood, axis=2
    )
    posterior = counted[:, None] * factors * dot(by_scale, mixture.T)
    inclusion, mean, square = (jnp.sum(posterior * shrinkage**power, axis=1) for power in range(3))
    return inclusion, mean, square


def settle(regression: Regression, classes: Classes, start: Posterior) -> Posterior:
    """Move the penalties toward their fixed point, by half steps on the log scale."""
    gram, products, total, size, free, known_noise = regression
    counted = ((jnp.diagonal(gram) > 0) & ~free).astype(gram.dtype)
    least, most = penalty_range(gram)

    def step(state: Posterior, _: None) -> tuple[Posterior, None]:
        penalties = state.penalties
        root = inverse_root(gram, penalties)
        variance, coef = jnp.sum(root**2, axis=0), dot(dot(root, products), root)
        information = jnp.maximum(1 / variance - penalties, least)
        squares = (coef / variance) ** 2 / information / state.noise
        inclusion, mean, square = _weigh(squares, information, counted, classes, size)
        spread = (square - mean**2) * squares
        # By Stein's formula, choosing a term uses degrees of freedom as fitting it does.
        used = jnp.sum(1 - penalties * variance * (1 - spread))
        residual = total - dot(coef, products + penalties * coef)
        noise = jnp.maximum(residual, least * total + epsilon(gram) * size) / jnp.maximum(
            size - used, 1
        )
        wanted = jnp.clip(information * (1 / (mean + least**2) - 1), least, most)
        penalties = jnp.where(counted > 0, jnp.sqrt(penalties * wanted), penalties)
        noise = noise if known_noise is None else known_noise
        return Posterior(
            penalties, inclusion, noise, noise * safe_divide(spread, information)
        ), None

    return lax.scan(step, start, length=STEPS)[0]
