"""The lasso, elastic net and group lasso: one fit, a path, and cross-validation."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxite.core.linear.design import Design, make_design
from jaxite.core.linear.relaxed import cross_validate_relaxed
from jaxite.core.linear.tuner import Path, Tuner, path_in_data_units, within_one_stderr
from jaxite.core.objectives.family import Family
from jaxite.core.objectives.penalties import ElasticNet, GroupLasso, Penalty
from jaxite.core.solver.path import MAX_STEPS, Inner, Solver


class Fit(NamedTuple):
    """What `elastic_net` returns.

    Attributes:
        coef, intercept: In the units of the data.
        status, steps, residual: As for `Solution`.

    Example:
        >>> X = jnp.array([[-1.0], [1.0], [-1.0], [1.0]])
        >>> y = 2 * X[:, 0]
        >>> fit = elastic_net(X, y + 3, penalty=0.5)
        >>> float(fit.intercept), int(fit.status)
        (3.0, 0)
    """

    coef: Float[Array, " p"]
    intercept: Float[Array, ""]
    status: Int[Array, ""]
    steps: Int[Array, ""]
    residual: Float[Array, ""]


class CrossValidation(NamedTuple):
    """What `cv_elastic_net` returns: the path on all rows, with its held-out deviance.

    Attributes:
        penalties, coef, intercept, steps, residual: As for `Path`.
        status: The worst `Status` among the folds and the fit on all rows.
        loss: The mean held-out deviance, twice the loss; infinite where a fit failed.
        loss_stderr: Its standard error, from the scatter between folds.
        best_index: The place of the least loss.
        relaxation: With `relax`, each penalty's share of the unpenalised fit.

    Example:
        >>> X = jnp.array([[-1.0], [1.0], [-1.0], [1.0]])
        >>> y = 2 * X[:, 0]
        >>> fit = cv_elastic_net(X, y, jnp.array([0, 0, 1, 1]), 2, jnp.array([2.0, 1.0]))
        >>> fit.loss.tolist(), fit.coef[fit.best_index].tolist()
        ([4.0, 1.0], [1.0])
    """

    penalties: Float[Array, " path"]
    coef: Float[Array, "path p"]
    intercept: Float[Array, " path"]
    status: Int[Array, " path"]
    steps: Int[Array, " path"]
    residual: Float[Array, " path"]
    loss: Float[Array, " path"]
    loss_stderr: Float[Array, " path"]
    best_index: Int[Array, ""]
    relaxation: Float[Array, " path"] | None = None

    @property
    def one_stderr_index(self) -> Int[Array, ""]:
        """The place of the largest penalty whose loss is within a standard error of the least."""
        return within_one_stderr(self.loss, self.loss_stderr, self.penalties)

    @property
    def best_penalty(self) -> Float[Array, ""]:
        """The penalty with the least held-out loss."""
        return jnp.take_along_axis(self.penalties, self.best_index[..., None], -1)[..., 0]


def _tuner(design: Design, factors: Any, l1_ratio: Any, groups: Any, solver: Solver) -> Tuner:
    factors = 1.0 if factors is None else factors
    penalty, extended = _penalize(design.null, factors, l1_ratio, groups, design.intercept)
    return Tuner(design, penalty, extended, solver, design.null)


@partial(jax.jit, static_argnames="intercept")
def _penalize(
    like: Array, factors: Array, l1_ratio: Array, groups: Array | None, intercept: bool
) -> tuple[Penalty, Array]:
    lead, l1_ratio = int(intercept), jnp.asarray(l1_ratio, like.dtype)
    factors = jnp.pad(jnp.full_like(like[lead:], factors), (lead, 0))
    factors = jnp.where((l1_ratio >= 0) & (l1_ratio <= 1), factors, jnp.nan)
    if groups is None:
        return ElasticNet(l1_ratio), factors
    # A group has one strength, so a coefficient that is free or dropped leaves its group.
    alone, places = (factors == 0) | jnp.isinf(factors), jnp.arange(len(factors))
    labels = jnp.pad(_numbered(jnp.asarray(groups)), (lead, 0))
    penalty = GroupLasso(_numbered(jnp.where(alone, -1 - places, labels)), l1_ratio)
    return penalty, penalty.block_max(factors)


def _numbered(labels: Array) -> Array:
    return jnp.searchsorted(jnp.sort(labels), labels)


def elastic_net(
    X: Float[ArrayLike, "n p"],
    y: Float[ArrayLike, " n"],
    penalty: Float[ArrayLike, "*p"],
    l1_ratio: ArrayLike = 1.0,
    family: str | Family = "gaussian",
    weights: Float[ArrayLike, " n"] | None = None,
    offset: Float[ArrayLike, " n"] | None = None,
    *,
    groups: Int[ArrayLike, " p"] | None = None,
    intercept: bool = True,
    standardize: bool = False,
    tol: ArrayLike | None = None,
    max_steps: ArrayLike = MAX_STEPS,
    max_working_set: int | None = None,
    inner: Inner = "auto",
) -> Fit:
    """Fit one penalised regression, differentiably in the data, weights and penalties.

    With `eta = offset + intercept + X @ coef`, it minimises::

        sum(weights * loss(eta, y)) / sum(weights)
            + sum(penalty * (l1_ratio |coef| + (1 - l1_ratio) coef² / 2))

    Args:
        X, y: A row of features and a response for each observation.
        penalty: A number, or one per coefficient. Zero frees it, and infinity drops it.
        l1_ratio: From zero for the ridge to one for the lasso.
        family: `"gaussian"`, with loss `(y - eta)² / 2`; `"logistic"`; `"poisson"`; `"cox"`, where
            `y` has a column of times and one of events, and the intercept only centres `eta`; or
            your own `Family`.
        weights, offset: By row; one and zero by default.
        groups: Integer labels. `|coef|` becomes each group's Euclidean norm. A free or dropped
            coefficient leaves its group, and the others share their largest penalty.
        intercept: Whether to fit one. It is never penalised.
        standardize: Penalise the coefficients of columns scaled to a weighted variance of one.
        tol, max_steps, max_working_set, inner: As for `Solver`.

    Returns:
        A `Fit`.

    Example:
        >>> X = jnp.array([[-1.0], [1.0], [-1.0], [1.0]])
        >>> y = 2 * X[:, 0]
        >>> elastic_net(X, y, penalty=0.5).coef.tolist()
        [1.5]
    """
    model: dict[str, Any] = dict(family=family, intercept=intercept, standardize=standardize)
    design = make_design(X, y, weights=weights, offset=offset, **model)
    solver = Solver(tol, max_steps, max_working_set, inner)
    tuner = _tuner(design, penalty, l1_ratio, groups, solver)
    path = tuner.path(jnp.ones(1, tuner.factors.dtype))
    return Fit(*(part[0] for part in path[1:]))


def _path(
    tuner: Tuner, penalties: Any, count: int, min_ratio: Any, needs_null: bool
) -> tuple[Tuner, Path]:
    """Free terms or an offset mean that the fit at an infinite penalty has to be solved for."""
    tuner, null_status = tuner.with_free_terms_fitted() if needs_null else (tuner, 0)
    if penalties is None:
        penalties = tuner.grid(count, min_ratio)
    path = tuner.path(jnp.asarray(penalties, tuner.factors.dtype))
    return tuner, path._replace(status=jnp.maximum(path.status, null_status))


def elastic_net_path(
    X: Float[ArrayLike, "n p"],
    y: Float[ArrayLike, " n"],
    penalties: Float[ArrayLike, " path"] | None = None,
    *,
    l1_ratio: ArrayLike = 1.0,
    family: str | Family = "gaussian",
    weights: Float[ArrayLike, " n"] | None = None,
    offset: Float[ArrayLike, " n"] | None = None,
    penalty_factors: Float[ArrayLike, "*p"] | None = None,
    n_penalties: int = 100,
    min_ratio: ArrayLike = 0.01,
    groups: Int[ArrayLike, " p"] | None = None,
    intercept: bool = True,
    standardize: bool = False,
    tol: ArrayLike | None = None,
    max_steps: ArrayLike = MAX_STEPS,
    max_working_set: int | None = None,
    inner: Inner = "auto",
) -> Path:
    """Fit `elastic_net` along decreasing penalties, each warm-started from those before it.

    Args:
        X, y, l1_ratio, family, weights, offset, groups: As for `elastic_net`.
        penalties, n_penalties, min_ratio: By default, `n_penalties` values from the smallest that
            selects nothing down to `min_ratio` of it, evenly spaced on the log scale.
        penalty_factors: Multiplies the penalty of each coefficient, with no rescaling.
        intercept, standardize, tol, max_steps, max_working_set, inner: As for `elastic_net`.

    Returns:
        A `Path`.

    Example:
        >>> X = jnp.array([[-1.0], [1.0], [-1.0], [1.0]])
        >>> y = 2 * X[:, 0]
        >>> elastic_net_path(X, y, jnp.array([2.0, 1.0])).coef.tolist()
        [[0.0], [1.0]]
    """
    model: dict[str, Any] = dict(family=family, intercept=intercept, standardize=standardize)
    design = make_design(X, y, weights=weights, offset=offset, **model)
    solver = Solver(tol, max_steps, max_working_set, inner)
    tuner = _tuner(design, penalty_factors, l1_ratio, groups, solver)
    needs_null = penalty_factors is not None or offset is not None
    return _path(tuner, penalties, n_penalties, min_ratio, needs_null)[1]


def cv_elastic_net(
    X: Float[ArrayLike, "n p"],
    y: Float[ArrayLike, " n"],
    folds: Int[ArrayLike, " n"],
    n_folds: int,
    penalties: Float[ArrayLike, " path"] | None = None,
    *,
    l1_ratio: ArrayLike = 1.0,
    family: str | Family = "gaussian",
    weights: Float[ArrayLike, " n"] | None = None,
    offset: Float[ArrayLike, " n"] | None = None,
    penalty_factors: Float[ArrayLike, "*p"] | None = None,
    n_penalties: int = 100,
    min_ratio: ArrayLike = 0.01,
    groups: Int[ArrayLike, " p"] | None = None,
    intercept: bool = True,
    standardize: bool = False,
    tol: ArrayLike | None = None,
    max_steps: ArrayLike = MAX_STEPS,
    max_working_set: int | None = None,
    inner: Inner = "auto",
    relax: bool = False,
) -> CrossValidation:
    """Cross-validate `elastic_net_path` by the held-out deviance.

    A fold is left out by giving it weight zero, so that it has no influence on the fit or on the
    standardisation.

    Args:
        X, y, l1_ratio, family, weights, offset, groups: As for `elastic_net`.
        folds, n_folds: Each row's fold from zero, and their number.
        penalties, penalty_factors, n_penalties, min_ratio: As for `elastic_net_path`.
        intercept, standardize, tol, max_steps, max_working_set, inner: As for `elastic_net`.
        relax: Blend each fit with the unpenalised fit of the features that it selects. That has
            the share, of 0, ¼, ½, ¾ or 1, with the least held-out loss.

    Returns:
        A `CrossValidation`.

    Example:
        >>> X = jnp.array([[-1.0], [1.0], [-1.0], [1.0]])
        >>> y = 2 * X[:, 0]
        >>> fit = cv_elastic_net(X, y, jnp.array([0, 0, 1, 1]), 2, jnp.array([2.0, 1.0]))
        >>> float(fit.best_penalty)
        1.0
    """
    model: dict[str, Any] = dict(family=family, intercept=intercept, standardize=standardize)
    model.update(folds=folds, n_folds=n_folds)
    design = make_design(X, y, weights=weights, offset=offset, **model)
    solver = Solver(tol, max_steps, max_working_set, inner)
    tuner = _tuner(design, penalty_factors, l1_ratio, groups, solver)
    needs_null = penalty_factors is not None or offset is not None
    tuner, path = _path(tuner, penalties, n_penalties, min_ratio, needs_null)
    if relax:
        blends, choice, relaxation = cross_validate_relaxed(tuner, path.penalties)
        choice = choice._replace(status=jnp.maximum(choice.status, path.status))
        path = path_in_data_units(design, path.penalties, blends)
    else:
        choice, relaxation = tuner.cross_validate(path.penalties, path.status), None
    path = path._replace(status=choice.status)
    scores = dict(loss=choice.loss, loss_stderr=choice.stderr, best_index=choice.best)
    return CrossValidation(**path._asdict(), **scores, relaxation=relaxation)
