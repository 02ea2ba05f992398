import io
import json
import re
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression

import jaxite
from jaxite import InputError
from jaxite.saving.migrations import VERSION
from tests.saving.examples import MODELS, TABLE, answers
from tests.support import study_of

STORED = Path(__file__).with_name("format-1")
FIRST = {"ite-shapes": 4, "ite-rate": 5, "ite-hazard": 5, "ate-risk": 5, "ite-index": 5, "tree": 5}
FIRST |= {"classes": 6, "cox-strata": 6, "cv-relaxed": 6}


@pytest.mark.parametrize(
    ("name", "version"),
    [(name, v) for name in MODELS for v in range(FIRST.get(name, 1), VERSION + 1)],
)
def test_stored_models_answer_as_when_they_were_saved(name, version, tmp_path):
    folder = STORED.with_name(f"format-{version}")
    model = jaxite.load(folder / f"{name}.jaxite")
    expected = json.loads((folder / "answers.json").read_text())[name]
    assert_allclose(answers(model), expected, rtol=1e-12)
    jaxite.save(model, tmp_path / "again")
    assert answers(jaxite.load(tmp_path / "again")) == answers(model)
    assert not hasattr(model, "summary") or len(str(model.summary())) > 200


@pytest.mark.parametrize(
    "name",
    [
        "ite",
        pytest.param("ate", marks=pytest.mark.slow),
        pytest.param("classifier", marks=pytest.mark.slow),
        "cv",
    ],
)
def test_a_new_process_with_float64_off_gives_the_same_numbers(name, tmp_path):
    jaxite.save(model := MODELS[name](), path := tmp_path / "model")
    script = "import jaxite, sys; from tests.saving.examples import answers; "
    script += "print(answers(jaxite.load(sys.argv[1])))"
    printed = subprocess.check_output([sys.executable, "-c", script, path], cwd=STORED.parents[2])
    assert json.loads(printed) == answers(model)
    assert not hasattr(model, "summary") or str(jaxite.load(path).summary()) == str(model.summary())


@pytest.mark.parametrize(
    "model",
    [
        jaxite.ITE(main_effect=TABLE.y, folds=TABLE.id % 5),
        jaxite.ATE(outcome_model={"drug": TABLE.x, "placebo": TABLE.z}, folds=TABLE.id % 5),
    ],
    ids=["ite", "ate"],
)
def test_no_row_is_saved_even_from_the_settings(model, tmp_path):
    study = study_of(TABLE.assign(id="patient" + TABLE.id.astype(str)))
    jaxite.save(model.fit(study), path := tmp_path / "model")
    with ZipFile(path) as archive:
        text, *arrays = (archive.read(name) for name in archive.namelist())
    assert b"patient" not in text
    assert max(np.load(io.BytesIO(array)).size for array in arrays) <= 16
    assert not any(
        np.float64(value).tobytes() in b"".join(arrays) for value in (*TABLE.y, *TABLE.x)
    )
    with pytest.raises(InputError, match=r"does not hold its.*'folds'"):
        jaxite.load(path).fit(study)


def test_no_saved_number_is_one_subjects_own(tmp_path):
    table = TABLE.assign(p=np.clip(0.5 + TABLE.z / 50, 0.4, 0.6), visit=TABLE.visit + TABLE.y / 50)
    study, own = study_of(table, propensity="p"), table[["x", "z", "y", "p", "visit"]].to_numpy()
    for model in jaxite.ITE(effect="spline"), jaxite.ATE(outcome_model=LinearRegression()):
        jaxite.save(model.fit(study), path := tmp_path / "model")
        with ZipFile(path) as archive:
            text, *arrays = (archive.read(name) for name in archive.namelist())
        saved = [np.load(io.BytesIO(array)).ravel() for array in arrays]
        saved = np.concatenate([*saved, np.array(re.findall(rb"-?\d+\.\d+", text), float)])
        assert not np.isclose(own.reshape(-1, 1), saved, rtol=1e-10, atol=0).any()
    basis = jaxite.ITE(effect="spline").fit(study).effect_.basis
    knots = basis.low[:2] + np.vstack([basis.knots[:, :2], [1, 1]]) / basis.inverse_range[:2]
    assert not np.isclose(own.reshape(-1, 1), knots.ravel(), rtol=1e-10, atol=0).any()


def test_what_cannot_be_saved_or_asked_of_a_saved_model(tmp_path):
    code = jaxite.ITE(effect=LinearRegression(), main_effect="linear").fit(study_of(TABLE))
    for model, message in (jaxite.ITE(), "not fitted"), (TABLE, "not DataFrame"), (code, "is code"):
        with pytest.raises(InputError, match=message):
            jaxite.save(model, tmp_path / "model")
    assert not list(tmp_path.iterdir())
    with pytest.raises(InputError, match="saved model does not hold"):
        jaxite.load(STORED / "ate.jaxite").by_subgroup("site")


def changed(folder, member, change):
    with ZipFile(STORED / "ite.jaxite") as old, ZipFile(path := folder / "changed", "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == member else old.read(name))
    return path


def pickled(_):
    np.save(content := io.BytesIO(), np.array([print], object))
    return content.getvalue()


@pytest.mark.parametrize(
    ("member", "change", "message"),
    [
        (
            "model.json",
            lambda text: text.replace(b'"version": 1', b'"version": 9'),
            "version 9.*Upgrade",
        ),
        ("model.json", lambda text: text.replace(b'"arms": {', b'"os.system": {'), "damaged"),
        ("model.json", lambda text: text.replace(b'"fill_"', b'"predict"'), "damaged"),
        ("model.json", lambda text: text[:-9], "damaged"),
        ("arrays/0.npy", pickled, "damaged"),
    ],
)
def test_a_newer_or_altered_file(tmp_path, member, change, message):
    with pytest.raises(InputError, match=message):
        jaxite.load(changed(tmp_path, member, change))


def test_damage_anywhere_is_refused_or_harmless(tmp_path):
    whole, path = (STORED / "ite.jaxite").read_bytes(), tmp_path / "damaged"
    expected, refused = answers(jaxite.load(STORED / "ite.jaxite")), 0
    for place in range(0, len(whole), 13):
        for content in (
            whole[:place],
            whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :],
        ):
            path.write_bytes(content)
            try:
                assert answers(jaxite.load(path)) == expected
            except InputError:
                refused += 1
    assert refused > len(whole) / 13
