"""The fit of individual effects, with scikit-learn learners for some of its stages."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxite import core
from jaxite.core.causal.cross_fitting import out_of_fold
from jaxite.core.causal.ite.average import from_mean_of_arms
from jaxite.core.causal.ite.settings import Settings
from jaxite.core.mixed.covariance import Whitener
from jaxite.estimators.ite.run import run
from jaxite.estimators.learners import (
    LearnedEffect,
    filled,
    fitted_copy,
    is_learner,
    learned_propensities,
    outcomes_by_arm,
)
from jaxite.estimators.padding import extend

if TYPE_CHECKING:
    from jaxite.estimators.ite.estimator import ITE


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
        counts, folds = weights[arrays.unit], np.asarray(_folds(padded, settings, weights))
        training = 1.0 * (folds != np.arange(settings.n_folds)[None, :, None])

        def cross_fitted(learn: Any, block: np.ndarray) -> np.ndarray:
            each = np.array([learn(counts * kept[: len(counts)]) for kept in training[0]])
            return out_of_fold(each, training, block)[0]

        if ite.propensity_model is not None:
            learn = partial(learned_propensities, ite.propensity_model, arrays, padded, ite.seed)
            padded = replace(padded, propensity=cross_fitted(learn, np.arange(len(folds))))
        if is_learner(ite.main_effect):
            block = arrays.layout.block_of_subjects[arrays.layout.subject]
            main = extend(cross_fitted(self._main_effect, block), len(padded.outcome))
            settings = replace(settings, given_main_effect=main)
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
        """Given the main effect and the course over time, the loss is a regression by subject."""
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
        effect: Any = LearnedEffect(models, fill, fit.effect.times, 0 * fit.by_visit, np.inf)
        level = np.average(effect.predict(X), 0, counts[block])
        effect = replace(effect, course=fit.by_visit - level, bound=float(fit.effect.bound))

        effects, time = effect.by_visit(X), 0 * subject if arrays.time is None else arrays.time
        by_row, rows, subjects = (
            effect.predict(X, time, subject),
            len(fit.fitted),
            len(fit.averages),
        )
        shift = np.sum(
            (in_arm[subject, 1:] - 1 / n_arms) * (by_row - fit.effects[: len(subject)]), 1
        )
        main = fit.predicted.mean(axis=2, keepdims=True)
        return fit._replace(
            coef=None,
            effect=effect,
            fitted=fit.fitted + extend(shift, rows),
            effects=extend(by_row, rows),
            averages=extend(effects.mean(axis=1), subjects),
            by_visit=np.average(effects, 0, counts[block]),
            predicted=main + extend(from_mean_of_arms(effects), subjects),
        )
