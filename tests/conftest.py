import os
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings

# The tests spend their time compiling, which these make up to three times as fast.
QUICK_COMPILATION = "--xla_backend_optimization_level=0"
if version("jaxlib").startswith("0.10."):
    QUICK_COMPILATION += " --xla_cpu_use_fusion_emitters=false"
os.environ.setdefault("XLA_FLAGS", QUICK_COMPILATION)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def room_to_compile():
    """The suite compiles more than one process can hold, and the core leaves JAX's caches alone."""
    from jaxite.core.runtime.execution import release_compiled_code

    release_compiled_code()


@pytest.fixture
def compiles(caplog):
    """Say whether a call compiles anything, even from the cache on disk, after another has run."""
    import jax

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
