import os
from pathlib import Path

import jax
import pandas as pd
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def compiles(caplog):
    """Say whether a call compiles anything, after another has run."""

    def detect(call, after):
        after()
        after()  # The first may end by releasing all compiled code, if memory maps are scarce.
        caplog.clear()
        with jax.log_compiles():
            call()
        return "Compiling" in caplog.text

    return detect


@pytest.fixture(scope="session")
def real_data():
    """Read one of the real studies, which cannot be shipped with the project."""
    folder = os.environ.get("JAXITE_DATA")
    if not folder:
        pytest.skip("set JAXITE_DATA to the folder of real studies")
    return lambda name: pd.read_csv(Path(folder) / name)
