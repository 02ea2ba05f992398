"""A table with its roles: the input of every treatment-effect estimator."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from jaxite.core import StudyArrays
from jaxite.errors import DataWarning, InputError, examples, warn
from jaxite.inputs.arguments import as_tuple
from jaxite.inputs.table import Table
from jaxite.study.arrays import make_arrays
from jaxite.study.columns import SubjectColumns
from jaxite.study.design import wild_values
from jaxite.study.design.selection import Selection, find_primary_visit, select_outcomes
from jaxite.study.design.survey import describe_survey, read_survey_weights
from jaxite.study.facts import Facts, count_outcomes, standardized_differences
from jaxite.study.reading.cohort import Cohort, read_cohort
from jaxite.study.reading.endpoint import Endpoint, read_endpoint
from jaxite.study.reading.roles import Roles
from jaxite.study.schema import Schema

Names = Hashable | Sequence[Hashable] | None


class Study:
    """A trial or cohort, checked and encoded. The table itself is never changed.

    Args:
        table: A pandas or polars DataFrame.
        outcome: A column; or, for a wide table, a mapping of each time to its column.
        treatment: The column of arms.
        covariates: Columns measured before treatment.
        treated: The treated arm. It is needed unless arms are 0/1, ±1 or boolean.
        control: The control arm. With `treated` it picks a pair; alone it keeps every arm.
        event: Of an outcome with two levels, or of `status`, the one that counts as 1.
        status: Makes the outcome a censored time. This column says whether it ended in the event.
        horizon: With `status`, the time up to which the arms are compared.
        measure: What is compared: the `"restricted-mean"` time without the event up to the
            horizon, or the `"risk"` of it by then.
        exposure: Makes the outcome a count over this much time, and effects those on its rate. It
            is a column or a number; for a wide table, also a mapping of each time to one of those.
        primary_visit: The time of the visit that overall effects, recommendations, subgroups and
            validation are for. The others still inform it. By default, all count equally.
        weights: The column of survey weights: how many people each subject stands for.
        categorical: Covariates whose numbers are codes.
        subject: The column or columns that identify a subject. By default each row is one.
        time: In a long table, the time of each row.
        cluster: The column or columns that identify a cluster, such as a litter or a site.
        baseline: The time of the visit before treatment. Its rows give the covariates and a
            baseline outcome, and leave the outcome. `"none"` says that time zero follows
            treatment. Where times are dates, the column with each subject's baseline date.
        propensity: The probability of the treated arm: a number, a column, a mapping by arm, or
            `"randomized"` for the arms' shares. By default it is estimated from the covariates.
        strata: The column or columns within which treatment was allocated.
        higher_is_better: Which way the outcome improves; for a censored time, which way its
            `measure` does. Recommendations need it.
        time_unit: What dates and durations are counted in, from `"hours"` to `"years"`.
        missing: More marks for a missing outcome or covariate: a list, or a mapping by column.
        missing_covariates: `"fill"` them in and add an indicator, `"drop"` those subjects, or
            raise an `"error"`.

    Attributes:
        units: The ids of the sampling units, in the order that the core's weights take.
        subjects: The ids of the subjects, in the order of the arrays.
        wild_values: The cells that lie so far from the rest that they are taken as missing.

    Raises:
        InputError: If the table cannot be used as described. The message names the way out.

    Example:
        >>> import pandas as pd, jaxite
        >>> table = pd.DataFrame({"y": [1, 2, 3, 5], "arm": [0, 0, 1, 1], "site": list("abab")})
        >>> jaxite.Study(table, outcome="y", treatment="arm", covariates=["site"]).terms
        ['intercept', 'site[b]']
    """

    def __init__(
        self,
        table: Any,
        outcome: Hashable | Mapping[Any, Hashable],
        treatment: Hashable,
        covariates: Names = (),
        *,
        treated: Any = None,
        control: Any = None,
        event: Any = None,
        status: Hashable | None = None,
        horizon: float | None = None,
        measure: Literal["restricted-mean", "risk"] = "restricted-mean",
        exposure: Any = None,
        primary_visit: Any = None,
        weights: Hashable | None = None,
        categorical: Names = None,
        subject: Names = None,
        time: Hashable | None = None,
        cluster: Names = None,
        baseline: Any = None,
        propensity: Any = None,
        strata: Names = None,
        higher_is_better: bool | None = None,
        time_unit: str = "days",
        missing: Any = None,
        missing_covariates: Literal["fill", "drop", "error"] = "fill",
    ) -> None:
        if not isinstance(higher_is_better, bool | np.bool_ | None):
            raise InputError(f"higher_is_better must be True or False, not {higher_is_better!r}.")
        lists = map(as_tuple, (covariates, categorical, subject, cluster, strata))
        others = dict(event=event, status=status, exposure=exposure, weights=weights)
        roles = Roles(outcome, treatment, *lists, time=time, missing=missing, **others)
        self._notes: list[str] = []

        def read(rows: Table) -> Cohort:
            return read_cohort(rows, roles, treated, control, baseline, time_unit)

        rows = Table.of(table)
        roles.refuse_unused_marks(rows.names)
        cohort = read(rows)
        if unused := len(rows) - len(cohort.table):
            self._notes.append(f"{unused} rows are blank or of other arms.")
        if weights is not None and (unsampled := read_survey_weights(cohort, weights) == 0).any():
            self._notes.append(f"{unsampled.sum()} subjects with a weight of zero are left out.")
            cohort = read(cohort.table.where(~unsampled[cohort.subjects.codes]))
        complete = self._screen_covariates(cohort, missing_covariates)
        if not complete.all():
            cohort = read(cohort.table.where(complete[cohort.subjects.codes]))

        endpoint = read_endpoint(cohort, roles, horizon, measure)
        recorded = endpoint.recorded
        _require_outcomes(cohort, roles, recorded)
        wild_values.refuse_coded_outcomes(cohort, recorded)
        selection = select_outcomes(cohort, recorded, roles.wide)
        _require_outcomes(cohort, roles, selection.used)
        self.subjects: pd.Index = cohort.subjects.ids
        self.units: pd.Index = cohort.units.ids
        survey = None if weights is None else read_survey_weights(cohort, weights)
        primary = (
            None if primary_visit is None else find_primary_visit(cohort, selection, primary_visit)
        )
        schema = self._make_schema(cohort, roles, selection, endpoint, primary, higher_is_better)
        terms = schema.encode(cohort.values, len(self.subjects))
        self.wild_values = wild_values.tame(terms, schema, cohort, selection.used)
        limits = wild_values.limits_for_new_rows(terms, schema, cohort, selection)
        self.schema = replace(schema, limits=limits)
        self._arrays, assignment, self.origin = make_arrays(
            cohort, roles, self.schema, terms, selection, propensity, endpoint, survey, primary
        )
        self._columns = SubjectColumns.of(cohort, roles)
        wild = wild_values.describe_wild(self.wild_values)
        for concern in assignment.concerns + selection.exclusions + wild + [*endpoint.concerns]:
            self._point_out(concern)
        counts, missing_by_visit = count_outcomes(cohort, endpoint, selection)
        propensities = assignment.propensity
        same_for_all = propensities is not None and not np.ptp(propensities, axis=0).any()
        self.facts = Facts(
            outcome=endpoint.description,
            assignment="subject" if self._arrays.layout.cluster is None else "cluster",
            propensity=assignment.description,
            randomized=assignment.randomized or same_for_all,
            counts=counts,
            missing_by_visit=missing_by_visit,
            notes=tuple(self._notes),
            weights=None if survey is None else describe_survey(weights, survey),
        )

    @property
    def terms(self) -> list[str]:
        """The names of the effect's coefficients."""
        return self.schema.terms

    def arrays(self) -> StudyArrays:
        """Return the study as the core's procedures take it.

        Returns:
            A `core.StudyArrays` that holds NumPy arrays.

        Example:
            >>> import jaxite
            >>> jaxite.simulate().study().arrays().covariates.shape
            (100, 30)
        """
        return self._arrays

    @property
    def received(self) -> pd.Series:
        """Each subject's arm."""
        arm = np.asarray(self._arrays.arm)[self._arrays.layout.block_of_subjects]
        return pd.Series(self.schema.arms.named(arm), self.subjects, name="received")

    def covariate_table(self) -> pd.DataFrame:
        """Return the covariates as encoded, with a term for each reference level too.

        Returns:
            A row for each subject and a column for each term, with NaN where one is missing.

        Example:
            >>> import jaxite
            >>> jaxite.simulate().study().covariate_table().shape
            (100, 30)
        """
        return pd.DataFrame(self.schema.with_references(self._arrays.covariates), self.subjects)

    def balance(self, propensity: Any) -> pd.DataFrame:
        """Compare the arms' covariates, before and after inverse propensity weighting.

        Args:
            propensity: Each subject's probability of each arm, as subjects by arms with control
                first. A row of NaN leaves that subject out.

        Returns:
            For each term, the difference from control in pooled standard deviations, in the
            columns `before` and `after`. Of several arms' differences, it is the largest.

        Example:
            >>> import numpy as np, jaxite
            >>> jaxite.simulate().study().balance(np.full((100, 2), 0.5)).columns.tolist()
            ['before', 'after']
        """
        arrays, terms = self._arrays, self.covariate_table()
        propensity = np.asarray(propensity, float)
        used = ~np.isnan(propensity[:, 0])
        values = terms.to_numpy(float)[used]
        in_arm = np.asarray(arrays.in_arm)[arrays.layout.block_of_subjects[used]]
        survey = (
            1 if arrays.survey_weights is None else np.asarray(arrays.survey_weights)[used, None]
        )
        before = standardized_differences(values, in_arm, survey * np.ones(1))
        after = standardized_differences(values, in_arm, survey / propensity[used])
        return pd.DataFrame({"before": before, "after": after}, terms.columns)

    def __repr__(self) -> str:
        total = self.facts.counts.sum(axis=1)
        sizes = ", ".join(f"{total[name]} {name}" for name in ("subjects", "outcomes used"))
        return f"Study({sizes}; {self.schema.arms.describe_contrast()})"

    def _point_out(self, message: str) -> None:
        """Notes are saved and reported, so any line of ids goes only to the warning."""
        self._notes.append(message.partition("\n")[0])
        warn(message.replace("\n", " "), DataWarning)

    def _screen_covariates(self, cohort: Cohort, policy: str) -> np.ndarray:
        """Apply the policy for missing covariates, and return which subjects stay."""
        if policy not in ("fill", "drop", "error"):
            raise InputError(
                f"missing_covariates must be 'fill', 'drop' or 'error', not {policy!r}."
            )
        complete, total = np.ones(len(cohort.subjects), bool), len(cohort.subjects)
        for covariate, values in zip(cohort.covariates, cohort.values, strict=True):
            lack = f"Covariate {covariate.name!r} is missing for {covariate.missing} of {total}"
            if covariate.missing and policy == "error":
                raise InputError(
                    f"{lack} subjects: {examples(cohort.subjects.ids[np.isnan(values)])}. "
                    "Fill it in, or pass missing_covariates='fill' or 'drop'."
                )
            if covariate.missing > total / 2:
                self._point_out(f"{lack} subjects. If a blank means zero or none, write that in.")
            if policy == "drop":
                complete &= ~np.isnan(values)
        if not complete.any():
            raise InputError(
                "No subject has every covariate. Use fewer, or missing_covariates='fill'."
            )
        if dropped := np.sum(~complete):
            self._notes.append(f"{dropped} subjects with a missing covariate are left out.")
        return complete

    def _make_schema(
        self,
        cohort: Cohort,
        roles: Roles,
        selection: Selection,
        endpoint: Endpoint,
        primary: int | None,
        better: Any,
    ) -> Schema:
        clock, schedule = cohort.visits.clock, selection.schedule
        visits = np.zeros(1) if schedule is None else schedule.visits
        outcome = cohort.visits.outcome[selection.used]
        low, high = float(outcome.min()), float(outcome.max())
        gap = high - low if np.isin(outcome, (low, high)).all() else np.inf
        largest = {"mean": gap, "rate": np.inf, "risk": 1.0, "restricted-mean": endpoint.horizon}
        if clock is not None and clock.baseline is not None:
            early = ~cohort.visits.follow_up() & ~cohort.visits.spare
            self._notes.append(f"{early.sum()} visits are at or before baseline.")
        # In a wide table, a column that happens to be called "time" means something else.
        misleading = roles.wide and "time" in cohort.table
        schema = Schema(
            arms=cohort.arms,
            covariates=cohort.covariates,
            subject=roles.subject,
            time_term=None if clock is None else str(clock.column),
            clock=None if misleading else clock,
            mean_time=float(visits.mean()),
            baseline_outcome=roles.outcomes[0] if cohort.derives_baseline else None,
            higher_is_better=None if better is None else bool(better),
            limits=None,
            largest_effect=largest[endpoint.measure],
            measure=endpoint.measure,
            horizon=endpoint.horizon,
            primary_visit=None if primary is None else float(visits[primary]),
        )
        terms = pd.Index(schema.terms)
        if len(repeated := terms[terms.duplicated()]):
            raise InputError(f"Two terms would be named {examples(repeated)}. Rename a column.")
        return schema


def _require_outcomes(cohort: Cohort, roles: Roles, used: np.ndarray) -> None:
    outcome, labels = cohort.visits.outcome[used], cohort.arms.labels
    arm = cohort.subject_arm[cohort.visits.subjects.codes]
    by_arm = pd.Series(np.bincount(arm[used], minlength=len(labels)), labels)
    if (by_arm == 0).any():
        raise InputError(
            f"Every arm needs outcomes after baseline, but {examples(roles.outcomes)} has "
            f"{examples(by_arm.items())} by arm."
        )
    if outcome.min() == outcome.max():
        raise InputError(
            f"The outcome {examples(roles.outcomes)} is {outcome[0]:g} in all {len(outcome)} rows, "
            "so there is no effect to estimate."
        )
