"""The single group-adaptive net on the authors' ten colon folds, for `speed.py` to time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from common import Row, Timing, colon, real_data, run_r, time_anew, timed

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
