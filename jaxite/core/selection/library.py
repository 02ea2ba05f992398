"""From a study's covariates and arms to everything that a search may use."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from jaxite.core.objectives.families import Exponential
from jaxite.core.runtime.deferred import (
    Matrix,
    beside,
    by_rows,
    columns_at,
    defer_if_large,
    materialize,
    sum_over_tiles,
)
from jaxite.core.runtime.numerics import dot, epsilon, safe_divide
from jaxite.core.selection.candidates import Grammar, Kind, Part, largest
from jaxite.core.selection.factors import Dictionary, Shape, make_dictionary
from jaxite.core.selection.index import find_index

# Every covariate may have a line, and join a product. Of many, only the most relevant are tried in
# every pair, in every shape, and in the index.
MOST_PAIRED, MOST_CURVED, MOST_IN_INDEX = 96, 64, 32
USUAL_FACTORS = 1024
KIND_OF_SHAPE = [Kind.LINE, Kind.LINE, Kind.POWER, Kind.POWER, Kind.HINGE, Kind.STEP, Kind.POWER]


class Predictors(NamedTuple):
    """What a search may explain the response by."""

    covariates: Matrix
    """Standardised."""
    continuous: Int[Array, " c"]
    in_arm: Float[Array, "subjects arms"]
    allowed: Bool[np.ndarray, "trends parts kinds"]
    propensity: Float[Array, "subjects arms"] | None = None
    splines: Float[Array, "subjects s"] | None = None
    tilt: Float[Array, " p"] | None = None
    """What multiplies the prior probability of each covariate's line in the effect."""


class Library(NamedTuple):
    """What candidates are made from."""

    covariates: Matrix
    """Then the index, and any splines."""
    index_weights: Float[Array, " p"]
    dictionary: Dictionary
    grammar: Grammar
    paired: Int[Array, " m"]
    """The lines of which every pair is tried, as places in the dictionary."""
    in_arm: Float[Array, "subjects arms"]
    by_arm: Float[np.ndarray, "roles arms"]
    """The first roles, which depend on the arm alone."""
    roles: Float[Array, "subjects roles"]

    def loadings(self, terms: Int[Array, "... 4"]) -> Float[Array, "... arms"]:
        """Return what multiplies each term in each arm, or zero if the propensity does."""
        table = jnp.asarray(self.by_arm, self.roles.dtype)
        return jnp.take(table, terms[..., 0], axis=0, fill_value=0)


def marginal_relevance(covariates: Matrix, outcome: Array, in_arm: Array, weights: Array) -> Array:
    """Add up the squared scores of each covariate and its square, in each arm."""
    by_arm = weights[:, None] * in_arm
    residuals = outcome - dot(in_arm, safe_divide(dot(outcome, by_arm), by_arm.sum(axis=0)))

    def sums(rows: Array, by_row: Array) -> Array:
        scores, sizes = jnp.split(by_row, 2, axis=1)
        both = jnp.where(sizes.any(axis=1, keepdims=True), jnp.hstack([rows, rows**2 - 1]), 0)
        return jnp.stack([dot(scores.T, both), dot(sizes.T, both**2)])

    by_row = jnp.hstack([by_arm * residuals[:, None], by_arm])
    scores, sizes = sum_over_tiles(sums, covariates, by_row)
    sizes = jnp.where(sizes > 1e-6 * jnp.sum(weights), sizes, 0)
    relevance = safe_divide(scores**2, sizes).reshape(-1, covariates.shape[1]).sum(axis=0)
    # A constant column has no score of its own, so it comes last, wherever it stands.
    return jnp.where(sizes[:, : covariates.shape[1]].any(axis=0), relevance, -1)


def _index(predictors: Predictors, first: Array, outcome: Array, weights: Array) -> Array:
    covariates, _, in_arm, *_ = predictors
    # It has a line and a weight for each covariate, which may use half of the subjects.
    affordable = jnp.arange(len(first)) < jnp.sum(weights) / (2 * (in_arm.shape[1] + 1)) - 2
    used = affordable & (weights > 0)[:, None]
    chosen = jnp.where(used, materialize(columns_at(covariates, first)), 0)
    direction = find_index(chosen, outcome, in_arm, weights) * affordable
    return jnp.zeros(covariates.shape[1], weights.dtype).at[first].set(direction)


