"""The lasso, elastic net and group lasso: one fit, a path, and cross-validation."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxite.core.design import Design, make_design
from jaxite.core.execution import map_lanes
from jaxite.core.numerics import divide, dot, pytree, static
from jaxite.core.penalties import ElasticNet, GroupLasso, Penalty
from jaxite.core.selection import choose
from jaxite.core.solver.path import Solver, solve_path
from jaxite.core.solver.problem import Solution


class Fit(NamedTuple):
    """One fit, in the units of the data."""

    coef: Float[Array, " p"]
    intercept: Float[Array, ""]
    status: Int[Array, ""]
    steps: Int[Array, ""]
    residual: Float[Array, ""]


class Path(NamedTuple):
    """A fit for each penalty, in the units of the data."""

    penalties: Float[Array, " path"]
    coef: Float[Array, "path p"]
    intercept: Float[Array, " path"]
    status: Int[Array, " path"]
    steps: Int[Array, " path"]
    residual: Float[Array, " path"]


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


@pytree
class _Model:
    """A design with its penalty, extended to the intercept's column."""

    design: Design
    penalty: Penalty
    factors: Float[Array, " p"]
    start: Float[Array, " p"]
    solver: Solver
    intercept: bool = static()

    @property
    def whole(self) -> np.int32:
        """The lane of all rows, typed like a fold's so that both share compiled code."""
        return np.int32(self.design.n_folds)

    def solve(self, lane: ArrayLike, penalties: Array) -> Solution:
        return solve_path(
            self.design.training(lane),
            self.penalty,
            penalties,
            self.factors,
            start=self.start_in(lane),
            solver=self.solver,
        )

    @jax.jit
    def start_in(self, lane: ArrayLike) -> Array:
        return divide(self.start, self.design.lane(lane).scale)


def _model(
    X: ArrayLike,
    y: ArrayLike,
    factors: ArrayLike,
    l1_ratio: ArrayLike,
    groups: ArrayLike | None,
    solver: Solver,
    intercept: bool,
    **data: Any,
) -> _Model:
    design = make_design(X, y, intercept=intercept, **data)
    penalty, extended = _penalize(design.center, factors, l1_ratio, groups, intercept)
    return _Model(design, penalty, extended, design.null, solver, intercept)


@partial(jax.jit, static_argnames="intercept")
def _penalize(
    like: Array, factors: Array, l1_ratio: Array, groups: Array | None, intercept: bool
) -> tuple[Penalty, Array]:
    lead, l1_ratio = int(intercept), jnp.asarray(l1_ratio, like.dtype)
    factors = jnp.pad(jnp.full_like(like[lead:], factors), (lead, 0))
    factors = jnp.where((l1_ratio >= 0) & (l1_ratio <= 1), factors, jnp.nan)
    if groups is None:
        return ElasticNet(l1_ratio), factors
    labels = jnp.asarray(groups)
    numbered = jnp.searchsorted(jnp.sort(labels), labels)
    penalty = GroupLasso(jnp.pad(numbered + lead, (lead, 0)), l1_ratio)
    return penalty, penalty.block_max(factors)


@jax.jit
def _in_data_units(model: _Model, penalties: Array, solution: Solution) -> Path:
    design = model.design
    coef = solution.coef * design.lanes.scale[-1]
    if not model.intercept:
        return Path(penalties, coef, jnp.zeros_like(coef[:, 0]), *solution[1:])
    intercept = design.shift + coef[:, 0] - dot(coef, design.center)
    return Path(penalties, coef[:, 1:], intercept, *solution[1:])


@partial(jax.jit, static_argnames="count")
def _grid(model: _Model, count: int, min_ratio: ArrayLike) -> Array:
    loss, start = model.design.training(model.whole), model.start_in(model.whole)
    pull = model.penalty.entry_strength(loss.evaluate(start[None])[1][0])
    tuned = jnp.where(jnp.isinf(model.factors), 0, model.factors)
    powers = jnp.linspace(0, 1, count, dtype=pull.dtype)
    return jnp.max(divide(pull, tuned)) * jnp.asarray(min_ratio, pull.dtype) ** powers


