"""Elastic-net paths and their cross-validation, for arrays and tables."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from inspect import signature
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.special import expit, softmax

from jaxite import core
from jaxite.core.linear.tuner import within_one_stderr
from jaxite.core.objectives.families import FAMILIES
from jaxite.core.runtime.threads import interruptibly
from jaxite.errors import ConvergenceWarning, InputError, examples, warn
from jaxite.estimators.fitting import fitting
from jaxite.estimators.nets.classes import ByClass
from jaxite.estimators.nets.folds import row_folds
from jaxite.estimators.padding import pad_regression
from jaxite.inputs import matrix
from jaxite.inputs.arguments import check_between, check_choice, check_count
from jaxite.inputs.responses import cox_family, read_response

MOST_PENALTIES = 10_000
# Beyond this many values, a padded copy would be a good part of a path's time.
LARGEST_PADDED = 2**20


@dataclass(frozen=True, eq=False)
class ElasticNetPath:
    """A fit for each penalty, in the units of the data, as `elastic_net_path` returns it.

    Attributes:
        penalties: In the order given, or else from the largest.
        coef: Penalties by features; for a multinomial fit, penalties by classes by features.
        intercept: For each penalty, and any class.
        status: A `jaxite.core.Status` code for each penalty; zero means converged.
        residual: Each fit's optimality residual.
        family: The family's name.
        features: The names of the columns of `X`, if it was a table.
        classes: For a logistic fit, the labels of zero and one; for a multinomial one, of each.
        has_offset: Whether the fit had an offset.

    Example:
        >>> import numpy as np, jaxite
        >>> X = np.random.default_rng(0).normal(size=(60, 12))
        >>> path = jaxite.elastic_net_path(X, 2 * X[:, 0] - X[:, 1])
        >>> path.coef.shape, path.predict(X[:3]).shape
        ((100, 12), (3, 100))
    """

    penalties: np.ndarray
    coef: np.ndarray
    intercept: np.ndarray
    status: np.ndarray
    residual: np.ndarray
    family: str
    features: list[Any] | None
    classes: list[Any] | None
    has_offset: bool

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """Predict at every penalty.

        Args:
            X: Rows with the features of the fit.
            offset: These rows' own, which is needed after a fit with one.

        Returns:
            The mean response, or Cox's log relative hazard, as rows by penalties. A multinomial
            fit has a last axis of classes.
        """
        matrix.require_aligned(X, offset=offset)
        values, _ = matrix.read_matrix(matrix.in_order(X, self.features))
        found, fitted = values.shape[1], self.coef.shape[-1]
        if found != fitted:
            raise InputError(f"X has {found} columns, but the fit has {fitted}.")
        predictor = np.tensordot(values, self.coef, (1, -1)) + self.intercept
        if self.family == "multinomial":
            return softmax(predictor, axis=-1)
        predictor += matrix.read_offset(offset, len(values), self.has_offset)[:, None]
        if self.family == "poisson":
            return np.exp(predictor)
        return predictor if self.classes is None else expit(predictor)


@dataclass(frozen=True, eq=False)
class ElasticNetCV(ElasticNetPath):
    """The `ElasticNetPath` on all rows with its held-out deviance, as `cv_elastic_net` returns it.

    Attributes:
        loss: Each penalty's mean held-out deviance; infinite where a fit failed.
        loss_stderr: Its standard error.
        folds: Each row's fold, numbered from zero. A saved result does not hold it.
        relaxation: With `relax`, each penalty's share of the unpenalised fit.

    Example:
        >>> import numpy as np, jaxite
        >>> X = np.random.default_rng(0).normal(size=(60, 12))
        >>> cv = jaxite.cv_elastic_net(X, 2 * X[:, 0] - X[:, 1])
        >>> cv.predict(np.eye(12)[:2])[:, cv.best_index].round(1).tolist()
        [2.0, -1.0]
    """

    loss: np.ndarray
    loss_stderr: np.ndarray
    folds: np.ndarray | None = None
    relaxation: np.ndarray | None = None

    @property
    def best_index(self) -> int:
        """The place of the least `loss`."""
        return int(np.argmin(self.loss))

    @property
    def best_penalty(self) -> float:
        """The penalty with the least `loss`."""
        return float(self.penalties[self.best_index])

    @property
    def one_stderr_index(self) -> int:
        """The place of the largest penalty whose `loss` is within a standard error of the least."""
        return int(within_one_stderr(self.loss, self.loss_stderr, self.penalties))  # pyright: ignore[reportArgumentType]

    @property
    def one_stderr_penalty(self) -> float:
        """That penalty, which glmnet calls `lambda.1se`."""
        return float(self.penalties[self.one_stderr_index])


class _Job(NamedTuple):
    """Checked arguments for the core, padded."""

    arguments: dict[str, Any]
    n_features: int
    folds: Any
    restore: Any
    """The index that returns the core's decreasing penalties to the user's order."""
    labels: dict[str, Any]
    layout: ByClass | None


def _explaining_names[Function: Callable[..., Any]](function: Function) -> Function:
    """Other packages call these arguments something else, such as `alpha` or `lambda`."""

    @functools.wraps(function)
    def checked(*args: Any, **keywords: Any) -> Any:
        if unknown := [name for name in keywords if name not in known]:
            raise InputError(
                f"There is no argument {examples(unknown)}. The strengths are penalties=, the mix "
                "of lasso and ridge is l1_ratio=, and the rows' weights are weights=."
            )
        return function(*args, **keywords)

    known = signature(function).parameters
    return cast(Function, checked)


def _read_strengths(name: str, values: Any, length: int) -> np.ndarray:
    """Read penalties, which may be infinite."""
    column = matrix.as_column(name, values, length)
    infinite = (column == np.inf).to_numpy()
    finite = matrix.read_vector(name, column.mask(infinite, 0), length, least=0)
    return np.where(infinite, np.inf, finite)


def _require_one_factor(factors: np.ndarray, groups: np.ndarray, labels: list[Any]) -> None:
    """A group's norm has one factor. Free and dropped coefficients are not in that norm."""
    tuned = (factors > 0) & np.isfinite(factors)
    largest = np.zeros(len(labels))
    np.maximum.at(largest, groups[tuned], factors[tuned])
    mixed = np.unique(groups[tuned & ~np.isclose(factors, largest[groups], atol=0)])
    if len(mixed):
        raise InputError(
            f"penalty_factors differ within the groups {examples(labels[each] for each in mixed)}. "
            "Give a group's members one factor, or zero to free one and infinity to drop one."
        )


