"""The whole procedure as a function of its weights."""

from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import jaxite
from jaxite import core
from jaxite.core.linear.splines import small_splines
from jaxite.core.linear.standardize import standardize
from tests.support import finite_difference, small_trial, study_of

METHODS = pytest.mark.parametrize("method", ["joint", "two-step"])
seeds = st.integers(0, 10**6)


def trial_with_gaps(seed):
    table = small_trial(seed)
    return table.assign(z=table.z.mask(table.id % 7 == 0), y=table.y.mask(table.index % 10 == 0))


def copies(table, counts):
    """Each subject as often as its count, under new ids."""
    chosen = np.repeat(np.arange(len(counts)), counts)
    return pd.concat(
        [table[table.id == old].assign(id=new) for new, old in enumerate(chosen)]
    ), chosen


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "propensity"), [("a-learning", None), ("two-step", "randomized")]
)
@settings(max_examples=8)
@given(seeds)
def test_a_weight_of_two_is_a_repeated_unit_and_zero_an_absent_one(method, propensity, seed):
    table = small_trial(seed)
    table["z"] = table.z.mask(table.id % 4 == 0)
    counts = np.random.default_rng(seed).permutation(np.resize([0, 1, 2, 1], 80))
    copied, chosen = copies(table, counts)
    table.loc[counts[table.id] == 0, ["x", "y"]] *= 1000
    folds = np.arange(80) % 5
    arrays, copied_arrays = (study_of(t, propensity=propensity).arrays() for t in (table, copied))
    weighted = core.fit_ite(arrays, counts.astype(float), method=method, folds=folds)
    expected = core.fit_ite(copied_arrays, np.ones(80), method=method, folds=folds[chosen])
    assert weighted.status == core.Status.CONVERGED
    assert_allclose(weighted.coef, expected.coef, atol=1e-6)


def test_a_unit_of_weight_zero_has_no_part_in_the_search():
    table, present = small_trial(), np.arange(80) % 4 > 0
    wild = table.assign(**{name: table[name] * np.where(present[table.id], 1, 3) for name in "xy"})
    fit = core.fit_ite(study_of(wild).arrays(), present.astype(float))
    expected = jaxite.ITE().fit(study_of(table[present[table.id]])).coef_
    assert_allclose(fit.coef, expected, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "setting", [dict(method="alrd"), dict(method="two-stage"), dict(effect="index")], ids=str
)
def test_nor_has_it_in_the_further_methods(setting):
    arrays, present = study_of(trial_with_gaps(0)).arrays(), np.arange(80) % 4 > 0
    scale = np.where(present, 1, 50)
    wild = replace(
        arrays,
        outcome=arrays.outcome * scale[arrays.layout.subject],
        covariates=arrays.covariates * scale[:, None],
    )
    fit, expected = (core.fit_ite(each, 1.0 * present, **setting) for each in (wild, arrays))
    assert fit.status == core.Status.CONVERGED
    assert_allclose(fit.averages[present], expected.averages[present], atol=1e-6)


@pytest.mark.slow
@METHODS
def test_jit_vmap_and_grad(method):
    arrays = study_of(trial_with_gaps(1)).arrays()
    random = np.random.default_rng(1)
    weights, probe = random.uniform(0.5, 2, (2, 80)), random.normal(size=7)

    def summary(weights, outcome):
        return core.fit_ite(replace(arrays, outcome=outcome), weights, method=method).coef @ probe

    mapped = jax.jit(jax.vmap(jax.value_and_grad(summary, (0, 1)), (0, None)))
    values, (by_weights, by_outcome) = mapped(weights, arrays.outcome)
    assert_allclose(values, [summary(each, arrays.outcome) for each in weights], rtol=1e-7)
    direction = random.normal(size=80)
    expected = finite_difference(lambda w: summary(w, arrays.outcome), weights[0], direction, 1e-4)
    assert_allclose(by_weights[0] @ direction, expected, rtol=1e-3)
    direction = random.normal(size=len(arrays.outcome))
    expected = finite_difference(lambda y: summary(weights[0], y), arrays.outcome, direction, 1e-4)
    assert_allclose(by_outcome[0] @ direction, expected, rtol=1e-3)


@pytest.mark.slow
def test_float32():
    arrays = study_of(trial_with_gaps(2), propensity=None).arrays()
    exact = core.fit_ite(arrays, penalty=0.02)
    with jax.enable_x64(False):
        fit = core.fit_ite(arrays, penalty=0.02)
    assert fit.coef.dtype == np.float32
    assert int(fit.status) == core.Status.CONVERGED
    assert_allclose(np.asarray(fit.coef), exact.coef, atol=2e-3)


def test_a_missing_outcome_in_the_arrays_fails_the_fit():
    arrays = study_of(small_trial()).arrays()
    fit = core.fit_ite(replace(arrays, outcome=np.append(np.nan, arrays.outcome[1:])), np.ones(80))
    assert fit.status == core.Status.NOT_FINITE


@given(seeds)
def test_folds_are_balanced_within_each_arm(seed):
    random = np.random.default_rng(seed)
    weights, arm = random.poisson(1, 50).astype(float), random.integers(2, size=50)
    folds = np.asarray(core.deal_folds(weights, random.permutation(50), arm, 5, seed))
    for group in 0, 1:
        assert np.ptp(np.bincount(folds[(arm == group) & (weights > 0)], minlength=5)) <= 1


def test_bends_are_orthonormal_natural_splines():
    random = np.random.default_rng(0)
    columns = np.column_stack([random.lognormal(size=103), random.integers(2, size=103)])
    columns[:3, 0], weights = [50, 60, 70], np.append(np.zeros(3), np.full(100, 0.01))
    scaled = standardize(columns, weights)[0]
    terms = np.asarray(small_splines(scaled, weights))
    basis = np.column_stack([np.ones(103), scaled[:, 0], terms[:, [0, 2]]])
    assert_allclose(basis.T * weights @ basis, np.eye(4), atol=1e-10)
    assert_allclose(np.diff(terms[:3], 2, axis=0), 0, atol=1e-8)  # Linear beyond the data.
    assert not terms[:, [1, 3]].any()  # A binary column cannot bend.
