"""The estimator of average treatment effects."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from jaxite import core
from jaxite.core.causal.ate.outcome_model import COUPLINGS
from jaxite.core.causal.missing.dropout import DROPOUTS
from jaxite.core.causal.population import POPULATIONS, tilt
from jaxite.errors import ConvergenceWarning, DataWarning, InputError, warn
from jaxite.estimators.arguments import check_shared, read_folds
from jaxite.estimators.ate import summary as ate_summary
from jaxite.estimators.ate.averages import Averages
from jaxite.estimators.ate.nuisances import cross_fit_study
from jaxite.estimators.ate.results import ATEResults
from jaxite.estimators.ate.scores import AverageScores, observed_outcomes
from jaxite.estimators.fitting import fitting
from jaxite.estimators.learners import is_learner
from jaxite.estimators.overlap import check_overlap
from jaxite.estimators.repeats import CrossFit, check_repeats
from jaxite.estimators.requirements import count_by_arm
from jaxite.estimators.summary import Summary
from jaxite.inputs.arguments import check_between, check_choice
from jaxite.study.study import Study


class ATE(ATEResults):
    """The average effect, by cross-fitted augmented inverse propensity weighting (AIPW).

    It is consistent if either the propensity or the outcome's model is right. The effect at a visit
    is over all subjects, whoever dropped out, and visits count equally unless one is primary. Folds
    and standard errors keep clusters whole.

    The default models are those of `ITE`: lines, curves, steps and products that the marginal
    likelihood selects. They are group-adaptive elastic nets if there are as many covariates as
    subjects, or if `coupling`, `groups`, `codata` or `l1_ratio` is given.

    Args:
        coupling: How the arms' outcome models share strength: `"homogeneous"`, `"interaction"`,
            `"control-prior"` or `"separate"`. `"auto"` lets each term act in all arms or in some;
            for the net it is `"interaction"`, and for a scikit-learn learner `"separate"`.
        population: Whom the effect is for: `"all"` subjects, the `"treated"`, or with `"overlap"`
            those who could well have had any arm. The last two need less overlap between the arms.
        folds: A count, or a label for each row of the study's table.
        repeats: How many times to deal the folds. Each subject's predictions are averaged over
            them. `"auto"` goes on until the seed adds under a tenth of the standard error.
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
        n_repeats_, seed_share_: How many times the folds were dealt, and the standard deviation of
            the estimate over seeds, as a share of its standard error.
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
        found, searched, n_folds = self._cross_fit(study)
        arrays: Any = study.arrays()
        propensity, clipped, _ = found.propensity
        everyone = replace(found.subjects, corrected=bool(self.correction))
        if self.weighting == "clusters":  # A cluster's mean is then taken as noisy as any other's.
            sizes = np.bincount(everyone.unit)[everyone.unit]
            everyone = replace(everyone, weights=1 / sizes[None], noise=sizes)
        subjects = everyone.in_population(self.population, arrays.estimates_propensity)

        self.schema_, self.facts_, self.n_folds_ = study.schema, study.facts, n_folds
        self._scores = AverageScores(
            subjects, everyone, study, observed_outcomes(study), found.prognosis
        )
        self._averages = Averages.of(self._scores, arrays)
        self._wild_values, self._searched = study.wild_values, searched
        self.visits_, arms = arrays.layout.visit_times, study.schema.arms
        overall = self.overall()[["estimate", "stderr", "p_value"]].to_numpy().T
        self.estimate_, self.stderr_, self.p_value_ = map(arms.by_contrast, overall)
        self.means_ = pd.Series(self.arm_means().estimate.to_numpy(), arms.labels)
        block, weights = arrays.layout.block_of_subjects, tilt(self.population, propensity)
        self.propensity_ = pd.DataFrame(propensity[block], study.subjects, arms.labels)
        sampling = np.bincount(block, found.subjects.weights[0]) / np.bincount(block)
        self.overlap_ = ate_summary.overlap(arrays.arm, propensity, weights, sampling, arms)
        self.balance_ = study.balance((propensity / weights[:, None])[block])
        self.n_repeats_, self.seed_share_ = found.n_repeats, found.seed_share
        self.n_clipped_ = int(clipped.sum())
        if np.isnan(overall[1]).any():
            warn(
                "The outcome does not vary within the arms, so there is no standard error.",
                DataWarning,
            )
        self.n_failed_ = int(np.count_nonzero(found.statuses))
        return self

    def summary(self) -> Summary:
        """Return the data, the effect and the checks, to print in a terminal or a notebook."""
        self._require_fit()
        return ate_summary.summarize(self)

    def _cross_fit(self, study: Study) -> tuple[CrossFit, bool, int]:
        """Also say whether the models are the search's, and how many folds there are."""
        self._check_settings(study)
        arrays: Any = study.arrays()
        folds, n_folds = read_folds(study, self.folds, sum(count_by_arm(study, arrays.unit, 3)))
        with fitting():
            found, searched = cross_fit_study(self, study, folds, n_folds)
        check_overlap(arrays.arm, *found.propensity[:2], population=self.population)
        if failed := np.count_nonzero(found.statuses):
            warn(
                f"{failed} fits of the nuisance models failed and fell back on the arms' means: "
                f"{core.Status(int(found.statuses.max())).explanation}.",
                ConvergenceWarning,
            )
        return found, searched, n_folds

    def _check_settings(self, study: Study) -> None:
        check_shared(self, study)
        check_choice("coupling", self.coupling, COUPLINGS)
        check_choice("weighting", self.weighting, ("subjects", "clusters"))
        check_choice("dropout", self.dropout, DROPOUTS)
        check_choice("population", self.population, POPULATIONS)
        check_repeats(self.repeats)
        if self.weighting == "clusters" and study.facts.weights is not None:
            raise InputError("The survey weights say how much each counts. Leave out weighting=.")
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
