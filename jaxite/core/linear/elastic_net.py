"""The lasso, elastic net and group lasso: one fit, a path, and cross-validation."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxite.core.linear.design import Design, make_design
from jaxite.core.linear.tuner import Path, Tuner
from jaxite.core.objectives.family import Family
from jaxite.core.objectives.penalties import ElasticNet, GroupLasso, Penalty
from jaxite.core.solver.path import MAX_STEPS, Inner, Solver


class Fit(NamedTuple):
    """One fit, in the units of the data."""

    coef: Float[Array, " p"]
    intercept: Float[Array, ""]
    status: Int[Array, ""]
    steps: Int[Array, ""]
    residual: Float[Array, ""]


class CrossValidation(NamedTuple):
    """The path on all rows with its held-out deviance. `status` covers the folds too."""

    penalties: Float[Array, " path"]
    coef: Float[Array, "path p"]
    intercept: Float[Array, " path"]
    status: Int[Array, " path"]
    steps: Int[Array, " path"]
    residual: Float[Array, " path"]
    loss: Float[Array, " path"]
    loss_stderr: Float[Array, " path"]
    best_index: Int[Array, ""]

    @property
    def best_penalty(self) -> Float[Array, ""]:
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
        penalty: A number, or one per coefficient. Zero frees it, and infinity drops it.
        family: `"gaussian"`, with loss `(y - eta)² / 2`; `"logistic"`; `"poisson"`; or `"cox"`,
            where `y` has a column of times and one of events, and the intercept only centres `eta`.
        groups: Integer labels. `|coef|` becomes each group's Euclidean norm. A free or dropped
            coefficient leaves its group, and the others share their largest penalty.
        standardize: Penalise the coefficients of columns scaled to a weighted variance of one.
        tol, max_steps, max_working_set, inner: As for `Solver`.

    >>> X = jnp.array([[-1.0], [1.0]])
    >>> elastic_net(X, 2 * X[:, 0], penalty=0.5).coef.tolist()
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

    It takes the keywords of `elastic_net`, and these:

    Args:
        penalties: By default `n_penalties` (100) values, from the smallest that selects nothing
            down to `min_ratio` (0.01) of it, evenly spaced on the log scale.
        penalty_factors: Multiplies the penalty of each coefficient, with no rescaling.

    >>> X = jnp.array([[-1.0], [1.0]])
    >>> elastic_net_path(X, 2 * X[:, 0], jnp.array([2.0, 1.0])).coef.tolist()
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
) -> CrossValidation:
    """Cross-validate `elastic_net_path`, whose keywords it takes.

    `folds` numbers each row's fold from zero. A fold is left out by giving it weight zero, so
    that it has no influence on the fit or on the standardisation.
    """
    model: dict[str, Any] = dict(family=family, intercept=intercept, standardize=standardize)
    design = make_design(
        X, y, weights=weights, offset=offset, folds=folds, n_folds=n_folds, **model
    )
    solver = Solver(tol, max_steps, max_working_set, inner)
    tuner = _tuner(design, penalty_factors, l1_ratio, groups, solver)
    needs_null = penalty_factors is not None or offset is not None
    tuner, path = _path(tuner, penalties, n_penalties, min_ratio, needs_null)
    choice = tuner.cross_validate(path.penalties, path.status)
    path = path._replace(status=choice.status)
    return CrossValidation(*path, choice.loss, choice.stderr, choice.best)
