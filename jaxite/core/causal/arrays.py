"""A study as arrays: what `Study.arrays()` returns and the core's procedures take."""

from dataclasses import replace
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from jaxite.core.causal import nesting
from jaxite.core.causal.course import visit_weights
from jaxite.core.causal.follow_up import MEASURES, FollowUp
from jaxite.core.causal.ordering import order_units
from jaxite.core.mixed.layout import Layout
from jaxite.core.resampling.folds import deal_folds
from jaxite.core.runtime.choices import check_name
from jaxite.core.runtime.numerics import floats, namespace, safe_divide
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
        outcome, time: By row. A count is held as its rate. For a censored time, the outcome is what
            is measured at the horizon, as if those who were censored had no event.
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
        exposure: By row, if the outcome is a count.
        follow_up: If it is a censored time, each row's `time` and `event` up to the `horizon`.
        survey_weights: How many people each subject stands for, scaled to a mean of one.
        primary_visit: The place of the visit that averages are for. If None, they are over all.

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
    exposure: Float[Array, " rows"] | None = None
    follow_up: FollowUp | None = None
    survey_weights: Float[Array, " subjects"] | None = None
    primary_visit: Int[Array, ""] | None = None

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
        exposure: Float[ArrayLike, " rows"] | None = None,
        status: Float[ArrayLike, " rows"] | None = None,
        horizon: ArrayLike | None = None,
        measure: str = "restricted-mean",
        survey_weights: Float[ArrayLike, " subjects"] | None = None,
        primary_visit: int | None = None,
    ) -> StudyArrays:
        """Make a study from your own arrays, also under `jit`, `vmap` and `grad`.

        The outcome with its exposure or status, the covariates, arms, propensity and weights may
        be traced. The rest sets shapes, so it must be known beforehand, as NumPy arrays are. Traced
        values that break these rules fail the fit.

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
            exposure: Makes the outcome a count over this much time.
            status, horizon, measure: Make the outcome a time that ended in the event where
                `status` is one, and otherwise in censoring. The rest is as for `jaxite.Study`.
            survey_weights: How many people each subject stands for.
            primary_visit: The place among `visits` of the one that averages are for.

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
        values = outcome, covariates, arm, propensity, exposure, status, horizon, survey_weights
        xp: Any = jnp if is_traced(values) else np
        exposures, statuses, survey = (
            None if each is None else 1.0 * xp.asarray(each)
            for each in (exposure, status, survey_weights)
        )
        y, X = xp.asarray(outcome), xp.asarray(covariates)
        arms: Any = (jnp if is_traced(arm) else np).asarray(arm)
        subjects = nesting.places("subject", subject, len(X))
        times: Any = None if time is None else np.asarray(time, float)
        if X.ndim != 2:
            raise ValueError(f"covariates must be subjects by terms, but its shape is {X.shape}.")
        nesting.check_lengths(
            "row", len(subjects), outcome=y, time=times, exposure=exposures, status=statuses
        )
        nesting.check_lengths(
            "subject", len(X), arm=arms, cluster=cluster, stratum=stratum, survey_weights=survey
        )

        unit, block, lead, by_unit = nesting.nest(arms, cluster, assigned_by_cluster)
        clusters = unit if cluster is not None and by_unit else None
        layout = Layout.of(subjects, times, clusters, len(X), nesting.schedule(times, visits))
        known = nesting.propensity_table(propensity, len(X), xp)
        n_arms = nesting.count_arms(n_arms, arms, known)
        rules = nesting.design_rules(arms, lead[block], n_arms, known)
        rules += nesting.endpoint_rules(y, exposures, statuses, horizon)
        rules += [] if survey is None else [(survey > 0, "Survey weights must be positive.")]
        y, follow_up = nesting.checked(y, rules), None
        if statuses is not None:
            check_name("measure", measure, MEASURES)
            if time is not None or layout.repeats_a_visit:
                raise ValueError("A censored time has one row for each subject, and no visits.")
            follow_up = FollowUp.of(y, statuses, horizon, measure, arms[subjects])
        y = y if exposures is None else y / exposures
        primary: Any = primary_visit
        if primary is not None:
            primary = nesting.places("primary_visit", primary, layout.n_visits)

        block_arm = arms[lead].astype(np.int32)
        unit_order = order_units(y, times, X, unit[subjects], unit)
        unit_arm: Any = block_arm if by_unit else np.zeros(len(unit_order), np.int32)
        splits_units = not (by_unit or folds_keep_clusters)
        return StudyArrays(
            outcome=y if follow_up is None else follow_up.outcome + 0 * y,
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
            exposure=exposures,
            follow_up=follow_up,
            survey_weights=None if survey is None else survey / survey.mean(),
            primary_visit=primary,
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
    def is_per_time(self) -> bool:
        """Whether the outcome is events in time: a count with its exposure, or a censored time."""
        return self.exposure is not None or self.follow_up is not None

    @property
    def visits(self) -> Float[Array, " visits"]:
        """The scheduled times. A study with no times has one visit, at zero."""
        times = [0] if self.layout.visit_times is None else self.layout.visit_times
        return jnp.asarray(times, floats(self.outcome, self.covariates))

    @property
    def visit_shares(self) -> Float[Any, " visits"]:
        """What each visit counts for in an average."""
        count = self.layout.n_visits
        if self.primary_visit is None:
            return np.full(count, 1 / count)
        return 1.0 * (namespace(self.primary_visit).arange(count) == self.primary_visit)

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

    def within_reach(self, predicted: Array, weights: Float[Array, " blocks"]) -> Array:
        """A model of few subjects can predict anything, so it is kept near the outcomes."""
        low, high = self.outcome_range(weights)
        return jnp.clip(predicted, low - (high - low) / 2, high + (high - low) / 2)

    def follow_up_by_subject(self) -> FollowUp:
        """That of a subject with no outcome was censored before it began."""
        assert self.follow_up is not None
        follow_up = jax.tree.map(lambda part: jnp.asarray(part, self.visits.dtype), self.follow_up)
        (time, seen), (event, _) = map(self.layout.by_visit, (follow_up.time, follow_up.event))
        time = jnp.where(seen, time, -follow_up.horizon)
        return replace(follow_up, time=time[:, 0], event=event[:, 0])

    def _by_block(self, name: str, values: Array) -> Array:
        nesting.check_lengths("unit", self.n_units, **{name: values})
        return values[self.unit]

    def block_weights(self, weights: Float[ArrayLike, " units"] | None) -> Float[Array, " blocks"]:
        dtype = floats(self.outcome, self.covariates)
        weights = jnp.ones(self.n_units, dtype) if weights is None else jnp.asarray(weights, dtype)
        by_block = self._by_block("weights", jnp.where(weights < 0, jnp.nan, weights))
        return by_block if self.survey_weights is None else by_block * self._mean_survey_weights

    @property
    def _mean_survey_weights(self) -> Float[Array, " blocks"]:
        weights = jnp.asarray(self.survey_weights, self.visits.dtype)
        return self.layout.mean_by_block(weights[:, None])[:, 0]

    def subject_weights(self, weights: Float[Array, " blocks"]) -> Float[Array, " subjects"]:
        """Share out `block_weights`, which give an assigned cluster its mean survey weight."""
        if self.survey_weights is None:
            return self.layout.to_subjects(weights)
        copies = self.layout.to_subjects(safe_divide(weights, self._mean_survey_weights))
        return copies * jnp.asarray(self.survey_weights, copies.dtype)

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
