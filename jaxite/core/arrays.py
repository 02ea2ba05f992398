"""A study as arrays: what `Study.arrays()` returns and the core's procedures take."""

from jax import Array
from jaxtyping import Float, Int

from jaxite.core.gls.layout import Layout
from jaxite.core.numerics import pytree, static


@pytree
class StudyArrays:
    """Rows lie in subjects, subjects in *blocks*, and blocks in *units*.

    A block is what was assigned a treatment: the cluster where all its members share an arm, and
    otherwise the subject. A unit is what was sampled, and so what carries a weight and a fold: the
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
    propensity: Float[Array, " blocks"] | None
    """The known probability of treatment."""
    stratum: Int[Array, " blocks"] | None
    unit: Int[Array, " blocks"]
    unit_order: Int[Array, " units"]
    """The order in which folds are dealt. It comes from the data, so ids do not affect folds."""
    unit_group: Int[Array, " units"]
    """The unit's arm, or zero where arms vary inside units."""
    randomized: bool = static()
    """Whether an unknown propensity is the arms' shares within strata, whatever the covariates."""

    @property
    def n_units(self) -> int:
        return self.unit_order.shape[-1]
