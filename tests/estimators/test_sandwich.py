"""CR2 and its degrees of freedom against their definitions in dense algebra."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import fractional_matrix_power
from scipy.stats import ttest_1samp, ttest_ind

from jaxite.inference.sandwich import Regression


@given(st.integers(0, 10**6))
def test_it_matches_the_definition(seed):
    random = np.random.default_rng(seed)
    cluster = random.permutation(np.repeat(np.arange(8), [1, 1, 2, 2, 3, 5, 7, 9]))
    X, y, contrast = random.normal(size=(30, 3)), random.normal(size=(30, 1)), random.normal(size=3)
    weights, variances = random.uniform(0.5, 2, (2, 30))
    found = Regression.of(X, y, weights, cluster, variances).estimates(contrast[None])

    X, y = X * np.sqrt(weights)[:, None], y[:, 0] * np.sqrt(weights)
    influence, residual_maker = contrast @ np.linalg.pinv(X), np.eye(30) - X @ np.linalg.pinv(X)
    forms = np.array(
        [
            influence[rows]
            @ fractional_matrix_power(residual_maker[rows][:, rows], -0.5)
            @ residual_maker[rows]
            for rows in cluster == np.arange(8)[:, None]
        ]
    )
    values = np.linalg.eigvalsh(forms * weights * variances @ forms.T)
    expected = influence @ y, np.linalg.norm(forms @ y), values.sum() ** 2 / (values @ values)
    assert_allclose(np.ravel(found), expected, rtol=1e-8)


def test_it_reduces_to_students_and_welchs_tests():
    y, ones, group = np.random.default_rng(0).normal(size=(12, 1)), np.ones(12), np.arange(12) < 5
    mean = Regression.of(ones[:, None], y, ones, np.arange(12), ones).estimates()
    assert_allclose(mean.table(None, 0.95).p_value, ttest_1samp(y, 0).pvalue)
    gap = Regression.of(np.column_stack([ones, group]), y, ones, np.arange(12), ones).estimates()
    assert_allclose(
        (gap.estimate / gap.stderr)[1], ttest_ind(y[group], y[~group], equal_var=False).statistic
    )


def test_what_the_data_cannot_determine_is_nan_and_never_zero():
    cluster, ones = np.arange(20) // 4, np.ones(20)
    X = np.column_stack([cluster > 0, cluster == 0, 0 * ones])
    found = Regression.of(X, np.arange(20.0)[:, None], ones, cluster, ones).estimates()
    assert np.isnan(found.estimate[:, 0]).tolist() == [False, False, True]
    assert np.isnan(found.stderr[:, 0]).tolist() == [False, True, True]
