"""Writes doubleml.json. From the root of a clone: python -m tests.reference.doubleml_values"""

import json
from pathlib import Path

from tests.support import cohort_with_predictions

if __name__ == "__main__":
    import doubleml
    from sklearn.linear_model import LinearRegression, LogisticRegression

    table, values = cohort_with_predictions(), {"version": doubleml.__version__}
    data = doubleml.DoubleMLData(table, "y", "arm", ["x", "z"])
    given = {
        name: table[[column]].to_numpy()
        for name, column in dict(ml_g0="y0", ml_g1="y1", ml_m="p").items()
    }
    for score in "ATE", "ATTE":
        model = doubleml.DoubleMLIRM(data, LinearRegression(), LogisticRegression(), score=score)
        model.fit(external_predictions={"arm": given})
        values[score] = [model.coef[0], model.se[0]]
    model = doubleml.DoubleMLIRM(
        data, LinearRegression(), LogisticRegression(), draw_sample_splitting=False
    )
    folds = [
        (table.index[table.fold != fold].to_numpy(), table.index[table.fold == fold].to_numpy())
        for fold in range(4)
    ]
    model.set_sample_splitting(folds).fit()
    values["learners"] = [model.coef[0], model.se[0]]
    Path(__file__).with_name("doubleml.json").write_text(json.dumps(values) + "\n")
