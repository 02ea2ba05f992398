"""An `ITE`'s settings on one study, checked once, as a function of the units' weights."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxite import core
from jaxite.core.causal.ite.options import ITE_TOL, as_method, make_settings
from jaxite.core.causal.ite.settings import Settings
from jaxite.core.resampling.replicates import replicate_chunks
from jaxite.core.runtime.chunks import Batching
from jaxite.errors import InputError, examples
from jaxite.estimators.arguments import check_shared, covariate_codata, read_folds
from jaxite.estimators.fitting import fitting
from jaxite.estimators.ite.covariance import read_covariance
from jaxite.estimators.ite.learners import WithLearners
from jaxite.estimators.ite.parameters import ITEParameters
from jaxite.estimators.ite.run import Run
from jaxite.estimators.learners import is_learner
from jaxite.estimators.padding import PaddedStudy
from jaxite.estimators.requirements import count_by_arm, is_binary
from jaxite.inputs.arguments import check_between
from jaxite.study.study import Study

# For the two fits that need a value for every outcome and term.
MOST_ROW_VALUES = 100_000_000


class Procedure:
    """It takes the weights of the `padded` study, and returns trimmed fits."""

    def __init__(self, ite: ITEParameters, study: Study) -> None:
        check_shared(ite, study)
        arrays = study.arrays()
        most_folds = max(count_by_arm(study, arrays.tuning_unit, 2))
        folds, self.n_folds = read_folds(study, ite.folds, most_folds)
        effect = "auto" if is_learner(ite.effect) else ite.effect
        if not isinstance(effect, str | core.EffectFunction):
            raise InputError(
                "effect must be 'auto', 'linear', 'spline', 'time-varying', 'index', a "
                f"jaxite.EffectFunction or a scikit-learn regressor, not {effect!r}."
            )
        self.padded = padded = PaddedStudy(arrays, terms=isinstance(effect, str))
        main_effect = ite.main_effect
        if is_learner(main_effect):  # Each fit puts the learner's predictions in place of these.
            main_effect = np.zeros_like(padded.arrays.outcome)
        elif not isinstance(main_effect, str):
            main_effect = padded.pad("rows", study.origin.by_outcome("main_effect", main_effect))
        width = padded.arrays.covariates.shape[1]
        try:
            method = as_method(ite.method)
            settings = make_settings(
                padded.arrays,
                method,
                effect=effect,
                covariance=read_covariance(ite.covariance, arrays),
                penalty=_number("penalty", ite.penalty),
                loss="squared" if ite.loss == "auto" and is_learner(ite.effect) else ite.loss,
                dropout=ite.dropout,
                main_effect=main_effect,
                codata=covariate_codata(study, ite.groups, ite.codata, width),
                fusion=_number("fusion", ite.fusion),
                n_folds=self.n_folds,
                folds=padded.pad("units", folds),
                seed=np.uint32(ite.seed),
                tol=ITE_TOL,
            )
        except ValueError as error:
            raise InputError(str(error)) from None
        _check_model(ite, study, method, settings)
        self.dropout = ite.dropout
        self.run, self.with_learners = Run(padded.arrays, method, settings), None
        if any(map(is_learner, (ite.effect, ite.main_effect, ite.propensity_model))):
            self.with_learners = WithLearners(ite, padded, self.run)

    def once(self) -> core.ITEFit:
        with fitting():
            if self.with_learners is not None:
                return self.with_learners(self.padded.weights)
            return self.padded.trim_fit(self.run.once(self.padded.weights))

    def over(self, weights: Any, batching: Batching = Batching()) -> Iterator[Any]:
        """Yield stacked fits, a chunk at a time. The caller must have entered float64."""
        if (learn := self.with_learners) is not None:
            on_host = batching._replace(jit=False)

            def without_effect(weights: np.ndarray) -> Any:
                fit: Any = learn(weights)
                return fit._replace(effect=None)

            return replicate_chunks(without_effect, weights, on_host)
        first_try = self.run.first_try()
        fits = replicate_chunks(first_try, weights, batching, brief=True, retry=self.run.finish)
        return map(self.padded.trim_fit, fits)


def _number(name: str, value: Any) -> Any:
    if not isinstance(value, str) or value != "auto":
        check_between(f"{name}, if not 'auto',", value, 0)
    return value if isinstance(value, str) else float(value)


def _check_model(ite: ITEParameters, study: Study, method: core.Method, settings: Settings) -> None:
    arrays = study.arrays()
    subjects, terms = len(np.unique(arrays.layout.subject)), arrays.covariates.shape[1] + 1
    mixed_model = method.fits_mixed_model and settings.given_main_effect is None
    if subjects <= terms and (mixed_model or not settings.flexible_main_effect):
        raise InputError(
            "An unpenalised main effect needs more subjects than terms, but there are "
            f"{subjects} and {terms}. Use method='joint' with main_effect='auto', or fewer "
            "covariates."
        )
    if ite.loss == "logistic" and not is_binary(study):
        values = examples(np.unique(arrays.outcome))
        raise InputError(f"loss='logistic' needs an outcome of 0 and 1, not {values}.")
    takes_regressor = method.takes_any_effect and settings.family.quadratic and terms > 1
    if is_learner(ite.effect) and not takes_regressor:
        raise InputError(
            "A regressor as the effect needs covariates, method='joint' and the squared loss."
        )
    if len(arrays.outcome) * terms * method.values_by_row(arrays, settings) > MOST_ROW_VALUES:
        raise InputError(
            f"This fit would hold over {MOST_ROW_VALUES:,} values, one for each outcome and term. "
            "The default method and loss have no such limit."
        )
