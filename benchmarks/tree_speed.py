"""The time that `SubgroupTree` takes, beside its author's R code and at larger sizes.

    python benchmarks/tree_speed.py [FOLDER]

FOLDER is a copy of Yishu Wei's R package itlt, which needs nlme, partykit and assertthat.
"""

import sys
import tempfile

from common import Timing, print_header, print_row, run_r, time_anew, timed
from subgroups import Trial

import jaxite


def ours(size: int) -> Timing:
    study = Trial(1.5, size=size).study(0)
    _, first, warm = timed(lambda: jaxite.SubgroupTree().fit(study))
    return Timing(warm, first)


def theirs(folder: str) -> float:
    table = Trial(1.5).table(0).drop(columns="marker").rename(columns={"arm": "treat"})
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        table.rename_axis("id").to_csv(file.name)
        return (run_r("itlt.R", folder, file.name) or [float("nan")])[0]


if __name__ == "__main__":
    print_header("Subjects", "Warm seconds", "First call", "itlt")
    for size in 400, 4000, 40_000:
        peer = theirs(sys.argv[1]) if size == 400 and sys.argv[1:] else ""
        print_row(size, *time_anew(ours, size)[:2], peer)
