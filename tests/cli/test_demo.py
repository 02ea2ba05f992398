import os
import re
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from jaxite.cli import trials
from jaxite.cli.main import app


def number_before(words, text):
    return float(re.search(rf"([\d.]+) {words}", text)[1])


@pytest.mark.slow
def test_the_real_trial_and_its_cache(tmp_path):
    output = subprocess.check_output(
        [sys.executable, "-m", "jaxite", "demo"], env=os.environ, text=True
    )
    text = " ".join(output.split())
    assert list(tmp_path.glob("**/jaxite/compiled/jit*"))
    assert "There is evidence" in (tmp_path / "jaxite-demo.html").read_text(encoding="utf-8")
    assert "OPT trial" in text
    assert number_before("mm more benefit where clinic is MN", text) == pytest.approx(
        0.27, abs=0.05
    )
    assert number_before("mm more benefit for each 1 mm", text) == pytest.approx(0.21, abs=0.06)


def test_without_the_extra_it_simulates_and_says_so(monkeypatch):
    monkeypatch.setattr(trials, "find_spec", lambda name: None)
    result = CliRunner().invoke(app, ["demo", "--details"], catch_exceptions=False)
    text = " ".join(result.output.split())
    assert text.startswith("A SIMULATED trial")
    assert "mmHg less benefit where diabetes is yes" in text
    assert "Working covariance" in text