def _check(
    X: Any,
    y: Any,
    family: str,
    l1_ratio: float,
    penalties: Any,
    standardize: bool,
    tol: float,
    weights: Any,
    offset: Any,
    penalty_factors: Any,
    groups: Any,
    n_penalties: int,
    min_ratio: float | None,
    intercept: bool,
    max_steps: int,
    ties: str,
    folds: Any = None,
    seed: int = 0,
    cross_validated: bool = False,
) -> _Job:
    matrix.require_aligned(X, y=y, weights=weights, offset=offset)
    check_choice("family", family, tuple(FAMILIES))
    if ties != "breslow" and family != "cox":
        raise InputError("ties= belongs to family='cox'.")
    if family == "multinomial" and (offset is not None or not intercept):
        raise InputError("A multinomial fit has intercepts, and takes no offset.")
    check_between("l1_ratio", l1_ratio, 0, 1)
    check_between("tol", tol, 0, 1)
    check_count("n_penalties", n_penalties, 1, MOST_PENALTIES)
    check_count("max_steps", max_steps, 1)
    values, features = matrix.read_matrix(X)
    n_rows, n_features = values.shape
    weights = matrix.read_weights("weights", weights, n_rows)
    present, columns = weights > 0, matrix.Features.of(X, n_features)
    response = read_response(y, family, present)
    if min_ratio is None:
        min_ratio = 1e-4 if present.sum() > n_features else 1e-2
        # Near the ridge, the path starts far above any useful penalty.
        min_ratio *= float(np.clip(10 * l1_ratio, 0.01, 1))
    check_between("min_ratio", min_ratio, 1e-300, 1)

    restore: Any = slice(None)
    if penalties is not None:
        check_count("The number of penalties", np.size(penalties), 1, MOST_PENALTIES)
        penalties = _read_strengths("penalties", np.atleast_1d(penalties), np.size(penalties))
        if (penalties[1:] > penalties[:-1]).any():
            order = np.argsort(-penalties, kind="stable")
            penalties, restore = penalties[order], np.argsort(order)
    if penalty_factors is not None:
        factors = columns.match("penalty_factors", penalty_factors)
        penalty_factors = _read_strengths("penalty_factors", factors, n_features)
    if groups is not None:
        groups, names = matrix.read_codes("groups", columns.match("groups", groups), n_features)
        if penalty_factors is not None:
            _require_one_factor(penalty_factors, groups, names)
    offset = None if offset is None else matrix.read_vector("offset", offset, n_rows)
    by_row = dict(y=response.values, weights=weights, offset=offset)
    if cross_validated:
        matrix.require_aligned(X, folds=folds)
        by_row["folds"] = folds = row_folds(values, response, present, folds, seed)
    by_column = dict(penalty_factors=penalty_factors, groups=groups)
    arguments = pad_regression(values, by_row, by_column, LARGEST_PADDED) | dict(
        penalties=penalties,
        family=cox_family(ties) if family == "cox" else family,
        l1_ratio=float(l1_ratio),
        n_penalties=int(n_penalties),
        min_ratio=float(min_ratio),
        intercept=bool(intercept),
        standardize=bool(standardize),
        tol=float(tol),
        max_steps=int(max_steps),
    )
    has_offset = offset is not None
    labels = dict(family=family, features=features, classes=response.classes, has_offset=has_offset)
    layout = None
    if family == "multinomial":
        layout, arguments = _by_class(arguments, len(response.classes or ()))
    return _Job(arguments, n_features, folds, restore, labels, layout)


