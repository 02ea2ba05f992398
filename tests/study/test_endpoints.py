"""Reading counts, censored times, survey weights and a primary visit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from jaxite import DataWarning, InputError, Study

ROWS = np.arange(60)
TABLE = pd.DataFrame(
    {"arm": ROWS % 2, "y": 1.0 + ROWS % 7, "died": 1 * (ROWS % 5 > 0), "w": 1.0 + ROWS % 3}
)
TIMES, COUNTS, SURVEY = dict(status="died", horizon=5), dict(exposure="w"), dict(weights="w")


def changed(column, value):
    return TABLE.assign(**{column: TABLE[column].astype(object).mask(ROWS == 3, value)})


REFUSED = [
    (changed("y", -2), TIMES, "time cannot be negative.*-2 in row 3"),
    (TABLE, TIMES | dict(horizon=7.5), "past the follow-up of the arm 0, which ends at 7"),
    (TABLE, TIMES | dict(horizon=0.5), "No event comes by"),
    (TABLE, dict(status="died"), "horizon must be"),
    (TABLE, TIMES | dict(horizon=np.nan), "horizon must be"),
    (TABLE, dict(horizon=5), "need status="),
    (TABLE, dict(measure="risk"), "need status="),
    (TABLE, TIMES | dict(measure="hazard"), "measure must be one of"),
    (TABLE.assign(died=TABLE.died.replace(0, np.nan)), TIMES, "If a blank means no event"),
    (TABLE.assign(y=TABLE.y.where(TABLE.died > 0)), TIMES, "If a blank means no event"),
    (changed("died", 2), TIMES, "competing event"),
    (TABLE.assign(died=TABLE.died + 1), TIMES, "with event="),
    (TABLE.rename(columns={"died": "CNSR"}), TIMES | dict(status="CNSR"), "with event="),
    (TABLE, TIMES | dict(covariates=["died"]), "is the outcome or the arm"),
    (TABLE, TIMES | dict(status="y"), "cannot be the outcome"),
    (TABLE, TIMES | COUNTS, "Leave out time= and exposure="),
    (TABLE.assign(id=ROWS % 30), TIMES | dict(subject="id"), "several censored times"),
    (changed("y", -2), COUNTS, "whole number from zero up.*-2 in row 3"),
    (changed("y", 0.5), COUNTS, "whole number"),
    (changed("w", -1), COUNTS, "positive exposure.*-1 in row 3"),
    (changed("w", 0), COUNTS, "positive exposure"),
    (changed("w", None), COUNTS, "positive exposure"),
    (TABLE, dict(exposure=0), "positive number"),
    (TABLE, dict(exposure={1: "w"}), "needs a wide table"),
    (changed("w", -1), SURVEY, "cannot be negative.*-1 in row 3"),
    (changed("w", None), SURVEY, "gives the survey weight, but is missing"),
    (TABLE.assign(w=0), SURVEY, "Every survey weight"),
    (TABLE.assign(id=ROWS % 20), SURVEY | dict(subject="id"), "several weights"),
    (TABLE, dict(primary_visit=2), "needs time="),
]


@pytest.mark.parametrize(("table", "roles", "message"), REFUSED)
def test_bad_input_is_named(table, roles, message):
    with pytest.raises(InputError, match=message):
        Study(table, "y", "arm", **roles)


@pytest.mark.parametrize(
    ("status", "event"),
    [
        (TABLE.died > 0, None),
        (TABLE.died.astype(str), None),
        (TABLE.died + 1, 2),
        (1 - TABLE.died, 0),
        (TABLE.died.map({0: "alive ", 1: "dead"}), "dead"),
    ],
)
def test_a_status_may_have_any_codes(status, event):
    study = Study(TABLE.assign(died=status), "y", "arm", event=event, **TIMES)
    assert_allclose(study.arrays().follow_up.event, TABLE.died * (TABLE.y <= 5))
    assert study.facts.counts.loc["censored before it"].sum() == np.sum(
        TABLE.eval("y < 5 > 5 * died")
    )


def test_few_at_the_horizon_are_pointed_out():
    with pytest.warns(DataWarning, match="followed to the horizon"):
        Study(TABLE, "y", "arm", status="died", horizon=7)


def test_a_count_is_held_as_its_rate_and_no_time_is_a_missed_visit():
    table = TABLE.assign(z=(TABLE.y - 1) * (ROWS > 0), v=1.0 * (ROWS > 0))
    study = Study(table, {1: "y", 2: "z"}, "arm", exposure={1: 4, 2: "v"})
    assert_allclose(study.arrays().outcome[:3], [1 / 4, 2 / 4, 1])
    assert study.facts.counts.loc["outcomes missing"].tolist() == [1, 0]
    assert study.facts.counts.loc["events"].sum() == table.y.sum() + table.z.sum()


def test_a_weight_of_zero_leaves_the_subject_out():
    study = Study(changed("w", 0), "y", "arm", **SURVEY)
    kept = TABLE.w.drop(3)
    assert_allclose(study.arrays().survey_weights, kept / kept.mean())
    assert "weight of zero" in study.facts.notes[0]


@pytest.mark.parametrize(
    ("times", "wanted"),
    [
        (np.tile([2, 6, 12], 20), 6),
        (np.tile(["Week 2", "Week 6", "Week 12"], 20), "Week 6"),
        (np.tile([14, 42, 84], 20) + ROWS % 5 - 2.2, 42),
    ],
)
def test_a_primary_visit_is_found_by_its_time_or_label(times, wanted):
    table = TABLE.assign(id=ROWS // 3, arm=ROWS // 3 % 2, week=times)
    roles = dict(subject="id", time="week")
    study = Study(table, "y", "arm", primary_visit=wanted, **roles)
    assert study.arrays().visit_shares.tolist() == [0, 1, 0]
    with pytest.raises(InputError, match="No visit after baseline is at primary_visit=7"):
        Study(table, "y", "arm", primary_visit=7, **roles)
