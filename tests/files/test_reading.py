"""A file as people save it gives the clean table, or a message that names the cause."""

import gzip
import io

import pandas as pd
import pyreadstat
import pytest

from jaxite import InputError, read_table

CLEAN = """id,arm,site,x,y
007,drug,Zürich,1234.5,0.25
7,placebo,None,2.125,-1.5
12,placebo,"a, b",3,
13,drug,None,40,2
"""
EXPECTED = pd.DataFrame(
    {
        "id": ["007", "7", "12", "13"],
        "arm": ["drug", "placebo", "placebo", "drug"],
        "site": ["Zürich", "None", "a, b", "None"],
        "x": [1234.5, 2.125, 3, 40],
        "y": [0.25, -1.5, None, 2],
    }
)
SEMICOLONS = EXPECTED.to_csv(sep=";", index=False)
COMMAS = SEMICOLONS.replace(".", ",")


def read(folder, content, name="study.csv", **options):
    (path := folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, **dict(columns=list(EXPECTED), text=["id"]) | options)


def assert_clean(table):
    assert table[list(EXPECTED)].to_csv(index=False) == EXPECTED.to_csv(index=False)


SAME = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": EXPECTED.to_csv(sep="\t", index=False),
    "decimal commas": COMMAS,
    "decimal commas in quotes": EXPECTED.to_csv(decimal=",", index=False),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "thousands points": COMMAS.replace("1234,5", "1.234,5"),
    "thousands spaces": COMMAS.replace("1234,5", "1\u00a0234,5"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "UTF-16": EXPECTED.to_csv(sep="\t", index=False).encode("utf-16"),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "a title": "Pain trial, final\n\n" + CLEAN,
    "a padded title": "Pain trial;;;;\nExported;1,5;;;\n;;;;\n" + COMMAS,
    "Excel's separator line": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("\n7", "\n,,,,\n\n  \n7") + ",,,,\n\n",
    "an empty last column": CLEAN.replace("\n", ",\n"),
    "R's write.table": EXPECTED.to_csv(sep="\t", index_label=False),
    "row names": EXPECTED.to_csv(),
    "another header": CLEAN.replace("id,arm,site,x,y", "ID ,Arm, SITE,x,Y"),
    "ids with a point": CLEAN.replace("\n12,", "\n12.0,"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_saved_another_way(tmp_path, content):
    assert_clean(read(tmp_path, content))


REFUSED = {
    "decimal or thousands": ('x,y\n"1,234",2\n5,6\n', "'1,234' in row 2 of 'x' may be a decimal"),
    "a point among semicolons": ("x;y\n1.234;2\n5;6\n", "'1.234' in row 2 of 'x' may be"),
    "a slip among three decimals": ('x,y\n2.929,1\n"1,5",6\n', "'2.929' in row 2"),
    "both marks": (CLEAN.replace(",3,", ',"3,5",'), "mixes decimal marks.*'3,5' in row 4 of 'x'"),
    "an unquoted comma": (
        CLEAN.replace("2.125", "2,125"),
        "row 3 has 6 cells, but the header has 5",
    ),
    "a late one": ("x,y\n" + "1,2\n" * 60 + "1,2,5\n", "row 62 has 3 cells"),
    "a short row": ("x,y\n" + "1,2\n" * 60 + "1\n3,4\n", "row 62 has 1 cells"),
    "row names or a stray separator": ("x,y\n1,2,\n2,3,\n", "row 2 has 3 cells"),
    "spaces": ('"x" "y"\n1 2\n3 4\n', "spaces separate"),
    "whole totals": ("id,x\na,1\nb,NA\nc,4\nd,2\nTotal,7\n", "row 6 holds the totals"),
    "totals": (CLEAN + "Total,,,1279.625,0.75\n", "row 6 holds the totals"),
    "empty": ("", "it is empty"),
    "a header alone": ("id,arm,x\n", "no rows"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_doubt_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize(("decimal", "value"), [(",", 1.234), (".", 1234)])
def test_doubt_is_settled_by_naming_the_mark(tmp_path, decimal, value):
    assert read(tmp_path, "x;y\n1,234;2\n5;6\n", decimal=decimal).x.tolist() == [value, 5]


def test_dates_and_unused_columns_are_not_taken_for_numbers(tmp_path):
    table = read(tmp_path, "x;y;note\n1,5;01.02.2024;1.5\n2;03.02.2024;2.25\n")
    assert table.to_numpy().tolist() == [[1.5, "01.02.2024", 1.5], [2, "03.02.2024", 2.25]]


def test_codes_and_chance_sums_are_left_alone(tmp_path):
    table = read(tmp_path, "site,x,y\n01,0.5,1\n02,0,1\n10,0,-1\n01,0.5,1\n")
    assert table.site.tolist() == ["01", "02", "10", "01"]


def test_rows_are_numbered_as_in_a_spreadsheet(tmp_path):
    assert read(tmp_path, "Title\n" + CLEAN.replace("\n7", "\n\n7")).index.tolist() == [3, 5, 6, 7]


def test_other_encodings_and_compression(tmp_path):
    assert read(tmp_path, "x,y\nЖизнь,1\n".encode("cp1251"), encoding="cp1251").x.item() == "Жизнь"
    assert_clean(read(tmp_path, gzip.compress(CLEAN.encode()), "study.CSV.gz"))


def test_workbooks(tmp_path):
    def workbook(*sheets):
        with pd.ExcelWriter(content := io.BytesIO(), engine="openpyxl") as writer:
            pd.DataFrame({"variable": list(EXPECTED)}).to_excel(writer, sheet_name="codebook")
            for name in sheets:
                pd.DataFrame(columns=["A title"]).to_excel(writer, sheet_name=name, index=False)
                EXPECTED.to_excel(writer, sheet_name=name, startrow=2, startcol=1, index=False)
        return content.getvalue()

    assert_clean(table := read(tmp_path, workbook("data"), "study.xlsx"))
    assert table.index[0] == 4
    assert_clean(read(tmp_path, workbook("old", "new"), "study.xlsx", sheet="new"))
    with pytest.raises(InputError, match="its sheets are 'codebook', 'old', 'new'"):
        read(tmp_path, workbook("old", "new"), "study.xlsx")


def test_text_is_no_mark_of_a_code_in_a_sheet_that_has_only_text(tmp_path):
    table = pd.DataFrame({"age": ["50", "61"], "site": ["01", "12"], "y": [0.5, 2]})
    table.to_excel(mixed := tmp_path / "mixed.xlsx", index=False)
    table.astype(str).to_excel(text := tmp_path / "text.xlsx", index=False)
    assert read_table(mixed).to_numpy().tolist() == [["50", "01", 0.5], ["61", "12", 2]]
    assert read_table(text).to_numpy().tolist() == [[50, "01", 0.5], [61, "12", 2]]


@pytest.mark.parametrize("suffix", [".parquet", ".dta", ".xpt", ".sav"])
def test_typed_formats(tmp_path, suffix):
    writers = {
        ".dta": pyreadstat.write_dta,
        ".xpt": pyreadstat.write_xport,
        ".sav": pyreadstat.write_sav,
    }
    writers.get(suffix, pd.DataFrame.to_parquet)(EXPECTED, path := tmp_path / f"study{suffix}")
    assert_clean(read_table(path, text=["id"]))


def test_value_labels_make_categories_except_where_numbers_are_wanted(tmp_path):
    table = pd.DataFrame({"arm": [2, 1], "cured": [0, 1], "pain": [0, 7]})
    labels = {"arm": {1: "placebo", 2: "drug"}, "cured": {0: "no", 1: "yes"}, "pain": {0: "none"}}
    pyreadstat.write_dta(table, path := tmp_path / "study.dta", variable_value_labels=labels)
    found = read_table(path, numeric=["cured"])
    assert found.to_numpy().tolist() == [["drug", 0, 0], ["placebo", 1, 7]]
    assert list(found.arm.cat.categories) == ["placebo", "drug"]


@pytest.mark.parametrize("rows", [1, 30, 3000])
@pytest.mark.parametrize("level", ["≥30", "Δ", "µg", "é"])
def test_valid_utf8_is_utf8(tmp_path, level, rows):
    table = read(tmp_path, "site,y\n" + "low,1\n" * rows + f"{level},2\n")
    assert table.site.iloc[-1] == level


@pytest.mark.parametrize("end", ["\n", "\r", "\r\n", "\r\r\n"])
@pytest.mark.parametrize(
    "heading",
    [
        "title\n\nid,arm,y\n",
        "\n\nid,arm,y\n\n",
        'id,arm,"y\n(mg)"\n',
        'id, arm, "y\n(mg)"\n',
        '"two\nlines"\n5" tall\nid,arm,y\n',
    ],
)
def test_every_row_is_read_whatever_the_line_ends(tmp_path, heading, end):
    table = read(tmp_path, f"{heading}01,0,2.5\n2,1,3.5\n".replace("\n", end), text=[])
    assert table.to_numpy().tolist() == [["01", 0, 2.5], ["2", 1, 3.5]]


@pytest.mark.parametrize("separator", [",", ";"])
def test_leading_zeros_are_kept_wherever_they_first_appear(tmp_path, separator):
    content = "site,x,y\n" + "7,100,1\n" * 500 + ",200,2\n007,300,3\n"
    table = read(tmp_path, content.replace(",", separator))
    assert table.site.dropna().unique().tolist() == ["7", "007"]
    assert table.x.sum() == 50_500


def test_a_column_keeps_a_name_that_is_asked_for_in_two_cases(tmp_path):
    table = read(tmp_path, "baseline,y\n1,2\n", columns=["baseline", "Baseline"])
    assert list(table) == ["baseline", "y"]


@pytest.mark.parametrize(
    ("suffix", "shown", "stored"),
    [
        ("dta", "%tdDD/NN/CCYY", 23_407),
        ("dta", "%-tdMon_dd,_CCYY", 23_407),
        ("dta", "%dD_m_Y", 23_407),
        ("dta", "%tcDDmonCCYY_HH:MM", 23_407 * 86_400_000),
        ("dta", "%tm", 769),
        ("xpt", "DATE11.", 23_407),
        ("xpt", "YYMMDDN8.", 23_407),
        ("xpt", "E8601DT19.", 23_407 * 86_400),
        ("sav", "SDATE8", 161_182 * 86_400),
        ("sav", "MOYR8", 161_182 * 86_400),
    ],
)
def test_a_date_is_a_date_however_it_is_shown(tmp_path, suffix, shown, stored):
    write = getattr(pyreadstat, f"write_{suffix.replace('xpt', 'xport')}")
    table = pd.DataFrame({"seen": [float(stored), None], "y": 2.5})
    write(table, path := tmp_path / f"study.{suffix}", variable_format={"seen": shown})
    found = read_table(path)
    assert pd.to_datetime(found.seen).tolist() == [pd.Timestamp("2024-02-01"), pd.NaT]
    assert found.y.tolist() == [2.5, 2.5]


@pytest.mark.parametrize("suffix", ["dta", "sav"])
@pytest.mark.parametrize(
    ("code", "meaning"), [(999, "Unknown"), (0, "Not recorded"), (98, "weiß nicht"), (-1, "k. A.")]
)
def test_a_labelled_code_among_numbers_is_asked_about(tmp_path, suffix, code, meaning):
    table = pd.DataFrame({"age": [code, *range(40, 60)], "y": 1.5})
    path, labels = tmp_path / f"study.{suffix}", {"age": {code: meaning}}
    getattr(pyreadstat, f"write_{suffix}")(table, path, variable_value_labels=labels)
    for options in {}, dict(numeric=["age"]), dict(missing={"age": 997, "y": code}):
        with pytest.raises(InputError, match=f"'age' has {code} labelled '{meaning}'.*missing="):
            read_table(path, **options)
    assert read_table(path, missing=[code]).age.mean() == 49.5
    assert read_table(path, missing={"age": "none"}).age.iloc[0] == code
    assert len(read_table(path, ["y"])) == 21


def test_the_labelled_ends_of_a_scale_are_numbers(tmp_path):
    table = pd.DataFrame({"pain": range(10), "change": range(-4, 6)})
    labels = {"pain": {0: "none", 9: "worst"}, "change": {-4: "much worse", 5: "much better"}}
    pyreadstat.write_sav(table, path := tmp_path / "study.sav", variable_value_labels=labels)
    assert read_table(path).to_numpy().tolist() == table.to_numpy().tolist()


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.dta", "a.sas7bdat", "a.csv.gz"])
def test_a_damaged_or_absent_file(tmp_path, name):
    with pytest.raises(InputError, match="No such file"):
        read_table(tmp_path / name)
    with pytest.raises(InputError, match=f"Cannot read .*{name}"):
        read(tmp_path, "not what its name says", name)
