"""How much co-data help or harm, in simulation, against the plain cross-validated elastic net.

    python benchmarks/codata.py [--replicates 40]

There are 112 samples and 600 features in blocks of 20 with correlation 0.3, and 25 of them matter.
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
    "none": [1],
    "none, with thrice the signal": [1],
}
SIGNAL = {"gaussian": 2.0, "logistic": 3.0}


def replicate(family: str, setting: str, seed: int) -> list[float]:
    """Return the held-out losses with and without adapting, then the true features each selects."""
    random, chances = np.random.default_rng(1000 + seed), SETTINGS[setting]
    groups = random.permutation(np.arange(COLUMNS) % len(chances))
    odds, coef = np.array(chances, float)[groups], np.zeros(COLUMNS)
    coef[random.choice(COLUMNS, ACTIVE, replace=False, p=odds / odds.sum())] = random.normal(
        size=ACTIVE
    )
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
    given = groups if len(chances) > 1 else None
    adaptive, sparse = (estimator(given, n_selected=count).fit(X, y) for count in (None, ACTIVE))
    # As in glmnet, and in the adaptive fit, l1_ratio is for a response of variance one.
    spread = y.std() if gaussian else 1
    plain = jaxite.cv_elastic_net(X, y / spread, family=family, l1_ratio=0.5)
    as_sparse = plain.coef[np.argmax(np.count_nonzero(plain.coef, axis=1) >= ACTIVE)]
    return [
        loss(adaptive.coef_, adaptive.intercept_),
        loss(spread * plain.coef[plain.best_index], spread * plain.intercept[plain.best_index]),
        *(np.mean(coef[chosen != 0] != 0) for chosen in (sparse.coef_, as_sparse)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=40)
    seeds = range(parser.parse_args().replicates)
    print_header(
        "Response, co-data",
        "Loss over the plain net's",
        "Standard error",
        "True share of 25 selected",
        "The plain net's",
    )
    for family in SIGNAL:
        for name in SETTINGS:
            with ThreadPoolExecutor(2) as pool:
                ours, plain, *shares = np.array(
                    list(pool.map(partial(replicate, family, name), seeds))
                ).T
            ratio, stderr = (
                ours.mean() / plain.mean(),
                (ours - plain).std(ddof=1) / len(seeds) ** 0.5 / plain.mean(),
            )
            print_row(
                f"{family}, {name}",
                f"{ratio:.3f}",
                f"{stderr:.3f}",
                *(f"{share.mean():.2f}" for share in shares),
            )


if __name__ == "__main__":
    main()
