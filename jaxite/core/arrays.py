"""A study as arrays: what `Study.arrays()` returns and the core's procedures take."""

from jax import Array
from jaxtyping import Float, Int

from jaxite.core.gls.layout import Layout
from jaxite.core.numerics import pytree, static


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
    propensity: Float[Array, " blocks"] | None
    """The known probability of treatment."""
    stratum: Int[Array, " blocks"] | None
    unit: Int[Array, " blocks"]
    card: Int[Array, " blocks"]
    """What is dealt to a fold: the unit. But where the covariates name each site, only other
    subjects of a site can judge its terms, so there it is the block."""
    card_order: Int[Array, " cards"]
    """The order of the deal. It comes from the data, so ids do not affect folds."""
    card_group: Int[Array, " cards"]
    """The card's arm, or zero where arms vary inside it."""
    n_units: int = static()
    randomized: bool = static()
    """Whether an unknown propensity is the arms' shares within strata, whatever the covariates."""
