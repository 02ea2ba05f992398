"""The estimator of individual treatment effects."""

from typing import Any, Self

import jax
import numpy as np
import pandas as pd

from jaxite import core
from jaxite.core.causal.ite.effects import IndexEffect
from jaxite.core.causal.ite.options import as_method
from jaxite.errors import ConvergenceWarning, InputError, warn
from jaxite.estimators.ite.coefficients import NamedTerms
from jaxite.estimators.ite.parameters import ITEParameters
from jaxite.estimators.ite.procedure import Procedure
from jaxite.estimators.ite.shapes import describe_indices, describe_shapes, index_weights
from jaxite.estimators.ite.summary import summarize
from jaxite.estimators.omitted import Omitted, describe_setting
from jaxite.estimators.overlap import check_overlap, shared_range
from jaxite.estimators.summary import Summary
from jaxite.inference.sandwich import Estimates
from jaxite.study.study import Study


class ITE(ITEParameters):
    """Who benefits from a treatment, and by how much, with repeated or clustered outcomes.

    The outcome is `m + T d / 2` plus noise of the working covariance, for the arm `T = ±1`, the
    main effect `m` and the effect `d`. By default, the marginal likelihood selects the terms of
    `m` and `d` among lines, curves, steps and products, each of which may change with time. Other
    methods use a lasso, with inverse propensity weights. See `core.fit_ite`.

    Args:
        method: `"joint"` fits the main effect together with the effect, and is consistent if
            either that main effect or the propensity is right. For comparison, there are Quan's
            `"two-step"`, `"unaugmented"`, `"full"`, `"fused"`, `"a-learning"` and `"owl"`.
            `"two-step-refit"` and `"alrd"` are the first as its authors' package has it, and
            `"two-stage"` is after Cho. Or your own `jaxite.core.Method`.
        effect: `"auto"` learns its shape, or is linear where a lasso is used. Or `"linear"` in
            time and the covariates; `"spline"`; `"time-varying"`; `"index"`, for splines in one to
            three weighted sums of them; a `jaxite.EffectFunction`; or a scikit-learn regressor.
        covariance: `"independence"`, `"exchangeable"`, `"ar1"`, `"nested"`, `"unstructured"`,
            `"auto"` to choose from the design and the data, a matrix of visits by visits, a
            `jaxite.core.Covariance`, or your own `jaxite.core.CovarianceStructure`.
        penalty: `"auto"` leaves it to the marginal likelihood, or for a lasso to cross-validation.
            A number is the strength of a lasso on the modifiers.
        main_effect: `"auto"` selects its terms. `"linear"` keeps every linear term, with a lasso on
            the modifiers, so that `penalty=0` is the classical interaction model. Or a
            scikit-learn learner, or your own predictions for the rows of the study's table.
        propensity_model: A scikit-learn classifier, in place of the logistic lasso.
        loss: `"squared"` models the outcome's own scale. For a 0/1 outcome, `"logistic"` models the
            log odds. `"poisson"` models the log of a count's rate, or of a censored time's hazard.
            `"auto"` is `"poisson"` for those two with the default model, and otherwise `"squared"`.
        dropout: `"auto"` allows for dropout that follows the arm, the covariates and earlier
            outcomes. `"weight"` also weighs the modifiers' rows for it, and takes them as
            independent. `"ignore"` leaves earlier outcomes out of the average.
        groups, codata: What is known about the covariates as modifiers, as for
            `GroupAdaptive`.
        fusion: For the fused method, the penalty on changes over that on sizes.
        folds: The number of folds that tune a lasso, or a label for each row of the table.
        seed: Decides the folds.

    Attributes:
        coef_: The effect's coefficients in the data's own units, as a Series by term; with several
            arms, a column for each contrast with control. None for a function or a regressor.
            With a logistic or Poisson loss they are log ratios, of what `effect_.ratio` names.
            The intercept and time give the best line through the visits' own effects. Any
            further terms come last, such as `age>65`, `(age-65)+`, `age^2` and `age:week`.
        shapes_: Those further terms in words: a `finding` for each `covariate` and what it goes
            `by`, with the `sd` between subjects of what it adds to the effect.
        index_: The weights of the centred covariates in the term `index`, or None without one.
            With `effect="index"` and several, it has a column for each.
        effect_: The fitted effect. It has a function's `params`, or the regressor's `models`.
        fill_: What stands in for a missing value of each covariate term.
        by_visit_: The effect at each visit, averaged over all subjects; None without times.
        mean_effect_: The effect averaged over the study's subjects, and its visits unless one is
            primary.
        propensity_: Each subject's probability of each arm.
        covariance_: The working covariance.
        penalty_: That of the modifiers' lasso. It is NaN, and `adaptive_` true, where the marginal
            likelihood gave each term its own.
        status_: A `jaxite.core.Status`.

    Example:
        The simulated effect is `2 + 2 time + 8 (x1 - x2 + x8 - x10)`.

        >>> import jaxite
        >>> ite = jaxite.ITE().fit(jaxite.simulate().study())
        >>> sorted(ite.coef_.abs().nlargest(4).index)
        ['x1', 'x10', 'x2', 'x8']
        >>> new = jaxite.simulate(seed=1)
        >>> jaxite.acc(ite.predict(new.table).reshape(100, 5), new.effects) > 0.9
        True

    References:
        Quan (2023), *Novel Statistical Methods on Identifying Subgroups and Predicting
        Individualized Treatment Effects with Clustered/Longitudinal Data* (talk).
    """

    def fit(self, study: Study) -> Self:
        """Estimate the effect, tuning included.

        Args:
            study: The trial or cohort.

        Returns:
            This estimator, fitted.
        """
        return self._fit(Procedure(self, study), study)

    def _fit(self, procedure: Procedure, study: Study) -> Self:
        fit: Any = procedure.once()
        arrays, arms = study.arrays(), study.schema.arms
        check_overlap(np.asarray(arrays.arm), fit.propensity, fit.clipped)

        self.schema_, self.facts_, self.n_folds_ = study.schema, study.facts, procedure.n_folds
        self.effect_, terms = fit.effect.trimmed(), study.schema.covariate_terms
        self.coef_: Any = None
        if fit.coef is not None:
            named = NamedTerms.of(self.effect_, study)
            name = f"log {self.effect_.ratio} ratio" if self.effect_.ratio else "coefficient"
            self.coef_ = arms.by_contrast(named.coef(fit), named.names, name)
        further = self.effect_.further_terms
        self.shapes_ = describe_shapes(
            further, study, fit.effect.fill, fit.effect.linear_part.times
        )
        self.index_ = index_weights(further, study.schema)
        if isinstance(self.effect_, IndexEffect):
            self.index_, self.shapes_ = describe_indices(self.effect_, study)
        self.fill_ = pd.Series(fit.effect.fill[: len(terms)], terms)
        self.mean_effect_ = arms.by_contrast(self.effect_.overall(fit.by_visit))
        self.by_visit_ = None
        if arrays.time is not None:
            visits = pd.Index(np.asarray(arrays.layout.visit_times), name=study.schema.time_term)
            self.by_visit_ = arms.by_contrast(fit.by_visit, visits, "effect")
        self._wild_values = study.wild_values
        self.covariance_ = jax.tree.map(lambda x: x if x.ndim else float(x), fit.covariance)
        self.penalty_, self.adaptive_ = float(fit.penalty), bool(fit.adaptive)
        self.propensity_range_ = shared_range(fit.propensity[:, 1:])
        by_subject = fit.propensity[arrays.layout.block_of_subjects]
        self.propensity_ = pd.DataFrame(by_subject, study.subjects, arms.labels)
        self.n_clipped_ = int(fit.clipped.sum())
        self.status_ = core.Status(int(fit.status))
        if self.status_ != core.Status.CONVERGED:
            warn(f"The fit is not to be trusted: {self.status_.explanation}.", ConvergenceWarning)
        return self

    @property
    def gives_size(self) -> bool:
        """False for a method, such as `"owl"`, of whose score only the sign has a meaning."""
        return isinstance(self.method, Omitted) or as_method(self.method).gives_size

    def predict(self, table: Any) -> np.ndarray:
        """Predict treated minus control, on the outcome's scale.

        Args:
            table: Rows with the study's covariates. One with no follow-up time gets the effect
                at the primary visit, or else averaged over visits. Or the fitted `Study`, for each
                of its subjects.

        Returns:
            The effect for each row. With several arms, a column for each other arm minus control.
        """
        if not self.gives_size:
            raise InputError(
                f"method={describe_setting(self.method)!r} gives a rule, not an effect size. Use "
                "recommend, or decision_function for its score."
            )
        return self.decision_function(table)

    def predict_interval(self, table: Any, level: float = 0.95) -> pd.DataFrame:
        """Give an interval for the effect of a subject with each row's covariates.

        It joins the posterior of the terms, those left out included, to the sampling error of the
        average. It is for the mean effect among such subjects, and covers on average over them.

        Args:
            table: As for `predict`.
            level: The intervals' coverage.

        Returns:
            The `estimate`, `low` and `high` for each row and, if there are several, each treated
            arm.
        """
        self._require_fit()
        if (uncertainty := self.effect_.uncertainty) is None:
            raise InputError(
                "predict_interval needs a fit by the marginal likelihood: method='joint' and "
                "penalty='auto', with a named effect other than 'index', and no "
                "main_effect='linear'. Fit the model again in that way, or use jaxite.intervals."
            )
        terms, times = self._read(table)
        estimate, variance = self._effects(terms, times), self.effect_.variance(terms, times)
        df = np.full(estimate.size, max(float(uncertainty.df), 1))
        found = Estimates(estimate.ravel(), np.sqrt(variance).ravel(), df)
        bounds = found.table(self._rows(table), level, float(self.effect_.bound))
        return bounds.filter(["estimate", "low", "high"])

    def _effects(self, terms: np.ndarray, times: np.ndarray) -> np.ndarray:
        timed = ~np.isnan(times)
        effects = np.empty((len(times), len(self.schema_.arms.labels) - 1))
        with jax.enable_x64(True):
            effects[timed] = self.effect_.predict(terms[timed], times[timed])
            effects[~timed] = self.effect_.predict(terms[~timed])
        return effects

    def summary(self) -> Summary:
        """Return the data, the model and the effect, to print in a terminal or a notebook."""
        self._require_fit()
        return summarize(self)
