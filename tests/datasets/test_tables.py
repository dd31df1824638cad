"""Files as people save them give the clean file's cohort, or a message that names the cause."""

import codecs
import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from cohorts import feature_table
from hypothesis import given
from hypothesis import strategies as st

from vfml import InputError, read_features
from vfml.datasets import grids
from vfml.datasets.tables import read_table, to_numbers, write_table


@pytest.fixture(scope="module")
def clean():
    table = feature_table(4, 4, rows=2, columns=3).round(4)
    table["subject"] = "Müller-0" + table["subject"].str[1:]
    return table.assign(sex=np.repeat(["f", "m"] * 4, 2), age=np.repeat(np.arange(8) + 30.5, 2))


def text(table, **options):
    return table.to_csv(index=False, **options)


def lines(table, change):
    return "\n".join(change(text(table).splitlines())) + "\n"


FORMS = {
    "semicolons and decimal commas": lambda t: text(t, sep=";", decimal=",").encode("cp1252"),
    "quoted decimal commas": lambda t: text(t, decimal=",").encode(),
    "tabs in UTF-16": lambda t: text(t, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "UTF-16 big-endian": lambda t: codecs.BOM_UTF16_BE + text(t).encode("utf-16-be"),
    "byte-order mark": lambda t: text(t).encode("utf-8-sig"),
    "old Mac line ends": lambda t: text(t, lineterminator="\r").encode(),
    "pipes": lambda t: text(t, sep="|").encode(),
    "aligned with spaces": lambda t: t.to_string(index=False).encode(),
    "all quoted": lambda t: text(t, quoting=csv.QUOTE_ALL).encode(),
    "saved index": lambda t: t.to_csv().encode(),
    "no last newline": lambda t: text(t).strip().encode(),
    "sep line": lambda t: ("sep=;\n" + text(t, sep=";")).encode(),
    "title": lambda t: lines(t, lambda rows: ["Voice study, 2026", "Exported:,today,,,,,", "", *rows]).encode(),
    "blank rows": lambda t: lines(t, lambda rows: [rows[0], "", *rows[1:5], ",,,,,,", "  ", *rows[5:], ""]).encode(),
    "trailing separators": lambda t: lines(t, lambda rows: [row + ",," for row in rows]).encode(),
    "repeated header": lambda t: lines(t, lambda rows: [*rows[:9], rows[0], *rows[9:]]).encode(),
    "stray spaces": lambda t: text(t).replace(",", " , ").encode(),
    "header case": lambda t: text(
        t.rename(columns={"subject": "Subject", "label": "LABEL", "sex": "Gender", "age": "Age (years)"})
    ).encode(),
    "label case": lambda t: text(t.assign(label=t["label"].mask(t.index % 8 == 0, t["label"].str.upper()))).encode(),
    "sex spellings": lambda t: text(t.assign(sex=["Female", "w", "MALE", "M"] * 4)).encode(),
    "accents as on macOS": lambda t: text(t).replace("ü", "u\u0308", 1).encode(),
    "invisible characters": lambda t: (
        text(t).replace("Müller", "Mül\u200bler", 1).replace("patient", "patient.", 1).encode()
    ),
    "shuffled": lambda t: text(t.sample(frac=1, random_state=0)).encode(),
}


def assert_same(path, clean):
    found, expected = read_features(path), read_features(clean)
    pd.testing.assert_frame_equal(found.table, expected.table, check_exact=True)
    pd.testing.assert_frame_equal(found.recordings, expected.recordings, check_like=True)
    assert found.classes == ("control", "patient")


@pytest.mark.parametrize("form", FORMS)
def test_text_forms(form, clean, tmp_path):
    (tmp_path / "table.data").write_bytes(FORMS[form](clean))
    assert_same(tmp_path / "table.data", clean)


def test_workbook_with_a_title_on_its_second_sheet_and_parquet(clean, tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"Read me": ["first"]}).to_excel(book, sheet_name="notes")
        pd.DataFrame([["Voice study"]]).to_excel(book, sheet_name="data", header=False, index=False)
        clean.to_excel(book, sheet_name="data", startrow=2, startcol=1, index=False)
    assert_same(tmp_path / "book.xlsx", clean)
    clean.set_index("subject").to_parquet(tmp_path / "table.parquet")
    assert_same(tmp_path / "table.parquet", clean)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("subject,label,x\n", "no rows"),
        ("subject,label,x,x\na,1,2,3\n", "two columns called 'x'"),
        ("subject,label,x\na,1,2\n\nb,0,3,5\nc,0,1\n", "row 4: '5' is in a column with no name"),
        ('subject,label,x\na,1,2\nb,"0,3\nc,0,1\nd,1,1\n', "row 3: a quotation mark"),
        ("subject,label,x\na,1,2\nb,0,3\n\nc,0,oops\n", "row 5: 'oops' in column 'x' is not a number"),
        ("subject;label;x\na;1;1,234\nb;0;2,345\n", "row 2: the comma in '1,234'"),
        ("subject;label;x\na;1;1,5\nb;0;2.5\n", "row 2: the comma in '1,5'"),
        ("subject,label,x,y\na,1,1,(2.5)\nb,0,2,(3.1)\n", r"row 2: '\(2.5\)'.*dataset.ignore=y"),
        ("subjekt,label,x\na,1,2\nb,0,3\n", "no column 'subject'. Did you mean 'subjekt'"),
        ("subject,label,x\n07,1,2\n7,1,3\n8,0,1\n", "rows 2 and 3.*leading zeros"),
        ("subject,label,x\na,1,2\na,0,3\n", "rows 2 and 3.*'session'"),
        (
            "subject,label,x,sex,age\na,1,2,femle,30\n,0,3,m,300\n",
            "(?s)3 faults.*femle.*300.*row 3: the subject is empty",
        ),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(content, message, tmp_path):
    (tmp_path / "bad.csv").write_text(content)
    with pytest.raises(InputError, match=message) as caught:
        read_features(tmp_path / "bad.csv")
    assert "bad.csv" in str(caught.value)


