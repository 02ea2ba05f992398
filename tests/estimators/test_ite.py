"""`ITE` on the tables that users really bring."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_array_less
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import jaxite
from jaxite import ITE, InputError
from jaxite.core.solver import path
from tests.support import (
    assert_nearly_as_precise_as_the_oracle,
    oracle_stderr,
    small_trial,
    study_of,
)

TABLE = small_trial()
TRUTH = pd.Series({"intercept": 1, "visit": 0, "x": 2, "z": 0, "site[b]": 0, "site[c]": -1.5})


def fit(table=TABLE, **roles):
    return ITE().fit(study_of(table, **roles))


def polars(table):
    return pl.DataFrame({name: column.tolist() for name, column in table.items()})


@pytest.fixture(scope="module")
def model():
    return fit()


def test_it_recovers_the_effect_in_the_datas_units(model):
    assert list(model.coef_.index) == list(TRUTH.index)
    tables = [small_trial(seed) for seed in range(100)]
    assert_nearly_as_precise_as_the_oracle(
        [(fit(table).coef_[TRUTH.index] - TRUTH) / oracle_stderr(table) for table in tables]
    )
    assert not jax.config.jax_enable_x64


def test_a_large_trial_gives_the_effect_closely():
    """Four standard errors allow for chance and one for shrinkage: at most 0.12 in all."""
    table = small_trial(subjects=10_000)
    allowed = 5 * oracle_stderr(table)[TRUTH.index]
    assert allowed.max() < 0.12
    assert_array_less(abs(fit(table).coef_ - TRUTH), allowed)


AS_SHIPPED = """
import json, jaxite
from tests.support import small_trial, study_of

model = jaxite.ITE().fit(study_of(table := small_trial()))
print(json.dumps([model.coef_.tolist(), model.predict(table).tolist(), float(model.mean_effect_)]))
"""


def test_the_optimisation_level_that_ships_gives_the_same_fit(model):
    """The other tests compile with no optimisation, and their flags override the package's."""
    plain = {
        name: value for name, value in os.environ.items() if not name.startswith(("XLA_", "JAX_"))
    }
    command, root = [sys.executable, "-c", AS_SHIPPED], Path(__file__).parents[2]
    coef, effects, mean = json.loads(subprocess.check_output(command, env=plain, cwd=root))
    assert_allclose(coef, model.coef_, rtol=0, atol=1e-8)
    assert_allclose(effects, model.predict(TABLE), rtol=0, atol=1e-8)
    assert mean == pytest.approx(model.mean_effect_, abs=1e-8)


ARMS = {"0/1": (0, 1, None), "±1": (-1, 1, None), "bool": (False, True, None), "1/2": (1.0, 2.0, 2)}


@pytest.mark.parametrize(("control", "treated", "named"), ARMS.values(), ids=ARMS)
def test_arm_codings_give_one_fit_and_their_own_labels(model, control, treated, named):
    other = fit(TABLE.assign(arm=np.where(TABLE.arm == "drug", treated, control)), treated=named)
    assert_array_equal(other.coef_, model.coef_)
    expected = np.where(model.recommend(TABLE) == "drug", treated, control)
    assert_array_equal(other.recommend(TABLE), expected, strict=True)


@pytest.mark.parametrize("propensity", [0.5, None])
def test_swapping_the_arms_flips_every_sign_and_nothing_else(propensity):
    first, second = (fit(treated=arm, propensity=propensity) for arm in ("drug", "placebo"))
    assert_allclose(second.coef_, -first.coef_, atol=1e-7)
    assert_array_equal(second.recommend(TABLE), first.recommend(TABLE))
    assert "'placebo' minus 'drug'" in str(second.summary())


SAME_STUDY = {
    "shuffled": lambda t: t.sample(frac=1, random_state=0),
    "sorted by time": lambda t: t.sort_values("visit"),
    "text ids": lambda t: t.assign(id="S" + t.id.astype(str)),
    "huge ids": lambda t: t.assign(id=2**62 - t.id),
    "repeated index": lambda t: t.set_index(t.site.rename(None)),
    "stray spaces": lambda t: t.assign(
        site=t.site.where(t.index % 2 == 0, t.site + " "), arm="\xa0" + t.arm
    ),
    "numbers as text": lambda t: t.astype({"x": str, "y": str, "visit": str, "id": str}),
    "nullable dtypes": lambda t: t.convert_dtypes(),
    "categoricals": lambda t: t.astype({"site": "category", "arm": "category", "id": "category"}),
    "covariates on the first row only": lambda t: t.assign(x=t.x.where(t.visit == 1)),
    "polars": polars,
}


@pytest.mark.parametrize("change", SAME_STUDY.values(), ids=SAME_STUDY)
def test_the_same_study_in_another_form(model, change):
    table = change(TABLE.assign(expected=model.predict(TABLE)))
    other = fit(table)
    assert_allclose(other.coef_, model.coef_, atol=1e-7)
    assert_allclose(other.predict(table), table["expected"].to_numpy().astype(float), atol=1e-7)


