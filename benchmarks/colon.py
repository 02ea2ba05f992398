"""The group-adaptive elastic net on the authors' ten colon folds. It needs `JAXITE_DATA`.

    python benchmarks/colon.py

That gives its held-out accuracy. `speed.py` times it beside R's squeezy.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from common import Row, Timing, colon, print_header, print_row, real_data, run_r, time_anew, timed

X, Y, *_ = colon()
GROUPS = real_data("colon_codata.csv")["group"].to_numpy()
FOLDS = real_data("colon_samples.csv")["fold"].to_numpy()


def held_out_chances(**settings: Any) -> np.ndarray:
    import jaxite  # Here, so that a first call includes loading it.

    chances = np.zeros(len(Y))
    for test in (fold == FOLDS for fold in np.unique(FOLDS)):
        model = jaxite.GroupAdaptiveClassifier(GROUPS, **settings).fit(X[~test], Y[~test])
        chances[test] = model.predict_proba(X[test])[:, 1]
    return chances


def time_jaxite(retune: bool) -> Timing:
    # squeezy puts no prior on the penalties, and never compares them with one for all.
    settings = dict(l1_ratio=0.3, shrinkage=0, retune=retune)
    _, first, warm = timed(lambda: held_out_chances(**settings), repeats=5)
    return Timing(warm, first)


def rows() -> Iterator[Row]:
    for name, retune in ("retuned", True), ("not retuned", False):
        peer = run_r("squeezy.R", str(retune).upper())
        peers = {"squeezy": Timing(*peer[::-1])} if peer else {}
        yield Row(f"Group-adaptive, ten colon folds, {name}", time_anew(time_jaxite, retune), peers)


def main() -> None:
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