def _by_class(arguments: dict[str, Any], count: int) -> tuple[ByClass, dict[str, Any]]:
    """The core's mean loss is over `count` rows for each sample, so the factors make up for it."""
    factors, groups = arguments["penalty_factors"], arguments["groups"]
    factors = np.ones(arguments["X"].shape[1]) if factors is None else factors
    layout, stacked = ByClass.of(
        arguments, count, np.flatnonzero(factors == 0), arguments["standardize"]
    )
    groups = None if groups is None else layout.spread(groups, -1)
    by_column = dict(penalty_factors=layout.spread(factors / count, 0), groups=groups)
    return layout, arguments | stacked | by_column | {"standardize": False}


def _collect(job: _Job, fit: core.Path | core.CrossValidation, *more: str) -> dict[str, Any]:
    """Return the result's fields in NumPy, and warn once of any failure."""
    names = "penalties", "coef", "intercept", "status", "residual", *more
    fields = {name: np.array(getattr(fit, name))[job.restore] for name in names}
    if job.layout is not None:
        fields["coef"], fields["intercept"] = job.layout.gather(fields["coef"])
        fields |= {name: job.layout.n_classes * fields[name] for name in more if "loss" in name}
    fields["coef"] = fields["coef"][..., : job.n_features]
    failed = fields["status"] != core.Status.CONVERGED
    if failed.any():
        warn(
            f"{failed.sum()} of {len(failed)} penalties have no trustworthy fit (see .status): "
            f"{core.Status(fields['status'].max()).explanation}.",
            ConvergenceWarning,
        )
    return fields | job.labels


