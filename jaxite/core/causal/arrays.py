"""A study as arrays: what `Study.arrays()` returns and the core's procedures take."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from jaxite.core.causal.course import visit_weights
from jaxite.core.mixed.layout import Layout
from jaxite.core.resampling.folds import deal_folds
from jaxite.core.runtime.numerics import floats, pytree, static


@pytree
class StudyArrays:
    """Rows lie in subjects, subjects in *blocks*, and blocks in *units*.

    A block is what was assigned a treatment: the cluster where all its members share an arm, and
    otherwise the subject. A unit is what was sampled, and so what carries a weight: the
    cluster if there are clusters, and otherwise the subject.
    """

    outcome: Float[Array, " rows"]
    time: Float[Array, " rows"] | None
    layout: Layout
    covariates: Float[Array, "subjects p"]
    """NaN where missing, so that each replicate fills them from its own units."""
    continuous: Int[Array, " continuous"]
    """The covariates with more than two values."""
    arm: Int[Array, " blocks"]
    """Zero is control."""
    propensity: Float[Array, "blocks arms"] | None
    """The known probability of each arm."""
    stratum: Int[Array, " blocks"] | None
    unit: Int[Array, " blocks"]
    unit_order: Int[Array, " units"]
    """An order for random draws. It comes from the data, so ids do not affect results."""
    unit_arm: Int[Array, " units"]
    """The unit's arm, or zero if arms vary inside units."""
    card: Int[Array, " blocks"]
    """What is dealt to a fold: the unit. But where the covariates name each site, only other
    subjects of a site can judge its terms, so there it is the block."""
    card_order: Int[Array, " cards"]
    card_arm: Int[Array, " cards"]
    n_arms: int = static()
    unbalanced: bool = static()
    """Whether subjects' outcomes are at different times."""
    complete: bool = static()
    """Whether every subject has an outcome at every visit, and at its very time."""
    randomized: bool = static()
    """Whether an unknown propensity is the arms' shares within strata, whatever the covariates."""

    @property
    def n_units(self) -> int:
        return len(self.unit_order)

    @property
    def in_arm(self) -> Bool[Array, "blocks arms"]:
        return self.arm[:, None] == np.arange(self.n_arms)

    @property
    def estimates_propensity(self) -> bool:
        return self.propensity is None and not self.randomized

    @property
    def visits(self) -> Float[Array, " visits"]:
        """The scheduled times. A study with no times has one visit, at zero."""
        times = [0] if self.layout.visit_times is None else self.layout.visit_times
        return jnp.asarray(times, floats(self.outcome, self.covariates))

    @property
    def row_times(self) -> Float[Array, " rows"]:
        return jnp.full(len(self.outcome), 0 if self.time is None else self.time, self.visits.dtype)

    def at_rows(self, table: Float[Array, "subjects visits"]) -> Float[Array, " rows"]:
        """Read each subject's course at the times of their outcomes."""
        if self.complete:
            return table[self.layout.cell]
        weights = visit_weights(self.visits, self.row_times)
        return jnp.sum(weights * table[self.layout.subject], axis=1)

    def outcome_range(self, weights: Float[Array, " blocks"]) -> tuple[Array, Array]:
        counted = self.layout.to_rows(weights) > 0
        low, high = (jnp.max(jnp.where(counted, sign * self.outcome, -jnp.inf)) for sign in (-1, 1))
        return -low, high

    def _by_block(self, name: str, values: Array) -> Array:
        if values.shape != (self.n_units,):
            raise ValueError(
                f"{name} needs an entry for each of {self.n_units} units, not {values.shape}."
            )
        return values[self.unit]

    def block_weights(self, weights: Float[ArrayLike, " units"] | None) -> Float[Array, " blocks"]:
        dtype = floats(self.outcome, self.covariates)
        weights = jnp.ones(self.n_units, dtype) if weights is None else jnp.asarray(weights, dtype)
        return self._by_block("weights", jnp.where(weights < 0, jnp.nan, weights))

    def block_folds(
        self,
        weights: Float[Array, " blocks"],
        n_folds: int,
        seed: ArrayLike,
        given: Int[ArrayLike, " units"] | None = None,
    ) -> Int[Array, " blocks"]:
        """Return the tuning folds: those `given`, or else dealt within arms."""
        if given is not None:
            return self._by_block("folds", jnp.asarray(given))
        by_card = jax.ops.segment_sum(weights, self.card, len(self.card_order))
        folds = deal_folds(by_card, self.card_order, self.card_arm, n_folds, seed, self.n_arms)
        return folds[self.card]
