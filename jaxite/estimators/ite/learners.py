"""The fit of individual effects, with scikit-learn learners for some of its models."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxite import core
from jaxite.core.causal.cross_fitting import out_of_fold
from jaxite.core.causal.ite.average import from_mean_of_arms
from jaxite.core.causal.ite.settings import Settings
from jaxite.core.causal.scores import score, uncensored_outcome
from jaxite.core.mixed.covariance import Whitener
from jaxite.estimators import learners
from jaxite.estimators.ite.parameters import ITEParameters
from jaxite.estimators.ite.run import Run
from jaxite.estimators.padding import PaddedStudy


@jax.jit
def _folds(arrays: core.StudyArrays, settings: Settings, weights: Any) -> Any:
    counts = arrays.block_weights(weights)
    return arrays.block_folds(counts, settings.n_folds, settings.seed, settings.folds)


@jax.jit
def _subject_means(
    arrays: core.StudyArrays, settings: Settings, fit: core.ITEFit, weights: Any
) -> tuple[Any, Any]:
    """Return each subject's GLS mean residual, or that at a primary visit, and its precision."""
    counts = arrays.block_weights(weights)
    if arrays.primary_visit is not None:
        scores = score(arrays, fit.predicted, fit.propensity, counts, settings.dropout)
        residuals = scores.outcomes - (fit.predicted * scores.in_arm[:, None]).sum(axis=2)
        return residuals[:, arrays.primary_visit], jnp.ones_like(residuals[:, 0])
    outcome = uncensored_outcome(arrays, counts)
    layout = replace(arrays.layout, importance=fit.dropout_weights)
    whitener = Whitener.of(fit.covariance, layout, fit.fitted.dtype)
    return whitener.split((outcome - fit.fitted)[:, None])[0][:, 0], whitener.precision


@dataclass(frozen=True)
class WithLearners:
    ite: ITEParameters
    padded: PaddedStudy
    run: Run

    def __call__(self, weights: np.ndarray) -> core.ITEFit:
        """Return the trimmed fit at these padded weights."""
        ite, padded = self.ite, self.padded
        arrays, method, settings = self.run
        counts = padded.counts(weights)
        folds = padded.trim("blocks", _folds(arrays, settings, weights))
        training = 1.0 * (folds != np.arange(settings.n_folds)[:, None])

        def cross_fitted(learn: Any, block: np.ndarray) -> np.ndarray:
            each = np.array([learn(counts * kept) for kept in training])
            return out_of_fold(each, training, block)

        if ite.propensity_model is not None:
            learn = partial(learners.learned_propensities, ite.propensity_model, padded, ite.seed)
            propensity = cross_fitted(learn, np.arange(len(folds)))
            arrays = replace(arrays, propensity=padded.pad_propensity(propensity))
        if learners.is_learner(ite.main_effect):
            layout = padded.real.layout
            main = cross_fitted(self._main_effect, layout.block_of_subjects[layout.subject])
            settings = replace(settings, given_main_effect=padded.pad("rows", main))
        fit = Run(arrays, method, settings).once(weights)
        if not learners.is_learner(ite.effect):
            return padded.trim_fit(fit)
        residual, precision = _subject_means(padded.arrays, settings, fit, weights)
        residual, precision = padded.trim("subjects", residual), padded.trim("subjects", precision)
        return self._learn_effect(padded.trim_fit(fit), counts, residual, precision)

    def _main_effect(self, counts: np.ndarray) -> np.ndarray:
        """The mean of the arms' own models, each of the covariates and time."""
        arrays, outcome = self.padded.real, self.padded.outcome(counts)
        block, subject = arrays.layout.block_of_subjects, arrays.layout.subject
        X = learners.filled(arrays.covariates, counts[block])[subject]
        X = X if arrays.time is None else np.column_stack([X, arrays.time])
        in_arm, counts = arrays.in_arm[block[subject]], counts[block[subject]]
        model, y, seed = self.ite.main_effect, outcome, self.ite.seed
        return learners.outcomes_by_arm(model, X, y, in_arm, counts, "separate", seed).mean(axis=1)

    def _learn_effect(self, fit: Any, counts: Any, residual: Any, precision: Any) -> core.ITEFit:
        """Given the main effect and the course over time, the loss is a regression by subject."""
        arrays, n_arms = self.padded.real, self.padded.real.n_arms
        block, subject = arrays.layout.block_of_subjects, arrays.layout.subject
        in_arm = arrays.in_arm[block].astype(float)
        targets = fit.averages + n_arms * (in_arm[:, 1:] - in_arm[:, :1]) * residual[:, None]
        weights = (counts / fit.propensity[np.arange(len(counts)), arrays.arm])[block] * precision
        fill = fit.effect.fill[: arrays.covariates.shape[1]]
        X = np.where(np.isnan(arrays.covariates), fill, arrays.covariates)
        model, seed = self.ite.effect, self.ite.seed
        models = [learners.fitted_copy(model, X, target, weights, seed) for target in targets.T]
        effect: Any = learners.LearnedEffect(fill, fit.effect.times, models)
        level = np.average(effect.predict(X), 0, counts[block])
        effect = replace(
            effect,
            course=fit.by_visit - level,
            bound=float(fit.effect.bound),
            primary=fit.effect.primary,
        )

        effects = effect.by_visit(X)
        by_row = effect.predict(X, 0 * subject if arrays.time is None else arrays.time, subject)
        shift = np.sum((in_arm[subject, 1:] - 1 / n_arms) * (by_row - fit.effects), 1)
        main = fit.predicted.mean(axis=2, keepdims=True)
        return fit._replace(
            coef=None,
            effect=effect,
            fitted=fit.fitted + shift,
            effects=by_row,
            averages=effect.overall(effects),
            by_visit=np.average(effects, 0, counts[block]),
            predicted=main + from_mean_of_arms(effects),
        )