def test_a_wide_table_is_the_same_study(model):
    wide = TABLE.pivot(index=["id", "arm", "x", "z", "site"], columns="visit", values="y")
    wide = wide.add_prefix("y").reset_index()
    other = fit(wide, outcome={1: "y1", 2: "y2", 4: "y4"}, time=None, subject=None)
    assert_allclose(other.coef_, model.coef_, atol=1e-7)
    assert other.coef_.index[1] == "time"


def test_other_units_give_the_same_model(model):
    table = TABLE.assign(y=1000 * TABLE.y + 5, visit=TABLE.visit * 86400 + 7, x=TABLE.x / 1e4 + 1)
    assert_allclose(fit(table).predict(table), 1000 * model.predict(TABLE), atol=1e-4)


@pytest.mark.slow
def test_constant_duplicate_and_offset_columns(model):
    table = TABLE.assign(flat=0.1, twin=TABLE.z, x=1e9 + TABLE.x)
    other = fit(table, covariates=["x", "z", "site", "flat"])
    assert other.coef_["flat"] == 0
    assert_allclose(other.predict(table), model.predict(TABLE), atol=1e-4)
    for method in "joint", "two-step":
        settings = dict(method=method, penalty=0, main_effect="linear")
        twins = ITE(**settings).fit(study_of(table, covariates=["x", "z", "site", "twin"]))
        assert_allclose(
            twins.predict(table), ITE(**settings).fit(study_of(TABLE)).predict(TABLE), atol=1e-4
        )


def test_prediction_matches_columns_by_name_and_rows_one_by_one(model):
    batch = model.predict(TABLE)
    assert_array_equal(model.predict(TABLE[TABLE.columns[::-1]].assign(extra="?")), batch)
    assert_allclose([model.predict(TABLE.iloc[[row]])[0] for row in range(9)], batch[:9])
    assert model.predict(TABLE.iloc[:0]).shape == (0,)
    assert_array_equal(model.predict(TABLE.assign(site=TABLE.site.str.upper())), batch)
    with pytest.raises(InputError, match="no column 'z'"):
        model.predict(TABLE.drop(columns="z"))
    with pytest.raises(InputError, match=r"'site' has categories .* 'mars'"):
        model.predict(TABLE.assign(site="mars"))


def test_no_time_means_the_average_over_visits():
    table = TABLE.assign(y=TABLE.y + (TABLE.arm == "drug") * TABLE.visit)
    model = fit(table)
    by_visit = pd.Series(model.predict(table))
    average = model.predict(table.drop(columns="visit"))
    assert by_visit[2] - by_visit[0] == pytest.approx(3, abs=0.3)
    assert_allclose(average, by_visit.groupby(table.id).transform("mean"))
    assert_array_equal(model.recommend(table), np.where(average > 0, "drug", "placebo"))
    worse = fit(table, higher_is_better=False)
    assert (worse.recommend(table) != model.recommend(table)).all()
    with pytest.raises(InputError, match="higher_is_better"):
        fit(higher_is_better=None).recommend(table)


def test_baseline_rows_become_covariates_in_fitting_and_prediction():
    start = TABLE[TABLE.visit == 1].assign(visit=0, y=lambda t: t.x)
    table = pd.concat([TABLE.assign(z=9.0), start])
    model = fit(table, covariates=["z", "site"], baseline=0)
    expected = fit(covariates=["z", "site", "x"])
    assert model.coef_.index[-1] == "baseline_y"
    assert_allclose(model.coef_, expected.coef_, atol=1e-7)
    assert_allclose(model.predict(table)[: len(TABLE)], expected.predict(TABLE), atol=1e-7)
    averaged = expected.predict(start.drop(columns="visit"))
    assert_allclose(model.predict(start), averaged, atol=1e-7)
    assert_allclose(
        model.predict(start[["z", "site"]].assign(baseline_y=start.x)), averaged, atol=1e-7
    )
    with pytest.raises(InputError, match="'z' changes over time"):
        model.predict(TABLE)
    with pytest.raises(InputError, match="baseline 'y'"):
        model.predict(TABLE.drop(columns="visit"))


def test_missing_values_are_filled_or_left_out_and_counted(model):
    table = TABLE.assign(x=TABLE.x.mask(TABLE.id < 6), y=TABLE.y.mask(TABLE.index % 20 == 5))
    gappy = fit(table)
    assert_array_equal(gappy.coef_, fit(table.dropna(subset="y")).coef_)
    assert "x[missing]" in gappy.coef_
    assert gappy.fill_["x"] == pytest.approx(table.x.mean())
    assert np.isfinite(gappy.predict(table)).all()
    assert gappy.facts_.counts.loc["outcomes missing"].sum() == 12
    assert "leaving depends only on the arm, the covariates and the outcomes seen" in " ".join(
        str(gappy.summary()).split()
    )
    with pytest.warns(jaxite.DataWarning, match="'x' were filled"):
        filled = model.predict(table)
    assert_allclose(filled, model.predict(table.fillna({"x": TABLE.x.mean()})))


