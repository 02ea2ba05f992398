"""The command's cache of compiled code heals, and keeps to its size."""

import os
import subprocess
import sys
from pathlib import Path

from jaxite.cli import cache

SCRIPT = """
from jaxite.cli.command import Result, command
from jaxite.cli.main import app

@app.command()
@command
def double() -> Result:
    import jax
    return Result(str(jax.jit(lambda x: 2 * x)(4)), {})

app(["double"])
"""


def run():
    command, root = [sys.executable, "-c", SCRIPT], Path(__file__).parents[2]
    done = subprocess.run(command, env=os.environ, cwd=root, capture_output=True, text=True)
    return done.stdout, done.stderr


def test_an_entry_that_was_cut_short_is_written_anew(tmp_path):
    assert run() == ("8\n", "")
    (entry,) = tmp_path.glob("**/compiled/*lambda*")
    half = entry.stat().st_size // 2
    os.truncate(entry, half)
    assert run() == run() == ("8\n", "")
    assert entry.stat().st_size > half


def test_the_least_recently_used_go_first_and_only_from_our_own_folder(monkeypatch, tmp_path):
    monkeypatch.setattr(cache, "LARGEST_CACHE", 250)
    cache.use_cache()
    for folder, left in (Path(os.environ[cache.SETTING]), "ac"), (tmp_path / "chosen", "abc"):
        os.environ[cache.SETTING] = str(folder)
        folder.mkdir(parents=True)
        for name, read, written in ("a", 40, 10), ("b", 20, 20), ("c", 30, 30):
            (path := folder / f"{name}-cache").write_bytes(bytes(100))
            os.utime(path, (read, written))
        cache.tidy_cache([])
        assert sorted(path.name[0] for path in folder.iterdir()) == list(left)
