"""The estimator of individual treatment effects."""

from typing import Any, Self

import jax
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from jaxite import core
from jaxite.core.gls.estimation import STRUCTURES
from jaxite.core.ite.methods import METHODS
from jaxite.errors import ConvergenceWarning, DataWarning, InputError, warn
from jaxite.estimators.checks import check_between, check_choice, check_count
from jaxite.estimators.ite_summary import summarize
from jaxite.estimators.summary import Summary
from jaxite.study.padding import pad
from jaxite.study.study import Study
from jaxite.study.table import Table


class ITE(BaseEstimator):
    """Who benefits from a treatment, and by how much, with repeated or clustered outcomes.

    The effect, treated minus control, is linear in time and the covariates. It minimises an
    inverse-propensity-weighted GLS loss plus a lasso; `jaxite.core.fit_ite` gives the objective.

    Args:
        method: `"joint"` fits the main effect together with the effect, and is consistent if
            either that main effect or the propensity is right. `"two-step"` is Quan's recipe,
            which needs the propensity to be right.
        effect: `"linear"`.
        covariance: `"independence"`, `"exchangeable"`, `"ar1"`, `"nested"`, `"auto"` to choose from
            the design and the data, or a fixed `jaxite.core.Covariance`.
        penalty: `"auto"` for cross-validation, or the strength of the lasso on the modifiers.
        main_effect: For the joint method, `"auto"` selects linear and spline terms. `"linear"`
            keeps every linear term, so that `penalty=0` is the classical interaction model.
        folds: The number of cross-validation folds, each of whole clusters or subjects.
        seed: Decides the folds.

    Attributes:
        coef_: The effect's coefficients in the data's own units, as a Series by term.
        fill_: What stands in for a missing value of each covariate term.
        mean_effect_: The effect at the covariates' means, averaged over the study's visits.
        covariance_: The working covariance.
        penalty_: The modifiers' penalty; `adaptive_` says whether their lasso was adaptive.
        status_: A `jaxite.core.Status`.
    """

    def __init__(
        self,
        method: str = "joint",
        effect: str = "linear",
        covariance: str | core.Covariance = "auto",
        penalty: str | float = "auto",
        *,
        main_effect: str = "auto",
        folds: int = 5,
        seed: int = 0,
    ) -> None:
        self.method = method
        self.effect = effect
        self.covariance = covariance
        self.penalty = penalty
        self.main_effect = main_effect
        self.folds = folds
        self.seed = seed

    def fit(self, study: Study) -> Self:
        if not isinstance(study, Study):
            raise InputError(f"fit takes a jaxite.Study, not {type(study).__name__}.")
        arrays = study.arrays()
        self._check_settings(arrays)
        n_folds = min(self.folds, _most_folds(study))
        with jax.enable_x64(True):
            fit = core.fit_ite(
                *jax.device_put(pad(arrays)),
                method=self.method,
                covariance=self.covariance,
                penalty=self.penalty if isinstance(self.penalty, str) else float(self.penalty),
                main_effect=self.main_effect,
                n_folds=n_folds,
                seed=np.uint32(self.seed),
            )
            fit = jax.tree.map(np.asarray, fit)
        propensity, clipped = (part[: len(arrays.arm)] for part in (fit.propensity, fit.clipped))
        _check_overlap(np.asarray(arrays.arm) > 0, propensity, clipped)

        terms, n_covariates = study.terms, arrays.covariates.shape[1]
        self.schema_, self.facts_, self.n_folds_ = study.schema, study.facts, n_folds
        self.coef_ = pd.Series(fit.coef[: len(terms)] + 0.0, terms, name="coefficient")
        self.fill_ = pd.Series(fit.fill[:n_covariates], study.schema.covariate_terms)
        self.mean_effect_ = float(self._effect(np.full((1, n_covariates), np.nan), None)[0])
        self.covariance_ = core.Covariance(*map(float, fit.covariance))
        self.penalty_, self.adaptive_ = float(fit.penalty), bool(fit.adaptive)
        self.propensity_range_ = float(propensity.min()), float(propensity.max())
        self.n_clipped_ = int(clipped.sum())
        self.status_ = core.Status(int(fit.status))
        if self.status_ != core.Status.CONVERGED:
            warn(f"The fit is not to be trusted: {self.status_.explanation}.", ConvergenceWarning)
        return self

    def predict(self, table: Any) -> np.ndarray:
        """Return treated minus control for each row, on the outcome's scale.

        A row with no follow-up time gets the effect averaged over the study's visits.
        """
        check_is_fitted(self)
        return self._effect(*self.schema_.read(Table.of(table)))

    def recommend(self, table: Any) -> np.ndarray:
        """Return the label of the better arm for each row, by the effect averaged over visits."""
        check_is_fitted(self)
        if self.schema_.higher_is_better is None:
            raise InputError("To recommend an arm, give the Study higher_is_better=True or False.")
        effect = self._effect(self.schema_.read(Table.of(table))[0], None)
        benefits = effect > 0 if self.schema_.higher_is_better else effect < 0
        return pd.Index(self.schema_.arms.labels).to_numpy()[benefits.astype(int)]

    def summary(self) -> Summary:
        """Describe the data, the model and the effect. It prints in a terminal or a notebook."""
        check_is_fitted(self)
        return summarize(self)

    def _effect(self, terms: np.ndarray, times: np.ndarray | None) -> np.ndarray:
        coef = self.coef_.to_numpy()
        filled = np.where(np.isnan(terms), self.fill_.to_numpy(), terms)
        effect = coef[0] + filled @ coef[len(coef) - len(self.fill_) :]
        if self.schema_.time_term is None:
            return effect
        return effect + coef[1] * (self.schema_.mean_time if times is None else times)

    def _check_settings(self, arrays: core.StudyArrays) -> None:
        check_choice("method", self.method, tuple(METHODS))
        check_choice("effect", self.effect, ("linear",))
        check_choice("main_effect", self.main_effect, ("auto", "linear"))
        check_count("folds", self.folds, 2, 100)
        check_count("seed", self.seed, 0, 2**32 - 1)
        if self.penalty != "auto":
            check_between("penalty, if not 'auto',", self.penalty, 0)
        _check_covariance(self.covariance, arrays)
        subjects, terms = len(np.unique(arrays.layout.subject)), arrays.covariates.shape[1] + 1
        if subjects <= terms and (self.method == "two-step" or self.main_effect == "linear"):
            raise InputError(
                "An unpenalised main effect needs more subjects than terms, but there are "
                f"{subjects} and {terms}. Use method='joint' with main_effect='auto', or fewer "
                "covariates."
            )


