"""The fit of individual effects, with scikit-learn learners for some of its stages."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxite import core
from jaxite.core.gls.covariance import Whitener
from jaxite.core.ite.settings import Settings
from jaxite.estimators.ite_run import run
from jaxite.estimators.learners import (
    LearnedEffect,
    arm_chances,
    filled,
    fitted_copy,
    is_learner,
    outcomes_by_arm,
)
from jaxite.study.padding import extend

if TYPE_CHECKING:
    from jaxite.estimators.ite import ITE


@jax.jit
def _folds(arrays: core.StudyArrays, settings: Settings, weights: Any) -> Any:
    counts = arrays.block_weights(weights)
    return arrays.block_folds(counts, settings.n_folds, settings.seed, settings.folds)


@jax.jit
def _subject_means(arrays: core.StudyArrays, fit: core.ITEFit) -> tuple[Any, Any]:
    """Return each subject's GLS mean residual, and its precision."""
    layout = replace(arrays.layout, importance=fit.dropout_weights)
    whitener = Whitener.of(fit.covariance, layout, fit.fitted.dtype)
    return whitener.split((arrays.outcome - fit.fitted)[:, None])[0][:, 0], whitener.precision


@dataclass(frozen=True)
class WithLearners:
    ite: "ITE"
    arrays: Any
    padded: core.StudyArrays
    settings: Settings

    def __call__(self, weights: np.ndarray) -> core.ITEFit:
        ite, arrays, padded, settings = self.ite, self.arrays, self.padded, self.settings
        counts, folds = (
            weights[arrays.unit],
            np.asarray(_folds(padded, settings, weights))[: len(arrays.arm)],
        )

        def cross_fit(learn: Any, block: np.ndarray) -> np.ndarray:
            each = np.array([learn(counts * (folds != fold)) for fold in range(settings.n_folds)])
            return each[folds[block], np.arange(len(block))]

        if ite.propensity_model is not None:
            chances = cross_fit(
                lambda own: arm_chances(ite.propensity_model, arrays, own, ite.seed),
                np.arange(len(counts)),
            )
            padded = replace(padded, propensity=extend(chances, len(padded.arm), 1 / arrays.n_arms))
        if is_learner(ite.main_effect):
            main = cross_fit(
                self._main_effect, arrays.layout.block_of_subjects[arrays.layout.subject]
            )
            settings = replace(settings, given_main_effect=extend(main, len(padded.outcome)))
        fit = run(padded, settings, weights)
        return self._learn_effect(fit, counts) if is_learner(ite.effect) else fit

    def _main_effect(self, counts: np.ndarray) -> np.ndarray:
        """The mean of the arms' own models, each of the covariates and time."""
        arrays = self.arrays
        block, subject = arrays.layout.block_of_subjects, arrays.layout.subject
        X = filled(arrays.covariates, counts[block])[subject]
        X = X if arrays.time is None else np.column_stack([X, arrays.time])
        in_arm, counts = arrays.in_arm[block[subject]], counts[block[subject]]
        return outcomes_by_arm(
            self.ite.main_effect, X, arrays.outcome, in_arm, counts, "separate", self.ite.seed
        ).mean(axis=1)

    def _learn_effect(self, fit: Any, counts: np.ndarray) -> core.ITEFit:
        """Given the main effect and the slope in time, the loss is a regression by subject."""
        arrays, n_arms = self.arrays, self.arrays.n_arms
        block, subject = arrays.layout.block_of_subjects, arrays.layout.subject
        residual, precision = (
            np.asarray(part)[: len(block)] for part in _subject_means(self.padded, fit)
        )
        in_arm, rough = arrays.in_arm[block].astype(float), fit.averages[: len(block)]
        targets = rough + n_arms * (in_arm[:, 1:] - in_arm[:, :1]) * residual[:, None]
        weights = (counts / fit.propensity[np.arange(len(counts)), arrays.arm])[block] * precision
        fill = fit.effect.fill[: arrays.covariates.shape[1]]
        X = np.where(np.isnan(arrays.covariates), fill, arrays.covariates)
        models = [
            fitted_copy(self.ite.effect, X, target, weights, self.ite.seed) for target in targets.T
        ]
        effect: Any = LearnedEffect(models, fill, fit.effect.time, float(arrays.mean_time))

        change = effect.predict(X) - rough
        shift = np.sum((in_arm[:, 1:] - 1 / n_arms) * change, axis=1)
        return fit._replace(
            coef=None,
            effect=effect,
            fitted=fit.fitted + extend(shift[subject], len(fit.fitted)),
            effects=fit.effects + extend(change[subject], len(fit.fitted)),
            averages=fit.averages + extend(change, len(fit.averages)),
        )
