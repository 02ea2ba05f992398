"""The one table of timings, each beside the peers that are installed.

    python benchmarks/speed.py [paths colon replicates start scale]

It needs Linux, the `benchmarks` extra and `JAXITE_DATA`. adelie needs NumPy 1, so name a Python
that has it in `ADELIE_PYTHON`.
"""

import argparse
from importlib import import_module
from importlib.metadata import version

from common import Row, print_header, print_row

PARTS = "paths", "colon", "replicates", "start", "scale"


def _seconds(value: float | None) -> str:
    return "" if value is None else f"{value:.3g}" if value >= 1 else f"{value:.2g}"


def show(row: Row) -> None:
    ours, peers = row.ours, sorted(row.peers.items(), key=lambda peer: peer[1].warm)
    listed = ", ".join(f"{name} {peer.note}{_seconds(peer.warm)}" for name, peer in peers)
    ratio = f"{peers[0][1].warm / ours.warm:.1f}" if peers else ""
    firsts = [ours.first, *(peer.first for _, peer in peers[:1] if ours.first)]
    first = " / ".join(filter(None, map(_seconds, firsts)))
    print_row(
        row.job, _seconds(ours.warm), ratio, first, "; ".join(filter(None, [listed, ours.note]))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS)
    options = parser.parse_args()
    print(f"JAX {version('jax')}. Times are seconds.")
    print_header("Job", "Warm", "Times as fast", "First call: jaxite / peer", "Peers, warm; notes")
    for part in options.parts:
        for row in import_module(part).rows():
            show(row)


if __name__ == "__main__":
    main()
