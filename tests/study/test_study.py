"""What `Study` makes of a table, and what it refuses."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxite import DataWarning, InputError, Study
from tests.support import small_trial, study_of

TABLE = small_trial()
THREE_ARMS = TABLE.assign(arm=TABLE.arm.mask(TABLE.id < 10, "other"))
START = pd.Timestamp("2024-01-01") + pd.to_timedelta(TABLE.id, "D")
DATED = TABLE.assign(start=START, visit=START + pd.to_timedelta(TABLE.visit, "W"))
YES_OR_NO = TABLE.assign(y=np.where(TABLE.y > 0.5, "yes", "no"))


def visits_named(*names):
    return TABLE.assign(visit=TABLE.visit.map(dict(zip((1, 2, 4), names, strict=True))))


def with_cell(column, value, row=4, table=TABLE):
    return table.assign(**{column: table[column].astype(object).mask(table.index == row, value)})


REFUSED = {
    "arms as text": (TABLE, dict(treated=None), "'drug', 'placebo'. Say which"),
    "arms as 1 and 2": (TABLE.assign(arm=1 + TABLE.id % 2), dict(treated=None), "treated="),
    "unknown arm": (TABLE, dict(treated="Drug"), "'Drug' is not in column 'arm'"),
    "three arms": (THREE_ARMS, {}, "3 arms.*control="),
    "one arm": (TABLE.assign(arm="drug"), {}, "only one arm"),
    "missing arm": (
        TABLE.assign(arm=TABLE.arm.mask(TABLE.id == 1, "  ")),
        {},
        "gives the arm.*: 3, 4, 5",
    ),
    "missing id": (with_cell("id", None), {}, "'id' gives the subject"),
    "missing time": (with_cell("visit", None), {}, "'visit' gives the time"),
    "rounded ids": (TABLE.assign(id=1e17 + TABLE.id), {}, "too large"),
    "infinite outcome": (with_cell("y", np.inf), {}, "inf in row 4"),
    "stray word": (with_cell("x", "refused"), {}, "'refused' in row 4"),
    "detection limit": (with_cell("x", "<0.5"), {}, "'<0.5' in row 4"),
    "decimal commas": (
        TABLE.assign(x=TABLE.x.astype(str).str.replace(".", ",")),
        {},
        "decimal point",
    ),
    "free text": (TABLE.assign(site="note " + TABLE.id.astype(str)), {}, "80 different labels"),
    "date covariate": (DATED.assign(x=START, visit=TABLE.visit), {}, "'x' must hold.*are dates"),
    "dates as text": (TABLE.assign(x=START.astype(str)), {}, "'x' has 80.*are dates"),
    "dates with points": (TABLE.assign(x=START.dt.strftime("%d.%m.%Y")), {}, "are dates"),
    "duration covariate": (TABLE.assign(x=START - START[0]), {}, "are durations"),
    "bytes": (TABLE.assign(site=TABLE.site.map(str.encode)), {}, "b'.' in row 0.*are bytes"),
    "id in the index": (TABLE.set_index("id"), {}, "'id' is in the table's index.*reset_index"),
    "time in the index": (TABLE.set_index("visit"), {}, "'visit' is in the table's index"),
    "stacked parameters": (
        pd.concat([TABLE.assign(PARAMCD="SBP"), TABLE.assign(PARAMCD="DBP", y=TABLE.y - 4)]),
        {},
        "differ in column 'PARAMCD', which has 'SBP', 'DBP'. If these are parameters stacked",
    ),
    "copied rows": (pd.concat([TABLE, TABLE]), {}, "drop the copies"),
    "mixed case": (with_cell("site", "A"), {}, "only by case: '[Aa]', '[Aa]'"),
    "mistyped column": (TABLE, dict(outcome="Y"), "Did you mean 'y'"),
    "repeated column": (pd.concat([TABLE, TABLE.x], axis=1), {}, "several columns named 'x'"),
    "two arms": (
        with_cell("arm", {"drug": "placebo", "placebo": "drug"}[TABLE.arm[4]]),
        {},
        "two arms.*: 1. Correct",
    ),
    "reused ids": (TABLE.assign(id=TABLE.id % 40), {}, "compound id"),
    "two clusters": (
        with_cell("c", 99, table=TABLE.assign(c=TABLE.id // 4)),
        dict(cluster="c"),
        "two clusters: 1",
    ),
    "repeated visit": (with_cell("visit", 1), {}, "time repeated.*: 1"),
    "changing covariate": (with_cell("z", 0.0), {}, "'z' changes within.*baseline="),
    "outcome as covariate": (TABLE, dict(covariates=["y"]), "'y'.*baseline="),
    "arm as covariate": (TABLE, dict(covariates=["arm"]), "'arm'.*baseline="),
    "arm in disguise": (TABLE.assign(z=TABLE.arm == "drug"), {}, "'z' is the arm"),
    "time zero": (TABLE.assign(visit=TABLE.visit - 1), {}, "baseline=0.*baseline='none'"),
    "absent baseline": (TABLE, dict(baseline=0), "No visit is at baseline=0"),
    "study day 1": (visits_named(1, 29, 57), {}, "'visit' 1.*baseline=1.*baseline='none'"),
    "day 1 by label": (visits_named("Day 1", "Day 4", "Day 8"), {}, "baseline=1"),
    "CDISC's day 1": (TABLE.assign(ADY=TABLE.visit), dict(time="ADY"), "baseline=1"),
    "SAS's zero": (visits_named(5.397605346934028e-79, 4, 8), {}, "baseline=0"),
    "a rounded zero": (visits_named(0.1 + 0.2 - 0.3, 4, 8), {}, "baseline=0"),
    "a visit before zero": (visits_named(-7, 14, 28), {}, "baseline=-7"),
    "a visit named baseline": (visits_named("Baseline", "Week 2", "Week 4"), {}, "baseline=0"),
    "mixed units": (visits_named("Day 3", "Week 2", "Week 4"), {}, "mix units.*'Day 3', 'Week 4'"),
    "a doubtful minus": (visits_named("Day-7", "Day7", "Day14"), {}, "mix units or wordings"),
    "no number": (visits_named("Week 1", "Week 2", "End"), {}, "'End' of 'visit' have no single"),
    "a word among times": (visits_named(1, 2, "EOT"), {}, "'EOT' of 'visit' have no single"),
    "two numbers": (visits_named("C1 D8", "C2 D1", "C2 D8"), {}, "'C1 D8'.*no single number"),
    "two visits at zero": (visits_named("Baseline", "Week 0", "Week 4"), {}, "would share time 0"),
    "baseline in another unit": (
        visits_named("V1", "V2", "V4"),
        dict(baseline="Day 1"),
        "'Day 1' is not named like",
    ),
    "text outcome": (YES_OR_NO, {}, "levels 'no', 'yes'. Say which counts as 1 with event="),
    "unknown event": (YES_OR_NO, dict(event="dead"), "event='dead' is not in column 'y'"),
    "three levels": (with_cell("y", "maybe", table=YES_OR_NO), dict(event="yes"), "has 3: 'maybe'"),
    "censored times": (
        TABLE.query("visit == 1").assign(y=TABLE.id % 2, visit=TABLE.id + 0.5),
        {},
        "censored times.*status= and horizon=.*GroupAdaptiveCox",
    ),
    "dates as serial numbers": (
        TABLE.assign(start=45_300, visit=45_300 + TABLE.visit),
        dict(baseline="start"),
        "'visit' holds numbers, such as 45301.*save them as dates",
    ),
    "dates alone": (DATED, {}, "baseline date"),
    "no subject": (TABLE, dict(subject=None), "needs subject="),
    "constant outcome": (TABLE.assign(y=3), {}, "3 in all 240 rows"),
    "no outcome in an arm": (
        TABLE.assign(y=TABLE.y.where(TABLE.arm == "drug")),
        {},
        "'placebo', 0",
    ),
    "empty covariate": (TABLE.assign(x=np.nan), {}, "'x' is missing for every"),
    "propensity of one": (TABLE, dict(propensity=1), "strictly between"),
    "propensities of zero": (TABLE.assign(p=TABLE.id / 80), dict(propensity="p"), "0.0 in row 0"),
    "changing propensity": (TABLE.assign(p=TABLE.visit / 8), dict(propensity="p"), "varies within"),
    "one-arm stratum": (TABLE, dict(propensity="randomized", strata="id"), "no overlap"),
    "clashing terms": (
        TABLE.assign(intercept=TABLE.x),
        dict(covariates=["intercept"]),
        "named 'intercept'",
    ),
    "marks for no column": (TABLE, dict(missing={"X": -99}), "'X', which is no outcome"),
    "baseline as a switch": (TABLE, dict(baseline=True), "time of the baseline visit"),
    "a column itself": (TABLE, dict(outcome=TABLE.y), "by its name"),
    "no rows": (TABLE.iloc[:0], {}, "no rows"),
    "not a table": (TABLE.to_numpy(), {}, "DataFrame"),
}


@pytest.mark.parametrize(("table", "roles", "message"), REFUSED.values(), ids=REFUSED)
def test_bad_input_names_its_cause(table, roles, message):
    with pytest.raises(InputError, match=message):
        study_of(table, **roles)


def test_the_table_is_left_as_it_was():
    table = with_cell("site", TABLE.site[4] + " ")
    before = table.copy()
    study_of(table)
    pd.testing.assert_frame_equal(table, before)


@pytest.mark.parametrize(
    ("mark", "missing"), [("NA", None), (".", None), (" ", None), (-99, [-99]), ("?", {"x": "?"})]
)
def test_marks_for_missing(mark, missing):
    gap = TABLE.id == 3
    marked = pd.Series(TABLE.x.astype(object).mask(gap, mark).tolist())
    study = study_of(TABLE.assign(x=marked), missing=missing)
    assert_array_equal(
        study.arrays().covariates, study_of(TABLE.assign(x=TABLE.x.mask(gap))).arrays().covariates
    )
    assert study.terms[2:4] == ["x", "x[missing]"]


def test_policies_for_missing_covariates():
    table = TABLE.assign(site=TABLE.site.mask(TABLE.id < 5, ""))
    assert study_of(table).terms[-3:] == ["site[b]", "site[c]", "site[missing]"]
    assert list(study_of(table, missing_covariates="drop").units) == list(range(5, 80))
    with pytest.raises(InputError, match="'site' is missing for 5 of 80"):
        study_of(table, missing_covariates="error")
    with pytest.warns(DataWarning, match="'x' is missing for 60 of 80"):
        study_of(TABLE.assign(x=TABLE.x.mask(TABLE.id < 60)))


def test_levels_and_their_reference():
    def terms(column, **roles):
        return study_of(TABLE.assign(c=column), covariates="c", **roles).terms[2:]

    codes = TABLE.site.map({"a": 10.0, "b": 2.0, "c": 1.0})
    assert terms(codes) == ["c"]
    assert (
        terms(codes, categorical="c") == terms(codes.astype(int).astype(str)) == ["c[2]", "c[10]"]
    )
    assert terms(pd.Categorical(TABLE.site, ["unused", "c", "a", "b"])) == ["c[a]", "c[b]"]
    assert terms(TABLE.site.map({"a": "<65", "b": ">=65", "c": "<65"})) == ["c[>=65]"]
    assert terms(TABLE.site.map({"a": "EU", "b": "NA", "c": "EU"}).astype("category")) == ["c[NA]"]
    genotype = TABLE.site.map({"a": "AA", "b": "Aa", "c": "aa"}).astype("category")
    assert terms(genotype) == ["c[Aa]", "c[aa]"]


def test_a_pair_is_picked_from_several_arms():
    shares = {"drug": 0.4, "placebo": 0.5, "other": 0.1}
    pair = study_of(THREE_ARMS, control="placebo", propensity=shares)
    assert len(pair.units) == 70
    assert_allclose(pair.arrays().propensity[:, 1], 4 / 9)
    every = study_of(THREE_ARMS, treated=None, control="placebo", propensity=shares)
    assert every.schema.arms.labels == ("placebo", "drug", "other")
    assert_allclose(every.arrays().propensity[0], [0.5, 0.4, 0.1])


def test_stray_visits_do_not_move_the_mean_time():
    late = (TABLE.visit == 4) & (TABLE.id < 8)
    study = study_of(TABLE.assign(visit=TABLE.visit + late * (1 + TABLE.id) / 9))
    assert study.schema.mean_time == 7 / 3


def test_a_missed_visit_needs_no_time():
    study = study_of(with_cell("y", None, table=with_cell("visit", None)))
    assert study.facts.counts.loc["outcomes missing"].sum() == 1


def test_designs_that_look_like_mistakes_are_pointed_out():
    with pytest.warns(DataWarning, match="20 visits at 'visit' 0 or before"):
        study_of(TABLE.assign(visit=TABLE.visit - 2 * ((TABLE.visit == 1) & (TABLE.id < 20))))
    litter = TABLE.arm + (TABLE.id % 8).astype(str)
    with pytest.warns(DataWarning) as caught:
        study = study_of(
            TABLE.assign(
                c=litter.mask(TABLE.id == TABLE.id[TABLE.arm == "placebo"].min(), "drug0")
            ),
            cluster="c",
        )
    assert re.search("hold both arms.*They are 'drug0'", str(caught[0].message))
    assert "drug0" not in str(study.facts.notes)


def test_blank_rows_are_skipped():
    assert len(study_of(TABLE.reindex(range(245))).arrays().outcome) == 240


def test_time_zero_can_follow_treatment():
    assert study_of(TABLE.assign(visit=TABLE.visit - 1), baseline="none").arrays().time.min() == 0


@pytest.mark.parametrize("spelling", [None, "%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d%b%Y"])
def test_dates_count_from_the_baseline_date(spelling):
    table = DATED.iloc[1:].assign(visit=DATED.visit + pd.Timedelta(hours=9))
    if spelling:
        table = table.assign(
            **{name: table[name].dt.strftime(spelling) for name in ("start", "visit")}
        )
    study = study_of(table, baseline="start", time_unit="weeks")
    assert_allclose(study.arrays().time, TABLE.visit[1:])


def test_ambiguous_dates_are_refused():
    table = TABLE.assign(start="01/01/2024", visit="0" + TABLE.visit.astype(str) + "/03/2024")
    with pytest.raises(InputError, match="day and month are ambiguous"):
        study_of(table, baseline="start")


def test_the_last_visit_up_to_the_baseline_date_is_the_baseline():
    first = DATED[TABLE.visit == 1]
    early = [first.assign(visit=first.start - pd.Timedelta(days=days), y=days) for days in (9, 2)]
    arrays = study_of(pd.concat([DATED, *early]), baseline="start").arrays()
    assert len(arrays.outcome) == 240
    assert (arrays.covariates[:, -1] == 2).all()


def test_the_unit_of_assignment_follows_the_arms():
    by_litter = study_of(
        TABLE.assign(c=TABLE.arm + (TABLE.id % 3).astype(str)), cluster="c"
    ).arrays()
    assert (by_litter.layout.n_blocks, by_litter.n_units) == (6, 6)
    by_site = study_of(TABLE, cluster="site").arrays()
    assert (by_site.layout.n_blocks, by_site.n_units, by_site.layout.cluster) == (80, 3, None)


def test_a_propensity_that_contradicts_the_data_is_pointed_out():
    with pytest.warns(DataWarning, match="averages 0.10, but 50% were treated"):
        study_of(TABLE, propensity=0.1)
    with pytest.warns(DataWarning, match="does not follow it"):
        study_of(TABLE.assign(p=np.where(TABLE.arm == "drug", 0.3, 0.7)), propensity="p")


def test_the_faults_of_real_files(real_data):
    growth = real_data("washb_anthro.csv")
    arms = growth.query("dataid == 3407").tr.unique()
    with pytest.raises(InputError, match=r"two arms.*3407.*Correct those rows"):
        Study(growth, "laz", "tr", control=arms[0], subject=["dataid", "childid"], time="svy")
    with pytest.warns(DataWarning, match="'BL.Cig.Day' is missing"):
        study = Study(
            real_data("opt.csv"), "V3.PD.avg", "Group", ["BL.Cig.Day", "OAA1"], treated="T"
        )
    assert study.terms[1:] == ["BL.Cig.Day", "BL.Cig.Day[missing]", "OAA1", "OAA1[missing]"]
