"""The one table of timings, each beside the peers that are installed.

    python benchmarks/speed.py [paths colon replicates start scale] [--oldest PYTHON]

It needs Linux, the `benchmarks` extra and `JAXITE_DATA`. adelie needs NumPy 1, so name a Python
that has it in `ADELIE_PYTHON`.
"""

import argparse
import sys
from importlib import import_module
from importlib.metadata import version

from common import Row, print_header, print_row

PARTS = "paths", "colon", "replicates", "start", "scale"


def _seconds(value: float | None) -> str:
    return "" if value is None else f"{value:.3g}" if value >= 1 else f"{value:.2g}"


def show(row: Row) -> None:
    ours, *older = row.ours
    peers = sorted(row.peers.items(), key=lambda peer: peer[1].warm)
    listed = ", ".join(f"{name} {peer.note}{_seconds(peer.warm)}" for name, peer in peers)
    ratios = [f"{peers[0][1].warm / each.warm:.1f}" if peers else "" for each in row.ours]
    first = " / ".join(
        filter(
            None, map(_seconds, [ours.first, *(peer.first for _, peer in peers[:1] if ours.first)])
        )
    )
    oldest = [
        f"{_seconds(each.warm)}{f' ({ratio})' * bool(ratio)}"
        for each, ratio in zip(older, ratios[1:], strict=True)
    ]
    print_row(
        row.job,
        _seconds(ours.warm),
        ratios[0],
        first,
        *oldest,
        "; ".join(filter(None, [listed, ours.note])),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--oldest", help="a Python with jaxite and the oldest supported JAX")
    options = parser.parse_args()
    pythons = [sys.executable, *filter(None, [options.oldest])]
    print(f"JAX {version('jax')}. Times are seconds.")
    oldest = ["Oldest JAX: warm (times as fast)"] * bool(options.oldest)
    print_header(
        "Job", "Warm", "Times as fast", "First call: jaxite / peer", *oldest, "Peers, warm; notes"
    )
    for part in options.parts:
        for row in import_module(part).rows(pythons):
            show(row)


if __name__ == "__main__":
    main()
