"""A study as arrays: what `Study.arrays()` returns and the core's procedures take."""

from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from jaxite.core.causal import nesting
from jaxite.core.causal.course import visit_weights
from jaxite.core.causal.ordering import order_units
from jaxite.core.mixed.layout import Layout
from jaxite.core.resampling.folds import deal_folds
from jaxite.core.runtime.numerics import floats
from jaxite.core.runtime.probe import is_traced
from jaxite.core.runtime.pytrees import pytree, static


@pytree
class StudyArrays:
    """A study as `fit_ite` and `fit_ate` take it. Make one with `of`, or with `Study.arrays()`.

    Rows lie in subjects, subjects in *blocks*, and blocks in *units*. A block is what was assigned
    a treatment: the cluster where all its members share an arm, and otherwise the subject. A unit
    is what was sampled, and so what carries a weight: the cluster if there are clusters, and
    otherwise the subject.

    Attributes:
        outcome, time: By row.
        layout: The `Layout` of rows, subjects and blocks.
        covariates: NaN where missing, so that each replicate fills them from its own units.
        continuous: The places of the covariates that may get spline terms.
        arm, stratum, unit: Each block's, from zero. Arm zero is control.
        propensity: Each block's known probability of each arm.
        unit_order: An order for random draws. It comes from the data, so ids do not affect results.
        unit_arm: Each unit's arm, or zero if arms vary inside units.
        tuning_unit: What a tuning fold keeps together: the unit. But where the covariates name each
            site, only other subjects of a site can judge its terms, so there it is the block.
        tuning_order, tuning_arm: As `unit_order` and `unit_arm`, for those.
        n_arms: The number of arms.
        complete: Whether every subject has an outcome at every visit, and at its very time.
        randomized: Whether an unknown propensity is the arms' shares within strata.

    Example:
        >>> arrays = StudyArrays.of(np.arange(4.0), np.eye(4), [0, 0, 1, 1], cluster=[7, 7, 9, 9])
        >>> arrays.n_units, arrays.unit_arm.tolist()
        (2, [0, 1])
    """

    outcome: Float[Array, " rows"]
    time: Float[Array, " rows"] | None
    layout: Layout
    covariates: Float[Array, "subjects p"]
    continuous: Int[Array, " continuous"]
    arm: Int[Array, " blocks"]
    propensity: Float[Array, "blocks arms"] | None
    stratum: Int[Array, " blocks"] | None
    unit: Int[Array, " blocks"]
    unit_order: Int[Array, " units"]
    unit_arm: Int[Array, " units"]
    tuning_unit: Int[Array, " blocks"]
    tuning_order: Int[Array, " tuning_units"]
    tuning_arm: Int[Array, " tuning_units"]
    n_arms: int = static()
    complete: bool = static()
    randomized: bool = static()

    @staticmethod
    def of(
        outcome: Float[ArrayLike, " rows"],
        covariates: Float[ArrayLike, "subjects p"],
        arm: Int[ArrayLike, " subjects"],
        subject: Int[ArrayLike, " rows"] | None = None,
        time: Float[ArrayLike, " rows"] | None = None,
        cluster: Int[ArrayLike, " subjects"] | None = None,
        propensity: Float[ArrayLike, "..."] | Literal["randomized"] | None = None,
        *,
        n_arms: int | None = None,
        assigned_by_cluster: bool | None = None,
        visits: Float[ArrayLike, " visits"] | None = None,
        stratum: Int[ArrayLike, " subjects"] | None = None,
        continuous: Int[ArrayLike, " continuous"] | None = None,
        folds_keep_clusters: bool = True,
    ) -> StudyArrays:
        """Make a study from your own arrays, also under `jit`, `vmap` and `grad`.

        The outcome, covariates, arms and propensity may be traced. The rest sets shapes, so it must
        be known beforehand, as NumPy arrays are. Traced values that break these rules fail the fit.

        Args:
            outcome: One for each row. Leave out the rows of missed visits.
            covariates: A row for each subject, with NaN where a value is missing.
            arm: Each subject's, from zero for control.
            subject: Each row's subject, as its place in `covariates`. By default they pair up.
            time: Each row's time.
            cluster: Each subject's cluster. Weights then follow the sorted clusters.
            propensity: The probability of arm one, as a number or by subject; or subjects by arms;
                or `"randomized"` for the arms' shares. By default it is estimated.
            n_arms: Needed only for more than two traced arms, with no table of propensities.
            assigned_by_cluster: Whether a cluster's subjects share an arm. If the arms are traced,
                the default is that they do.
            visits: The scheduled times, in order. By default, the distinct values of `time`.
            stratum: Each subject's stratum of allocation. An assigned cluster has its first's.
            continuous: The places of the covariates that may get spline terms; by default, all.
            folds_keep_clusters: False lets tuning folds split clusters that have several arms.

        Returns:
            What `fit_ite` and `fit_ate` take.

        Example:
            >>> def simulated(key):
            ...     x, noise = jax.random.normal(key, (2, 100))
            ...     arm = np.arange(100) % 2
            ...     return StudyArrays.of(arm * x + noise, x[:, None], arm, propensity=0.5)
            >>> jax.eval_shape(simulated, jax.random.key(0)).n_units
            100
        """
        if is_traced((subject, time, cluster, visits, stratum, continuous)):
            raise ValueError(
                "subject, time, cluster, visits, stratum and continuous set the shapes, so they "
                "cannot be traced. Make them with NumPy, or outside the transform."
            )
        xp: Any = jnp if is_traced((outcome, covariates, arm, propensity)) else np
        y, X = xp.asarray(outcome), xp.asarray(covariates)
        arms: Any = (jnp if is_traced(arm) else np).asarray(arm)
        subjects = nesting.places("subject", subject, len(X))
        times: Any = None if time is None else np.asarray(time, float)
        if X.ndim != 2:
            raise ValueError(f"covariates must be subjects by terms, but its shape is {X.shape}.")
        nesting.check_lengths("row", len(subjects), outcome=y, time=times)
        nesting.check_lengths("subject", len(X), arm=arms, cluster=cluster, stratum=stratum)

        unit, block, lead, by_unit = nesting.nest(arms, cluster, assigned_by_cluster)
        clusters = unit if cluster is not None and by_unit else None
        layout = Layout.of(subjects, times, clusters, len(X), nesting.schedule(times, visits))
        known = nesting.propensity_table(propensity, len(X), xp)
        n_arms = nesting.count_arms(n_arms, arms, known)
        y = nesting.checked_outcome(y, arms, lead[block], n_arms, known)

        block_arm = arms[lead].astype(np.int32)
        unit_order = order_units(y, times, X, unit[subjects], unit)
        unit_arm: Any = block_arm if by_unit else np.zeros(len(unit_order), np.int32)
        splits_units = not (by_unit or folds_keep_clusters)
        return StudyArrays(
            outcome=y,
            time=times,
            layout=layout,
            covariates=X,
            continuous=nesting.places("continuous", continuous, X.shape[1]),
            arm=block_arm,
            propensity=None if known is None else known[lead],
            stratum=None if stratum is None else nesting.numbered(stratum)[lead],
            unit=unit[lead],
            unit_order=unit_order,
            unit_arm=unit_arm,
            tuning_unit=block if splits_units else unit[lead],
            tuning_order=order_units(y, times, X, subjects, block) if splits_units else unit_order,
            tuning_arm=block_arm if splits_units else unit_arm,
            n_arms=n_arms,
            complete=nesting.is_complete(layout, times),
            randomized=isinstance(propensity, str),
        )

    @property
    def n_units(self) -> int:
        """The number of sampling units, which is the length of a vector of weights."""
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
        low = -jnp.max(jnp.where(counted, -self.outcome, -jnp.inf))
        return low, jnp.max(jnp.where(counted, self.outcome, -jnp.inf))

    def _by_block(self, name: str, values: Array) -> Array:
        nesting.check_lengths("unit", self.n_units, **{name: values})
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
        totals = jax.ops.segment_sum(weights, self.tuning_unit, len(self.tuning_order))
        folds = deal_folds(totals, self.tuning_order, self.tuning_arm, n_folds, seed, self.n_arms)
        return folds[self.tuning_unit]
