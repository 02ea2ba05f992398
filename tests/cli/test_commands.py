"""Each command gives the library's own answer, and a user's mistake gets a message."""

import inspect
import io
import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import jaxite
from jaxite.cli.main import app
from jaxite.cli.study import StudyOptions
from tests.study.test_study import DATED, REFUSED, visits_named
from tests.support import HOSTILE, hostile_trial, regression, small_trial, study_of

TABLE = small_trial()
ROLES = dict(
    outcome="y", treatment="arm", treated="drug", covariates=["x", "z", "site"], subject="id",
    time="visit", propensity=0.5, better="higher",
)  # fmt: skip


def run(line, *more):
    return CliRunner().invoke(app, [*shlex.split(line), *more], catch_exceptions=False)


def analyse(line, table=TABLE, csv=None, **changes):
    table.to_csv("study.csv", index=False, **csv or {})
    flags = [
        f"--{name.replace('_', '-')}={','.join(value) if isinstance(value, list) else value}"
        for name, value in (ROLES | changes).items()
        if value is not None
    ]
    return run(f"{line} study.csv", *flags)


def fields(result):
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def model():
    return jaxite.ITE().fit(study_of(TABLE))


def test_every_argument_of_a_study_has_its_flag():
    wanted = set(inspect.signature(jaxite.Study).parameters) - {"table", "higher_is_better"}
    assert set(inspect.signature(StudyOptions).parameters) == wanted | {"better"}