def _weighted_sum(rows: Array, index: Array) -> Array:
    return dot(rows, index[:, None])


def _roles(
    predictors: Predictors, weights: Array, in_either: bool
) -> tuple[np.ndarray, Array, np.ndarray]:
    """Return the roles by arm and by subject, and the part that each belongs to.

    A term acts in all arms, or on the contrast of two, or in one of several; with `in_either`, also
    in one of two. Times the propensity, it lets the effect's terms see only the part of the arm
    that the covariates do not explain.
    """
    n_arms, propensity = predictors.in_arm.shape[1], predictors.propensity
    effects = {1: np.zeros((0, 1)), 2: np.array([[-0.5, 0.5]])}.get(n_arms, np.eye(n_arms))
    if in_either and n_arms == 2:
        effects = np.vstack([effects, np.eye(2)])
    by_arm = np.vstack([np.ones(n_arms), effects])
    parts = [Part.MAIN, *[Part.EFFECT] * len(effects)]
    roles = dot(predictors.in_arm, by_arm.T.astype(weights.dtype))
    if propensity is not None:
        centered = (propensity - dot(weights, propensity) / jnp.sum(weights))[:, -len(effects) :]
        centered = jnp.where(jnp.abs(centered) > epsilon(centered) ** 0.5, centered, 0)
        roles, parts = jnp.hstack([roles, centered]), parts + [Part.PROPENSITY] * len(effects)
    return by_arm, roles, np.array(parts, np.int32)


def make_library(
    predictors: Predictors, outcome: Array, weights: Array, shares: Array, family: Exponential
) -> Library:
    """All are by subject. `shares` are the weights of the outcomes, with a cluster's as one."""
    covariates, continuous, in_arm, allowed, _, splines, tilt = predictors
    width, dtype = covariates.shape[1], weights.dtype
    of_rates = family.of_rates
    covariates = defer_if_large(covariates, USUAL_FACTORS)
    relevance = marginal_relevance(covariates, outcome, in_arm, shares)
    ranked = largest(relevance, min(width, MOST_PAIRED))[1]
    index = jnp.zeros(width, dtype)
    if family.quadratic and width > 2:
        index = _index(predictors, ranked[:MOST_IN_INDEX], outcome, shares)
    splines = jnp.zeros((len(weights), 0), dtype) if splines is None else splines
    covariates = beside(covariates, by_rows(_weighted_sum, covariates, index=index), splines)
    if len(continuous) > MOST_CURVED:
        continuous = continuous[largest(relevance[continuous], MOST_CURVED)[1]]
    curved = jnp.append(continuous, width).astype(jnp.int32)
    # A rate is often a power of a skewed covariate, such as the count before treatment.
    dictionary = make_dictionary(covariates, curved, weights, of_rates)

    factors = dictionary.factors
    kind = jnp.array(KIND_OF_SHAPE, jnp.int32)[factors.shape]
    # The index's line is no modifier of the user's, so it is judged with the index's powers.
    kind = jnp.where(factors.covariate > width, Kind.SPLINE, kind).at[1 + width].set(Kind.POWER)
    # Events say little, so a modifier that acts in one arm should cost one term, and not two.
    by_arm, roles, parts = _roles(predictors, weights, of_rates)
    tilt = jnp.ones(width, dtype) if tilt is None else tilt
    grammar = Grammar(
        kind=kind,
        covariate=jnp.where(factors.shape == Shape.ONE, 0, factors.covariate + 1),
        usable=dictionary.usable,
        part=parts,
        allowed=allowed,
        tilt=jnp.pad(tilt, (1, 1 + splines.shape[1]), constant_values=1),
        of_rates=of_rates,
    )
    return Library(covariates, index, dictionary, grammar, 1 + ranked, in_arm, by_arm, roles)
