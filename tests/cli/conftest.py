import gc
import os

import pytest


@pytest.fixture(autouse=True)
def own_home(monkeypatch, tmp_path):
    """The command changes settings and writes files, and none of that may outlive the test."""
    kept = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    monkeypatch.setattr(os, "environ", kept | {"HOME": str(tmp_path)})
    monkeypatch.chdir(tmp_path)
    thresholds = gc.get_threshold()
    yield
    gc.set_threshold(*thresholds)