def test_a_table_past_the_limit_is_refused(tmp_path):
    (tmp_path / "wide.csv").write_text(("x," * grids.MAX_COLUMNS + "y\n") * 2)
    with pytest.raises(InputError, match="limit is 50,000"):
        read_table(tmp_path / "wide.csv")
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1000000"] = "subject", "stray"
    book.save(tmp_path / "stray.xlsx")
    with pytest.raises(InputError, match="16,384,000,000 cells"):
        read_table(tmp_path / "stray.xlsx")


CELLS = (
    st.text(
        st.characters(codec="utf-8", categories=["L", "N", "P", "S"]) | st.sampled_from(',;"\t'), min_size=1, max_size=8
    )
    .map(str.strip)
    .filter(bool)
)


@given(
    st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=12),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_cells_survive(tmp_path_factory, rows, separator, encoding):
    path, buffer = tmp_path_factory.mktemp("table") / "t.csv", io.StringIO()
    csv.writer(buffer, delimiter=separator).writerows([("subject", "label"), *rows])
    path.write_bytes(buffer.getvalue().encode(encoding))
    assert list(read_table(path, expect=["subject", "label"]).itertuples(index=False, name=None)) == rows


@given(
    st.lists(st.floats(-1e7, 1e7), min_size=1, max_size=9),
    st.sampled_from(["", ",", ".", " ", "'"]),
    st.sampled_from(".,"),
)
def test_numbers_in_any_locale(values, group, decimal):
    marks = str.maketrans({",": group * (group != decimal), ".": decimal})
    numbers, faults = to_numbers(pd.Series([f"{value:,.2f}".translate(marks) for value in values], name="x"), "t")
    assert faults == []
    assert numbers.tolist() == pytest.approx(values, abs=0.0051)


def test_formulas_are_written_as_text(tmp_path):
    write_table(pd.DataFrame({"=a": ["=1+1", "@x", "-1", "+cmd", "007", "a=b"], "n": -1.5}), tmp_path / "t.csv")
    table = pd.read_csv(tmp_path / "t.csv", dtype=str)
    assert table["'=a"].tolist() == ["'=1+1", "'@x", "-1", "'+cmd", "007", "a=b"]
    assert set(table["n"]) == {"-1.5"}
