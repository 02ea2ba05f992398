"""The terms that may enter a regression, and the class in which each is judged.

A term is a row of four integers: its role, and three places in the dictionary in falling order.
The role says in which arms it acts. Place zero is the factor one, so it fills a shorter term.
"""

from enum import IntEnum
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jaxite.core.runtime.numerics import dot


class Part(IntEnum):
    """What a role belongs to."""

    MAIN = 0
    EFFECT = 1
    PROPENSITY = 2
    """A term of the main effect that is multiplied by the propensity."""


class Kind(IntEnum):
    LINE = 0
    POWER = 1
    HINGE = 2
    STEP = 3
    SPLINE = 4
    PAIR_OF_LINES = 5
    PAIR = 6
    TRIPLE = 7


# Each kind has a class for new covariates, and one for those that other terms use already. A term
# that is in the model with another role, or in another trend, has one of two classes for that.
OTHER_ROLE, OTHER_TREND = 2 * len(Kind), 2 * len(Kind) + 1
CLASSES_OF_PART = OTHER_TREND + 1
N_CLASSES = len(Part) * CLASSES_OF_PART
# The prior probability of any term in one of a trend's dozen classes beyond its lines. So an effect
# is about as likely to be linear as not, while a main effect seldom is. Nor is a log ratio of
# rates or hazards, which a line in the mean or in the time would bend.
RARE_IN_EFFECT, RARE_IN_MAIN = 0.04, 0.2


class Grammar(NamedTuple):
    """Which terms there are."""

    kind: Int[Array, " factors"]
    covariate: Int[Array, " factors"]
    """Counted from one, with zero for the factor one."""
    usable: Bool[Array, " factors"]
    part: Int[np.ndarray, " roles"]
    allowed: Bool[np.ndarray, "trends parts kinds"]
    tilt: Float[Array, " covariates"]
    """What multiplies the prior probability of each covariate's line in the effect, after a one."""
    of_rates: bool

    def kind_of(self, places: Int[Array, "... 3"]) -> Int[Array, "..."]:
        first, second = self.kind[places[..., 0]], self.kind[places[..., 1]]
        pair = jnp.where(first + second == Kind.LINE, Kind.PAIR_OF_LINES, Kind.PAIR)
        product = jnp.where(places[..., 2] > 0, Kind.TRIPLE, pair)
        return jnp.where(places[..., 1] > 0, product, first)

    def part_of(self, terms: Int[Array, "... 4"]) -> Int[Array, "..."]:
        return jnp.asarray(self.part)[terms[..., 0]]

    def in_effect(self, terms: Int[Array, "... 4"]) -> Bool[Array, "..."]:
        return self.part_of(terms) == Part.EFFECT

    def tilt_of(self, terms: Int[Array, "... 4"]) -> Float[Array, "..."]:
        line = self.in_effect(terms) & (self.kind_of(terms[..., 1:]) == Kind.LINE)
        return jnp.where(line, self.tilt[self.covariate[terms[..., 1]]], 1)


def same(left: Int[Array, "a m"], right: Int[Array, "b m"]) -> Bool[Array, "a b"]:
    equal = left[:, 0, None] == right[:, 0]
    for place in range(1, left.shape[1]):
        equal &= left[:, place, None] == right[:, place]
    return equal


def best_distinct(rows: Int[Array, "n m"], priority: Array, count: int) -> tuple[Array, Array]:
    """Return the places of the best rows, each at its first mention, and whether there is one."""
    repeated = jnp.tril(same(rows, rows) & (priority > -jnp.inf), -1).any(axis=1)
    best, places = largest(jnp.where(repeated, -jnp.inf, priority), count)
    return places, best > -jnp.inf


def largest(values: Array, count: int) -> tuple[Array, Array]:
    """In float32, for which XLA has a way that needs no sort."""
    values = jnp.pad(values, (0, max(count - len(values), 0)), constant_values=-jnp.inf)
    return lax.top_k(lax.stop_gradient(values).astype(jnp.float32), count)


class Model(NamedTuple):
    """The terms that are more likely in than out, from the view of one trend."""

    terms: Int[Array, "terms 4"]
    here: Bool[Array, " terms"]
    elsewhere: Bool[Array, " terms"]
    uses: Int[Array, "2 covariates"]
    """How many of them use each covariate: of all, and of the effect's."""

    @staticmethod
    def of(grammar: Grammar, terms: Array, here: Array, elsewhere: Array) -> Model:
        active = here | elsewhere
        counts = jnp.stack([active, active & grammar.in_effect(terms)]).astype(jnp.int32)
        uses = jnp.zeros((2, len(grammar.tilt)), jnp.int32)
        uses = uses.at[:, grammar.covariate[terms[:, 1:]]].add(counts[..., None])
        return Model(terms, here, elsewhere, uses.at[:, 0].set(len(terms) + 1))

    def fewest_uses(self, grammar: Grammar, places: Array) -> Int[Array, "2 ..."]:
        return self.uses[:, grammar.covariate[places]].min(axis=-1)

    def classify(self, grammar: Grammar, terms: Int[Array, "n 4"]) -> Int[Array, " n"]:
        """A term's own presence does not count in its favour."""
        part, kind = grammar.part_of(terms), grammar.kind_of(terms[:, 1:])
        roles = np.arange(len(grammar.part))
        held = (self.terms[:, :1] == roles) & jnp.stack([self.here, self.elsewhere])[..., None]
        alike = same(terms[:, 1:], self.terms[:, 1:]).astype(jnp.float32)
        here, elsewhere = dot(alike, held.astype(jnp.float32)) > 0
        same_role = terms[:, :1] == roles
        own = jnp.any(here & same_role, axis=1)
        uses = self.fewest_uses(grammar, terms[:, 1:])
        classes = class_of(kind, jnp.where(part == Part.EFFECT, uses[1], uses[0]) > own)
        other_role = jnp.any(here & ~same_role, axis=1)
        # Lines are few enough to be judged alone: a prognostic one is no likelier to modify.
        other_role &= (kind != Kind.LINE) | (part == Part.PROPENSITY)
        classes = jnp.where(other_role, OTHER_ROLE, classes)
        other_trend = jnp.any(elsewhere & same_role, axis=1)
        return part * CLASSES_OF_PART + jnp.where(other_trend, OTHER_TREND, classes)


def class_of(kind: Array, familiar: Array) -> Array:
    return 2 * kind + (familiar & (kind != Kind.LINE))


def prior_presence(grammar: Grammar, trend: Array) -> Float[Array, " classes"]:
    """Return the prior probability that each class has any term.

    It is even for the level's lines and for a term's relatives.
    """
    own, part = np.arange(N_CLASSES) % CLASSES_OF_PART, np.arange(N_CLASSES) // CLASSES_OF_PART
    likely = ((own == 2 * Kind.LINE) & (trend == 0)) | (own == OTHER_TREND)
    likely |= (own == OTHER_ROLE) & (part != Part.EFFECT)
    rest = jnp.where((part == Part.MAIN) | grammar.of_rates, RARE_IN_MAIN, RARE_IN_EFFECT)
    return jnp.where(likely, 0.5, rest)
