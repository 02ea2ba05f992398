"""An `ITE`'s settings on one study, checked once, as a function of the units' weights."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxite import core
from jaxite.core.causal.ite.fit import make_settings, stand_in
from jaxite.core.resampling.replicates import replicate_chunks
from jaxite.errors import InputError, examples
from jaxite.estimators.design_checks import (
    check_propensity_model,
    count_by_arm,
    covariate_codata,
    is_binary,
    read_folds,
    require_study,
)
from jaxite.estimators.fitting import fitting
from jaxite.estimators.ite.learners import WithLearners
from jaxite.estimators.ite.run import finish, first_try, run
from jaxite.estimators.learners import is_learner
from jaxite.estimators.omitted import refuse_omitted
from jaxite.estimators.padding import extend, pad
from jaxite.inputs.arguments import check_between, check_count
from jaxite.study.study import Study

if TYPE_CHECKING:
    from jaxite.estimators.ite.estimator import ITE

# For the two fits that need a value for every outcome and term.
MOST_ROW_VALUES = 100_000_000


class Procedure:
    """Its weights and results are for the `padded` arrays, whose real entries come first."""

    def __init__(self, ite: "ITE", study: Study) -> None:
        require_study(study)
        refuse_omitted(ite)
        arrays = study.arrays()
        check_count("seed", ite.seed, 0, 2**32 - 1)
        check_propensity_model(ite.propensity_model, study)
        folds, self.n_folds = read_folds(study, ite.folds, max(count_by_arm(study, arrays.card, 2)))
        covariance = _read_covariance(ite.covariance, arrays)
        effect = stand_in(ite.main_effect) if is_learner(ite.effect) else ite.effect
        if not isinstance(effect, str | core.EffectFunction):
            raise InputError(
                "effect must be 'linear', 'spline', 'time-varying', a jaxite.EffectFunction or a "
                f"scikit-learn regressor, not {effect!r}."
            )
        main_effect = ite.main_effect
        if not isinstance(main_effect, str):
            learned = is_learner(main_effect)
            main_effect = (
                0 * arrays.outcome
                if learned
                else study.origin.by_outcome("main_effect", main_effect)
            )

        function = isinstance(effect, core.EffectFunction)
        self.padded = padded = pad(arrays, terms=not function)
        if not isinstance(main_effect, str):
            main_effect = extend(main_effect, len(padded.outcome))
        self.used = extend(np.ones(arrays.n_units, bool), padded.n_units)
        try:
            settings = make_settings(
                padded, method=ite.method, effect=effect, covariance=covariance,
                penalty=_number("penalty", ite.penalty), loss=ite.loss, dropout=ite.dropout,
                main_effect=main_effect,
                codata=covariate_codata(study, ite.groups, ite.codata, padded.covariates.shape[1]),
                fusion=_number("fusion", ite.fusion), n_folds=self.n_folds,
                folds=extend(folds, padded.n_units), seed=np.uint32(ite.seed),
            )  # fmt: skip
        except ValueError as error:
            raise InputError(str(error)) from None
        _check_model(ite, study, settings)
        self.settings, self.with_learners = settings, None
        if any(map(is_learner, (ite.effect, ite.main_effect, ite.propensity_model))):
            self.with_learners = WithLearners(ite, arrays, padded, settings)

    def once(self) -> core.ITEFit:
        weights = self.used.astype(float)
        with fitting():
            if self.with_learners is not None:
                return self.with_learners(weights)
            return run(self.padded, self.settings, weights)

    def over(self, weights: Any, **options: Any) -> Iterator[Any]:
        """Yield stacked fits, a chunk at a time. The caller must have entered float64."""
        if (learn := self.with_learners) is not None:
            return replicate_chunks(
                lambda each: learn(each)._replace(effect=None), weights, jit=False, **options
            )
        retry = partial(finish, self.padded, self.settings)
        return replicate_chunks(
            first_try(self.padded, self.settings), weights, brief=True, retry=retry, **options
        )


def _number(name: str, value: Any) -> Any:
    if not isinstance(value, str) or value != "auto":
        check_between(f"{name}, if not 'auto',", value, 0)
    return value if isinstance(value, str) else float(value)


def _by_visit(covariance: str | core.Covariance) -> bool:
    return (
        covariance == "unstructured"
        if isinstance(covariance, str)
        else covariance.matrix is not None
    )


def _check_model(ite: "ITE", study: Study, settings: Any) -> None:
    arrays = study.arrays()
    subjects, terms = len(np.unique(arrays.layout.subject)), arrays.covariates.shape[1] + 1
    mixed_model = (
        ite.method in ("two-step", "a-learning", "owl") and settings.given_main_effect is None
    )
    if subjects <= terms and (mixed_model or settings.main_effect == "linear"):
        raise InputError(
            "An unpenalised main effect needs more subjects than terms, but there are "
            f"{subjects} and {terms}. Use method='joint' with main_effect='auto', or fewer "
            "covariates."
        )
    if ite.loss == "logistic" and not is_binary(study):
        raise InputError(
            "loss='logistic' needs an outcome of 0 and 1, not "
            f"{examples(np.unique(arrays.outcome))}."
        )
    if is_learner(ite.effect) and (ite.method != "joint" or ite.loss != "squared" or terms == 1):
        raise InputError(
            "A regressor as the effect needs covariates, method='joint' and the squared loss."
        )
    copies = (
        arrays.layout.n_visits
        if ite.method == "fused"
        else arrays.n_arms * (ite.loss == "logistic")
    )
    if len(arrays.outcome) * terms * copies > MOST_ROW_VALUES:
        raise InputError(
            f"This fit would hold over {MOST_ROW_VALUES:,} values, one for each outcome and term. "
            "The default method and loss have no such limit."
        )


def _read_matrix(matrix: Any, visits: np.ndarray) -> np.ndarray:
    if isinstance(matrix, pd.DataFrame) and set(visits) <= set(matrix.index) & set(matrix.columns):
        matrix = matrix.loc[visits, visits]
    values = np.asarray(matrix, float)
    if values.shape != (len(visits),) * 2:
        raise InputError(
            f"The covariance must have a row and a column for each of the visits "
            f"{examples(visits, 10)}, but its shape is {values.shape}."
        )
    if not (
        np.isfinite(values).all()
        and np.allclose(values, values.T)
        and np.linalg.eigvalsh(values)[0] > 0
    ):
        raise InputError("The covariance matrix must be symmetric and positive definite.")
    return values


def _read_covariance(covariance: Any, arrays: core.StudyArrays) -> str | core.Covariance:
    layout = arrays.layout
    if not isinstance(covariance, str | core.Covariance):
        if np.ndim(covariance) != 2:
            raise InputError(
                "covariance must be a structure's name, a matrix or a core.Covariance, not "
                f"{covariance!r}."
            )
        matrix = covariance / np.mean(np.abs(np.diagonal(covariance)))
        covariance = core.Covariance(matrix=matrix)
    cells = layout.cell[0].astype(np.int64) * layout.n_visits + layout.cell[1]
    if _by_visit(covariance) and (arrays.time is None or len(np.unique(cells)) < len(cells)):
        raise InputError(
            "A covariance by visit needs scheduled times, with at most one outcome of a subject at "
            "each. For other times, use 'ar1' or 'exchangeable'."
        )
    if isinstance(covariance, core.Covariance):
        cluster, subject, timescale = (float(np.asarray(part)) for part in covariance[:3])
        if not (
            min(cluster, subject, timescale) >= 0 and cluster + subject < 1 and timescale < np.inf
        ):
            raise InputError(
                f"{covariance} is not positive definite: no part may be negative, and its shares "
                "must add to under 1."
            )
        matrix = covariance.matrix
        matrix = None if matrix is None else _read_matrix(matrix, np.asarray(layout.visit_times))
        covariance, serial = core.Covariance(cluster, subject, timescale, matrix), timescale > 0
    else:
        serial = covariance == "ar1"
        if covariance == "nested" and layout.cluster is None:
            raise InputError(
                "covariance='nested' needs cluster=, with one arm in each cluster. Where arms vary "
                "inside clusters, the covariance stays inside subjects: use 'auto'."
            )
    if serial and arrays.time is None:
        raise InputError("An AR(1) covariance needs each visit's time. Give the Study time=.")
    return covariance
