"""Labels, levels and codes keep their meaning from a file to a fit, and on to predictions."""

import numpy as np
import pandas as pd
import pyreadstat
from numpy.testing import assert_allclose

import jaxite
from tests.cli.test_commands import fields, run
from tests.study.test_matching import EVENT, FRAME, TIME
from tests.study.test_study import TABLE, YES_OR_NO
from tests.support import study_of


def test_a_labelled_file_from_fit_to_prediction():
    gap, yes = TABLE.id < 4, 1 * (YES_OR_NO.y == "yes")
    labels = {
        "y": {1: "yes", 2: "no"},
        "visit": {1: "Baseline", 2: "Week 6", 4: "Week 12"},
        "z": {999: "Unknown"},
    }
    coded = TABLE.assign(y=2 - yes, z=TABLE.z.mask(gap, 999))
    pyreadstat.write_sav(coded, "study.sav", variable_value_labels=labels)
    line = (
        "ite study.sav --outcome y --event yes --treatment arm --treated drug --covariates x,z "
        "--subject id --time visit --baseline Baseline --propensity 0.5 --save m.jaxite --json"
    )
    assert "'z' has 999 labelled 'Unknown'" in run(line).stderr
    found = fields(run(f"{line} --missing z=999"))["coef"]

    clean = TABLE.assign(y=yes, z=TABLE.z.mask(gap), visit=TABLE.visit.map({1: 0, 2: 6, 4: 12}))
    model = jaxite.ITE().fit(study_of(clean, covariates=["x", "z"], baseline=0))
    assert_allclose(list(found.values()), model.coef_, atol=1e-8)
    predicted = pd.DataFrame(fields(run("predict m.jaxite study.sav --json"))["predictions"])
    assert_allclose(predicted.effect, model.predict(clean), atol=1e-8)


def test_the_events_code_settles_a_censoring_column():
    status = np.where(EVENT, "dead", "alive")
    FRAME.assign(AVAL=TIME, CNSR=1 - EVENT, status=status).to_csv("X.csv", index=False)
    line = f"adaptive-net X.csv --outcome AVAL --features {','.join(FRAME)} --json --event"
    assert "--event CNSR=0" in run(line, "CNSR").stderr
    assert "'status' has 'alive', 'dead'" in run(line, "status=died").stderr
    expected = jaxite.GroupAdaptiveCox().fit(FRAME, (TIME, EVENT)).coef_
    for event in "CNSR=0", "status=dead":
        coef = fields(run(line, event))["coef"]
        assert_allclose([coef.get(name, 0) for name in FRAME], expected, atol=1e-6)


def test_a_labelled_code_among_features_is_asked_about():
    table = FRAME.assign(y=TIME, g0=FRAME.g0.mask(FRAME.index == 3, 999))
    pyreadstat.write_dta(table, "X.dta", variable_value_labels={"g0": {999: "Unknown"}})
    line = "adaptive-net X.dta --outcome y"
    assert "list 999 in --missing" in run(line).stderr
    for marks in "999", "g0=999":
        assert "given their column's mean: 1" in run(line, "--missing", marks).stdout
