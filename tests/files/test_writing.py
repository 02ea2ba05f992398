import os

import pandas as pd
import pytest

from jaxite import InputError, write_table
from jaxite.files.writing import replace_file


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    labels = ["=1+1", "@x", "+cmd", " =1", "-2.5", "Zürich", "\x1b[31m"]
    write_table(pd.DataFrame({"=arm": labels, "effect": -1.5}), path := tmp_path / "out.csv")
    assert path.read_bytes().startswith(b"\xef\xbb\xbf'=arm,effect\n'=1+1,-1.5\n")
    found = pd.read_csv(path).iloc[1:, 0].tolist()
    assert found == ["'@x", "'+cmd", "' =1", "-2.5", "Zürich", r"\x1b[31m"]


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "model").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space left"):
        replace_file(path, b"new")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_a_private_file_stays_private(tmp_path):
    (path := tmp_path / "model").touch(0o600)
    replace_file(path, b"new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)
