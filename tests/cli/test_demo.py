import re

import pytest
from typer.testing import CliRunner

from jaxite.cli import trials
from jaxite.cli.main import app


def demo(*options):
    result = CliRunner().invoke(app, ["demo", *options], catch_exceptions=False)
    assert result.exit_code == 0
    return " ".join(result.output.split())


def number_before(words, text):
    return float(re.search(rf"([\d.]+) {words}", text)[1])


def test_the_real_trial():
    text = demo()
    assert "OPT trial" in text
    assert number_before("mm more benefit where clinic is MN", text) == pytest.approx(
        0.27, abs=0.05
    )
    assert number_before("mm more benefit for each 1 mm", text) == pytest.approx(0.21, abs=0.06)


def test_without_the_extra_it_simulates_and_says_so(monkeypatch):
    monkeypatch.setattr(trials, "find_spec", lambda name: None)
    text = demo("--details")
    assert text.startswith("A SIMULATED trial")
    assert "mmHg less benefit where diabetes is yes" in text
    assert "Working covariance" in text
