"""Whichever step of the group-adaptive fit fails, the result says so."""

import jax.numpy as jnp
import numpy as np
import pytest

from jaxite import core
from jaxite.core.adaptive import concave, final_fit, guard, retuning, steps
from jaxite.core.linear.tuner import Tuner
from tests.support import regression

X, Y = regression(3, n=40, p=60)
CODATA = core.CoData.of_groups(np.arange(60) // 20)
FAILED = core.Status.UNDETERMINED


def status(**options):
    return core.fit_group_adaptive(X, Y, CODATA, n_folds=3, **options).status


def spoil(monkeypatch, owner, name, when=lambda *_: True):
    """Make a function report a failure, with the values that it would have given."""
    function = getattr(owner, name)

    def spoilt(*args):
        result = function(*args)
        return result._replace(status=jnp.maximum(result.status, FAILED * when(*args)))

    monkeypatch.setattr(owner, name, spoilt)


@pytest.mark.parametrize(
    ("owner", "name", "options"),
    [
        (guard, "search", {}),
        (guard, "retune", {}),
        (retuning, "retune", {}),
        (steps, "_one_group", dict(aic=True, retune=False)),
        (concave, "fit_at", dict(prior=core.Bridge(), retune=False)),
        (concave, "_pilot", dict(prior=core.Bridge(), shrinkage=0.25)),
    ],
    ids=["fold's penalties", "with co-data", "without", "aic", "pilot", "folds' pilots"],
)
def test_a_failed_step(monkeypatch, owner, name, options):
    assert status(**options) == core.Status.CONVERGED
    spoil(monkeypatch, owner, name)
    assert status(**options) == FAILED


def test_a_failed_retuning_of_a_concave_prior(monkeypatch):
    spoil(monkeypatch, retuning, "retune", lambda model, _: model.factors.ndim == 2)
    assert status(prior=core.Bridge(), shrinkage=0.25) == FAILED


def test_a_failure_that_ends_the_search_for_a_count(monkeypatch):
    def in_the_search(model, *_):
        return bool(np.all(model.solver.tol == final_fit.FINAL_TOL))

    spoil(monkeypatch, Tuner, "solve", in_the_search)
    assert status(n_selected=5, retune=False) == FAILED


def test_a_held_out_loss_that_cannot_be_scored():
    assert status(tuning="cv", retune=False) == core.Status.CONVERGED
    assert status(tuning="cv", retune=False, folds=np.zeros(40, int)) != core.Status.CONVERGED
