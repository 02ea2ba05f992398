"""The branches for an accelerator and for a JAX without its internals, forced on this machine.

Each runs in a process of its own, since traced code remembers the branches that it took.
"""

import json
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxite import core
from jaxite.core.runtime import hardware, probe
from tests.support import regression, small_trial, study_of

X, Y = regression(0, n=40, p=300, family="logistic")
ARRAYS = study_of(small_trial()).arrays()
GROUPS = np.arange(300) // 100
JOBS = {
    "cv": lambda weights: (
        core.cv_elastic_net(
            X,
            Y,
            np.arange(40) % 3,
            3,
            weights=weights[:40],
            family="logistic",
            n_penalties=16,
            min_ratio=0.1,
            tol=1e-9,
        ).loss
    ),
    "adaptive": lambda weights: (
        core.fit_group_adaptive(
            X, Y, core.CoData.of_groups(GROUPS), weights[:40], shrinkage=0.25, retune=False
        ).coef
    ),
    "ite": lambda weights: core.fit_ite(ARRAYS, weights).coef,
    "ate": lambda weights: core.fit_ate(ARRAYS, weights).estimate,
}
WEIGHTS = 1.0 + np.arange(160).reshape(2, 80) % 3
ACCELERATOR = "jax.default_backend = lambda: 'gpu'"
NO_INTERNALS = "here.probe.TRACE_STATE = here.probe.HINT = None"


@cache
def results(name):
    return np.asarray(core.map_replicates(JOBS[name], WEIGHTS)).tolist()


def cuda_calls(name):
    """Return whether the job's program for CUDA has any of a CPU's routines or hints."""
    traced = jax.jit(jax.vmap(JOBS[name])).trace(WEIGHTS)
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    return [sign for sign in ("lapack", "xla_cpu") if sign in text]


def elsewhere(change, expression):
    script = "import jax, json; import tests.core.test_hardware as here\n"
    script += (
        f"jax.config.update('jax_enable_x64', True)\n{change}\nprint(json.dumps({expression}))"
    )
    run = partial(subprocess.check_output, cwd=Path(__file__).parents[2])
    return json.loads(run([sys.executable, "-c", script]))


@pytest.mark.slow
@pytest.mark.parametrize("name", JOBS)
def test_an_accelerators_branches_agree_and_lower_for_cuda(name):
    found, signs = elsewhere(ACCELERATOR, f"[here.results({name!r}), here.cuda_calls({name!r})]")
    assert_allclose(found, results(name), atol=1e-6)
    assert not signs


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="the hint is for a CPU")
def test_this_jax_has_what_the_probe_looks_for():
    """If this fails on a new JAX, results are still right, but come more slowly."""
    assert cuda_calls("cv") == ["xla_cpu"]
    assert probe.known_brief_options() == probe.BRIEF_OPTIONS
    assert not probe.transforming()
    assert jax.vmap(lambda _: probe.transforming())(np.ones(1))


@pytest.mark.slow
def test_a_jax_without_those_gives_the_same_results():
    assert_allclose(elsewhere(NO_INTERNALS, "here.results('cv')"), results("cv"), atol=1e-9)


def test_an_unknown_compiler_option_is_done_without(monkeypatch):
    monkeypatch.setattr(probe, "BRIEF_OPTIONS", {"xla_no_such_option": 1})
    assert probe.known_brief_options.__wrapped__() == {}


@pytest.mark.skipif(not hardware.MAPS.exists(), reason="only Linux limits the memory maps")
@pytest.mark.parametrize(("room", "cleared"), [(1.2, True), (2.0, False)])
def test_compiled_code_is_released_only_near_the_limit(monkeypatch, tmp_path, room, cleared):
    calls, limit = [], tmp_path / "limit"
    limit.write_text(str(int(room * len(hardware.MAPS.read_bytes().splitlines()))))
    monkeypatch.setattr(hardware, "MAP_LIMIT", limit)
    monkeypatch.setattr(jax, "clear_caches", lambda: calls.append(True))
    hardware.release_compiled_code()
    assert bool(calls) == cleared


def test_a_new_process_compiles_a_fit_only_once():
    """A module of JAX that loads during the first fit can change the key of all compiled code."""
    script = """
import sys, jax, jaxite
jax.config.update("jax_log_compiles", True)
for _ in range(2):
    print("Next fit", file=sys.stderr, flush=True)
    jaxite.cv_elastic_net([[1.0], [2.0], [4.0], [3.0]], [1.0, 2.0, 3.0, 4.0], 2, n_penalties=2)
"""
    log = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stderr
    assert [b"Compiling" in part for part in log.split(b"Next fit")[1:]] == [True, False]
