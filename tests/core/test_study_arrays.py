"""Studies made from a researcher's own arrays, traced or not."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxite import core
from tests.support import finite_difference, small_trial, study_of

SUBJECT, TIME = np.repeat(np.arange(60), 3), np.tile([1.0, 2.0, 4.0], 60)
CLUSTER = np.arange(60) // 3


def simulate(key, slope=2.0):
    x, arm, noise = jax.random.split(key, 3)
    x, arm = jax.random.normal(x, (60, 3)), jax.random.bernoulli(arm, 0.5, (60,))
    y = (x[:, 1] + arm * slope * x[:, 0])[SUBJECT] + 0.3 * jax.random.normal(noise, (180,))
    return y, x, arm


@pytest.mark.parametrize("cluster", [None, CLUSTER, 7 * CLUSTER[::-1]])
def test_traced_values_give_the_same_arrays(cluster):
    def make(y, x, arm, propensity):
        return core.StudyArrays.of(y, x, arm, SUBJECT, TIME, cluster, propensity)

    y, x, _ = simulate(jax.random.key(0))
    given = jnp.round(y), x.at[3, 0].set(jnp.nan), CLUSTER % 2, 0.4
    jax.tree.map(assert_array_equal, jax.jit(make)(*given), make(*given))


def test_the_fit_is_that_of_the_same_table():
    table = small_trial()
    first, rows = table.drop_duplicates("id"), table.sample(frac=1, random_state=0)
    arrays = core.StudyArrays.of(
        rows.y, first[["x", "z"]], first.arm == "drug", rows.id, rows.visit, propensity=0.5
    )
    expected = core.fit_ite(study_of(table, covariates=["x", "z"]).arrays()).coef
    assert_allclose(core.fit_ite(arrays).coef, expected, atol=1e-9)


@pytest.mark.slow
def test_a_simulation_study_is_one_program():
    def estimate(key, slope):
        arrays = core.StudyArrays.of(*simulate(key, slope), SUBJECT, TIME, propensity=0.5)
        fit = core.fit_ite(arrays)
        return fit.coef[2], fit.status

    study, keys = jax.jit(jax.vmap(estimate, (0, None))), jax.random.split(jax.random.key(0), 100)
    slopes, status = jax.device_get(study(keys, 2.0))
    assert not status.any()
    # Least squares on the true terms alone would have this standard error.
    assert np.sqrt(np.mean((slopes - 2) ** 2)) < 1.5 * (2 * 0.3 / np.sqrt(180))
    assert slopes[7] == pytest.approx(float(estimate(keys[7], 2.0)[0]), abs=1e-8)


@pytest.mark.slow
def test_derivatives_reach_the_simulation():
    @jax.jit
    def estimate(slope):
        arrays = core.StudyArrays.of(*simulate(jax.random.key(0), slope), SUBJECT, TIME, None, 0.5)
        return core.fit_ite(arrays, method="two-step", penalty=0.01).coef[2]

    expected = finite_difference(estimate, 2.0, 1.0)
    assert jax.grad(estimate)(2.0) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (dict(arm=2 * (CLUSTER % 2) - 1), "Number the arms from 0 to 1"),
        (dict(arm=np.arange(60) % 2, cluster=CLUSTER, assigned_by_cluster=True), "Arms vary"),
        (dict(propensity=np.linspace(0.2, 0.8, 60), cluster=CLUSTER), "Propensities vary"),
        (dict(propensity=1.0), "must be positive"),
        (dict(propensity=np.full((60, 2), 0.4)), "add to one"),
    ],
)
def test_bad_values_raise_or_if_traced_spoil_the_outcome(changes, message):
    given = dict(arm=CLUSTER % 2, propensity=0.5) | changes
    traced = {name: given.pop(name) for name in ("arm", "propensity")}

    def outcome(traced):
        return core.StudyArrays.of(TIME, np.eye(60, 2), subject=SUBJECT, **given, **traced).outcome

    with pytest.raises(ValueError, match=message):
        outcome(traced)
    assert np.isnan(jax.jit(outcome)(traced)).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (dict(arm=SUBJECT % 2), "arm needs an entry for each of 60 subjects"),
        (dict(subject=None), "outcome needs an entry for each of 60 rows"),
        (dict(covariates=np.ones(60)), "subjects by terms"),
        (dict(time=np.arange(180)), "Give the schedule"),
        (dict(arm=CLUSTER % 3, propensity=0.3), "a column for each"),
        (dict(propensity=np.full(180, 0.5)), "propensity needs an entry for each of 60"),
        (dict(time=TIME, visits=[4, 1, 2]), "visits must rise"),
        (dict(visits=[1, 2, 4]), "needs each row's time"),
        (dict(time=np.where(TIME > 2, np.nan, TIME)), "A time is missing"),
        (dict(subject=SUBJECT + 1), "subject takes whole numbers from 0 to 59"),
        (dict(continuous=[True, False]), "continuous takes whole numbers"),
        (dict(propensity="random"), "'randomized'"),
    ],
)
def test_bad_shapes_are_named(changes, message):
    given = dict(outcome=TIME, covariates=np.eye(60, 2), arm=CLUSTER % 2, subject=SUBJECT)
    with pytest.raises(ValueError, match=message):
        core.StudyArrays.of(**given | changes)


def test_a_traced_layout_is_refused():
    with pytest.raises(ValueError, match="cannot be traced"):
        jax.jit(lambda subject: core.StudyArrays.of(TIME, np.eye(60), CLUSTER % 2, subject))(
            SUBJECT
        )