def elastic_net(
    X: Float[ArrayLike, "n p"],
    y: Float[ArrayLike, " n"],
    penalty: Float[ArrayLike, "*p"],
    l1_ratio: ArrayLike = 1.0,
    family: str = "gaussian",
    weights: Float[ArrayLike, " n"] | None = None,
    offset: Float[ArrayLike, " n"] | None = None,
    *,
    groups: Int[ArrayLike, " p"] | None = None,
    intercept: bool = True,
    standardize: bool = False,
    **solver: Any,
) -> Fit:
    """Fit one penalised regression, differentiably in the data, weights and penalties.

    With `eta = offset + intercept + X @ coef`, it minimises

        sum(weights * loss(eta, y)) / sum(weights)
            + sum(penalty * (l1_ratio |coef| + (1 - l1_ratio) coef² / 2))

    Args:
        penalty: A number, or one per coefficient. Zero frees it, and infinity drops it.
        family: `"gaussian"`, with loss `(y - eta)² / 2`, or `"logistic"`.
        groups: Integer labels. `|coef|` becomes each group's Euclidean norm.
        standardize: Penalise the coefficients of columns scaled to a weighted variance of one.
        solver: Settings of `Solver`: `tol`, `max_steps`, `max_working_set` and `inner`.

    >>> X = jnp.array([[-1.0], [1.0]])
    >>> elastic_net(X, 2 * X[:, 0], penalty=0.5).coef.tolist()
    [1.5]
    """
    data = dict(family=family, weights=weights, offset=offset, standardize=standardize)
    model = _model(X, y, penalty, l1_ratio, groups, Solver(**solver), intercept, **data)
    one = jnp.ones(1, model.factors.dtype)
    path = _in_data_units(model, one, model.solve(model.whole, one))
    return Fit(*(part[0] for part in path[1:]))


def _path(
    X: ArrayLike,
    y: ArrayLike,
    penalties: ArrayLike | None = None,
    *,
    l1_ratio: ArrayLike = 1.0,
    family: str = "gaussian",
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    penalty_factors: ArrayLike | None = None,
    n_penalties: int = 100,
    min_ratio: ArrayLike = 0.01,
    groups: ArrayLike | None = None,
    intercept: bool = True,
    standardize: bool = False,
    folds: ArrayLike | None = None,
    n_folds: int = 1,
    **solver: Any,
) -> tuple[_Model, Path]:
    model = _model(
        X, y, 1.0 if penalty_factors is None else penalty_factors, l1_ratio, groups,
        Solver(**solver), intercept, family=family, weights=weights, offset=offset,
        standardize=standardize, folds=folds, n_folds=n_folds,
    )  # fmt: skip
    dtype, null_status = model.factors.dtype, 0
    if penalty_factors is not None or offset is not None:
        null = model.solve(model.whole, jnp.full(1, jnp.inf, dtype))
        model = replace(model, start=null.coef[0] * model.design.lanes.scale[-1])
        null_status = null.status
    grid = (
        _grid(model, n_penalties, min_ratio) if penalties is None else jnp.asarray(penalties, dtype)
    )
    path = _in_data_units(model, grid, model.solve(model.whole, grid))
    return model, path._replace(status=jnp.maximum(path.status, null_status))


def elastic_net_path(
    X: Float[ArrayLike, "n p"],
    y: Float[ArrayLike, " n"],
    penalties: Float[ArrayLike, " path"] | None = None,
    **options: Any,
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
    return _path(X, y, penalties, **options)[1]


def _held_out(shared: tuple[_Model, Array], fold: Array) -> tuple[Array, Array]:
    model, penalties = shared
    solution = model.solve(fold, penalties)
    return model.design.held_out(fold, solution.coef), solution.status


def cv_elastic_net(
    X: Float[ArrayLike, "n p"],
    y: Float[ArrayLike, " n"],
    folds: Int[ArrayLike, " n"],
    n_folds: int,
    penalties: Float[ArrayLike, " path"] | None = None,
    **options: Any,
) -> CrossValidation:
    """Cross-validate `elastic_net_path`, whose keywords it takes.

    `folds` numbers each row's fold from zero. A fold is left out by giving it weight zero, so
    that it has no influence on the fit or on the standardisation.
    """
    model, path = _path(X, y, penalties, folds=folds, n_folds=n_folds, **options)
    held_out, status = map_lanes(_held_out, (model, path.penalties), n_folds)
    choice = choose(held_out, model.design.fold_weights, status, path.status)
    return CrossValidation(
        *path._replace(status=choice.status), choice.loss, choice.stderr, choice.best
    )
