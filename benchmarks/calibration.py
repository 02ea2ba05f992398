"""How often 95% intervals cover the truth, and how often the heterogeneity test rejects at 5%.

python benchmarks/calibration.py [--replicates 1000] [--only TEXT]
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from common import one_process_per_core, print_header, print_row
from scipy.special import expit
from scipy.stats import rankdata

import jaxite
from jaxite import core
from jaxite.core.runtime.pytrees import concatenate
from jaxite.estimators.draws import Draws
from jaxite.estimators.fitting import fitting
from jaxite.estimators.ite.procedure import Procedure

SPLITS = 10
NEW_SUBJECTS = 4000


class Setting(NamedTuple):
    """Its effect is `average + slope * x1`, over the visits; or the same with no slope."""

    study: Callable[[int, float], jaxite.Study]
    repeats: int = 1
    average: float = 1.0
    slope: float = 1.0


def frame(X: np.ndarray, **columns: Any) -> tuple[pd.DataFrame, list[str]]:
    names = [f"x{number + 1}" for number in range(X.shape[1])]
    return pd.concat([pd.DataFrame(X, columns=names), pd.DataFrame(columns)], axis=1), names


def trial(seed: int, slope: float) -> jaxite.Study:
    """200 subjects, two visits, and dropout that depends on the modifier."""
    random = np.random.default_rng(seed)
    X, arm = random.normal(size=(200, 4)), random.integers(2, size=200)
    level = X[:, 0] + np.sin(2 * X[:, 1]) + random.normal(size=200)
    early, late = (
        level + arm * (1 + trend + slope * X[:, 0]) + random.normal(size=200)
        for trend in (-0.5, 0.5)
    )
    late[random.random(200) < expit(X[:, 0] - 1.5)] = np.nan
    table, names = frame(X, arm=arm, early=early, late=late)
    return jaxite.Study(
        table, {1: "early", 2: "late"}, "arm", names, propensity=0.5, higher_is_better=True
    )


def litters(seed: int, slope: float) -> jaxite.Study:
    """9 treated and 12 control dams, with 13 covariates each and litters of 3 to 10."""
    random = np.random.default_rng(seed)
    dam = np.repeat(np.arange(21), random.integers(3, 11, 21))
    X, arm = random.normal(size=(21, 13))[dam], 1 * (dam < 9)
    y = (
        X[:, 1] / 2
        + arm * (1 + slope * X[:, 0])
        + 0.7 * random.normal(size=21)[dam]
        + random.normal(size=len(dam))
    )
    table, names = frame(X, arm=arm, y=y, dam=dam)
    return jaxite.Study(
        table, "y", "arm", names, cluster="dam", propensity="randomized", higher_is_better=True
    )


def skewed(seed: int, slope: float) -> jaxite.Study:
    """500 subjects. The log of a lognormal covariate drives both the arm and the outcome."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(500, 4))
    arm = 1 * (random.random(500) < expit(0.8 * X[:, 1] + 0.3 * X[:, 2]))
    y = X[:, 1] + X[:, 2] / 2 + arm * (1 + slope * X[:, 0]) + random.normal(size=500)
    X[:, 1] = np.exp(X[:, 1])
    table, names = frame(X, arm=arm, y=y)
    return jaxite.Study(table, "y", "arm", names, higher_is_better=True)


def wide(seed: int, slope: float, confounding: float = 0) -> jaxite.Study:
    """50 subjects and 62 covariates, half of them binary."""
    random = np.random.default_rng(seed)
    X = np.column_stack([random.normal(size=(50, 31)), random.integers(2, size=(50, 31))])
    arm = 1 * (random.random(50) < expit(confounding * X[:, 1]))
    y = X[:, 1] + X[:, 2] - X[:, 40] + arm * (1 + slope * X[:, 0]) + random.normal(size=50)
    table, names = frame(X, arm=arm, y=y)
    return jaxite.Study(
        table, "y", "arm", names, propensity=None if confounding else 0.5, higher_is_better=True
    )


def repeated(
    seed: int, size: int, course: np.ndarray, slope: float, hazard: Callable[..., np.ndarray]
) -> jaxite.Study:
    """Four visits. `hazard(x1, arm, detrended outcome)` is the chance of leaving after each."""
    random = np.random.default_rng(seed)
    X, arm = random.normal(size=(size, 3)), random.permutation(size)[:, None] % 2
    y = X @ [[1], [0.5], [0]] + arm * (course + slope * X[:, :1]) + random.normal(size=(size, 1))
    y += random.normal(size=y.shape)
    left = np.cumsum(random.random(y.shape) < hazard(X[:, :1], arm, y), axis=1) > 0
    y += 0.3 * np.arange(1, 5)
    y[:, 1:][left[:, :-1]] = np.nan
    columns = {week: f"week {week}" for week in (1, 2, 4, 12)}
    table, names = frame(X, arm=arm[:, 0], **dict(zip(columns.values(), y.T, strict=True)))
    return jaxite.Study(table, columns, "arm", names, propensity=0.5, higher_is_better=True)


