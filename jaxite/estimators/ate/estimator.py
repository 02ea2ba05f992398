"""The estimator of average treatment effects."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from jaxite import core
from jaxite.core.causal.ate.outcome_model import COUPLINGS
from jaxite.core.causal.dropout import DROPOUTS
from jaxite.errors import ConvergenceWarning, DataWarning, InputError, warn
from jaxite.estimators.arguments import check_shared, read_folds
from jaxite.estimators.ate import summary as ate_summary
from jaxite.estimators.ate.nuisances import cross_fit_study
from jaxite.estimators.ate.parameters import ATEParameters
from jaxite.estimators.ate.scores import AverageScores
from jaxite.estimators.fitting import fitting
from jaxite.estimators.learners import is_learner
from jaxite.estimators.overlap import typical_propensity
from jaxite.estimators.projection import Projection, by_contrast
from jaxite.estimators.requirements import count_by_arm, is_binary
from jaxite.estimators.summary import Summary
from jaxite.inference.sandwich import Estimates
from jaxite.inference.score_regression import ScoredSubjects
from jaxite.inputs.arguments import check_between, check_choice, check_count
from jaxite.study.study import Study


class ATE(ATEParameters):
    """The average effect, by cross-fitted augmented inverse propensity weighting (AIPW).

    It is consistent if either the propensity or the outcome's model is right. The effect at a visit
    is over all subjects, whoever dropped out, and visits count equally. Folds and standard errors
    keep clusters whole.

    The default models are those of `ITE`: lines, curves, steps and products that the marginal
    likelihood selects. They are group-adaptive elastic nets if there are as many covariates as
    subjects, or if `coupling`, `groups`, `codata` or `l1_ratio` is given.

    Args:
        coupling: How the arms' outcome models share strength: `"homogeneous"`, `"interaction"`,
            `"control-prior"` or `"separate"`. `"auto"` lets each term act in all arms or in some;
            for the net it is `"interaction"`, and for a scikit-learn learner `"separate"`.
        folds: A count, or a label for each row of the study's table.
        repeats: How many times to deal the folds. The estimate is the median.
        outcome_model: In place of the default model, a scikit-learn learner; or a
            mapping of each arm to your own cross-fitted predictions for the table's rows.
        propensity_model: The same, a scikit-learn classifier. Predictions go to the `Study`.
        groups, codata, l1_ratio: As for `GroupAdaptive`, with an `l1_ratio` of 0.9 by default.
        weighting: Whether `"subjects"` or `"clusters"` count equally.
        dropout: `"auto"`, or `"weight"`, allows for dropout that follows the arm, the covariates
            and earlier outcomes. `"ignore"` leaves earlier outcomes out of it.
        correction: False leaves out the small-sample correction, and uses normal intervals.
        seed: Decides the folds.

    Attributes:
        estimate_, stderr_, p_value_: Of treated minus control. With several arms, each is a Series.
        means_: Each arm's mean outcome, had everyone been in it.
        overlap_: By arm, the range of the propensities and the effective sample size.
        balance_: Each term's standardised difference between arms, before and after weighting.
        propensity_: Each subject's cross-fitted probability of each arm.
        n_clipped_: How many propensities were clipped.
        n_failed_: How many fits of the default models failed, and fell back on the arms' means.

    Example:
        >>> import jaxite
        >>> ate = jaxite.ATE().fit(jaxite.simulate().study())
        >>> low, high = ate.conf_int()
        >>> low < 8 < high  # The true average effect.
        True
        >>> ate.by_subgroup("x8").estimate.idxmax()
        '1'

    References:
        Chernozhukov et al. (2018), *Double/debiased machine learning for treatment and structural
        parameters*, The Econometrics Journal 21(1).
    """

    def fit(self, study: Study) -> Self:
        """Cross-fit the models, and estimate the effects.

        Args:
            study: The trial or cohort. Each arm needs outcomes from three sampling units.

        Returns:
            This estimator, fitted.
        """
        self._check_settings(study)
        arrays: Any = study.arrays()
        folds, n_folds = read_folds(study, self.folds, sum(count_by_arm(study, arrays.unit, 3)))
        with fitting():
            found, searched = cross_fit_study(self, study, folds, n_folds)
        typical, clipped = typical_propensity(arrays.arm, found)
        subjects = replace(ScoredSubjects.of(arrays, found.scores), corrected=bool(self.correction))
        if self.weighting == "clusters":  # A cluster's mean is then taken as noisy as any other's.
            sizes = np.bincount(subjects.unit)[subjects.unit]
            subjects = replace(subjects, weights=1 / sizes[None], noise=sizes)

        self.schema_, self.facts_, self.n_folds_ = study.schema, study.facts, n_folds
        self._scores = scores = AverageScores(subjects, study.schema, arrays.covariates)
        self._wild_values, self._searched = study.wild_values, searched
        self.visits_, arms = arrays.layout.visit_times, study.schema.arms
        self._overall, self._on_treated = scores.mean(), scores.on_treated()
        self._by_visit = None if self.visits_ is None else scores.by_visit()
        overall = self.overall()[["estimate", "stderr", "p_value"]].to_numpy().T
        self.estimate_, self.stderr_, self.p_value_ = map(arms.by_contrast, overall)
        means = scores.arm_means()
        self.means_ = pd.Series(means.clip(0, 1) if is_binary(study) else means, arms.labels)
        by_subject = typical[arrays.layout.block_of_subjects]
        self.propensity_ = pd.DataFrame(by_subject, study.subjects, arms.labels)
        self.overlap_ = ate_summary.overlap(arrays.arm, typical, arms)
        self.balance_ = study.balance(by_subject)
        self.n_repeats_, self.n_clipped_ = len(found.statuses), int(clipped.sum())
        if np.isnan(self._overall.stderr).any():
            warn(
                "The outcome does not vary within the arms, so there is no standard error.",
                DataWarning,
            )
        statuses = np.append(found.statuses, found.scores.status)
        self.n_failed_ = int(np.count_nonzero(statuses))
        if self.n_failed_:
            warn(
                f"{self.n_failed_} fits of the nuisance models failed and fell back on the arms' "
                f"means: {core.Status(int(statuses.max())).explanation}.",
                ConvergenceWarning,
            )
        return self

    def conf_int(self, level: float = 0.95) -> tuple[Any, Any]:
        """Give the confidence interval of `estimate_`.

        Args:
            level: Its coverage.

        Returns:
            The low and high ends. With several arms, each is a Series.
        """
        low, high = self.overall(level)[["low", "high"]].to_numpy().T
        return self.schema_.arms.by_contrast(low), self.schema_.arms.by_contrast(high)

    def overall(self, level: float = 0.95) -> pd.DataFrame:
        """Tabulate the effect over all subjects and visits.

        Args:
            level: The intervals' coverage.

        Returns:
            A row for each treated arm, with `estimate`, `stderr`, `low`, `high`, `p_value` and
            the degrees of freedom `df`.
        """
        self._require_fit()
        return self._by_arm(self._overall, level)

    def on_treated(self, level: float = 0.95) -> pd.DataFrame:
        """Tabulate the effect of each treated arm on those who had it.

        Args:
            level: The intervals' coverage.

        Returns:
            A table like that of `overall`.
        """
        self._require_fit()
        return self._by_arm(self._on_treated, level)

    def by_visit(self, level: float = 0.95) -> pd.DataFrame:
        """Tabulate the effect at each visit, for a study with times.

        Args:
            level: The intervals' coverage.

        Returns:
            The columns of `overall`, by visit and, if there are several, by treated arm.
        """
        self._require_fit()
        if self._by_visit is None:
            raise InputError("The study has no times, so it has only an overall effect.")
        index = by_contrast(self.schema_, pd.Index(self.visits_, name=self.schema_.time_term))
        return self._by_visit.table(index, level, self.schema_.largest_effect)

    def by_subgroup(self, covariate: Any, level: float = 0.95) -> pd.DataFrame:
        """Tabulate the effect at each value of a covariate.

        Args:
            covariate: The name of a category, or of a number with at most 50 values.
            level: The intervals' coverage.

        Returns:
            The columns of `overall` and the count of `subjects`, by value and, if there are
            several, by treated arm. An effect is NaN unless both arms have two sampling units.
        """
        return self._subject_scores().by_subgroup(covariate, level)

    def local(self, covariates: Any, level: float = 0.95) -> Projection:
        """Describe the effect, averaged over visits, as a linear function of some covariates.

        Args:
            covariates: Their names, chosen before seeing the results.
            level: The intervals' coverage.

        Returns:
            A `Projection`.
        """
        return self._subject_scores().local(covariates, level)

    def summary(self) -> Summary:
        """Return the data, the effect and the checks, to print in a terminal or a notebook."""
        self._require_fit()
        return ate_summary.summarize(self)

    def _by_arm(self, found: Estimates, level: float) -> pd.DataFrame:
        arms = pd.Index(self.schema_.arms.labels[1:], name="arm")
        return found.table(arms, level, self.schema_.largest_effect)

    def _subject_scores(self) -> AverageScores:
        self._require_fit()
        if not hasattr(self, "_scores"):
            raise InputError(
                "This needs each subject's data, which a saved model does not hold. Fit it again."
            )
        return self._scores

    def _check_settings(self, study: Study) -> None:
        check_shared(self, study)
        check_choice("coupling", self.coupling, COUPLINGS)
        check_choice("weighting", self.weighting, ("subjects", "clusters"))
        check_choice("dropout", self.dropout, DROPOUTS)
        check_count("repeats", self.repeats, 1, 1000)
        if self.l1_ratio is not None:
            check_between("l1_ratio", self.l1_ratio, 0, 1)
        model = self.outcome_model
        if not (model is None or is_learner(model) or isinstance(model, Mapping)):
            raise InputError(
                "outcome_model must be a scikit-learn learner, or a mapping of each arm to its "
                f"predictions, not {type(model).__name__}."
            )
        if is_learner(model) and self.coupling == "control-prior":
            raise InputError("coupling='control-prior' needs the default outcome model.")
