"""A saved net holds no subject's own value, and answers as the fitted one does."""

import io
import json
from zipfile import ZipFile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxite
from jaxite.estimators.nets.baseline_hazard import pooled_steps
from tests.support import regression

X, Y = regression(0)
SURVIVAL = np.c_[np.exp(-Y), np.arange(60) % 4 > 0]
GROUPS = np.arange(12) // 4


def saved_numbers(path):
    numbers = []
    with ZipFile(path) as archive:
        text, *arrays = (archive.read(name) for name in archive.namelist())
    json.loads(text, parse_float=lambda number: numbers.append(float(number)))
    return np.concatenate([numbers, *(np.load(io.BytesIO(each)).ravel() for each in arrays)])


@pytest.mark.parametrize(
    "fit",
    [
        lambda: jaxite.GroupAdaptiveCox(GROUPS).fit(X, SURVIVAL),
        lambda: jaxite.GroupAdaptiveRegressor(GROUPS).fit(X, Y),
        lambda: jaxite.cv_elastic_net(X, SURVIVAL, 5, "cox", n_penalties=16),
    ],
    ids=["cox", "regressor", "path"],
)
def test_no_saved_number_is_a_subjects_own(fit, tmp_path):
    jaxite.save(model := fit(), path := tmp_path / "model")
    own = np.concatenate([X.ravel(), Y, SURVIVAL[:, 0]])
    assert not np.isclose(saved_numbers(path)[:, None], own, rtol=1e-12, atol=0).any()
    method = "predict_survival" if hasattr(model, "event_times_") else "predict"
    assert_array_equal(getattr(jaxite.load(path), method)(X), getattr(model, method)(X))


def test_pooled_steps_keep_the_area_under_the_hazard_and_shared_times():
    time = np.array([1.0, 2, 3, 4, 5, 6, 7, 8, 9, 9, 9, 10, 30])
    event, ones = 1 * (time < 30), np.ones(13)
    hazard = (time[:, None] >= time) @ (event / np.sum(time[:, None] <= time, axis=1))
    times, logs = pooled_steps(time, event, ones, np.log(hazard))
    assert_allclose(np.exp(logs), hazard[[2, 5, 11]])
    assert np.diff([times[0], times[1], 7]) @ np.exp(logs[:2]) == pytest.approx(hazard[:6].sum())
    assert times[2] == 9
    # A lone event has no other to hide among.
    alone, _ = pooled_steps(time, 1 * (time == 3), ones, np.zeros(13))
    assert alone.tolist() == [time.mean()]


def test_a_loaded_net_treats_a_wild_value_as_the_fitted_one_does(tmp_path):
    wild = X.copy()
    wild[3, 0] = 999
    with pytest.warns(jaxite.DataWarning):
        jaxite.save(model := jaxite.GroupAdaptiveRegressor(GROUPS).fit(wild, Y), tmp_path / "model")
    loaded = jaxite.load(tmp_path / "model")
    with pytest.warns(jaxite.DataWarning, match="999 in row 3"):
        assert_array_equal(loaded.predict(wild), model.predict(wild))
    assert "treated as missing: 1" in str(loaded.summary())