@_explaining_names
def elastic_net_path(
    X: Any,
    y: Any,
    family: str = "gaussian",
    l1_ratio: float = 1.0,
    penalties: Any = None,
    standardize: bool = True,
    tol: float = 1e-4,
    *,
    weights: Any = None,
    offset: Any = None,
    penalty_factors: Any = None,
    groups: Any = None,
    n_penalties: int = 100,
    min_ratio: float | None = None,
    intercept: bool = True,
    max_steps: int = 200,
    ties: str = "breslow",
) -> ElasticNetPath:
    """Fit the lasso or elastic net along a path of penalties.

    For each penalty it minimises the weighted mean loss plus::

        penalty * sum(penalty_factors * (l1_ratio |b| + (1 - l1_ratio) b² / 2))

    where `b` are the coefficients of the standardised columns. Nothing else is rescaled.

    Args:
        X: An array or table of rows by features.
        y: Each row's response.
        family: `"gaussian"`, with loss `(y - eta)² / 2`; `"logistic"` (also `"binomial"`), for
            the second of the two sorted labels; `"multinomial"`; `"poisson"`; or `"cox"`, for
            times, events and any strata.
        l1_ratio: One is the lasso and zero the ridge.
        penalties: In any order. By default, a grid down from the smallest that selects nothing.
        standardize: False penalises the coefficients in the data's own units.
        tol: Bounds the optimality residual, relative to the largest useful penalty.
        weights: Each row's weight.
        offset: What is added to each row's linear predictor.
        penalty_factors: For each column. Zero frees it, and infinity drops it.
        groups: A label for each column, which makes it a group lasso.
        n_penalties: The length of the default grid.
        min_ratio: Its last penalty over its first. By default 1e-4 with more rows than columns,
            else 0.01, and less for an `l1_ratio` under 0.1.
        intercept: Whether to fit one. It gets no penalty.
        max_steps: The cap on the solver's steps for one penalty.
        ties: Cox's rule for events at the same time: `"breslow"`, or the more exact `"efron"`.

    Returns:
        An `ElasticNetPath`.

    Example:
        >>> import numpy as np, jaxite
        >>> X = np.random.default_rng(0).normal(size=(60, 12))
        >>> path = jaxite.elastic_net_path(X, 2 * X[:, 0] - X[:, 1])
        >>> [np.flatnonzero(path.coef[place]).tolist() for place in (2, 50)]
        [[0], [0, 1]]

    References:
        Tibshirani (1996), *Regression shrinkage and selection via the lasso*, Journal of the Royal
        Statistical Society B 58(1).
    """
    job = _check(**locals())
    with fitting(small_matrices=False):
        fit = interruptibly(core.elastic_net_path, **job.arguments)
        return ElasticNetPath(**_collect(job, fit))


@_explaining_names
def cv_elastic_net(
    X: Any,
    y: Any,
    folds: Any = 10,
    family: str = "gaussian",
    l1_ratio: float = 1.0,
    penalties: Any = None,
    standardize: bool = True,
    tol: float = 1e-4,
    seed: int = 0,
    *,
    weights: Any = None,
    offset: Any = None,
    penalty_factors: Any = None,
    groups: Any = None,
    n_penalties: int = 100,
    min_ratio: float | None = None,
    intercept: bool = True,
    max_steps: int = 200,
    ties: str = "breslow",
    relax: bool = False,
) -> ElasticNetCV:
    """Cross-validate `elastic_net_path`.

    Args:
        X, y, family, l1_ratio, penalties, standardize, tol, weights, offset: As for that.
        penalty_factors, groups, n_penalties, min_ratio, intercept, max_steps, ties: Likewise.
        folds: A count, for folds balanced on `y`; or a label for each row.
        seed: Decides the folds.
        relax: Blend each fit with the unpenalised fit of the features that it selects. That has
            the share, of 0, ¼, ½, ¾ or 1, with the least held-out loss.

    Returns:
        An `ElasticNetCV`.

    Example:
        >>> import numpy as np, jaxite
        >>> random = np.random.default_rng(0)
        >>> X = random.normal(size=(60, 12))
        >>> cv = jaxite.cv_elastic_net(X, 2 * X[:, 0] + random.normal(size=60))
        >>> int(cv.coef[cv.best_index].argmax())
        0
    """
    given = {name: value for name, value in locals().items() if name != "relax"}
    job = _check(**given, cross_validated=True)
    more = dict(n_folds=int(job.folds.max()) + 1, relax=bool(relax))
    with fitting(small_matrices=False):
        fit = interruptibly(core.cv_elastic_net, **job.arguments, **more)
        if not np.isfinite(np.asarray(fit.loss)).any():
            reason = core.Status(np.max(np.asarray(fit.status))).explanation
            raise InputError(f"No penalty could be cross-validated: {reason}.")
        fields = _collect(job, fit, "loss", "loss_stderr", *["relaxation"] * bool(relax))
        return ElasticNetCV(**fields, folds=job.folds)