WIDE = (
    TABLE.pivot(index=["id", "arm", "x", "z", "site"], columns="visit", values="y")
    .add_prefix("y")
    .reset_index()
)
FORMS = {
    "clean": (TABLE, {}),
    "continental": (TABLE, dict(csv=dict(sep=";", decimal=",", encoding="utf-8-sig"))),
    "shuffled, with huge ids": (
        TABLE.assign(id=TABLE.id + 2**62).sample(frac=1, random_state=0),
        {},
    ),
    "arms as 1 and 2": (TABLE.assign(arm=1 + (TABLE.arm == "drug")), dict(treated=2)),
    "arms as booleans": (TABLE.assign(arm=TABLE.arm == "drug"), dict(treated=None)),
    "padded labels": (TABLE.assign(site=TABLE.site + np.resize([" ", ""], 240)), {}),
    "wide": (WIDE, dict(outcome="1=y1,2=y2,4=y4", time=None)),
    "labelled visits": (visits_named("Week 1", "Week 2", "Week 4"), {}),
    "labelled and wide": (WIDE, dict(outcome="Week 1=y1,Week 2=y2,Week 4=y4", time=None)),
    "the arm on first rows": (TABLE.assign(arm=TABLE.arm.where(TABLE.visit == 1)), {}),
    "compound ids": (TABLE.assign(id=TABLE.id % 9, c=TABLE.id // 9), dict(subject="c, id")),
    "propensity by arm": (TABLE.assign(p=0.5), dict(propensity="drug=p,placebo=0.5")),
    "dates": (DATED, dict(baseline="start", time_unit="weeks", csv=dict(date_format="%d.%m.%Y"))),
    "marked gaps": (
        pd.concat([TABLE, TABLE[:1].assign(visit=3, y=-99), TABLE[:1].assign(visit=5, y="?")]),
        dict(missing="-99,y=?"),
    ),
}


@pytest.mark.parametrize(("table", "changes"), FORMS.values(), ids=FORMS)
def test_the_same_study_in_another_file(model, table, changes):
    coef = fields(analyse("ite --json", table, **changes))["coef"]
    assert list(coef)[2:] == list(model.coef_.index)[2:]
    assert_allclose(list(coef.values()), model.coef_, atol=1e-8)


# The others are faults of a table in Python, which a file cannot have, or has in another form.
NOT_FOR_FILES = (
    "rounded ids",
    "decimal commas",
    "mistyped column",
    "marks for no column",
    "baseline as a switch",
    "a column itself",
    "not a table",
    "bytes",
    "duration covariate",
    "id in the index",
    "time in the index",
)


@pytest.mark.parametrize("name", [name for name in REFUSED if name not in NOT_FOR_FILES])
def test_a_mistake_gets_one_line_in_the_commands_own_words(name):
    table, changes, _ = REFUSED[name]
    with pytest.raises(jaxite.InputError) as refusal:
        study_of(table, **changes)
    result = analyse("ite", table, **changes)
    assert (result.exit_code, result.stdout) == (1, "")
    *_, message = result.stderr.splitlines()
    assert message.startswith("Error: ")
    assert "=" not in message
    assert name == "no rows" or str(refusal.value).split()[1] in message or "--" in message


@pytest.mark.parametrize(
    ("line", "changes", "message"),
    [
        ("ite", dict(covariates="x,siet"), "no column 'siet'. Did you mean 'site'"),
        ("ite", dict(treated=None), "Say which is which with --treated."),
        ("ite --validate 5", dict(better=None), "give --better higher or --better lower."),
        ("ite", dict(outcome="1=y,1=x"), "--outcome must list different pairs"),
        ("ite --penalty high", {}, "--penalty, if not 'auto', must be a number"),
        ("ite", dict(outcome="x,y"), "--outcome must list different pairs"),
        ("ite", dict(propensity="0,5"), "a number such as 0.5"),
        ("ate --by age", {}, "has no column 'age'"),
        ("ite --report study.csv", {}, "would replace another file"),
        ("ite --save out --report out", {}, "would replace another file"),
        ("ate --save nowhere/model.jaxite", {}, "Cannot write"),
    ],
)
def test_messages(line, changes, message):
    result = analyse(f"{line} --json", **changes)
    assert result.exit_code == 1
    assert message in json.loads(result.stdout)["error"]
    assert len(pd.read_csv("study.csv")) == 240


def test_a_repeated_flag_adds_to_its_list(model):
    coef = fields(analyse("ite --json --covariates x --covariates z", covariates=None))["coef"]
    assert list(coef) == ["intercept", "visit", "x", "z"]


def test_a_cell_is_cited_by_its_row_in_the_file():
    assert "'refused' in row 6" in analyse("ite", REFUSED["stray word"][0]).stderr


def test_a_shape_reaches_the_json_and_the_report():
    found = fields(
        analyse(
            "ite --json --report r.html",
            TABLE.assign(y=TABLE.y + (TABLE.arm == "drug") * TABLE.z * TABLE.visit),
        )
    )
    assert (found["shapes"][0]["covariate"], found["shapes"][0]["by"]) == ("z", "visit")
    assert found["coef"]["z:visit"] == pytest.approx(1, abs=0.2)
    page = Path("r.html").read_text(encoding="utf-8")
    assert "How the effect varies with z depends on visit." in page
    assert "The fitted effect, and its 95% interval" in page


def test_a_tree_and_a_forest_plot_from_a_file_to_predictions():
    table = TABLE.assign(age=np.where(TABLE.id < 4, 999, 30 + TABLE.id % 40))
    flags = "--alpha 1 --max-depth 1 --by site,age,baseline_risk --cuts age=40,55 --missing age=999"
    files = "--figure t.pdf --forest f.svg --save m.jaxite"
    found = fields(analyse(f"tree --json {flags} {files}", table))
    tree = jaxite.SubgroupTree(1, alpha=1).fit(study_of(TABLE))
    assert found["leaves"]["1"]["estimate"] == pytest.approx(tree.leaves_.estimate[1])
    assert list(found["by_subgroup"]["age"]) == ["<= 40", "> 40 and <= 55", "> 55", "missing"]
    assert Path("t.pdf").read_bytes().startswith(b"%PDF")
    assert Path("f.svg").stat().st_size
    output = pd.read_csv(io.StringIO(run("predict m.jaxite study.csv --threshold 1").stdout))
    assert output.subgroup.tolist() == tree.leaves_.rule[tree.apply(TABLE)].tolist()
    assert output.recommended.tolist() == tree.recommend(TABLE, 1).tolist()
    assert "must end in" in analyse("tree --figure study.csv").stderr
    assert "'site'" in analyse("ate --by sitee").stderr
    assert "need the factors" in analyse("ate --forest f.pdf").stderr


def test_checks_then_saving_and_predicting(model):
    found = fields(analyse("ite --json --validate 8 --intervals x --bootstrap 4 --save m.jaxite"))
    study = study_of(TABLE)
    assert found["heterogeneity_p_value"] == pytest.approx(jaxite.heterogeneity_test(model, study))
    assert found["intervals"]["x"]["low"] == pytest.approx(
        jaxite.intervals(model, study, "x").coef.low.x
    )
    assert found["selection_frequency"]["x"] == 1

    new = TABLE.iloc[::-7, ::-1].drop(columns="y")
    new.to_csv("new.csv", index=False)
    assert run("predict m.jaxite new.csv --keep z --output out.csv").exit_code == 0
    output = pd.read_csv("out.csv")
    assert list(output) == ["row", "z", "id", "visit", "effect", "recommended"]
    assert_allclose(output.effect, model.predict(new), atol=1e-8)
    ends = pd.read_csv(io.StringIO(run("predict m.jaxite new.csv --interval 0.9").stdout))
    assert_allclose(ends[["effect", "low", "high"]], model.predict_interval(new, 0.9), atol=1e-8)
    assert output.recommended.tolist() == model.recommend(new).tolist()
    new[:1].to_csv("one.csv", index=False)
    assert fields(run("predict m.jaxite one.csv --json"))["predictions"][0][
        "effect"
    ] == pytest.approx(output.effect[0])
    new.assign(site="elsewhere").to_csv("new.csv")
    assert "'elsewhere'" in run("predict m.jaxite new.csv").stderr
    assert "does not hold predictions" in run("predict m.jaxite one.csv --output study.csv").stderr
    assert run("predict m.jaxite one.csv --keep z --output out.csv").exit_code == 0
    Path("scores.csv").write_text("row,id,score\n1,a,2\n")
    assert run("predict m.jaxite one.csv --output scores.csv").exit_code == 1
    assert Path("scores.csv").read_text() == "row,id,score\n1,a,2\n"
    assert "not a saved jaxite model" in run("predict new.csv m.jaxite").stderr


def test_labels_stay_text_in_the_terminal_and_in_tables():
    table, roles = hostile_trial()
    shown = analyse("ite --save m.jaxite --validate 4 --intervals all", table, **roles).output
    assert all(text in shown for text in HOSTILE[:-1])
    assert r"\x1b[2J" in shown
    output = pd.read_csv(io.StringIO(run("predict m.jaxite study.csv --keep site").stdout))
    assert set(output.recommended) == {"'=1+1", "[red]"}
    assert r"\x1b[2J" in set(output.site)


def test_the_average_effect():
    found, ate = (
        fields(analyse("ate --json --by site --save m.jaxite")),
        jaxite.ATE().fit(study_of(TABLE)),
    )
    assert_allclose([found["estimate"], *found["conf_int"]], [ate.estimate_, *ate.conf_int()], 1e-6)
    assert found["by_subgroup"]["site"]["c"]["subjects"] == np.sum(TABLE.site == "c") / 3
    assert "ATE cannot predict" in run("predict m.jaxite study.csv").stderr


def test_the_adaptive_net_matches_samples_and_codata_by_name():
    X, y = regression(0)
    X = pd.DataFrame(X, [f"s{row}" for row in range(60)]).add_prefix("gene").rename_axis("id")
    groups = pd.Series(list("aaaabbbbcccc"), X.columns, name="set").rename_axis("gene")
    X.to_csv("X.csv")
    pd.Series(y, X.index, name="y")[::-1].to_csv("samples.csv")
    groups[::-1].to_csv("codata.csv")
    line = (
        "adaptive-net X.csv --samples samples.csv --outcome y --codata-file codata.csv --groups set"
    )
    assert "differ in 'id'" in run(line).stderr
    found = fields(run(f"{line} --subject id --json --save m.jaxite --report r.html"))
    model = jaxite.GroupAdaptiveRegressor(groups).fit(X, y)
    assert_allclose([found["coef"].get(name, 0) for name in X], model.coef_, atol=1e-6)
    assert "Which features predict?" in Path("r.html").read_text(encoding="utf-8")
    X.rename_axis(None).to_csv("named.csv")
    pd.Series(y, list(X.index), name="Y")[::-1].to_csv("samples.csv")
    assert fields(run(line.replace("X.csv", "named.csv") + " --json"))["coef"] == found["coef"]
    predicted = pd.read_csv(io.StringIO(run("predict m.jaxite X.csv --keep id").stdout))
    assert_allclose(predicted.predicted, model.predict(X), atol=1e-6)


def test_a_sample_sheet_is_never_paired_wrongly_or_overruled():
    X, y = regression(0)
    ids = np.arange(101, 161)
    pd.DataFrame(X, ids).add_prefix("gene").T.to_csv("X.csv")
    sheet = pd.DataFrame({"id": ids, "y": y, "gene1": ["pos", "neg"] * 30})[::-1]
    sheet.to_csv("sheet.csv", index=False)
    line = "adaptive-net X.csv --features-in-rows --samples sheet.csv --outcome y"
    expected = jaxite.GroupAdaptiveRegressor().fit(X, y).coef_
    assert_allclose(list(fields(run(f"{line} --json"))["coef"].values()), expected, atol=1e-6)
    assert "Both files have a column 'gene1'" in run(f"{line} --unpenalized gene1").stderr
    assert "no sample or feature '7'" in run(f"{line} --ignore 7").stderr
    sheet.replace({"id": {105: 15}}).to_csv("sheet.csv", index=False)
    assert "one row for each of '105'" in run(line).stderr


@pytest.mark.slow
def test_from_counts_a_sample_sheet_and_gene_sets_to_a_report():
    X, y = regression(0)
    ids = [f"s{row}" for row in range(60)]
    counts = pd.DataFrame(np.exp(5 + X / 3).round(), ids).add_prefix("gene")
    grade = np.array(["low", "mid", "top"])[np.digitize(y, [-1, 1])]
    sheet = pd.DataFrame({"id": ids, "grade": grade, "batch": [10, 9] * 30})
    sheet[::-1].to_csv("sheet.csv", index=False)
    rows = counts.T.rename_axis("Geneid").assign(Length=900, Chr="chr1").to_csv(sep="\t")
    Path("counts.tsv").write_text(f"# Program:featureCounts\n{rows}")
    Path("sets.gmt").write_text("first\tna\tGENE0\tGENE1\tGENE2\nother\tna\tabsent\n")
    data = "counts.tsv --samples sheet.csv"
    assert "--features-in-rows" in run(f"adaptive-net {data} --outcome grade").stderr
    data += " --features-in-rows"
    flags = "--outcome grade --categorical batch --normalize log-cpm --gmt sets.gmt --bootstrap 3"
    found = fields(run(f"adaptive-net {data} {flags} --json --save m.jaxite --report r.html"))
    table = counts.assign(batch=pd.Categorical(sheet.batch))
    settings = dict(unpenalized=["batch"], normalize="log-cpm")
    model = jaxite.GroupAdaptiveClassifier({"first": range(3)}, **settings).fit(table, grade)
    assert_allclose([found["coef"][name] for name in model.terms_], model.coef_.T, atol=1e-6)
    page = Path("r.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("category, against 9", "held-out gain", "How often each"))
    predicted = pd.read_csv(io.StringIO(run(f"predict m.jaxite {data}").stdout))
    assert_allclose(predicted.filter(like="chance"), model.predict_proba(table), atol=1e-6)


@pytest.mark.slow
def test_a_fit_that_failed_has_its_own_exit_code():
    result = analyse(
        "ite --loss logistic --penalty 0 --json", TABLE.assign(y=1 * (TABLE.arm == "drug"))
    )
    assert result.exit_code == 3
    assert "not to be trusted" in json.loads(result.stdout)["warnings"][0]


def test_subgroups_and_visits_reach_the_report():
    found = fields(analyse("ate --by site --report ate.html --json"))
    page = Path("ate.html").read_text(encoding="utf-8")
    for row in found["by_subgroup"]["site"]["c"], found["by_visit"]["4.0"]:
        assert f"<td>{row['estimate']:.3g}</td>" in page


def test_a_survival_trial_goes_from_a_file_to_a_report():
    table = TABLE.drop_duplicates("id").eval("days = exp(y / 2)")
    table["state"] = np.where(table.id % 4 > 0, "dead", "alive")
    roles = dict(
        outcome="days", time=None, status="state", event="dead", horizon=1.5, measure="risk"
    )
    found = fields(
        analyse("ate --json --scale ratio --shifts 0,0.1 --report page.html", table, **roles)
    )
    ate = jaxite.ATE().fit(study_of(table, **roles))
    assert_allclose(found["estimate"], ate.overall(scale="ratio").estimate)
    assert_allclose(found["tipping_point"]["grid"]["0.0"]["0.0"]["estimate"], ate.estimate_)
    page = Path("page.html").read_text(encoding="utf-8")
    assert all(words in page for words in ("risk of the event by time 1.5", "Survival in each arm"))


@pytest.mark.slow
def test_weighted_counts_of_a_cohort_go_from_a_file_to_a_report():
    table = TABLE.assign(y=np.exp(TABLE.y / 2).round(), w=1 + TABLE.id % 3)
    roles = dict(exposure=2, weights="w", primary_visit=2, propensity=None)
    line = "ate --json --population treated --repeats 2 --confounding 0.1,0.2 --report page.html"
    found = fields(analyse(line, table, **roles))
    ate = jaxite.ATE(population="treated", repeats=2).fit(study_of(table, **roles))
    assert_allclose(found["sensitivity"]["drug"]["low"], ate.sensitivity(0.1, 0.2).low)
    page = Path("page.html").read_text(encoding="utf-8")
    assert all(words in page for words in ("primary visit", "rate ratio", "unmeasured confounder"))
