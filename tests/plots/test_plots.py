"""Each figure shows its result's own numbers, on the axes that it is given."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import jaxite
from jaxite import plots
from tests.support import hostile_trial, regression, study_of

TABLE, ROLES = hostile_trial()
STUDY = study_of(TABLE, **ROLES)
X, Y = regression(0)


@pytest.fixture(scope="module")
def ite():
    return jaxite.ITE().fit(STUDY)


def drawn(plot, *results):
    """Rendering fails if a label such as `$x^$` is read as mathematics."""
    ax = Figure().subplots()
    assert plot(*results, ax=ax) is ax
    ax.figure.savefig(io.BytesIO(), format="png", dpi=30)
    return ax


def test_effects_and_curves(ite):
    counts, edges, _ = drawn(plots.effects, ite, STUDY).patches[0].get_data()
    assert (counts.sum(), edges[-1]) == (80, ite.predict(STUDY).max())
    x, effect = drawn(plots.curve, ite, STUDY, "$x^$").lines[0].get_data()
    assert_allclose(np.diff(effect) / np.diff(x), ite.coef_["$x^$"])
    ax = drawn(lambda *given, ax: plots.curve(*given, ax, by="z"), ite, STUDY, "site")
    by_level = ax.lines[0].get_ydata()
    assert_allclose(by_level[1:] - by_level[0], ite.coef_.filter(like="site["), atol=1e-12)
    with pytest.raises(jaxite.InputError, match="not among the covariates"):
        plots.curve(ite, STUDY, "height")


def test_trajectories_are_the_subgroups_means(ite):
    means = TABLE.groupby([ite.recommend(TABLE), "arm", "visit"]).y.mean()
    lines = drawn(plots.trajectories, ite, STUDY).lines
    assert_allclose(np.concatenate([line.get_ydata() for line in lines]), means)
    assert lines[0].get_xdata().tolist() == [1, 2, 4]


def test_modifiers_and_evf(ite):
    found = jaxite.intervals(ite, STUDY)
    ax = drawn(plots.modifiers, found)
    steps = [1, *TABLE[["$x^$", "z"]][::3].std(), 1, 1]
    assert_allclose(ax.lines[0].get_xdata(), found.coef.estimate[1:] * steps)
    assert_allclose(
        [bar[0, 0] for bar in ax.collections[0].get_segments()], found.coef.low[1:] * steps
    )
    checked = jaxite.validate({"$a^$": ite, "b": jaxite.ITE(seed=1)}, STUDY, 5)
    medians = [
        line.get_xdata()[0] for line in drawn(plots.evf, checked).lines if line.get_color() == "C1"
    ]
    assert_allclose(medians, checked.evf.median())


def test_overlap_and_balance(ite):
    assert [patch.get_data()[0][20] for patch in drawn(plots.overlap, ite, STUDY).patches] == [
        40,
        40,
    ]
    by_arm = TABLE.groupby("arm").z
    difference = -by_arm.mean().diff().iloc[1] / np.sqrt(by_arm.var(ddof=0).mean())
    assert np.isclose(drawn(plots.balance, ite, STUDY).lines[1].get_xdata(), difference).sum() == 1


def test_paths_and_cross_validation():
    cv = jaxite.cv_elastic_net(pd.DataFrame(X).add_prefix("_$^$"), Y)
    ax = drawn(plots.path, cv)
    assert_allclose(np.sort([line.get_ydata()[-1] for line in ax.lines[1:]]), np.sort(cv.coef[-1]))
    assert len(ax.get_legend().texts) == 6
    best, loss, sparing = drawn(plots.cross_validation, cv).lines
    assert sparing.get_xdata()[0] == cv.one_stderr_penalty
    assert loss.get_xdata()[np.argmin(loss.get_ydata())] == best.get_xdata()[0] == cv.best_penalty


def test_group_penalties_and_the_normality_check():
    model = jaxite.GroupAdaptiveRegressor(["$a^$"] * 4 + ["b"] * 8).fit(X, Y)
    assert_allclose(
        drawn(plots.group_penalties, model).lines[0].get_xdata(), model.ridge_penalties_
    )
    check = model.normality_check(X)
    assert_allclose(drawn(plots.qq, check).lines[1].get_ydata(), check.observed)


def test_the_forest_plot_the_tree_and_the_curve_of_benefit(ite):
    found = jaxite.ATE().fit(STUDY).by_subgroup(["site", "$x^$"])
    ax = drawn(plots.forest, found)
    assert_allclose(ax.collections[-1].get_offsets()[1:, 0], found.estimate)
    assert {str(found.treated.iloc[0]), "Overall", "site"} <= {each.get_text() for each in ax.texts}
    assert len(drawn(plots.forest, found.loc[["site"]]).collections[-1].get_offsets()) == 4
    tree = jaxite.SubgroupTree(1, alpha=1).fit(STUDY)
    ax = drawn(plots.tree, tree)
    assert_allclose(ax.collections[-1].get_offsets()[:, 0], tree.leaves_.estimate)
    checked = jaxite.validate(ite, STUDY, 5)
    assert_allclose(drawn(plots.qini, checked).lines[0].get_ydata()[1:], checked.curve.estimate)
