"""How much co-data help or harm, in simulation, against the plain cross-validated elastic net.

    python benchmarks/codata.py [--replicates 40]

There are 112 samples and 600 features in blocks of 20 with correlation 0.3, and 25 of them matter
unless all do.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from common import print_header, print_row
from scipy.special import expit

import jaxite

ROWS, COLUMNS, ACTIVE, TEST_ROWS = 112, 600, 25, 2000
# Each group's relative chance of holding a feature that matters.
SETTINGS = {
    "strong": [30] + [1] * 9,
    "weak": np.linspace(4, 1, 10),
    "useless, 10 groups": [1] * 10,
    "useless, 50 groups": [1] * 50,
    "useless, five sources": [1] * 10,
    "none": [1],
    "none, with thrice the signal": [1],
    "none, and all features matter": [1],
}
SIGNAL = {"gaussian": 2.0, "logistic": 3.0}


def replicate(family: str, setting: str, seed: int) -> list[float]:
    """Return the losses of four fits, then the true features that the first two select."""
    random, chances = np.random.default_rng(1000 + seed), SETTINGS[setting]
    groups = random.permutation(np.arange(COLUMNS) % len(chances))
    odds, coef = np.array(chances, float)[groups], np.zeros(COLUMNS)
    coef[random.choice(COLUMNS, ACTIVE, replace=False, p=odds / odds.sum())] = random.normal(
        size=ACTIVE
    )
    if "all features" in setting:
        coef = random.normal(size=COLUMNS)
    X = 0.7**0.5 * random.normal(size=(ROWS + TEST_ROWS, COLUMNS))
    X += 0.3**0.5 * random.normal(size=(len(X), COLUMNS // 20)).repeat(20, axis=1)
    truth = X @ coef * SIGNAL[family] * (3 if "thrice" in setting else 1) / (X @ coef).std()
    X, new, truth, new_truth = X[:ROWS], X[ROWS:], truth[:ROWS], truth[ROWS:]
    gaussian = family == "gaussian"
    y = truth + random.normal(size=ROWS) if gaussian else random.random(ROWS) < expit(truth)

    def loss(coef: np.ndarray, intercept: float) -> float:
        """The expected squared error or log loss."""
        eta = new @ coef + intercept
        return np.mean(
            1 + (eta - new_truth) ** 2
            if gaussian
            else np.logaddexp(0, eta) - expit(new_truth) * eta
        )

    estimator = jaxite.GroupAdaptiveRegressor if gaussian else jaxite.GroupAdaptiveClassifier
    given = {"groups": groups} if len(chances) > 1 else {}
    if "five" in setting:
        groupings = [groups, *(random.integers(count, size=COLUMNS) for count in (10, 2))]
        given = {"groups": np.transpose(groupings), "codata": random.random((COLUMNS, 2))}
    stacked, sparse = (estimator(**given, n_selected=count).fit(X, y) for count in (None, ACTIVE))
    without = estimator().fit(X, y)
    # As in glmnet, and in the adaptive fit, l1_ratio is for a response of variance one.
    spread = y.std() if gaussian else 1
    plain = jaxite.cv_elastic_net(X, y / spread, family=family, l1_ratio=0.5)
    as_sparse = plain.coef[np.argmax(np.count_nonzero(plain.coef, axis=1) >= ACTIVE)]
    return [
        loss(stacked.coef_, stacked.intercept_),
        loss(spread * plain.coef[plain.best_index], spread * plain.intercept[plain.best_index]),
        loss(without.ridge_coef_, without.ridge_intercept_),
        loss(without.coef_, without.intercept_),
        *(np.mean(coef[chosen != 0] != 0) for chosen in (sparse.coef_, as_sparse)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=40)
    seeds = range(parser.parse_args().replicates)
    rivals = "Loss over the plain net's", "The plain ridge's", "Its own with no co-data"
    print_header("Response, co-data", *rivals, "True share of 25 selected", "The plain net's")
    for family in SIGNAL:
        for name in SETTINGS:
            with ThreadPoolExecutor(2) as pool:
                ours, *others = np.array(list(pool.map(partial(replicate, family, name), seeds))).T
            ratios = [
                f"{ours.mean() / rival.mean():.3f} "
                f"({(ours - rival).std(ddof=1) / len(seeds) ** 0.5 / rival.mean():.3f})"
                for rival in others[:3]
            ]
            print_row(f"{family}, {name}", *ratios, *(f"{each.mean():.2f}" for each in others[3:]))


if __name__ == "__main__":
    main()