def worse_leave(seed: int, slope: float) -> jaxite.Study:
    """200 subjects. Controls with a high last outcome leave, and the treated by chance."""
    course = -np.arange(1, 5) / 4
    return repeated(seed, 200, course, slope, lambda _, arm, y: np.where(arm, 0.08, expit(y - 2)))


def plateau(seed: int, slope: float) -> jaxite.Study:
    """400 subjects. The effect levels off, and dropout follows the modifier steeply."""
    return repeated(seed, 400, np.array([0, 3, 4, 4]), slope, lambda x, *_: expit(1.5 * x - 1))


def cluster_sizes(seed: int, slope: float) -> jaxite.Study:
    """40 clusters, of 4 or 36 by chance. The effect is 1 in the large and -2 in the small."""
    random = np.random.default_rng(seed)
    sizes = random.choice([4, 36], 40)
    cluster = np.repeat(np.arange(40), sizes)
    X, arm = random.normal(size=(len(cluster), 3)), cluster % 2
    y = X[:, 0] + arm * (np.where(sizes[cluster] > 4, 1, -2) + slope * X[:, 0])
    y += 0.3 * random.normal(size=40)[cluster] + random.normal(size=len(y))
    table, names = frame(X, arm=arm, y=y, cluster=cluster)
    return jaxite.Study(
        table, "y", "arm", names, cluster="cluster", propensity=0.5, higher_is_better=True
    )


def rare(seed: int, slope: float, risk: float) -> jaxite.Study:
    """20 treated with this risk, and 180 controls with 5%. There is no modifier."""
    random, arm = np.random.default_rng(seed), 1 * (np.arange(200) < 20)
    y = 1 * (random.random(200) < np.where(arm, risk, 0.05))
    table, names = frame(random.normal(size=(200, 3)), arm=arm, y=y)
    return jaxite.Study(table, "y", "arm", names, propensity="randomized", higher_is_better=False)


def talk(seed: int, share: float) -> jaxite.Study:
    """The talk's scenario 1, with its modifiers scaled by this share."""
    simulation = jaxite.simulate(1, seed=seed)
    table = simulation.table
    removed = (1 - share) * (table.effect - 2 - 2 * table.time)
    table["y"] -= table.arm * removed / 2
    return simulation.study()


SETTINGS = {
    "21 clusters": Setting(litters, repeats=3),
    "trial with dropout": Setting(trial),
    "skewed confounder": Setting(skewed),
    "p > n, randomised": Setting(wide),
    "dropout follows the outcome": Setting(worse_leave, average=-0.625),
    "plateau": Setting(plateau, average=2.75),
    "informative cluster size": Setting(cluster_sizes, average=0.7),
    "rare events, no effect": Setting(partial(rare, risk=0.05), average=0, slope=0),
    "rare events, harm": Setting(partial(rare, risk=0.15), average=0.1, slope=0),
    "p > n, confounded": Setting(partial(wide, confounding=0.8)),
}
NEW = pd.DataFrame({"x1": [1.0]})


def covers(rows: Any, truth: Any) -> Any:
    """A NaN, where there is no interval or no truth, stays NaN."""
    known = np.isfinite(rows.low + truth)
    return np.where(known, (rows.low <= truth + 1e-12) & (truth - 1e-12 <= rows.high), np.nan)


def average_covered(setting: Setting, seed: int) -> list[bool]:
    study = setting.study(seed, setting.slope)
    low, high = jaxite.ATE(repeats=setting.repeats, seed=seed).fit(study).conf_int()
    return [low < setting.average < high]


def modifier_covered(setting: Setting, seed: int) -> list[bool]:
    study = setting.study(seed, setting.slope)
    found = jaxite.intervals(jaxite.ITE(), study, ["x1"], repeats=setting.repeats, seed=seed)
    slope, effect = found.coef.loc["x1"], found.predict(NEW).iloc[0]
    truth = setting.average + setting.slope
    return [slope.low < setting.slope < slope.high, effect.low < truth < effect.high]


def true_results(predicted: np.ndarray, effect: np.ndarray) -> list[float]:
    """Return a rule's gains, its groups' and thirds' effects and its areas, in new subjects."""
    treats = predicted > 0
    third = np.searchsorted(np.quantile(predicted, [1 / 3, 2 / 3]), predicted - 1e-9)
    groups = [~treats, treats, *(third == each for each in range(3))]
    means = [effect[each].mean() if each.any() else np.nan for each in groups]
    place = (rankdata(-predicted) - 0.5) / len(effect)
    areas = np.mean((0.5 - place) * effect), np.mean((-np.log(place) - 1) * effect)
    areas = areas if np.ptp(predicted) > 1e-9 else (0, 0)
    return [np.mean(treats * effect), np.mean(~treats * -effect), *means, *areas]


