"""Tables as people save them: delimited text in any encoding, workbooks and Parquet."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from vfml.errors import InputError, suggest

MAX_BYTES = 2_000_000_000
MAX_COLUMNS = 50_000
MAX_CELLS = 200_000_000
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MISSING = ("", "na", "n/a", "nan", "null", "none", "#n/a", "?", "-", ".", "unknown", "missing")

_SEPARATORS = "\t;|, "
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_HEAD_ROWS = 60
_FORMULA = r"^(?='*[=+\-@\t\r])(?!-?\d+(?:\.\d+)?$)"


def read_table(path: Path | str, *, expect: Collection[str] = ()) -> pd.DataFrame:
    """Read a table, indexed by the row numbers that a spreadsheet would show.

    Cells are stripped text, empty ones ``""``, so that ``007`` stays ``007``; ``to_numbers`` converts a column.
    Parquet keeps its floats. Titles above the header and empty rows and columns are dropped.
    ``expect`` names columns of which one should be present: they tell the header from a title, and pick the sheet.
    """
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path} is not a file. Check the path; it is relative to {Path.cwd()}.")
    _limit(path, "bytes", path.stat().st_size, MAX_BYTES)
    wanted = {header_key(name) for name in expect}
    try:
        if path.suffix.lower() == ".parquet":
            return _read_parquet(path)
        cells = _read_workbook(path, wanted) if path.suffix.lower() in WORKBOOKS else _read_text(path, wanted)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each parser has exceptions of its own
        raise InputError(f"{path} cannot be read as a table ({error}). Save it again as CSV or XLSX.") from None
    return _name_columns(path, cells, wanted)


def header_key(name: object) -> str:
    """A column name without the case, spaces and punctuation that people vary."""
    return re.sub(r"[\s_\-.]+", "_", str(name).strip()).casefold()


def find_column(columns: Iterable[str], name: str) -> str | None:
    """The column that ``name`` means, however it is capitalised or spaced."""
    matches = [column for column in columns if header_key(column) == header_key(name)]
    return name if name in matches else next(iter(matches), None)


def no_column(source: object, name: str, columns: Iterable[str], option: str) -> str:
    return f"{source} has no column '{name}'. {suggest(name, columns)} Name the right one with {option}=NAME."


def to_numbers(column: pd.Series, source: object) -> tuple[pd.Series, list[str]]:
    """A column as floats, with a fault for each cell that is not plainly a number. Takes decimal points or commas."""
    if pd.api.types.is_numeric_dtype(column):
        numbers = column.astype(float)
    else:
        try:
            numbers = column.mask(column == "").astype("float64[pyarrow]").astype(float)
        except (ValueError, TypeError):
            return _spelled_numbers(column.fillna("").astype(str).str.strip(), source)
    return numbers.mask(np.isinf(numbers)), []


def _spelled_numbers(cells: pd.Series, source: object) -> tuple[pd.Series, list[str]]:
    text = cells.mask(cells.str.casefold().isin(MISSING)).str.replace("\u2212", "-")
    text = text.str.replace("[ '\u00a0\u202f\u2019](\\d{3})", r"\1", regex=True)
    given = text.dropna()
    # 1,234 and 1.234 read either way; any other cell with a mark settles it for the column.
    open_ = given.str.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
    settled = given[~open_]
    comma = (settled.str.contains(r"^[^,]*,\d*(?:[eE][+-]?\d+)?$") | settled.str.contains(r"\.\d{3}\.")).any()
    point = (settled.str.contains(r"^[^.]*\.\d*(?:[eE][+-]?\d+)?$") | settled.str.contains(r",\d{3},")).any()
    unclear = given[open_ & given.str.contains(",")] if not (comma or point) else given[:0]
    if comma and point:
        unclear = given[given.str.contains(",")]
    if len(unclear):
        row = unclear.index[0]
        remedy = "Save the table with decimal points and no thousands separators."
        fault = f"{source}, row {row}: the comma in '{cells[row]}' in column '{cells.name}' is ambiguous. {remedy}"
        return pd.Series(np.nan, cells.index), [fault]
    group, decimal = (".", ",") if comma else (",", ".")
    grouped = text.str.fullmatch(rf"[+-]?[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+(?:[{decimal}]\d*)?").fillna(False)
    text = text.mask(grouped, text.str.replace(group, "")).str.replace(decimal, ".")
    valid = text.str.fullmatch(r"(?i)[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf)").fillna(False)
    numbers = text.where(valid).astype(float)
    faults = [
        f"{source}, row {row}: '{cell}' in column '{cells.name}' is not a number. Correct it or leave the cell empty."
        for row, cell in cells[text.notna() & ~valid].items()
    ]
    return numbers.mask(np.isinf(numbers)), faults


def write_table(frame: pd.DataFrame, path: Path, *, separator: str = ",") -> None:
    """Write UTF-8 CSV without the index. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = frame.rename(columns=lambda name: re.sub(_FORMULA, "'", str(name)))
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = safe[name].map(lambda cell: re.sub(_FORMULA, "'", str(cell)), na_action="ignore")
    safe.to_csv(path, index=False, sep=separator, lineterminator="\n")


def _limit(path: Path, what: str, found: int, most: int) -> None:
    if found > most:
        raise InputError(f"{path} has {found:,} {what}, and the limit is {most:,}. Split it, or leave columns out.")


def _read_parquet(path: Path) -> pd.DataFrame:
    shape = pyarrow.parquet.read_metadata(path)
    _limit(path, "columns", shape.num_columns, MAX_COLUMNS)
    _limit(path, "cells", shape.num_rows * shape.num_columns, MAX_CELLS)
    table = pd.read_parquet(path)
    return as_cells(table.reset_index(drop=all(name is None for name in table.index.names)))


