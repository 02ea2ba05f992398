"""A small model of each kind. Run this module once for a new format version, to store them."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import jaxite
from tests.support import regression, small_trial, study_of, three_arm_study

TABLE = small_trial()
X, Y = regression(0)
X = pd.DataFrame(X).add_prefix("gene")
GROUPS = np.arange(12) // 4
COUNTS = TABLE.assign(y=np.exp(TABLE.y / 2).round())


def censored(**changes):
    table = TABLE.drop_duplicates("id").eval("days = exp(y / 2)").eval("died = id % 4 > 0")
    roles = dict(outcome="days", time=None, status="died", horizon=1.5)
    return study_of(table, **roles | changes)


MODELS = {
    "ite": lambda: jaxite.ITE().fit(study_of(TABLE)),
    "ite-arms": lambda: jaxite.ITE().fit(three_arm_study()),
    "ite-spline": lambda: jaxite.ITE(effect="spline").fit(
        study_of(TABLE.assign(y=TABLE.y + (TABLE.arm == "drug") * TABLE.x**2))
    ),
    "ite-fused": lambda: jaxite.ITE("fused").fit(study_of(TABLE)),
    "ite-logistic": lambda: jaxite.ITE(loss="logistic").fit(
        study_of(TABLE.assign(y=1 * (TABLE.y > 0)))
    ),
    "ite-shapes": lambda: jaxite.ITE().fit(
        study_of(
            TABLE.assign(y=TABLE.y + (TABLE.arm == "drug") * TABLE.x * (TABLE.z + TABLE.visit))
        )
    ),
    "ate": lambda: jaxite.ATE().fit(study_of(TABLE)),
    "ite-rate": lambda: jaxite.ITE().fit(study_of(COUNTS, exposure=2, primary_visit=2)),
    "ite-hazard": lambda: jaxite.ITE().fit(censored()),
    "ate-risk": lambda: jaxite.ATE(population="overlap").fit(censored(measure="risk")),
    "ite-index": lambda: jaxite.ITE(effect="index").fit(
        study_of(TABLE.assign(y=TABLE.y + (TABLE.arm == "drug") * (TABLE.x + TABLE.z) ** 2))
    ),
    "tree": lambda: jaxite.SubgroupTree(2, min_subjects=10, alpha=1).fit(study_of(TABLE)),
    "regressor": lambda: jaxite.GroupAdaptiveRegressor(GROUPS).fit(X, Y),
    "classifier": lambda: jaxite.GroupAdaptiveClassifier(GROUPS).fit(
        X, np.where(Y > 0, "up", "down")
    ),
    "cox": lambda: jaxite.GroupAdaptiveCox(GROUPS).fit(X, (np.exp(-Y), np.arange(60) % 4 > 0)),
    "classes": lambda: jaxite.GroupAdaptiveClassifier(unpenalized=["site"], n_selected=3).fit(
        X.mask(X > 2).assign(site=list("abbca") * 12), np.digitize(Y, [-1, 1])
    ),
    "cox-strata": lambda: jaxite.GroupAdaptiveCox(ties="efron").fit(
        X, (np.exp(-Y).round(1), np.arange(60) % 4 > 0, list("ac") * 30)
    ),
    "cv-relaxed": lambda: jaxite.cv_elastic_net(X, Y, n_penalties=3, relax=True),
    "path": lambda: jaxite.elastic_net_path(X, Y, n_penalties=3),
    "cv": lambda: jaxite.cv_elastic_net(X, Y, n_penalties=3),
}
NEW = pd.DataFrame({"x": [-0.5, 4.0], "z": [1.0, 0.25], "site": ["c", "a"], "visit": [2, None]})
NEW = NEW.assign(**{name: [place / 8, 1 - place / 4] for place, name in enumerate(X)})


def answers(model):
    if isinstance(model, jaxite.ATE) and model.schema_.horizon:
        parts = model.overall(scale="odds-ratio"), model.arm_means(), model.tipping_point().points
        found = np.concatenate(
            [np.ravel(part) for part in (*parts, model.sensitivity(), model.survival())]
        )
        found = np.nan_to_num(found)
    elif isinstance(model, jaxite.ATE):
        found = pd.concat([model.overall(), model.on_treated(), model.by_visit()])
    elif getattr(model, "strata_", None):
        found = model.predict_survival(NEW, strata=NEW.site)
    else:
        found = getattr(model, "predict_proba", getattr(model, "predict_survival", model.predict))(
            NEW
        )
    if isinstance(model, jaxite.SubgroupTree) or getattr(
        getattr(model, "effect_", None), "uncertainty", None
    ):
        found = model.predict_interval(NEW)
    return np.asarray(found).tolist()


if __name__ == "__main__":
    folder, stored = Path(sys.argv[1]), {}
    for name, fit in MODELS.items():
        jaxite.save(model := fit(), folder / f"{name}.jaxite")
        stored[name] = answers(model)
    (folder / "answers.json").write_text(json.dumps(stored) + "\n")
