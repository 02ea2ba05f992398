"""Choosing a regression's terms from thousands of candidates, by their scores against its residuals.

The candidates are every factor, every pair of lines, every factor times a term of the model, and
the model's terms in every role. So a product of three grows from a product of two.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

from jaxite.core.runtime.deferred import sum_over_tiles
from jaxite.core.runtime.numerics import dot
from jaxite.core.selection.candidates import (
    CLASSES_OF_PART,
    N_CLASSES,
    OTHER_ROLE,
    OTHER_TREND,
    Kind,
    Model,
    Part,
    best_distinct,
    class_of,
    largest,
    prior_presence,
    same,
)
from jaxite.core.selection.library import Library

# A typical log Bayes factor is half the squared score less this.
OCCAM = 2.0
# Of the terms that a regression has room for, one in this many may take another factor.
TERMS_PER_PARENT = 6


class Offer(NamedTuple):
    """The best candidates, with their log posterior odds, and how many of each class were tried."""

    terms: Int[Array, "n 4"]
    odds: Float[Array, " n"]
    sizes: Float[Array, " classes"]


def _scores(
    library: Library, kin: Array, parents: int, lines_only: Array, slope: Array, information: Array
) -> tuple[Array, ...]:
    """Return the squared scores by role: of `kin`, of parents times factors, and of pairs."""
    dictionary, n_arms = jax.tree.map(_rough, library.dictionary), library.in_arm.shape[1]

    def sums(rows: Array, by_row: Array) -> tuple[Array, ...]:
        rows, by_row = _rough(jnp.where(by_row[:, 1:2] > 0, rows, 0)), _rough(by_row).T
        own, in_arm, roles = by_row[:2], by_row[2 : 2 + n_arms], by_row[2 + n_arms :]
        relatives = dictionary.factors.take(kin).products(rows)
        lines = jnp.pad(rows.T, ((1, 0), (0, 0)), constant_values=1)

        def both(coded: Array, left: Array, right: Array) -> Array:
            left = (coded[:, None] * left).reshape(-1, len(rows))
            found = dot(left * own[0], right.T), dot(left**2 * own[1], (right**2).T)
            return jnp.stack(found).reshape(2, len(coded), -1, len(right))

        def of_shapes() -> tuple[Array, Array]:
            curves, paired = dictionary.beyond_lines(rows), lines[library.paired]
            return both(in_arm, relatives[:parents], curves), both(in_arm, paired, paired)

        none = jax.tree.map(jnp.zeros_like, jax.eval_shape(of_shapes))
        of_curves, of_pairs = lax.cond(lines_only, lambda: none, of_shapes)
        of_children = jnp.concatenate([both(in_arm, relatives[:parents], lines), of_curves], axis=3)
        found = both(roles, lines[:1], relatives), of_children, of_pairs
        return tuple(each.reshape(*each.shape[:2], -1) for each in found)

    by_row = jnp.column_stack([slope, information, library.in_arm, library.roles])
    of_kin, *by_arm = sum_over_tiles(sums, library.covariates, by_row)
    mixing = np.stack([library.by_arm, library.by_arm**2]).astype(np.float32)
    found = of_kin, *(dot(mixing, each) for each in by_arm)
    return tuple(jnp.where(size > 0, score**2 / size, -jnp.inf) for score, size in found)


def _rough(values: Array) -> Array:
    """Ranking needs few digits."""
    return values.astype(jnp.float32) if jnp.issubdtype(values.dtype, jnp.floating) else values


def screen(
    library: Library,
    model: Model,
    strength: Float[Array, " terms"],
    found: Float[Array, " classes"],
    trend: Array,
    lines_only: Array,
    slope: Array,
    information: Array,
    room: tuple[Array, int],
) -> Offer:
    """`strength` ranks the model's terms, `found` counts them, and `slope` has unit variance."""
    grammar, (count, capacity) = library.grammar, room
    n_kin, n_parents = capacity // 2, capacity // TERMS_PER_PARENT
    active = (model.here | model.elsewhere) & (model.terms[:, 1] > 0)
    # Terms that can take another factor come first.
    priority = jnp.where(active, strength + 1e3 * (model.terms[:, 3] == 0), -jnp.inf)
    ranked, order = largest(priority, capacity)
    places, there = best_distinct(model.terms[order, 1:], ranked, n_kin)
    kin = jnp.pad(model.terms[order[places], 1:], ((1, 0), (0, 0)))
    there = jnp.append(True, there & (jnp.arange(n_kin) < count // 2))
    of_kin, of_children, of_pairs = _scores(library, kin, n_parents, lines_only, slope, information)

    parents, every = kin[:n_parents, None], jnp.arange(len(grammar.kind))
    fertile = (
        there[:n_parents]
        & (jnp.arange(n_parents) < count // TERMS_PER_PARENT)
        & (kin[:n_parents, 2] == 0)
    )
    one, two = parents[..., 0], parents[..., 1]
    children = jnp.stack(
        jnp.broadcast_arrays(
            jnp.maximum(one, every), jnp.clip(every, two, one), jnp.minimum(two, every)
        ),
        axis=-1,
    )
    apart = (grammar.covariate[parents] != grammar.covariate[:, None]).all(axis=-1)
    apart &= fertile[:, None] & grammar.usable & ((grammar.kind != Kind.SPLINE) | (one == 0))
    apart &= grammar.kind[one] != Kind.SPLINE
    first, second = jnp.meshgrid(library.paired, library.paired, indexing="ij")
    pairs = jnp.stack([first, second, 0 * first], axis=-1)
    products = jnp.concatenate([children.reshape(-1, 3), pairs.reshape(-1, 3)])
    kind = grammar.kind_of(products)
    repeats = (kind == Kind.PAIR_OF_LINES)[: apart.size] & jnp.isin(
        products[: apart.size, :2], library.paired
    ).all(axis=1)
    valid = jnp.append(apart.ravel() & ~repeats, first > second)
    valid &= ~lines_only | (kind == Kind.LINE)

    allowed = jnp.asarray(grammar.allowed)[trend]
    part = grammar.part[: len(library.by_arm), None]
    familiar = (model.fewest_uses(grammar, products) > 0)[1 * (part[:, 0] == Part.EFFECT)]
    classes = part * CLASSES_OF_PART + class_of(kind, familiar)
    scores = jnp.hstack([of_children, of_pairs])
    valid = valid & allowed[part, kind] & (scores > -jnp.inf)

    role = jnp.repeat(jnp.arange(len(grammar.part)), len(kin))
    relatives = jnp.column_stack([role, jnp.tile(kin, (len(grammar.part), 1))])
    related = jnp.tile(there, len(grammar.part)) & (of_kin.ravel() > -jnp.inf)
    part_of = grammar.part_of(relatives)
    related &= allowed[part_of, grammar.kind_of(relatives[:, 1:])]
    # The propensity goes with the effect's terms, of which one is the constant.
    modifies = model.here & grammar.in_effect(model.terms)
    modifies = (same(relatives[:, 1:], model.terms[:, 1:]) & modifies).any(axis=1)
    constant = relatives[:, 1] == 0
    related &= jnp.where(part_of == Part.PROPENSITY, modifies | constant, ~constant)
    kin_classes = model.classify(grammar, relatives)
    own_class = kin_classes % CLASSES_OF_PART
    apart_class = (own_class == OTHER_ROLE) | (own_class == OTHER_TREND) | constant

    sizes = jnp.zeros(N_CLASSES, jnp.float32).at[classes].add(valid)
    sizes = sizes.at[kin_classes].add(related & apart_class)
    rates = jnp.log((found + prior_presence(trend)) / (sizes + 1)).astype(jnp.float32) - OCCAM
    tilt = jnp.log(grammar.tilt)[grammar.covariate[products]].sum(axis=1) * (part == Part.EFFECT)
    odds, best = largest(
        jnp.where(valid, scores / 2 + rates[classes] + tilt, -jnp.inf).ravel(), capacity
    )
    chosen = jnp.column_stack([best // len(products), products[best % len(products)]])
    # The score of a term with the propensity is mostly taken up by its relatives.
    kin_odds = of_kin.ravel() / 2 + rates[kin_classes] + OCCAM * (part_of == Part.PROPENSITY)
    kin_odds, best = largest(jnp.where(related, kin_odds, -jnp.inf), capacity)
    terms = jnp.concatenate([relatives[best], chosen]).astype(jnp.int32)
    return Offer(terms, jnp.append(kin_odds, odds), sizes)
