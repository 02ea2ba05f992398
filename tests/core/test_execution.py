import jax
import pytest

from jaxite.core.runtime import execution
from jaxite.core.runtime.hardware import MAPS


@pytest.mark.skipif(not MAPS.exists(), reason="only Linux limits the memory maps")
@pytest.mark.parametrize(("room", "cleared"), [(1.2, True), (2.0, False)])
def test_compiled_code_is_released_only_near_the_limit(monkeypatch, tmp_path, room, cleared):
    calls, limit = [], tmp_path / "limit"
    limit.write_text(str(int(room * len(MAPS.read_bytes().splitlines()))))
    monkeypatch.setattr(execution, "MAP_LIMIT", limit)
    monkeypatch.setattr(jax, "clear_caches", lambda: calls.append(True))
    execution.release_compiled_code()
    assert bool(calls) == cleared
