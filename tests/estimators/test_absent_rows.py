"""Padding, and rows of weight zero, change nothing in any net."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import jaxite
from jaxite import core
from jaxite.core.adaptive.stacked import NET_TOL
from jaxite.estimators.nets.folds import row_folds
from jaxite.inputs.responses import read_response
from jaxite.report.adaptive import adaptive_page
from tests.support import regression

SEEDS = st.integers(0, 10**6)
GROUPS = np.arange(12) // 4


def sample(seed, rows, family):
    X, y = regression(seed, n=rows)
    if family == "cox":
        return X, np.c_[np.exp(-y), np.arange(rows) % 4 > 0]
    counts = 1.0 * np.random.default_rng(seed).poisson(np.exp(y / 2))
    return X, {"gaussian": y, "logistic": 1.0 * (y > 0), "poisson": counts}[family]


def with_absent_rows(seed, X, y, total):
    """Scatter rows of wild features and other outcomes among these, and give them no weight."""
    random = np.random.default_rng(seed)
    weights = 1.0 * random.permutation(np.arange(total) < len(X))
    more_X = 1000 * random.normal(size=(total, X.shape[1]))
    more_y = y[random.integers(len(y), size=total)]
    more_X[weights > 0], more_y[weights > 0] = X, y
    return more_X, more_y, weights


def estimator(family):
    if family == "cox":
        return jaxite.GroupAdaptiveCox(GROUPS)
    if family == "logistic":
        return jaxite.GroupAdaptiveClassifier(GROUPS)
    return jaxite.GroupAdaptiveRegressor(GROUPS, family=family)


# Twelve columns are guarded with 50 rows, and not with 100. The padded shapes say otherwise.
@pytest.mark.slow
@pytest.mark.parametrize(("rows", "shape"), [(100, (128, 32)), (50, (200, 12))])
@settings(max_examples=8)
@given(SEEDS)
def test_the_core_padded_and_the_estimator_agree_with_the_bare_core(rows, shape, seed):
    X, y = sample(seed, rows, "gaussian")
    more_X, more_y, weights = with_absent_rows(seed, X, y, shape[0])
    more_X, codata = np.pad(more_X, [(0, 0), (0, shape[1] - 12)]), core.CoData.of_groups(GROUPS)
    present = np.ones(rows, bool)
    folds = row_folds(X, read_response(y, "gaussian", present), present, 5, 0)
    with jax.enable_x64(True):
        bare, by_folds = (core.fit_group_adaptive(X, y, codata, folds=f) for f in (None, folds))
        stacked = core.fit_stacked(X, y, codata, folds=folds)
        padded = core.fit_group_adaptive(
            more_X, more_y, codata.take(np.arange(shape[1]) % 12), weights
        )
    assert_allclose(np.asarray(padded.coef)[:12], bare.coef, atol=1e-6)
    single = estimator("gaussian").set_params(l1_ratio=0.5)
    assert_allclose(single.fit(X, y).coef_, by_folds.coef, atol=1e-6)
    assert_allclose(estimator("gaussian").fit(X, y).coef_, stacked.coef, atol=NET_TOL)


@pytest.mark.parametrize(
    "family",
    [
        "gaussian",
        *(pytest.param(each, marks=pytest.mark.slow) for each in ("logistic", "poisson", "cox")),
    ],
)
@settings(max_examples=6)
@given(SEEDS, st.integers(40, 64))
def test_every_attribute_of_an_estimator(family, seed, rows):
    X, y = sample(seed, rows, family)
    expected = vars(estimator(family).fit(X, y))
    found = vars(estimator(family).fit(*with_absent_rows(seed, X, y, 100)))
    for name in (name for name in expected if name.endswith("_") and expected[name] is not None):
        ours, theirs = (each[name] for each in (found, expected))
        if name == "sources_":
            ours, theirs = ours.set_index("favours"), theirs.set_index("favours")
        assert_allclose(ours, theirs, rtol=1e-5, atol=1e-7, err_msg=name)


@pytest.mark.parametrize("family", ["gaussian", "logistic", "poisson", "cox"])
@settings(max_examples=6)
@given(SEEDS, st.integers(40, 64))
def test_a_cross_validated_path(family, seed, rows):
    X, y = sample(seed, rows, family)
    more_X, more_y, weights = with_absent_rows(seed, X, y, 100)
    options = dict(family=family, folds=5, n_penalties=16, min_ratio=0.05, tol=1e-9)
    expected = jaxite.cv_elastic_net(X, y, **options)
    found = jaxite.cv_elastic_net(more_X, more_y, weights=weights, **options)
    for name in "penalties", "coef", "intercept", "loss", "loss_stderr":
        assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-6, err_msg=name)


def test_the_reports_held_out_score():
    X, y = sample(0, 60, "gaussian")
    more = with_absent_rows(0, X, y, 100)
    pages = [
        adaptive_page(estimator("gaussian").fit(X, y, weights), X, y, sample_weight=weights)
        for X, y, weights in ((X, y, None), more)
    ]
    assert "On held-out samples" in pages[0].brief[1]
    assert pages[0].brief == pages[1].brief
