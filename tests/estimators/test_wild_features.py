"""One mistyped cell must not decide a group-adaptive fit, and real long tails must stand."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxite
from jaxite import DataWarning
from jaxite.inputs.wild import find_wild
from jaxite.inputs.wild_features import screen

N, P = 80, 200
GROUPS = np.array(list("abcd")).repeat(50)


def sample(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(N, P))
    return X, X[:, :3] @ [1.5, -1.5, 1.5] + random.normal(size=N)


def mistyped(X, row, column, value=999):
    X = pd.DataFrame(X.copy(), index=np.arange(len(X)) + 100).add_prefix("g")
    X.iloc[row, column] = value
    return X


@pytest.mark.parametrize(
    "kind",
    [
        "Regressor",
        pytest.param("Classifier", marks=pytest.mark.slow),
        pytest.param("Cox", marks=pytest.mark.slow),
    ],
)
def test_one_999_leaves_the_true_coefficients(kind):
    model, clean, found = getattr(jaxite, f"GroupAdaptive{kind}")(GROUPS), [], []
    for seed in range(8):
        X, y = sample(seed)
        y = {"Regressor": y, "Classifier": y > 0, "Cox": (np.exp(-y), np.arange(N) % 5 > 0)}[kind]
        clean.append(model.fit(X, y).coef_[:3])
        table = mistyped(X, 3, 0)
        with pytest.warns(DataWarning, match="999 in row 103 of column 'g0'\\. Each"):
            found.append(model.fit(table, y).coef_[:3])
        assert (table.iloc[3, 0], model.n_wild_) == (999, 1)
    assert_allclose(np.mean(found, axis=0), np.mean(clean, axis=0), rtol=0.2)
    if kind == "Regressor":
        assert_allclose(found, clean, rtol=0.2)


def test_a_wild_value_in_new_rows_counts_as_missing_too():
    X, y = sample(0)
    model, new = jaxite.GroupAdaptiveRegressor(GROUPS, 0.5).fit(X, y), sample(1)[0]
    expected = model.predict(mistyped(new, 5, 1, X[:, 1].mean()).to_numpy())
    wild = mistyped(new, 5, 1, -999).to_numpy()
    with pytest.warns(DataWarning, match="-999 in row 5 of column 1\\."):
        assert_allclose(model.predict(wild), expected)
    # Neither a column that the model does not use, nor modest extrapolation, is of concern.
    unused = mistyped(new, 5, np.flatnonzero(model.coef_ == 0)[0]).to_numpy()
    assert_allclose(model.predict(unused), model.predict(new))
    assert_allclose(model.predict(4 * new), 4 * new @ model.coef_ + model.intercept_)


def test_a_code_for_missing_in_many_columns_and_on_both_sides():
    X, y = sample(0)
    wild, random = X.copy(), np.random.default_rng(0)
    for code in 999, 999, -99:
        wild[random.integers(N, size=P), np.arange(P)] = code
    found = screen(wild, None, np.ones(N))
    assert_array_equal(found.values != wild, wild != X)
    assert_allclose(found.means, np.nanmean(np.where(wild == X, X, np.nan), axis=0))
    assert screen(X, y, np.ones(N)).values is X


def test_an_extreme_value_that_the_outcome_bears_out_stands():
    X, y = sample(0)
    y[3] += 1.5 * (200 - X[3, 0])
    model = jaxite.GroupAdaptiveRegressor(GROUPS).fit(table := mistyped(X, 3, 0, 200), y)
    assert model.n_wild_ == 0
    assert model.coef_[0] > 0
    assert_allclose(model.predict(table), table @ model.coef_ + model.intercept_)


def test_incomes_stand_in_the_fit_and_in_new_rows():
    for seed in range(20):
        X, new = np.random.default_rng(seed).lognormal(size=(2, 200, 20))
        found = screen(X, X[:, 0], np.ones(200))
        assert 0 not in found.columns
        assert len(found.rows) <= 1
        assert np.count_nonzero(new > found.limits[1]) <= 1


@pytest.mark.parametrize("name", ["colon_X", "cervical", "platelets", "nki70_X"])
def test_real_studies_are_left_as_they_are(real_data, name):
    X = real_data(f"{name}.csv.gz").select_dtypes("number").to_numpy(float)
    if name == "platelets":  # Column by column, it has isolated values.
        assert len(find_wild(X, None)[0]) > 0
    assert screen(X, None, np.ones(len(X))).values is X
