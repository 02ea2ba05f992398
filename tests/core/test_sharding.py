"""Replicates over several devices and hosts. Each needs a process of its own to set those up."""

import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

SCRIPT = """
import sys, jax, numpy as np
path, devices, *cluster = sys.argv[1:]
jax.config.update("jax_num_cpu_devices", int(devices))
jax.config.update("jax_enable_x64", True)
if cluster:
    jax.distributed.initialize(cluster[0], 2, int(cluster[1]), coordinator_bind_address=cluster[0])
from jaxite import core
from tests.support import regression

def fit(X, y, weights):
    return core.elastic_net(X, y, 0.05, weights=weights).coef

function = jax.tree_util.Partial(fit, *regression(0))
weights = np.random.default_rng(0).poisson(1, (13, 60)).astype(float)
mesh = jax.make_mesh((2, 2), ("a", "b")) if jax.device_count() > 1 else None
np.save(path, core.map_replicates(function, weights, mesh=mesh, chunk_size=6 if cluster else None))
"""


@pytest.mark.slow
def test_devices_and_hosts_give_the_results_of_one_device(tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    runs = [["1"], ["4"], ["2", address, "0"], ["2", address, "1"]]
    paths = [tmp_path / f"{number}.npy" for number in range(len(runs))]
    processes = [
        subprocess.Popen([sys.executable, "-c", SCRIPT, path, *run], cwd=Path(__file__).parents[2])
        for path, run in zip(paths, runs, strict=True)
    ]
    try:
        assert [process.wait(300) for process in processes] == [0] * len(runs)
    finally:
        for process in processes:
            process.kill()
    alone, *shared = map(np.load, paths)
    assert alone.shape == (13, 12)
    for results in shared:
        assert_allclose(results, alone, atol=1e-12)
