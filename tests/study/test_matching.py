"""What goes with a feature matrix is matched to it rightly, or refused."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import jaxite
from jaxite import InputError
from jaxite.inputs.codata import read_codata
from jaxite.inputs.matrix import Features
from jaxite.inputs.responses import read_survival
from tests.support import regression

X, Y = regression(0)
FRAME = pd.DataFrame(X).add_prefix("g")
GROUPS = pd.Series(list("aaaabbbbcccc"), FRAME.columns)
TIME, EVENT = pd.Series(np.ceil(30 * np.exp(-Y / 2))), pd.Series(1 * (np.arange(60) % 4 > 0))


def encode(groups, X=FRAME, codata=None, unpenalized=None):
    return read_codata(groups, codata, Features.of(X, X.shape[1], unpenalized), X.shape[1])


@pytest.mark.parametrize(
    "given",
    [
        GROUPS[::-1],
        GROUPS.to_dict(),
        GROUPS[::-1].to_frame(),
        GROUPS[::-1].reset_index(),
        GROUPS.set_axis(7 * np.arange(12)[::-1]),
    ],
)
@pytest.mark.parametrize("argument", ["groups", "codata"])
def test_names_are_not_paired_with_a_matrix_by_position(argument, given):
    with pytest.raises(InputError, match=r"keyed by name.*set_output.*by position"):
        encode(**{"groups": None, argument: given}, X=X)


def test_every_argument_by_column_needs_names_on_both_sides():
    for settings in dict(groups={"set": ["g1"]}), dict(groups=None, unpenalized=["g1"]):
        with pytest.raises(InputError, match="'g1', but X has no column names"):
            encode(**settings, X=X)
    for argument in "penalty_factors", "groups":
        with pytest.raises(InputError, match=f"{argument} is keyed by name"):
            jaxite.elastic_net_path(X, Y, **{argument: pd.Series(1, FRAME.columns)})


def test_a_pipeline_that_drops_names_is_told_how_to_keep_them():
    net = jaxite.GroupAdaptiveRegressor(GROUPS[::-1], retune=False)
    pipeline = make_pipeline(SimpleImputer(), net)
    with pytest.raises(InputError, match="set_output"):
        pipeline.fit(FRAME, Y)
    found = pipeline.set_output(transform="pandas").fit(FRAME, Y)[-1].coef_
    assert_allclose(found, net.set_params(groups=GROUPS.to_numpy()).fit(X, Y).coef_, atol=1e-9)


@pytest.mark.parametrize("kind", [int, str])
def test_numeric_ids_are_names_and_row_numbers_are_not(kind):
    ids, expected = 100 + 7 * np.arange(12), np.repeat([0, 1, 2], 4)
    table = FRAME.set_axis(ids.astype(kind), axis=1)
    more = pd.concat([GROUPS.set_axis(ids), pd.Series({5: "z"})])[::-1]
    assert_array_equal(encode(more, table).codata.cell, expected)
    for matrix in X, table:
        assert_array_equal(encode(GROUPS.set_axis(2 * np.arange(12)), matrix).codata.cell, expected)


UNMATCHED = {
    "2 of 299": (
        {"a": ["g0", *(f"ENSG{i}" for i in range(297))], "b": ["g1"]},
        "Only 2 of the groups' 299 members.*'ENSG0'.*'g2'",
    ),
    "a set with no match": (
        {"a": FRAME.columns[:8], "b": ["TP53"]},
        "1 of the groups: 'b'.*'TP53'.*'g0'",
    ),
    "another case": ({"a": [*FRAME.columns[:8], "G9"]}, "only by case.*'G9'.*'g9'"),
    "an empty set": ({"a": ["g0"], "b": []}, "'b'. Drop those"),
    "only an unpenalised member": ({"a": ["g0"], "b": ["g11"]}, "No penalised column.*'b'"),
    "a table in another spelling": (
        GROUPS.rename(str.upper).reset_index(),
        "no entry for the columns 'g0'.*named like 'G0'",
    ),
}


@pytest.mark.parametrize(("groups", "message"), UNMATCHED.values(), ids=UNMATCHED)
def test_poor_matches_show_both_spellings(groups, message):
    with pytest.raises(InputError, match=message):
        encode(groups, unpenalized=["g11"])


def test_a_panel_may_hold_few_of_a_pathways_members():
    sets = {"a": [*FRAME.columns[:6], *(f"x{i}" for i in range(194))], "b": ["g5", "g6", "g6"]}
    encoded = encode(sets)
    assert_array_equal(encoded.sizes, [6, 2, 5])
    assert_array_equal(encoded.shares, [0.03, 1, np.nan])


@pytest.mark.parametrize("fit", [jaxite.GroupAdaptiveCox().fit, jaxite.elastic_net_path])
def test_times_and_events_in_another_order_are_refused(fit):
    options = {} if fit.__name__ == "fit" else dict(family="cox")
    with pytest.raises(InputError, match=r"y\[0\] has the rows of X in another order"):
        fit(FRAME, (TIME[::-1], EVENT[::-1]), **options)
    with pytest.raises(InputError, match="rows in different orders"):
        fit(X, (TIME, EVENT[::-1]), **options)


@pytest.mark.parametrize("name", ["CNSR", "censored", "OS_CNSR", "isCensored", "cens"])
def test_a_status_named_for_censoring_is_asked_about(name):
    table = pd.DataFrame({"AVAL": TIME, name: 1 - EVENT})
    forms = table, table.iloc[:, ::-1], table.to_records(index=False), (TIME, table[name])
    for y in *forms, pa.Table.from_pandas(table):
        with pytest.raises(InputError, match=f"'{name}' may be 1 where the time is censored"):
            read_survival(y, 60)


@pytest.mark.parametrize("name", ["uncensored", "not_censored", "licensed", "status"])
def test_other_names_are_events(name):
    y = pd.DataFrame({"days_to_death_or_censoring": TIME, name: EVENT})
    assert_array_equal(read_survival(y, 60)[0][:, 1], EVENT)


def test_durations_are_days():
    table = pd.DataFrame({"followed": pd.to_timedelta(TIME, "D"), "died": EVENT == 1})
    forms = table, (table.followed, EVENT), table.to_records(index=False), table.to_numpy()
    for y in *forms, pl.from_pandas(table), pa.Table.from_pandas(table):
        assert_array_equal(read_survival(y, 60)[0], np.column_stack([TIME, EVENT]))


def test_survival_is_asked_for_at_durations_only_after_a_fit_to_durations(tmp_path):
    durations, weeks = pd.to_timedelta(TIME, "D"), pd.to_timedelta([2, 4], "W")
    plain = jaxite.GroupAdaptiveCox(retune=False).fit(FRAME, (TIME, EVENT))
    model = jaxite.GroupAdaptiveCox(retune=False).fit(FRAME, (durations, EVENT))
    jaxite.save(model, tmp_path / "m.jaxite")
    found = jaxite.load(tmp_path / "m.jaxite").predict_survival(FRAME, weeks)
    assert_allclose(found, plain.predict_survival(FRAME, [14, 28]))
    with pytest.raises(InputError, match="These are durations"):
        plain.predict_survival(FRAME, weeks)
    with pytest.raises(InputError, match="another order"):
        plain.score(FRAME, (TIME[::-1], EVENT[::-1]))


def test_the_summary_gives_each_groups_size_and_share_matched():
    sets = {"a": [*FRAME.columns[:6], "x", "y"], "b": FRAME.columns[4:9]}
    summary = jaxite.GroupAdaptiveRegressor(sets, retune=False).fit(FRAME, Y).summary()
    table = summary.sections["Groups, from the lightest penalty"][0].sort_index()
    assert table["features"].tolist() == [3, 6, 5]
    assert table["members matched"].tolist() == ["", "75%", "100%"]


def test_an_offset_for_new_rows_must_be_in_their_order(fit):
    with pytest.raises(InputError, match="offset has the rows of X in another order"):
        fit(FRAME).predict(FRAME, offset=TIME[::-1])


@pytest.fixture(params=["path", "adaptive"])
def fit(request):
    if request.param == "path":
        return lambda X: jaxite.elastic_net_path(X, Y, penalties=[0.05])
    return lambda X: jaxite.GroupAdaptiveRegressor(GROUPS.to_numpy(), retune=False).fit(X, Y)


def test_a_pyarrow_table_is_matched_by_name(fit):
    model, new = fit(FRAME), FRAME.iloc[:, ::-1].assign(note="?")
    for table in pa.Table.from_pandas(new), pl.from_pandas(new):
        assert_allclose(model.predict(table), model.predict(FRAME))
    assert_allclose(fit(pa.Table.from_pandas(FRAME)).predict(new), model.predict(FRAME))


def test_repeated_names_are_told_apart_by_their_order(fit):
    table = FRAME.rename(columns={"g1": "g0"})
    model, expected = fit(table), fit(FRAME).predict(FRAME)
    for new in table, table.assign(note="?"):
        assert_allclose(model.predict(new), expected)
    with pytest.raises(InputError, match="Several columns are named 'g0'"):
        model.predict(table.iloc[:, ::-1])
    with pytest.raises(InputError, match="Several columns are named 'g3'"):
        fit(FRAME).predict(pd.concat([FRAME, -FRAME.g3], axis=1))
