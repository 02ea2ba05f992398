"""Choosing a regression's terms from thousands of candidates, by scores against its residuals.

The candidates are every factor, every pair of lines, every factor times a term of the model, and
the model's terms in every role. So a product of three grows from a product of two.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jaxite.core.runtime.deferred import sum_over_tiles
from jaxite.core.runtime.numerics import dot
from jaxite.core.selection.candidates import (
    CLASSES_OF_PART,
    N_CLASSES,
    OTHER_ROLE,
    Grammar,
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


def _rough(values: Array) -> Array:
    """Ranking needs few digits."""
    return values.astype(jnp.float32) if jnp.issubdtype(values.dtype, jnp.floating) else values


def _scores(
    library: Library,
    kin: Array,
    fertile: Array,
    lines_only: Array,
    slope: Array,
    information: Array,
) -> tuple[Array, ...]:
    """Return the squared scores by role: of `kin`, of the first times each factor, and of pairs."""
    dictionary, n_arms = jax.tree.map(_rough, library.dictionary), library.in_arm.shape[1]

    def sums(rows: Array, by_row: Array) -> tuple[Array, ...]:
        rows, by_row = _rough(jnp.where(by_row[:, 1:2] > 0, rows, 0)), _rough(by_row).T
        own, in_arm, roles = by_row[:2], by_row[2 : 2 + n_arms], by_row[2 + n_arms :]
        relatives = dictionary.factors.take(kin).products(rows)
        lines = jnp.pad(rows.T, ((1, 0), (0, 0)), constant_values=1)
        parents = relatives[: len(fertile)]

        def both(coded: Array, left: Array, right: Array) -> Array:
            left = (coded[:, None] * left).reshape(-1, len(rows))
            found = dot(left * own[0], right.T), dot(left**2 * own[1], (right**2).T)
            return jnp.stack(found).reshape(2, len(coded), -1, len(right))

        def of_shapes(count: int) -> tuple[Array, Array]:
            curves, paired = dictionary.beyond_lines(rows), lines[library.paired]
            spare = (0, 0), (0, 0), (0, len(parents) - count), (0, 0)
            of_curves = both(in_arm, parents[:count], curves)
            return jnp.pad(of_curves, spare), both(in_arm, paired, paired)

        few, every = (partial(of_shapes, n) for n in (-(-len(parents) // 3), len(parents)))
        none = jax.tree.map(jnp.zeros_like, jax.eval_shape(every))
        needed = ~lines_only * (1 + fertile[few.args[0] :].any())
        of_curves, of_pairs = lax.switch(needed, [lambda: none, few, every])
        of_children = jnp.concatenate([both(in_arm, parents, lines), of_curves], axis=3)
        found = both(roles, lines[:1], relatives), of_children, of_pairs
        return tuple(each.reshape(*each.shape[:2], -1) for each in found)

    by_row = jnp.column_stack([slope, information, library.in_arm, library.roles])
    of_kin, *by_arm = sum_over_tiles(sums, library.covariates, by_row)
    mixing = np.stack([library.by_arm, library.by_arm**2]).astype(np.float32)
    found = of_kin, *(dot(mixing, each) for each in by_arm)
    return tuple(jnp.where(size > 0, score**2 / size, -jnp.inf) for score, size in found)


class _Products(NamedTuple):
    """Each of some parents times each of some factors, in a row."""

    parent: Int[Array, " n"]
    factor: Int[Array, " n"]
    valid: Bool[Array, " n"]
    kind: Int[Array, " n"]
    familiar: Bool[Array, "2 n"]
    log_tilt: Float[Array, " n"]

    @staticmethod
    def of(
        grammar: Grammar, model: Model, parents: Array, factors: Array, valid: Array
    ) -> _Products:
        """What is known of each is worked out from its two sides, as the products are many."""
        one, two, own = parents[:, :1], parents[:, 1:2], grammar.kind[factors]
        pair = jnp.where(grammar.kind[one] + own == Kind.LINE, Kind.PAIR_OF_LINES, Kind.PAIR)
        kind = jnp.where(one == 0, own, jnp.where(two > 0, Kind.TRIPLE, pair))
        covariate, others = grammar.covariate[factors], grammar.covariate[parents]
        valid &= (
            grammar.usable[factors] & (others[:, :1] != covariate) & (others[:, 1:2] != covariate)
        )
        valid &= (
            (covariate > 0)
            & (grammar.kind[one] != Kind.SPLINE)
            & ((own != Kind.SPLINE) | (one == 0))
        )
        uses = model.fewest_uses(grammar, parents)[..., None], model.uses[:, None, covariate]
        log_tilt = jnp.where(kind == Kind.LINE, _rough(jnp.log(grammar.tilt))[covariate], 0)
        fields = (
            jnp.arange(len(parents))[:, None],
            factors,
            valid,
            kind,
            jnp.minimum(*uses) > 0,
            log_tilt,
        )
        flat = (each + jnp.zeros(kind.shape, each.dtype) for each in fields)
        return _Products(*(each.reshape(*each.shape[:-2], -1) for each in flat))


def _kin(model: Model, strength: Array, count: Array, capacity: int) -> tuple[Array, Array]:
    """Return the constant and the model's distinct products of factors, and which are there."""
    active = (model.here | model.elsewhere) & (model.terms[:, 1] > 0)
    # Terms that can take another factor come first.
    priority = jnp.where(active, strength + 1e3 * (model.terms[:, 3] == 0), -jnp.inf)
    ranked, order = largest(priority, capacity)
    places, there = best_distinct(model.terms[order, 1:], ranked, capacity // 2)
    kin = jnp.pad(model.terms[order[places], 1:], ((1, 0), (0, 0)))
    return kin, jnp.append(True, there & (jnp.arange(len(there)) < count // 2))


def _products(
    library: Library, model: Model, kin: Array, fertile: Array
) -> tuple[Array, _Products]:
    """Return all parents, and their products in the order of `_scores`."""
    grammar, paired = library.grammar, library.paired
    parents, every = kin[: len(fertile)], jnp.arange(len(grammar.kind), dtype=paired.dtype)
    is_paired = jnp.zeros(len(every), bool).at[paired].set(True)
    among_pairs = is_paired[parents[:, :1]] & (parents[:, 1:2] == 0) & is_paired
    children = _Products.of(grammar, model, parents, every, fertile[:, None] & ~among_pairs)
    lines = jnp.pad(paired[:, None], ((0, 0), (0, 2)))
    pairs = _Products.of(grammar, model, lines, paired, paired[:, None] > paired)
    pairs = pairs._replace(parent=pairs.parent + len(parents))
    return jnp.vstack([parents, lines]), jax.tree.map(
        lambda *both: jnp.hstack(both), children, pairs
    )


def _relatives(grammar: Grammar, model: Model, kin: Array, there: Array) -> tuple[Array, Array]:
    """Return the `kin` in every role, and which of those may be offered."""
    role = jnp.repeat(jnp.arange(len(grammar.part)), len(kin))
    relatives = jnp.column_stack([role, jnp.tile(kin, (len(grammar.part), 1))])
    # The propensity goes with the effect's terms, of which one is the constant.
    modifiers = model.here & grammar.in_effect(model.terms)
    modifies = dot(same(kin, model.terms[:, 1:]).astype(jnp.float32), modifiers) > 0
    constant, with_propensity = kin[:, 0] == 0, grammar.part[:, None] == Part.PROPENSITY
    return relatives, (there & jnp.where(with_propensity, modifies | constant, ~constant)).ravel()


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
    allowed, (kin, there) = jnp.asarray(grammar.allowed)[trend], _kin(model, strength, *room)
    fertile = there & (kin[:, 2] == 0) & (jnp.arange(len(kin)) < count // TERMS_PER_PARENT)
    fertile = fertile[: capacity // TERMS_PER_PARENT]
    of_kin, *of_products = _scores(library, kin, fertile, lines_only, slope, information)

    parents, products = _products(library, model, kin, fertile)
    part, scores = grammar.part[: len(library.by_arm), None], jnp.hstack(of_products)
    classes = part * CLASSES_OF_PART + class_of(
        products.kind, products.familiar[1 * (part[:, 0] == Part.EFFECT)]
    )
    valid = products.valid & (~lines_only | (products.kind == Kind.LINE))
    valid &= allowed[part, products.kind] & (scores > -jnp.inf)

    relatives, related = _relatives(grammar, model, kin, there)
    part_of, kin_classes = grammar.part_of(relatives), model.classify(grammar, relatives)
    related &= allowed[part_of, grammar.kind_of(relatives[:, 1:])] & (of_kin.ravel() > -jnp.inf)
    uncounted = (kin_classes % CLASSES_OF_PART >= OTHER_ROLE) | (relatives[:, 1] == 0)

    sizes = jnp.zeros(N_CLASSES, jnp.float32).at[classes].add(valid)
    sizes = sizes.at[kin_classes].add(related & uncounted)
    rates = _rough(jnp.log((found + prior_presence(grammar, trend)) / (sizes + 1))) - OCCAM
    odds = scores / 2 + rates[classes] + products.log_tilt * (part == Part.EFFECT)
    odds, best = largest(jnp.where(valid, odds, -jnp.inf).ravel(), capacity)
    role, best = jnp.divmod(best, scores.shape[1])
    (one, two, _), factor = parents[products.parent[best]].T, products.factor[best]
    falling = jnp.maximum(one, factor), jnp.clip(factor, two, one), jnp.minimum(two, factor)
    # The score of a term with the propensity is mostly taken up by its relatives.
    kin_odds = of_kin.ravel() / 2 + rates[kin_classes] + OCCAM * (part_of == Part.PROPENSITY)
    kin_odds, best = largest(jnp.where(related, kin_odds, -jnp.inf), capacity)
    terms = jnp.concatenate([relatives[best], jnp.column_stack([role, *falling])])
    return Offer(terms.astype(jnp.int32), jnp.append(kin_odds, odds), sizes)
