"""Tables as Praat, openSMILE, R, SPSS, REDCap and Excel write them give the clean table's cohort."""

import csv
import datetime
import zipfile
from itertools import zip_longest

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cohorts import feature_table
from remedies import refusal

from vfml import InputError, read_features
from vfml.datasets.tables import read_header, read_table

FEATURES = ["x0", "x1", "x2", "x3"]


@pytest.fixture
def clean():
    return feature_table(4, 4, rows=3, columns=4).round(4)


def assert_same(cohort, clean):
    expected = read_features(clean)
    pd.testing.assert_frame_equal(cohort.table, expected.table, check_exact=True)
    pd.testing.assert_frame_equal(cohort.recordings[expected.recordings.columns], expected.recordings)


def cells(table):
    return [list(table), *table.to_numpy().tolist()]


def workbook(path, change=lambda book: None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    change(book)
    book.save(path / "t.xlsx")
    return path / "t.xlsx"


def text_file(folder, content, name="t.csv"):
    if not isinstance(content, str):
        content = pd.DataFrame(zip_longest(*content)).T.to_csv(index=False, header=False)
    (folder / name).write_text(content, encoding="utf-8")
    return folder / name


def r_table(table, **options):
    """As write.table does: each row starts with its name, which has no place in the header."""
    return table.set_axis((table.index + 1).astype(str)).to_csv(index_label=False, **options)


def arff(table):
    attributes = "".join(f"@attribute {name} numeric\n" for name in FEATURES)
    rows = "".join(f"'{row[0]}',{row[1]},{','.join(map(str, row[2:]))}\n" for row in table.to_numpy())
    head = "% by openSMILE\n@relation openSMILE_features\n\n@attribute 'subject' string\n@ATTRIBUTE label {a, b}\n"
    return f"{head}{attributes}\n@data\n\n{rows}% the end\n"


WRITERS = {
    "Praat's text as xls": lambda t: t.to_csv(index=False, sep="\t"),
    "ARFF": arff,
    "ARFF from Windows": lambda t: arff(t).replace("\n", "\r\n"),
    "openSMILE's CSV": lambda t: t.assign(subject="'" + t["subject"] + "'", frameTime=0.0).to_csv(
        index=False, sep=";", float_format="%e"
    ),
    "write.table": lambda t: r_table(t, sep=" ", quoting=csv.QUOTE_NONNUMERIC),
    "write.table with commas": lambda t: r_table(t, quoting=csv.QUOTE_NONNUMERIC),
    "write.table without quotes": lambda t: r_table(t, sep="\t"),
    "write.csv2": lambda t: t.to_csv(sep=";", decimal=",", index_label=""),
    "read and saved again by R": lambda t: t.to_csv(index_label="...1"),
    "a row of units": lambda t: [list(t), ["", "", "Hz", "dB", "%", "%"], *cells(t)[1:]],
    "NumPy's header": lambda t: "# " + t.to_csv(index=False, sep=" "),
    "means of each class, out of date": lambda t: [*cells(t), ["Mean patient", "patient", 1, 2, 3, 4]],
    "a rule": lambda t: [list(t), ["", "", "-", "-", "-", "---"], *cells(t)[1:]],
    "a row of variable labels": lambda t: [list(t), ["Code", "Group", "Pitch", "Noise", "Tilt", "Peak"], *cells(t)[1:]],
    "units in the cells": lambda t: cells(t.assign(x0=t["x0"].astype(str) + " Hz", x1=t["x1"].astype(str) + "%")),
    "footnotes": lambda t: [*cells(t), [], ["* measured twice"], ["Exported by A. Smith, 2026"]],
    "totals": lambda t: [*cells(t), ["Total", "", *t[FEATURES].sum()], ["SD", "", *t[FEATURES].std()]],
    "means without a name": lambda t: [*cells(t), ["", "", *t[FEATURES].mean().round(2)]],
    "means of each class": lambda t: [
        *cells(t),
        *(["Mean", label, *part[FEATURES].mean().round(2)] for label, part in t.groupby("label")),
    ],
    "means of each subject": lambda t: [
        list(t),
        *(
            row
            for (_, label), part in t.groupby(["subject", "label"])
            for row in [*cells(part)[1:], ["Average", label, *part[FEATURES].mean()]]
        ),
    ],
    "the label on the first row only": lambda t: cells(t.assign(label=t["label"].mask(t["subject"].duplicated(), ""))),
    "a column pasted twice": lambda t: cells(t[[*t, "subject"]]),
    "a remark beside the table": lambda t: [*cells(t)[:3], [*cells(t)[3], "", "hoarse today"], *cells(t)[4:]],
}
SILENT = ("Praat", "NumPy", "ARFF", "openSMILE", "read and saved", "units in")


@pytest.mark.parametrize("writer", WRITERS)
def test_habits_give_the_clean_cohort_and_name_what_they_drop(writer, clean, tmp_path):
    cohort = read_features(text_file(tmp_path, WRITERS[writer](clean), "t.xls"))
    assert_same(cohort, clean)
    assert bool(cohort.notes) != writer.startswith(SILENT)


@pytest.mark.parametrize(
    "cell", ["--undefined--", "#DIV/0!", "#NULL!", "#VALUE!", " ", ".", "NA", "-1.#IND", "-1.7976931348623e308", "Inf"]
)
def test_what_a_tool_writes_for_no_value_is_missing(cell, clean, tmp_path):
    gaps = clean.index % 3 > 0
    written = cells(clean.assign(x1=clean["x1"].astype(object).mask(gaps, cell)))
    for path in (text_file(tmp_path, written), workbook(tmp_path, data=written)):
        assert_same(read_features(path), clean.assign(x1=clean["x1"].mask(gaps)))


def test_ids_can_be_rs_row_names(clean, tmp_path):
    people = clean.drop_duplicates("subject")
    for options in ({"index_label": ""}, {"index_label": False, "quoting": csv.QUOTE_NONNUMERIC, "sep": " "}):
        path = text_file(tmp_path, people.set_index("subject").to_csv(**options))
        (remedy,) = refusal(read_features, path, "no column 'subject'")
        assert_same(read_features(path, **remedy), people)


@pytest.mark.parametrize(
    "rows",
    [
        ["subject,label,x", *(f"{n},{n % 2},{n},5" for n in range(1, 20))],  # decimal commas
        ["subject\tlabel\tx", *(f"{n}\t{n % 2}\t{n}.5\t1.{n}" for n in range(1, 20))],  # a name was forgotten
    ],
)
def test_a_short_header_is_not_taken_for_rs(rows, tmp_path):
    refusal(read_features, text_file(tmp_path, "\n".join(rows)), "row 2: .* is in a column with no name. Likewise")


def test_a_table_without_a_header_is_read_by_place(clean, tmp_path):
    path = text_file(tmp_path, cells(clean[["subject", *FEATURES, "label"]])[1:])
    subject, label = refusal(read_features, path, "has no header")
    cohort = read_features(path, **subject, **label)
    np.testing.assert_array_equal(cohort.table, read_features(clean).table)


def test_numbered_columns_are_a_header(clean, tmp_path):
    path = text_file(tmp_path, clean.set_axis(["speaker", "class", 0, 1, 2, 3], axis=1).to_csv(index=False))
    with pytest.raises(InputError, match=r"(?s)dataset.subject=speaker.*dataset.label=class"):
        read_features(path)


@pytest.mark.parametrize(
    "header",
    [
        [["subject", "label", "Vowel", "", "Speech", ""], ["", "", "f0", "hnr", "f0", "hnr"]],
        [["", "", "Vowel", "", "Speech", ""], ["subject", "label", "f0", "hnr", "f0", "hnr"]],
        [["Study"], ["Person", "", "Vowel", "", "Speech", ""], ["subject", "label", "f0", "hnr", "f0", "hnr"]],
        [["subject", "label", "Vowel", "Vowel", "Speech", "Speech"], ["subject", "label", "f0", "hnr", "f0", "hnr"]],
        [
            ["subject", "label", "Vowel", "", "Speech", ""],
            ["", "", "f0", "hnr", "f0", "hnr"],
            ["", "", *["Hz", "dB"] * 2],
        ],
    ],
)
def test_two_header_rows(header, clean, tmp_path):
    expected = clean.set_axis(["subject", "label", "Vowel f0", "Vowel hnr", "Speech f0", "Speech hnr"], axis=1)
    rows = [*header, *cells(clean)[1:]]
    assert_same(read_features(workbook(tmp_path, data=rows)), expected)
    assert_same(read_features(text_file(tmp_path, rows)), expected)


def test_pandas_header_of_three_rows(clean, tmp_path):
    grouped = clean.set_index(["subject", "label"])
    grouped.columns = pd.MultiIndex.from_product([["f0", "hnr"], ["mean", "sd"]])
    expected = clean.set_axis(["subject", "label", "f0 mean", "f0 sd", "hnr mean", "hnr sd"], axis=1)
    assert_same(read_features(text_file(tmp_path, grouped.to_csv())), expected)
    assert_same(read_features(grouped), expected)


def test_age_under_a_group_heading_is_no_feature(clean, tmp_path):
    header = [["subject", "label", "Person", "", "Jitter", ""], ["", "", "Age", "Height", 1, 2]]
    cohort = read_features(workbook(tmp_path, data=[*header, *cells(clean.assign(x0=40))[1:]]))
    assert cohort.table.columns.tolist() == ["Jitter 1", "Jitter 2"]
    assert cohort.has("age")


def test_a_first_row_of_faulty_cells_is_not_taken_for_units(clean, tmp_path):
    rows = cells(clean)
    rows[1][2:] = ["failed"] * 4
    (remedy,) = refusal(read_features, text_file(tmp_path, rows), "row 2: 'failed'")
    assert read_features(tmp_path / "t.csv", **remedy).table.isna().sum().tolist() == [1] * 4


def test_merged_cells_hold_for_all_their_rows(clean, tmp_path):
    def merge(book):
        for first in range(3, 27, 3):
            book["data"].merge_cells(f"A{first}:A{first + 2}")
        for area in ("A1:F1", "B3:B14", "B15:B26"):
            book["data"].merge_cells(area)

    path = workbook(tmp_path, merge, data=[["Voice study"], *cells(clean), ["Total", "", 1, 2, 3, 4]])
    assert_same(read_features(path), clean)
    saved_as_csv = text_file(tmp_path, list(openpyxl.load_workbook(path).active.values))
    with pytest.raises(InputError, match=r"(?s)2 faults.*dataset.fill_down=subject.*dataset.fill_down=label"):
        read_features(saved_as_csv)
    assert_same(read_features(saved_as_csv, fill_down=["subject", "label"]), clean)


def test_hidden_sheets_are_not_read_and_hidden_rows_are(clean, tmp_path):
    def hide(book):
        book["old"].sheet_state, book.active = "hidden", 1
        book["new"].row_dimensions[5].hidden = True

    path = workbook(tmp_path, hide, old=cells(clean[6:18]), new=cells(clean), empty=[])
    cohort = read_features(path)
    assert_same(cohort, clean)
    assert cohort.notes == (
        "Sheet 'new' hides row 5. Hidden rows are read too.",
        "Read sheet 'new', and not 'old (hidden)'.",
    )
    assert_same(read_features(path, sheet="OLD"), clean[6:18])
    refusal(read_features, path, "no sheet 'neww'.*Did you mean 'new'", sheet="neww")


def test_one_sheet_a_year(clean, tmp_path):
    early = clean.index % 12 < 6
    later = clean[~early].rename(columns=str.upper).iloc[:, ::-1]
    path = workbook(tmp_path, **{"2024": cells(clean[early]), "2025, late": cells(later)})
    both, one = refusal(read_features, path, "'2024', '2025, late' each hold")
    assert_same(read_features(path, **both), clean)
    assert_same(read_features(path, **one), clean[early])


def test_one_sheet_a_class(clean, tmp_path):
    path = workbook(tmp_path, **{label: cells(part.drop(columns="label")) for label, part in clean.groupby("label")})
    both, _ = refusal(read_features, path, "each hold")
    assert_same(read_features(path, label="sheet", **both), clean)


def test_columns_on_several_sheets(clean, tmp_path):
    people = clean[["subject", "label"]].drop_duplicates()[::-1]
    path = workbook(tmp_path, people=cells(people.assign(age=50)), measures=cells(clean.drop(columns="label")))
    joined, _ = refusal(read_features, path, "sheet 'measures' has 'subject'")
    assert_same(read_features(path, **joined), clean.assign(age=50))

    path = workbook(tmp_path, measures=cells(clean.drop(columns="subject")), people=cells(clean[["subject"]]))
    (joined,) = refusal(read_features, path, "sheet 'people' has 'subject'")
    assert_same(read_features(path, **joined), clean)

    path = workbook(tmp_path, measures=cells(clean.drop(columns="subject")), people=cells(clean[["subject"]][1:]))
    refusal(read_features, path, "cannot be joined", **joined)


def test_real_sheets_are_joined_by_ids_under_two_names(data):
    path = data / "parkinson_ah" / "Demographics_age_sex.xlsx"
    cohort = read_features(path, subject="Sample ID", sheet=["Parselmouth", "LPC_means", "LPC_vars"])
    expected = pd.read_excel(path, "LPC_vars", engine="openpyxl").set_index("Sample").loc[cohort.recordings["subject"]]
    assert cohort.table.shape == (81, 20)
    np.testing.assert_array_equal(cohort.table["LPC_vars LPC3"], expected["LPC3"])


def test_a_measure_that_excel_made_a_date_is_refused(clean, tmp_path):
    rows = cells(clean)
    rows[4][3] = datetime.date(2026, 5, 1)
    refusal(read_features, workbook(tmp_path, data=rows), "row 5: '2026-05-01 00:00:00' in column 'x1'")


@pytest.mark.parametrize(
    "names", [("redcap_event_name", "redcap_repeat_instrument"), ("Event Name", "Repeat Instrument")]
)
def test_redcap_rows(names, clean, tmp_path):
    event, form = names
    rows = []
    for (subject, label), takes in clean.groupby(["subject", "label"]):
        rows.append({"subject": subject, event: "enrolment", form: "", "label": label, "age": 50, "intake_complete": 2})
        rows.append({"subject": subject, event: "visit", "x3": takes["x3"].iloc[0]})
        for number, take in enumerate(takes[FEATURES[:3]].to_dict("records"), start=1):
            rows.append({"subject": subject, event: "visit", form: "voice", "redcap_repeat_instance": number} | take)
    cohort = read_features(text_file(tmp_path, pd.DataFrame(rows).to_csv(index=False)))
    expected = clean.assign(age=50, x3=clean.groupby("subject")["x3"].transform("first"))
    assert_same(cohort, expected[["subject", "label", "age", "x3", *FEATURES[:3]]])


def test_as_many_columns_as_compare_has(tmp_path):
    table = feature_table(3, 3, rows=1, columns=6373).round(4).rename(columns=lambda name: name.replace("x", "a" * 40))
    for options in ({}, {"sep": ";", "decimal": ","}, {"quoting": csv.QUOTE_ALL}):
        cohort = read_features(text_file(tmp_path, "A title\n" + table.to_csv(index=False, **options)))
        np.testing.assert_array_equal(cohort.table, read_features(table).table)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"$FL2@(#) IBM SPSS STATISTICS\0\0", "an SPSS data file"),
        (b"<html><table><tr><td>subject</td></tr></table>", "HTML"),
        (b'File type = "ooTextFile"\nObject class = "Table"\n', "a Praat object"),
        (b"@relation r\n@attribute subject string\n@data\n{0 a}\n", "sparse"),
        (b"subject,label,x,y\na,1,2,3\nb,0,3,4\nc,0,1", "ends in the middle of row 4"),
        (b'subject,label,x,note\na,1,2,"5 cm\nb,0,3,\nc,0,1,\nd,1,3,"x"\n', "row 2: a quotation mark"),
        (b"subject,x,y,label\na,1,2,1\nsubject,y,x,label\nb,2,1,0\n", "row 3: a second header"),
        (b"subject,label,x,subject,label,x\na,1,2,c,0,2\nb,1,2,d,0,3\n", "side by side"),
        (b"subject label x y\na 1 2 3\nb 0 4\nc 0 1 2\nd 1 1 2\n", "row 3: it has 3 cells"),
        (b"subject,label,measure,value\na,1,f0,200\na,1,hnr,20\nb,0,f0,120\nb,0,hnr,9\n", "one row for each measure"),
    ],
)
def test_the_true_cause_is_named(content, cause, tmp_path):
    (tmp_path / "t.xls").write_bytes(content)
    refusal(read_features, tmp_path / "t.xls", cause)


