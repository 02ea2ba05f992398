import re
from base64 import b64decode
from html import unescape

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

import jaxite
from tests.support import hostile_trial, regression, small_trial, study_of, three_arm_study

TABLE = small_trial()


def page(folder, model, data):
    """Return the page's markup, and the text that it shows."""
    fitted = model.fit(*data) if isinstance(data, tuple) else model.fit(data)
    jaxite.write_report(path := folder / "report.html", fitted, data)
    html = path.read_text(encoding="utf-8")
    return html, " ".join(unescape(re.sub(r"<[^>]*>", " ", html)).split())


def test_it_is_self_contained_and_holds_text_as_text_and_no_row(tmp_path):
    table, roles = hostile_trial()
    study = study_of(table.assign(id="patient" + table.id.astype(str)), **roles)
    html, text = page(tmp_path, model := jaxite.ITE(seed=7), study)
    figures = [b64decode(each).decode() for each in re.findall(r'src="data:[^,]*,([^"]*)"', html)]
    assert len(figures) == html.count("src=") >= 4
    assert not any(part in "".join([html, *figures]) for part in ("<script", "\x1b", "patient"))
    assert "href" not in html
    assert "site[<script>alert(1)</script>]" in text
    assert (
        "There is evidence that the effect differs between subjects (p < 0.001). It varies most "
        "clearly with $x^$" in text
    )
    assert f"recommends '=1+1' for {np.sum(model.predict(study) > 0)}" in text
    assert re.search(rf"jaxite {jaxite.__version__}, with Python.*jax \d.*The seed is 7", text)


def test_no_heterogeneity_is_said_plainly(tmp_path):
    effect = 2 * TABLE.x - 1.5 * (TABLE.site == "c")
    study = study_of(TABLE.assign(y=TABLE.y - ((TABLE.arm == "drug") - 0.5) * effect))
    _, text = page(tmp_path, jaxite.ITE(), study)
    assert "There is no evidence that the effect differs" in text.split("Each subject")[0]
    assert "rule recommends" not in text
    average, low, high = re.search(r"is ([\d.]+) higher .*?: ([\d.]+) to ([\d.]+)\)", text).groups()
    assert float(low) < 1 < float(high) < float(average) + 0.4


def test_no_direction_is_guessed(tmp_path):
    _, text = page(tmp_path, jaxite.ITE(), study_of(TABLE, higher_is_better=None))
    assert "There is evidence that the effect differs" in text
    assert "so no arm is recommended" in text


def test_a_study_too_small_to_check_says_so(tmp_path):
    kept = TABLE.groupby("arm").id.transform("rank", "dense") <= 3
    _, text = page(tmp_path, jaxite.ITE(), study_of(TABLE[kept]))
    assert "could not be tested" in text
    assert "There are no intervals" in text


def test_average_effects_of_three_arms(tmp_path):
    _, text = page(
        tmp_path, model := jaxite.ATE(outcome_model=LinearRegression()), three_arm_study()
    )
    assert (
        f"the outcome is {model.estimate_['high']:.3g} higher with 'high' than with 'placebo'"
        in text
    )


def test_predictions_are_judged_on_held_out_samples(tmp_path):
    (X, y), model = regression(0), jaxite.GroupAdaptiveRegressor(np.arange(12) // 4)
    assert "not clear that" not in page(tmp_path, model, (X, y))[1]
    assert "not clear that the model predicts" in page(tmp_path, model, (X, y[::-1]))[1]


def test_the_score_follows_the_models_classes_folds_and_data(tmp_path):
    X, y = regression(0)
    model = jaxite.GroupAdaptiveClassifier(folds=np.arange(60) % 4)
    _, text = page(tmp_path, model, (X, np.where(y > 0, "10", "9")))
    assert float(re.search(r"AUC is ([\d.]+) .* over 4 folds", text)[1]) > 0.65
    with pytest.raises(jaxite.InputError, match="data that this model was fitted to"):
        jaxite.write_report(tmp_path / "a.html", model, (X, y > 1))


def test_another_study_is_refused(tmp_path):
    with pytest.raises(jaxite.InputError, match="very Study"):
        jaxite.write_report(
            tmp_path / "a.html", jaxite.ITE().fit(study_of(TABLE)), study_of(TABLE[3:])
        )
