"""Jobs in threads: the caller's settings, errors, Ctrl-C, and forked processes."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import jax
import numpy as np
import pytest
import sklearn

from jaxite import core
from jaxite.core.runtime import threads

ROOT = Path(__file__).parents[2]
# Only a hang takes this long.
PATIENCE = 120
POSIX = pytest.mark.skipif(os.name != "posix", reason="it needs signals and fork")


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(threads, "usable_cores", lambda: 2)


def python(script):
    command = [sys.executable, "-c", script]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=PATIENCE)


def test_replicates_see_the_callers_settings():
    def seen(_):
        return np.array(
            [
                threading.current_thread() is not threading.main_thread(),
                jax.config.jax_enable_x64,
                jax.config.jax_default_device == device,
                jax.config.jax_default_matmul_precision == "highest",
                jax.config.jax_disable_jit,
                sklearn.get_config()["assume_finite"],
                np.geterr()["under"] == "raise",
            ]
        )

    device = jax.devices()[-1]
    with (
        jax.default_device(device),
        jax.default_matmul_precision("highest"),
        jax.disable_jit(),
        sklearn.config_context(assume_finite=True),
        np.errstate(under="raise"),
    ):
        assert core.map_replicates(seen, np.ones((6, 1)), jit=False).all()
    assert not core.map_replicates(seen, np.ones((6, 1)), jit=False)[:, 2:].any()


def test_the_first_error_comes_out_and_ends_the_other_jobs():
    started = threading.Event()

    def fail():
        started.wait(PATIENCE)
        raise ZeroDivisionError

    def endless():
        started.set()
        while True:
            threads.stop_if_abandoned()

    with pytest.raises(ZeroDivisionError):
        threads.in_threads([endless, fail])


ENDLESS = """
import os, signal, threading
import jax, numpy as np, jaxite
from jaxite.estimators.ite import run as ite_run
from tests.support import regression, small_trial, study_of

spin = jax.jit(lambda x: jax.lax.while_loop(lambda x: x[0, 0] >= 0, lambda x: x @ x, x))

def endless(*_, **__):
    compiled = spin.lower(np.eye(64)).compile()
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    return np.asarray(compiled(np.eye(64)))

signal.signal(signal.SIGINT, signal.default_int_handler)
jaxite.core.cv_elastic_net = jaxite.core.fit_stacked = endless
ite_run.caller = lambda _: endless
"""


@POSIX
@pytest.mark.parametrize(
    ("call", "code"),
    [
        pytest.param(
            "jaxite.cv_elastic_net(*regression(0))", -signal.SIGINT, marks=pytest.mark.slow
        ),
        ("jaxite.ITE().fit(study_of(small_trial()))", -signal.SIGINT),
        pytest.param(
            "jaxite.core.map_replicates(endless, np.ones((3, 1)), jit=False)",
            -signal.SIGINT,
            marks=pytest.mark.slow,
        ),
        pytest.param(
            "from jaxite.cli.main import app; small_trial()[['x', 'y']].to_csv('{0}', index=False);"
            "app(['adaptive-net', '{0}', '--outcome', 'y'])",
            130,
            marks=pytest.mark.slow,
        ),
    ],
    ids=["net", "ite", "replicates", "command"],
)
def test_ctrl_c_ends_a_compiled_call_that_would_never_end(call, code, tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path))
    ended = python(ENDLESS + call.format(tmp_path / "data.csv"))
    assert ended.returncode == code, ended.stderr


FORKED = """
import multiprocessing
import jaxite
from tests.support import regression

def fit():
    try:
        return jaxite.elastic_net_path(*regression(0), penalties=[0.1]).status[0]
    except RuntimeError as error:
        return error

def predict():
    return fitted.predict(regression(1)[0]).shape

def forked(job):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.apply_async(job).get(100))

jaxite.core.Status
forked(fit)
fitted = jaxite.elastic_net_path(*regression(0), penalties=[0.1])
forked(fit)
forked(predict)
"""


@POSIX
def test_a_fork_can_fit_only_if_its_parent_has_not():
    before, after, predicted = python(FORKED).stdout.splitlines()
    assert before == "0"
    assert "get_context('spawn')" in after
    assert predicted == "(60, 1)"
