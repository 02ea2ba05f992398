"""The one score and the one cross-fitter, and inputs that must fail and not mislead."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxite
from jaxite import core
from jaxite.core.causal.ite import modifier_codata
from jaxite.core.causal.missing import dropout
from jaxite.core.causal.scores import score
from jaxite.core.linear.standardize import standardize
from jaxite.core.mixed import estimation
from jaxite.core.runtime.numerics import until_settled
from tests import designs

TABLE = designs.worse_controls_leave(0, 60)
ARRAYS = designs.study(TABLE).arrays()


def scored(arrays, weights):
    predicted = jnp.broadcast_to(arrays.covariates[:, :1, None] / 2, (len(weights), 4, 2))
    return score(arrays, predicted, arrays.propensity, weights)


def test_a_weight_is_a_count_of_subjects():
    counts = np.random.default_rng(0).permutation(np.resize([0, 1, 2], 60))
    chosen = np.repeat(np.arange(60), counts)
    copies = pd.concat([TABLE[TABLE.id == old].assign(id=new) for new, old in enumerate(chosen)])
    spoiled = replace(
        ARRAYS, outcome=ARRAYS.outcome * np.where(counts, 1, 50)[ARRAYS.layout.subject]
    )
    expected = scored(designs.study(copies).arrays(), np.ones(60)).by_arm()
    assert_allclose(scored(spoiled, 1.0 * counts).by_arm()[chosen], expected, atol=1e-8)


@pytest.mark.parametrize("gap", [True, False])
def test_the_linearization_is_the_derivative_through_the_regressions(gap, monkeypatch):
    """With the chance of staying held fixed, a weight acts only through the coefficients."""
    monkeypatch.setattr(dropout, "probability_of_staying", lambda _, stays, *__: (stays**0, 0))
    table = designs.trial(0, 2000)
    high = (table.x1 + table.y).groupby(table.id).transform("first") > 1
    missed = high & ((table.visit == 2) if gap else (table.visit >= 2))
    arrays = designs.study(table[~missed]).arrays()
    loadings = np.random.default_rng(0).normal(size=(1, 4)) * (1 + arrays.covariates[:, :1])
    scores, ones = scored(arrays, np.ones(2000)), np.ones(2000)
    slope = jax.grad(lambda weights: jnp.sum(loadings * scored(arrays, weights).outcomes))(ones)
    indirect = scores.indirect_influence(loadings[..., None])[:, 0]
    assert np.linalg.norm(indirect - slope) < 0.1 * np.linalg.norm(slope)
    if gap:  # A visit that everyone came to is left as it was.
        assert_allclose(scores.outcomes[:, 2], table.y[table.visit == 3])


@pytest.fixture(scope="module")
def average():
    return jax.jit(lambda weights, folds: core.fit_ate(ARRAYS, weights, folds=folds))


@pytest.mark.slow
def test_the_core_and_the_estimator_share_their_answer_under_dropout(average):
    found = average(np.ones(60), np.arange(60) % 5)
    ate = jaxite.ATE(folds=TABLE.id % 5, correction=False).fit(designs.study(TABLE))
    assert found.status == 0
    assert_allclose([found.estimate, found.stderr], [ate.estimate_, ate.stderr_], rtol=1e-4)


@pytest.mark.parametrize("folds", [1 + np.arange(60) % 5, np.full(60, 7), np.zeros(60, int)])
def test_folds_that_leave_a_unit_in_every_training_set_or_in_none_fail(average, folds):
    assert average(np.ones(60), folds).status != 0


def test_smaller_weights_mean_less_data(average):
    small, half = (average(np.full(60, each), np.arange(60) % 5).stderr for each in (0.01, 0.5))
    assert small > 5 * half


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_padding_changes_no_individual_effect_under_dropout(seed):
    table = TABLE.assign(y=TABLE.y + np.random.default_rng(seed).normal(size=len(TABLE)))
    bare, padded = core.fit_ite((study := designs.study(table)).arrays()), jaxite.ITE().fit(study)
    assert_allclose(padded.coef_, bare.coef, atol=1e-7)
    assert_allclose(padded.by_visit_, bare.by_visit[:, 0], atol=1e-7)


@pytest.mark.slow
def test_an_iteration_that_does_not_settle_says_so(monkeypatch):
    assert until_settled(lambda x: (x / 2, None), jnp.ones(1), 40)[2] == core.Status.CONVERGED
    assert until_settled(lambda x: (-x, None), jnp.ones(1), 40)[2] == core.Status.STEP_LIMIT
    monkeypatch.setattr(estimation, "EM_STEPS", 1)
    assert (
        core.fit_ite(ARRAYS, covariance="unstructured", n_folds=2).status == core.Status.STEP_LIMIT
    )
    found = core.estimate_covariance(ARRAYS.outcome, ARRAYS.layout, "unstructured")
    assert np.isnan(found.matrix).all()


@pytest.mark.slow
def test_a_failed_search_of_the_modifiers_codata_fails_the_fit(monkeypatch):
    search = modifier_codata.search
    monkeypatch.setattr(
        modifier_codata, "search", lambda *given: search(*given)._replace(status=jnp.int32(1))
    )
    codata = core.CoData(np.zeros(3, np.int32), (), 1)
    assert core.fit_ite(ARRAYS, codata=codata, n_folds=2).status == core.Status.STEP_LIMIT


@pytest.mark.slow
def test_a_matrix_needs_a_layout_with_its_visits():
    subject, time = np.divmod(np.arange(12), 3)
    columns, covariance = (
        core.Columns(np.ones((12, 1)), np.zeros((4, 0))),
        core.Covariance(matrix=np.eye(3)),
    )
    for layout in core.Layout.of(subject, time), core.Layout.of(subject, time, visits=[0, 1]):
        with pytest.raises(ValueError, match="visits="):
            core.gls(np.ones(12), columns, layout, covariance)
    crowded = core.Layout.of(subject, time, visits=[0, 3, 6])
    assert core.gls(np.ones(12), columns, crowded, covariance).status == core.Status.NOT_FINITE


@pytest.mark.slow
def test_gls_in_float32_with_a_calendar_year():
    random, subject = np.random.default_rng(0), np.arange(300) // 3
    year, age = 2010.0 + random.integers(6, size=300), 5000 + random.normal(size=100)
    y = 900 + 0.56 * (year - 2010) + age[subject] - 5000 + random.normal(size=300)
    layout = core.Layout.of(subject)
    columns = core.Columns(year[:, None], np.column_stack([np.ones(100), age]))
    X = np.column_stack([year, np.ones(300), age[subject]])
    with jax.enable_x64(False):
        fit = jax.tree.map(np.asarray, core.gls(y, columns, layout))
        assert int(core.gls(y, columns, layout, penalty=1e-3).status) == core.Status.UNDETERMINED
    assert fit.status == core.Status.CONVERGED
    assert_allclose(fit.coef, np.linalg.lstsq(X, y)[0], rtol=1e-3)


def test_rounding_error_is_not_standardised_into_a_signal():
    columns = np.column_stack([np.resize([0.3, 0.1 + 0.2], 10), 1e9 + np.arange(10)])
    assert (standardize(columns, np.ones(10))[2] > 0).tolist() == [False, True]
