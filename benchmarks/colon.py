"""The group-adaptive elastic net on the authors' ten colon folds: time, and held-out accuracy.

    python benchmarks/colon.py

It needs `JAXITE_DATA`, and times R's squeezy beside it where R has that.
"""

import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from common import colon, in_new_process, print_header, print_row, real_data, timed

X, Y, _ = colon()
GROUPS = real_data("colon_codata.csv")["group"].to_numpy()
FOLDS = real_data("colon_samples.csv")["fold"].to_numpy()


def held_out_chances(**settings: Any) -> np.ndarray:
    import jaxite  # Here, so that a first call includes loading it.

    chances = np.zeros(len(Y))
    for test in (fold == FOLDS for fold in np.unique(FOLDS)):
        model = jaxite.GroupAdaptiveClassifier(GROUPS, **settings).fit(X[~test], Y[~test])
        chances[test] = model.predict_proba(X[test])[:, 1]
    return chances


def time_jaxite(retune: bool) -> tuple[float, float]:
    return timed(lambda: held_out_chances(l1_ratio=0.3, retune=retune), repeats=5)[1:]


def time_squeezy(retune: bool) -> tuple[float, ...]:
    if not shutil.which("Rscript"):
        return ()
    command = ["Rscript", Path(__file__).with_name("squeezy.R"), str(retune).upper()]
    return tuple(map(float, subprocess.run(command, capture_output=True).stdout.split()))


def main() -> None:
    print(f"JAX {version('jax')}. Seconds; a pair is jaxite / squeezy.")
    print_header("Ten colon folds", "Warm", "Times as fast", "First call")
    for name, retune in ("retuned", True), ("not retuned", False):
        first, warm = in_new_process(time_jaxite, retune)
        if peer := time_squeezy(retune):
            print_row(
                name, f"{warm:.2f} / {peer[1]:.1f}", peer[1] / warm, f"{first:.1f} / {peer[0]:.1f}"
            )
        else:
            print_row(name, warm, "squeezy was not run", first)

    from sklearn.metrics import roc_auc_score

    print_header("Pooled, mean of five seeds", "AUC", "Brier score")
    for l1_ratio in 0.3, 0.5:
        runs = [held_out_chances(l1_ratio=l1_ratio, seed=seed) for seed in range(5)]
        auc, brier = np.mean(
            [(roc_auc_score(Y, run), np.mean((run - Y) ** 2)) for run in runs], axis=0
        )
        print_row(f"l1_ratio={l1_ratio}", f"{auc:.3f}", f"{brier:.4f}")


if __name__ == "__main__":
    main()