def _check_covariance(covariance: Any, arrays: core.StudyArrays) -> None:
    if isinstance(covariance, core.Covariance):
        cluster, subject, timescale = (float(np.asarray(part)) for part in covariance)
        if not (
            min(cluster, subject, timescale) >= 0 and cluster + subject < 1 and timescale < np.inf
        ):
            raise InputError(
                f"{covariance} is not positive definite: no part may be negative, and its shares "
                "must add to under 1."
            )
        serial = timescale > 0
    else:
        check_choice("covariance", covariance, STRUCTURES)
        serial = covariance == "ar1"
        if covariance == "nested" and arrays.layout.cluster is None:
            raise InputError(
                "covariance='nested' needs cluster=, with one arm in each cluster. Where arms vary "
                "inside clusters, the covariance stays inside subjects: use 'auto'."
            )
    if serial and arrays.time is None:
        raise InputError("An AR(1) covariance needs each visit's time. Give the Study time=.")


def _most_folds(study: Study) -> int:
    """Return how many folds can get a unit; raise if a training set would lack an arm."""
    arrays = study.arrays()
    block = np.asarray(arrays.layout.subject)
    if arrays.layout.cluster is not None:
        block = np.asarray(arrays.layout.cluster)[block]
    unit, arm = np.asarray(arrays.card)[block], np.asarray(arrays.arm)[block]
    counts = [len(np.unique(unit[arm == each])) for each in (0, 1)]
    if min(counts) < 2:
        kind = "clusters" if "clusters" in study.facts.counts.index else "subjects"
        control, treated = study.schema.arms.labels
        raise InputError(
            f"Each arm needs outcomes from at least 2 {kind}, but {control!r} has {counts[0]} "
            f"and {treated!r} has {counts[1]}."
        )
    return max(counts)


def _check_overlap(treated: np.ndarray, propensity: np.ndarray, clipped: np.ndarray) -> None:
    # A handful of units can be told apart by chance.
    apart = len(treated) >= 30 and propensity[treated].min() > propensity[~treated].max()
    decisive = np.mean(propensity * (1 - propensity)) < 0.35 * treated.var()
    if clipped.mean() > 0.5 or (apart and decisive):
        raise InputError(
            "The arms have no overlap: the propensity all but decides who is treated. Keep only "
            "those who could have had either arm, or drop covariates that only reflect the "
            "assignment. For a randomised trial, pass propensity='randomized'."
        )
    if clipped.any():
        warn(
            f"{clipped.sum()} of {len(clipped)} propensities were near 0 or 1 and were clipped. "
            "The effect for such subjects rests on the main effect's model.",
            DataWarning,
        )