def as_cells(frame: pd.DataFrame) -> pd.DataFrame:
    """A DataFrame in the form that ``read_table`` gives: floats stay, the rest is text, rows count from 1."""
    table = frame.rename(columns=str).set_axis(pd.RangeIndex(1, len(frame) + 1))
    for name in table.select_dtypes(exclude="floating"):
        table[name] = table[name].astype(str).fillna("").str.strip()
    return table


def _read_workbook(path: Path, wanted: set[str]) -> pd.DataFrame:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            _limit(path, "bytes unpacked", sum(item.file_size for item in archive.infolist()), MAX_BYTES)
    with pd.ExcelFile(path, engine="calamine") as book:
        first = None
        for name in book.sheet_names:
            sheet = pd.read_excel(book, name, header=None, dtype=str, na_filter=False).fillna("")
            sheet.index += 1
            if wanted & {header_key(cell) for cell in sheet.head(_HEAD_ROWS).to_numpy().ravel()}:
                return sheet
            first = sheet if first is None or first.empty else first
    return first


def _read_text(path: Path, wanted: set[str]) -> pd.DataFrame:
    decoded = charset_normalizer.from_path(path, cp_isolation=_ENCODINGS, threshold=1.0).best()
    if decoded is None:
        raise InputError(f"{path} is not text in a known encoding. Save it as CSV UTF-8, or as XLSX.")
    text = str(decoded).lstrip("\ufeff").rstrip("\x1a")
    head = list(islice(io.StringIO(text[:20_000_000], newline=None), _HEAD_ROWS))
    separator, width = max((_fit_separator(head, mark, wanted) for mark in _SEPARATORS), key=lambda fit: fit[0])[1:]
    _limit(path, "columns", width, MAX_COLUMNS)
    _limit(path, "cells", width * text.count("\n"), MAX_CELLS)
    if separator == " ":
        text = re.sub(r"(?m)^ +| +(?= |\r?$)", "", text)
    elif f'{separator} "' in text:
        text = text.replace(f'{separator} "', f'{separator}"')
    ragged: dict[int, list[str]] = {}

    def set_aside(row: Any) -> str:
        ragged[row.number] = next(csv.reader([row.text], delimiter=separator), [])
        return "skip"

    names = [str(position) for position in range(width)]
    cells = pyarrow.csv.read_csv(
        pa.BufferReader((text if text.endswith("\n") else text + "\n").encode()),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 26),
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    ).to_pandas()
    cells.index = pd.RangeIndex(1, len(cells) + len(ragged) + 1).difference(list(ragged))
    if unclosed := [number for number, row in ragged.items() if row and "\n" in row[-1].strip("\r\n")]:
        raise InputError(f'{path}, row {unclosed[0]}: a quotation mark (") is never closed. Close or remove it.')
    if ragged:
        cells = pd.concat([cells, pd.DataFrame(ragged.values(), list(ragged), dtype=str).rename(columns=str)])
    return cells.sort_index().fillna("")


def _fit_separator(lines: list[str], mark: str, wanted: set[str]) -> tuple[tuple[bool, int], str, int]:
    """How well ``mark`` splits the lines (does it reveal an expected column, how many lines agree), and their width."""
    rows = [row for row in csv.reader(lines, delimiter=mark, skipinitialspace=True) if len(row) > 1]
    width, agreeing = next(iter(Counter(map(len, rows)).most_common(1)), (1, 0))
    named = mark != " " and any(header_key(cell) in wanted for row in rows for cell in row)
    return (named, agreeing if mark != " " else agreeing // 2), mark, width


def _name_columns(path: Path, cells: pd.DataFrame, wanted: set[str]) -> pd.DataFrame:
    cells = pd.DataFrame({name: column.str.strip(" \t\r\n\u00a0\u200b") for name, column in cells.items()})
    filled = (cells != "").to_numpy(bool)
    cells = cells.loc[filled.any(axis=1), filled.any(axis=0)]
    if len(cells) < 2:
        raise InputError(f"{path} has no rows of data. It needs a header row with at least one row below it.")
    head = cells.head(_HEAD_ROWS).to_numpy()
    counts = (head != "").sum(axis=1)
    hits = np.array([len(wanted & {header_key(cell) for cell in row}) for row in head]) * (counts > counts.max() / 2)
    start = int(hits.argmax() if hits.any() else (counts >= 0.75 * counts.max()).argmax())
    names = [" ".join(name.split()) for name in head[start]]
    table = cells.iloc[start + 1 :].set_axis(names, axis=1)
    table = table[table.iloc[:, -1].ne(head[start][-1]) | table.iloc[:, 0].ne(head[start][0])]  # repeated headers
    faults = [
        f"{path}, row {cells.index[start]}: there are two columns called '{name}'. Rename or remove one."
        for name, count in Counter(names).items()
        if name and count > 1
    ]
    # A first column without a name is a saved row index.
    for position in (position for position, name in enumerate(names) if position and not name):
        for row, cell in table.iloc[:, position].loc[lambda column: column != ""].head(1).items():
            faults.append(
                f"{path}, row {row}: '{cell}' is in a column with no name. "
                "Name the column, or put quotes around a cell that holds the separator."
            )
    if faults:
        raise InputError(*faults)
    if table.empty:
        raise InputError(f"{path} has no rows of data below its header.")
    return table.loc[:, [bool(name) for name in names]]
