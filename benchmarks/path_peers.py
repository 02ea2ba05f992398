"""The Python peers' paths. Each yields coefficients, with the intercept first, as it goes."""

import os
import time
import warnings
from collections.abc import Iterator
from multiprocessing import get_context
from typing import Any

import numpy as np
from common import Problem, Timing, timed
from threadpoolctl import threadpool_limits

FOLDS = 10
# adelie pins its process to one core when it loads, which would also hold the folds' processes.
CORES = os.sched_getaffinity(0)
# For the peers whose tolerance is an optimality residual: about what glmnet and adelie reach.
TOL = 3e-4
Steps = Iterator[np.ndarray]


def adelie(problem: Problem, penalties: np.ndarray) -> Steps:
    import adelie

    glm = getattr(adelie.glm, problem.family)(problem.y)
    options = dict(
        alpha=problem.l1_ratio, lmda_path=penalties, early_exit=False, progress_bar=False
    )
    fit = adelie.grpnet(problem.X, glm, **options)
    yield np.column_stack([fit.intercepts, fit.betas.toarray()])


def sklearn(problem: Problem, penalties: np.ndarray) -> Steps:
    from sklearn.linear_model import LogisticRegression, enet_path

    X, y, family, l1_ratio = problem
    if family != "gaussian":
        model = LogisticRegression(l1_ratio=l1_ratio, solver="saga", warm_start=True, tol=1e-3)
        for penalty in penalties:
            model.set_params(C=1 / (len(y) * penalty)).fit(X, y)
            yield np.append(model.intercept_, model.coef_)[None]
        return
    # The data are centred already. With many rows the path works on their Gram matrix.
    coef, tall = np.zeros((X.shape[1], 1)), X.shape[0] > X.shape[1]
    shared: dict[str, Any] = dict(precompute=X.T @ X, Xy=y @ X) if tall else dict(precompute=False)
    for some in np.split(penalties, 1 if tall else 20):
        coef = enet_path(
            X,
            y,
            l1_ratio=l1_ratio,
            alphas=some,
            coef_init=coef[:, -1].copy(),
            check_input=False,
            copy_X=False,
            **shared,
        )[1]
        yield np.pad(coef.T, ((0, 0), (1, 0)))


def skglm(problem: Problem, penalties: np.ndarray) -> Steps:
    from skglm import ElasticNet, SparseLogisticRegression

    maker = ElasticNet if problem.family == "gaussian" else SparseLogisticRegression
    model = maker(
        l1_ratio=problem.l1_ratio, tol=TOL * penalties[0] * problem.l1_ratio, warm_start=True
    )
    for penalty in penalties:
        model.set_params(alpha=penalty).fit(problem.X, problem.y)
        yield np.append(model.intercept_, model.coef_)[None]


_compiled: dict[str, Any] = {}


def jaxopt(problem: Problem, penalties: np.ndarray) -> Steps:
    import jax
    import jaxopt

    jax.config.update("jax_enable_x64", True)

    def loss(coef: Any, X: Any, y: Any) -> Any:
        eta = coef[0] + X @ coef[1:]
        return (
            (y - eta) ** 2 / 2 if problem.family == "gaussian" else jax.nn.softplus(eta) - y * eta
        ).mean()

    def prox(point: Any, strengths: Any, step: Any) -> Any:
        return point.at[1:].set(jaxopt.prox.prox_elastic_net(point[1:], strengths, step))

    solver = jaxopt.ProximalGradient(loss, prox, tol=TOL * penalties[0] * problem.l1_ratio)
    run, data = _compiled.setdefault("run", jax.jit(solver.run)), jax.device_put(problem[:2])
    coef, ridge = np.zeros(1 + problem.X.shape[1]), 1 / problem.l1_ratio - 1
    for penalty in penalties:
        coef = np.asarray(run(coef, (penalty * problem.l1_ratio, ridge), *data).params)
        yield coef[None]


PEERS = {peer.__name__: peer for peer in (adelie, sklearn, skglm, jaxopt)}
_shared: list[Any] = []


def _fold(fold: int) -> np.ndarray:
    """Like cross-validation, but with no standardising in folds, which only favours the peer."""
    peer, problem, penalties = _shared
    os.sched_setaffinity(0, CORES)
    X, held = problem.X, np.arange(len(problem.y)) % FOLDS == fold
    with threadpool_limits(1):
        training = problem._replace(X=X.T.compress(~held, axis=1).T, y=problem.y[~held])
        coef = np.vstack(list(peer(training, penalties)))
        return np.sum((X[held] @ coef[:, 1:].T + coef[:, 0]) ** 2, axis=0)


def time_peer(name: str, problem: Problem, limit: float) -> dict[str, tuple[Timing, float]]:
    """A peer that takes longer than `limit` over its path is stopped, and not cross-validated."""
    warnings.simplefilter("ignore")
    peer, penalties = PEERS[name], problem.penalties
    problem = problem._replace(X=np.asfortranarray(problem.X))

    def path(limit: float) -> np.ndarray:
        start, steps = time.perf_counter(), []
        for step in peer(problem, penalties):
            steps.append(step)
            if time.perf_counter() - start > limit:
                break
        return np.vstack(steps)

    _, first, _ = timed(lambda: path(0), repeats=0)
    coef, once, _ = timed(lambda: path(limit), repeats=0)
    if len(coef) < len(penalties):
        return {"path": (Timing(once, None, "over "), np.inf)}
    warm, residual = (
        min(once, timed(lambda: path(np.inf), 2)[2]),
        problem.residual(coef[:, 1:], coef[:, 0]),
    )
    results = {"path": (Timing(warm, first), residual)}
    if warm < limit and name != "jaxopt":
        _shared[:] = peer, problem, penalties
        with get_context("fork").Pool() as pool:
            cv = min(timed(lambda: pool.map(_fold, range(FOLDS + 1), 1), 1)[1:])
        results["CV"] = Timing(cv, first - warm + cv), residual
    return results