def validation_covered(setting: Setting, seed: int) -> np.ndarray:
    """The truth is that of each split's own rule, averaged over the splits."""
    study, ite = setting.study(seed, setting.slope), jaxite.ITE()
    checked, procedure = jaxite.validate(ite, study, SPLITS, seed), Procedure(ite, study)
    with fitting():
        draws = Draws(core.split_weights, SPLITS, procedure.padded, seed)
        fits = concatenate(procedure.over(draws))
    new = np.random.default_rng(seed).normal(size=(NEW_SUBJECTS, len(study.schema.covariates)))
    new = np.vstack([new, -new])
    effect = setting.average + setting.slope * new[:, 0]
    effects = (jax.tree.map(itemgetter(split), fits.effect) for split in range(SPLITS))
    truth = np.nanmean([true_results(each.predict(new)[:, 0], effect) for each in effects], axis=0)
    return covers(
        pd.concat([checked.value[1:], checked.groups, checked.thirds, checked.rate]), truth
    )


def beside_mixed_model(seed: int) -> list[float]:
    """Return the errors at the last visit of the default `ATE` and of MMRM, and whether it covers.

    Where nobody returns, MMRM's estimate is that of regressions on the earlier visits.
    """
    study = worse_leave(seed, 0)
    last, arrays = jaxite.ATE(seed=seed).fit(study).by_visit().iloc[-1], study.arrays()
    y, X = np.full((200, 4), np.nan), np.column_stack([np.ones(200), arrays.arm, arrays.covariates])
    y[arrays.layout.cell] = arrays.outcome
    for visit, missed in enumerate(np.isnan(y).T):
        known = np.column_stack([X, y[:, :visit]])
        y[missed, visit] = known[missed] @ np.linalg.lstsq(known[~missed], y[~missed, visit])[0]
    return [last.estimate + 1, np.linalg.lstsq(X, y[:, -1])[0][1] + 1, last.low < -1 < last.high]


def rejects(setting: Setting, slope: float, seed: int) -> list[bool]:
    """Also say whether the modifiers' intervals name any."""
    study = setting.study(seed, slope)
    found = jaxite.heterogeneity(jaxite.ITE(), study, repeats=setting.repeats, seed=seed)
    return [found.p_value <= 0.05, (found.modifiers.low * found.modifiers.high > 0).any()]


MIXED_MODEL = "dropout follows the outcome, last visit: bias and SD, then MMRM's; covered"
JOBS = {
    **{
        f"{name}: average effect covered": partial(average_covered, each)
        for name, each in SETTINGS.items()
    },
    **{
        f"{name}: modifier, predicted effect covered": partial(modifier_covered, each)
        for name, each in list(SETTINGS.items())[:-1]
    },
    **{
        f"{name}: two gains, two groups, three thirds, two areas covered": partial(
            validation_covered, SETTINGS[name]
        )
        for name in ("21 clusters", "dropout follows the outcome")
    },
    MIXED_MODEL: beside_mixed_model,
    **{
        f"{name}, no heterogeneity: rejected, a modifier named": partial(rejects, each, 0)
        for name, each in SETTINGS.items()
    },
    **{
        f"scenario 1, modifiers at {share:g}: rejected, a modifier named": partial(
            rejects, Setting(talk), share
        )
        for share in (0, 1 / 16, 1 / 8, 1 / 4)
    },
}


def run(name: str, replicates: int) -> tuple[str, int]:
    warnings.simplefilter("ignore")
    results = []
    for seed in range(replicates):
        try:
            results.append(JOBS[name](seed))
        except jaxite.InputError:
            continue
    means, spreads = np.nanmean(results, axis=0), np.std(results, axis=0)
    cells = [f"{rate:.1%}" for rate in means]
    if name == MIXED_MODEL:
        cells[:2] = (f"{means[place]:.3f} and {spreads[place]:.3f}" for place in (0, 1))
    return ", ".join(cells), replicates - len(results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=1000)
    parser.add_argument("--only", default="", help="run the rows whose name holds this text")
    options = parser.parse_args()
    names = [name for name in JOBS if options.only in name]
    print_header("Setting", "Share of replicates", "Refused")
    with one_process_per_core() as pool:
        for name, result in zip(
            names, pool.map(partial(run, replicates=options.replicates), names), strict=True
        ):
            print_row(name, *result)


if __name__ == "__main__":
    main()
