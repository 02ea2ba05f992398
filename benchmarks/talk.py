"""The simulation study of Quan's talk: its three models and the default, or further methods.

    python benchmarks/talk.py [--replicates 500] [--figures FOLDER] [--further]

Each replicate trains on 100 units, and is scored on 10,000 new ones.
"""

import argparse
import time
import warnings
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import one_process_per_core, print_header, print_row

import jaxite

TEST_UNITS = 10_000
# Splines are no part of the talk's comparison, and take fifty times as long.
SPLINE_REPLICATES = 100
MODELS = {
    "full": dict(method="full"),
    "fused": dict(method="fused"),
    "two-step": dict(method="two-step"),
    "default": {},
}
FURTHER = {name: dict(method=name) for name in ("two-step-refit", "alrd", "two-stage")}
FURTHER |= {"index": dict(effect="index"), "tree": {}}
# These two take ten times as long as the rest.
SLOW_REPLICATES = {"index": 20, "tree": 20}
SCENARIOS = {
    "1": dict(scenario=1),
    "2": dict(scenario=2),
    "3, linear": dict(scenario=3),
    "3, non-linear": dict(scenario=3, nonlinear_main_effect=True),
}
SETTINGS: dict[str, dict[str, Any]] = {
    f"{name}, {size}, {correlation}": dict(**scenario, main_effect=size, correlation=correlation)
    for (name, scenario), size, correlation in product(
        SCENARIOS.items(), ("small", "big"), (0, 0.6)
    )
}
SETTINGS |= {
    f"{effect} effect": dict(effect=effect) for effect in ("nonlinear", "nonlinear-continuous")
}
SETTINGS |= {
    f"{design}, {name}": dict(**scenario, design=design)
    for design, (name, scenario) in product(("clustered", "three-level"), SCENARIOS.items())
}


class TestSet:
    """One subject of each new unit, as the others share its effect."""

    def __init__(self, setting: dict[str, Any]) -> None:
        new = jaxite.simulate(n=TEST_UNITS, seed=10**9, **setting)
        step = len(new.subjects) // TEST_UNITS
        self.covariates = new.subjects.filter(regex=r"^x").to_numpy()[::step].copy()
        self.effects, self.visits = (
            new.effects[::step],
            np.zeros(1) if new.visits is None else new.visits,
        )

    def scores(self, estimated: np.ndarray) -> list[float]:
        return [score(estimated, self.effects) for score in (jaxite.acc, jaxite.scc, jaxite.ape)]

    def predict(self, fit: Any) -> np.ndarray:
        subject, visit = np.divmod(np.arange(self.effects.size), len(self.visits))
        if isinstance(fit, jaxite.SubgroupTree):
            rows = pd.DataFrame(self.covariates[subject], columns=fit.schema_.covariate_terms)
            return fit.predict(rows.assign(time=self.visits[visit])).reshape(self.effects.shape)
        return fit.effect_.predict(self.covariates, self.visits[visit], subject).reshape(
            self.effects.shape
        )


def training_study(setting: dict[str, Any], seed: int) -> jaxite.Study:
    """As in the talk, the propensity is taken as 0.5, which is wrong in scenario 3."""
    return jaxite.simulate(seed=seed, **setting).study(propensity=0.5)


def run(name: str, replicates: int, further: bool) -> list[list[Any]]:
    warnings.simplefilter("ignore", jaxite.DataWarning)
    setting, models, rows = SETTINGS[name], dict(FURTHER if further else MODELS), []
    if "design" in setting:  # Huling's method and Cho's are not for clusters.
        del models["two-stage" if further else "fused"]
    test = TestSet(setting)
    for seed in range(replicates):
        study = training_study(setting, seed)
        curved = setting.get("effect") == "nonlinear-continuous" and seed < SPLINE_REPLICATES
        splines = [("spline", dict(effect="spline"))] * (curved and not further)
        for model, options in [*models.items(), *splines]:
            if seed < SLOW_REPLICATES.get(model, replicates):
                fit = (jaxite.SubgroupTree if model == "tree" else jaxite.ITE)(**options).fit(study)
                rows.append([name, model, *test.scores(test.predict(fit))])
    return rows


def draw(results: pd.DataFrame, folder: Path) -> None:
    from matplotlib.figure import Figure

    folder.mkdir(parents=True, exist_ok=True)
    for score in "ACC", "SCC", "APE":
        figure = Figure(figsize=(14, 15), layout="constrained")
        panels = figure.subplots(7, 4).ravel()
        for panel, (name, rows) in zip(
            panels, results.groupby("setting", sort=False), strict=False
        ):
            by_model = {model: part[score] for model, part in rows.groupby("model", sort=False)}
            panel.boxplot(list(by_model.values()), tick_labels=list(by_model), showfliers=False)
            panel.set(title=name, ylabel=score)
        for panel in panels[len(SETTINGS) :]:
            panel.set_axis_off()
        figure.savefig(folder / f"{score.lower()}.png", dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=500)
    parser.add_argument("--figures", type=Path, default=Path("build/talk"))
    parser.add_argument("--further", action="store_true", help="run the talk's other methods")
    options, start = parser.parse_args(), time.perf_counter()
    with one_process_per_core() as pool:
        parts = pool.map(
            partial(run, replicates=options.replicates, further=options.further), SETTINGS
        )
        results = pd.DataFrame(
            [row for part in parts for row in part],
            columns=["setting", "model", "ACC", "SCC", "APE"],
        )
    models, own = (FURTHER, "alrd") if options.further else (MODELS, "default")
    print_header("Scenario, main effect, correlation", *models, f"The {own}'s standard error")
    for name, rows in results.groupby("setting", sort=False):
        means = rows.groupby("model")[["APE", "ACC"]].mean()
        cells = {model: f"{each.APE:.2f} ({each.ACC:.3f})" for model, each in means.iterrows()}
        print_row(
            name,
            *(cells.get(model, "") for model in models),
            f"{rows.APE[rows.model == own].sem():.2f}",
        )
        if "spline" in cells:
            print_row(
                "the same, with splines",
                "",
                "",
                "",
                cells["spline"],
                f"{rows.APE[rows.model == 'spline'].sem():.2f}",
            )
    draw(results, options.figures)
    print(
        f"\nAPE (ACC). {time.perf_counter() - start:.0f} s in all. The figures are in "
        f"{options.figures}."
    )


if __name__ == "__main__":
    main()