@pytest.mark.slow
def test_rows_copied_under_their_clusters_id_add_no_information():
    once, roles = TABLE[TABLE.visit == 1], dict(subject=None, time=None, cluster="id")
    first, copied = (study_of(table, **roles) for table in (once, pd.concat([once] * 5)))
    assert_array_equal(copied.arrays().tuning_order, first.arrays().tuning_order)
    model = ITE(penalty=0, main_effect="linear")
    assert_allclose(clone(model).fit(copied).coef_, model.fit(first).coef_, atol=1e-8)
    assert ITE().fit(copied).covariance_.cluster > 0.99


def test_few_clusters_get_fewer_folds_or_an_error():
    roles = dict(cluster="litter", propensity="randomized")
    assert fit(TABLE.assign(litter=TABLE.arm + (TABLE.id % 3).astype(str)), **roles).n_folds_ == 3
    lone = TABLE.assign(litter=np.where(TABLE.arm == "drug", -1, TABLE.id % 4))
    with pytest.raises(InputError, match="'placebo' has 4 and 'drug' has 1"):
        fit(lone, **roles)


def test_no_covariates_and_no_heterogeneity():
    assert list(fit(covariates=[]).coef_.index) == ["intercept", "visit"]
    constant = ITE(penalty=1e6).fit(study_of(TABLE))
    assert not constant.coef_.iloc[2:].any()
    assert np.isfinite(constant.mean_effect_)


def test_extreme_propensities_are_clipped_and_no_overlap_is_refused():
    near = np.where(TABLE.id < 3, np.where(TABLE.arm == "drug", 0.999, 0.001), 0.5)
    with pytest.warns(jaxite.DataWarning, match="3 of 80 propensities"):
        model = fit(TABLE.assign(p=near), propensity="p")
    assert "3 clipped" in str(model.summary())
    with pytest.raises(InputError, match="no overlap"):
        fit(TABLE.assign(arm=np.where(TABLE.x > 0, "drug", "placebo")), propensity=None)


def test_seeds_cloning_and_pickling(model):
    assert_array_equal(clone(model).fit(study_of(TABLE)).coef_, model.coef_)
    assert ITE(seed=1).fit(study_of(TABLE)).coef_.equals(model.coef_)  # It has no folds.
    first, second = (ITE("full", seed=seed).fit(study_of(TABLE)).coef_ for seed in (0, 1))
    assert not first.equals(second)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(TABLE), model.predict(TABLE))
    with pytest.raises(NotFittedError):
        clone(model).predict(TABLE)


def test_a_study_of_similar_size_compiles_nothing(compiles):
    similar = small_trial(1, subjects=70).iloc[3:]
    assert not compiles(lambda: fit(similar, covariates=["x", "site"]), after=fit)
    # The detector does fire, for a size that no other test may use.
    assert compiles(lambda: fit(small_trial(subjects=1500)), after=fit)


def test_labels_stay_text_in_the_summary():
    table = TABLE.rename(columns={"x": "<script>"})
    table["site"] = table.site.map({"a": "$x$", "b": "=1+1", "c": "\x1b[31m[red]"})
    summary = fit(table, covariates=["<script>", "site"]).summary()
    assert "<script>" in str(summary)
    assert "\\x1b[31m[red]" in str(summary)
    assert "\x1b" not in str(summary)
    assert "&lt;script&gt;" in summary._repr_html_()
    assert "<script>" not in summary._repr_html_()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (dict(method="twostep"), "'two-step'"),
        (dict(effect="forest"), "effect must be"),
        (dict(covariance="nested"), "needs cluster="),
        (dict(covariance=jaxite.core.Covariance(0.6, 0.6)), "positive definite"),
        (dict(covariance=[["a"] * 3] * 3), "a matrix of numbers"),
        (dict(covariance=[[None] * 3] * 3), "a matrix of numbers|positive definite"),
        (dict(covariance=np.zeros((3, 3))), "positive definite"),
        (dict(covariance=jaxite.core.Covariance(subject=np.ones(2))), "are numbers"),
        (dict(method=jaxite.core.Method), r"write Method\(\)"),
        (dict(penalty=-1), "penalty"),
        (dict(folds=1), "folds"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        ITE(**settings).fit(study_of(TABLE))


@pytest.mark.slow
def test_a_path_cut_short_is_finished_by_the_whole_solver(monkeypatch):
    """The shortcut is made to stop at its fifth penalty, in the fit and in its replicates."""
    model = ITE(main_effect="linear").fit(study_of(TABLE))
    exact, expected = path.lasso_path, jaxite.bootstrap(model, study_of(TABLE), 3).coef
    cut = []

    def cut_short(*given):
        cut.append(True)
        return exact(*given).at[5:].set(0)

    monkeypatch.setattr(path, "lasso_path", cut_short)
    jax.clear_caches()
    try:
        assert_allclose(clone(model).fit(study_of(TABLE)).coef_, model.coef_, atol=1e-6)
        assert_allclose(jaxite.bootstrap(model, study_of(TABLE), 3).coef, expected, atol=1e-6)
        assert cut
    finally:
        jax.clear_caches()
