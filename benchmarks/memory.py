"""Peak memory and time of one group-adaptive fit with ten groups. It needs Linux.

python benchmarks/memory.py 200 500000
"""

import resource
import sys

import numpy as np
from common import print_header, print_row, timed

from jaxite import GroupAdaptiveRegressor


def peak_bytes() -> int:
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


if __name__ == "__main__":
    rows, columns = map(int, sys.argv[1:])
    loaded, random = peak_bytes(), np.random.default_rng(0)
    X = random.standard_normal((rows, columns))
    y = X[:, :10].sum(axis=1) + random.normal(size=rows)
    groups = np.minimum(np.arange(columns) // 20, 9)
    peaks = []

    def fit() -> None:
        GroupAdaptiveRegressor(groups).fit(X, y)
        peaks.append(peak_bytes())

    _, first, warm = timed(fit, repeats=1)
    growths = (f"{(peak - loaded) / X.nbytes:.2f}" for peak in peaks)
    print_header("Shape", "X, GB", "Growth over X", "After two fits", "First call, s", "Warm, s")
    print_row(f"{rows:,} x {columns:,}", X.nbytes / 1e9, *growths, first, warm)
