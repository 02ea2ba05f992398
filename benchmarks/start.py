"""A default fit to OPT in a whole new process, against the time to import JAX."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from common import Row, Timing, timed

FILE = Path(os.environ["JAXITE_DATA"], "opt.csv")
SCRIPT = """
import sys, pandas, jaxite
table = pandas.read_csv(sys.argv[1], low_memory=False)
outcome, covariates = {3: "V3.PD.avg", 5: "V5.PD.avg"}, ["BL.PD.avg", "Clinic", "Age"]
jaxite.ITE().fit(jaxite.Study(table, outcome, "Group", covariates, treated="T", propensity=0.5))
"""
FLAGS = [
    "--outcome",
    "3=V3.PD.avg,5=V5.PD.avg",
    "--treatment",
    "Group",
    "--treated",
    "T",
    "--propensity",
    "0.5",
    "--covariates",
    "BL.PD.avg,Clinic,Age",
]
JOBS = {
    "OPT in a new process": ["-c", SCRIPT, FILE],
    "`jaxite ite` on OPT, first and then cached": ["-m", "jaxite", "ite", FILE, *FLAGS],
    "`jaxite --help`": ["-m", "jaxite", "--help"],
}


def time_process(arguments: list) -> Timing:
    with tempfile.TemporaryDirectory() as cache:
        kept = {name: value for name, value in os.environ.items() if "CACHE" not in name}
        run = partial(
            subprocess.run, env=kept | {"XDG_CACHE_HOME": cache}, check=True, capture_output=True
        )
        _, first, later = timed(lambda: run([sys.executable, *arguments]), repeats=2)
        _, _, unit = timed(lambda: run([sys.executable, "-c", "import jax.numpy"]), repeats=3)
    return Timing(
        later, first, f"{later / unit:.1f} and, first, {first / unit:.1f} times `import jax.numpy`"
    )


def rows() -> Iterator[Row]:
    for name, arguments in JOBS.items():
        yield Row(name, time_process(arguments), {})