def test_small_files_that_would_fill_the_memory_are_refused(clean, tmp_path):
    def stray(book):
        book["data"]["CV500000"] = "x"

    refusal(read_features, workbook(tmp_path, stray, data=cells(clean)), "reaches to CV500000")
    path = workbook(tmp_path, data=cells(clean))
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(tmp_path / "long.xlsx", "w") as target:
        target.writestr("xl/sharedStrings.xml", f"<sst><si><t>{'a' * 30_000}</t></si></sst>")
        rows = b'<row><c t="s"><v>0</v></c></row>' * 10_000
        for name in set(source.namelist()) - {"xl/sharedStrings.xml"}:
            target.writestr(name, source.read(name).replace(b"</sheetData>", rows + b"</sheetData>"))
    refusal(read_features, tmp_path / "long.xlsx", "bytes of text")
    notes = pa.DictionaryArray.from_arrays(np.zeros(100_000, np.int8), ["a" * 100_000])
    pq.write_table(pa.table({"subject": notes}), tmp_path / "t.parquet", store_schema=False)
    refusal(read_features, tmp_path / "t.parquet", "10,000,000,000 bytes of text")


def test_a_formatted_empty_cell_far_away_costs_nothing(clean, tmp_path):
    def colour(book):
        book["data"]["XFD1000000"].number_format = "0.00"

    assert_same(read_features(workbook(tmp_path, colour, data=cells(clean))), clean)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_the_header_alone(encoding, tmp_path):
    (tmp_path / "t.csv").write_text("Gerät 7\nf0_hz;Größe\n" + "200,5;Müller\n" * 9000, encoding=encoding)
    assert read_header(tmp_path / "t.csv", expect=["f0_hz"]) == ["f0_hz", "Größe"]
    assert len(read_table(tmp_path / "t.csv", expect=["f0_hz"])) == 9000
