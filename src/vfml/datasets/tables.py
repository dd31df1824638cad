"""Tables as people save them: delimited text in any encoding, workbooks and Parquet."""

import csv
import fnmatch
import io
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from statistics import mode
from typing import Any

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from vfml.errors import InputError, suggest

MAX_BYTES = 2_000_000_000
MAX_COLUMNS = 50_000
MAX_CELLS = 200_000_000
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MISSING = frozenset(["", "na", "n/a", "nan", "null", "none", "#n/a", "?", "-", ".", "unknown", "missing"])

_SEPARATORS = "\t;|, "
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_HEAD_ROWS = 60  # the header is looked for in these
_HEAD_BYTES = 2**14
_EMPTY = pa.scalar("")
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
        cells, rows = (_read_workbook if path.suffix.lower() in WORKBOOKS else _read_text)(path, wanted)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each parser has exceptions of its own
        raise InputError(f"{path} cannot be read as a table ({error}). Save it again as CSV or XLSX.") from None
    return _name_columns(path, cells, rows, wanted)


def read_header(path: Path, *, expect: Collection[str] = ()) -> list[str]:
    """The column names of a narrow text table, from its first lines alone."""
    with path.open("rb") as file:
        start = file.read(_HEAD_BYTES).rstrip(bytes(range(128, 256)))  # without half a character at the end
    wanted = {header_key(name) for name in expect}
    rows = _split_head(_decode(path, start), wanted)[1]
    return rows[_header_row(rows, wanted)]


def header_key(name: object) -> str:
    """A column name without the case, spaces and punctuation that people vary."""
    return re.sub(r"[\s_\-.]+", "_", unicodedata.normalize("NFKC", str(name)).strip()).casefold()


def find_column(columns: Iterable[str], name: str) -> str | None:
    """The column that ``name`` means, however it is capitalised or spaced."""
    matches = [column for column in columns if header_key(column) == header_key(name)]
    return name if name in matches else next(iter(matches), None)


def no_column(source: object, name: str, columns: Iterable[str], option: str) -> str:
    """The message for a column that ``option`` names and the table lacks."""
    return f"{source} has no column '{name}'. {suggest(name, columns)} Name the right one with {option}=NAME."


def to_numbers(column: pd.Series, source: object) -> tuple[pd.Series, list[str]]:
    """A column as floats, with a fault for each cell that is not plainly a number. Takes decimal points or commas."""
    if pd.api.types.is_numeric_dtype(column):
        numbers = column.to_numpy(float, na_value=np.nan)
    else:
        try:
            cells = pa.array(column)
            numbers = pc.if_else(pc.equal(cells, _EMPTY), None, cells).cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowException:
            return _spelled_numbers(column.fillna("").astype(str).str.strip(), source)
    return pd.Series(np.where(np.isinf(numbers), np.nan, numbers), column.index, name=column.name, copy=False), []


def _spelled_numbers(cells: pd.Series, source: object) -> tuple[pd.Series, list[str]]:
    text = cells.mask(cells.str.casefold().isin(MISSING)).str.normalize("NFKC").str.replace("\u2212", "-")
    text = text.str.replace("[ '\u00a0\u202f\u2019](\\d{3})", r"\1", regex=True)
    # 1,234 and 1.234 read either way; any other cell with a mark settles it for the column.
    settling = text.mask(text.str.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}"))
    decimal_comma = settling.str.contains(r"^[^,]*,\d*(?:[eE][+-]?\d+)?$|\.\d{3}\.").any()
    decimal_point = settling.str.contains(r"^[^.]*\.\d*(?:[eE][+-]?\d+)?$|,\d{3},").any()
    unclear = text.str.contains(",") & (settling.isna() | decimal_comma)
    if decimal_comma == decimal_point and unclear.any():
        row = unclear.idxmax()
        remedy = "Save the table with decimal points and no thousands separators."
        fault = f"{source}, row {row}: the comma in '{cells[row]}' in column '{cells.name}' is ambiguous. {remedy}"
        return pd.Series(np.nan, cells.index), [fault]
    thousands, decimal = (".", ",") if decimal_comma else (",", ".")
    grouped = text.str.fullmatch(rf"[+-]?[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+(?:[{decimal}]\d*)?")
    text = text.mask(grouped, text.str.replace(thousands, "")).str.replace(decimal, ".")
    valid = text.str.fullmatch(r"(?i)[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf)")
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


def _read_workbook(path: Path, wanted: set[str]) -> tuple[pa.Table, np.ndarray]:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            _limit(path, "bytes unpacked", sum(item.file_size for item in archive.infolist()), MAX_BYTES)
            # One stray cell far away makes the reader allocate the whole rectangle.
            for name in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
                with archive.open(name) as sheet_file:
                    corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', sheet_file.read(4096))
                if corner:
                    width = sum((letter - 64) * 26**place for place, letter in enumerate(corner[1][::-1]))
                    _limit(path, "cells", width * int(corner[2]), MAX_CELLS)
    with pd.ExcelFile(path, engine="calamine") as book:
        chosen = pd.DataFrame()
        for name in book.sheet_names:
            sheet = pd.read_excel(book, name, header=None, dtype=str, na_filter=False).fillna("")
            named = wanted & {header_key(cell) for cell in sheet.head(_HEAD_ROWS).to_numpy().ravel()}
            chosen = sheet if named or chosen.empty else chosen
            if named:
                break
    return pa.Table.from_pandas(chosen.rename(columns=str), preserve_index=False), np.arange(1, len(chosen) + 1)


def _decode(path: Path, content: bytes) -> str:
    decoded = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=1.0).best()
    if decoded is None:
        raise InputError(f"{path} is not text in a known encoding. Save it as CSV UTF-8, or as XLSX.")
    return str(decoded).lstrip("\ufeff").rstrip("\x1a")


def _split_head(text: str, wanted: set[str]) -> tuple[str, list[list[str]]]:
    """The separator that reveals an expected column or else gives most lines one width, and the first rows."""
    lines = list(islice(io.StringIO(text[:20_000_000], newline=None), _HEAD_ROWS))
    splits = {mark: list(csv.reader(lines, delimiter=mark, skipinitialspace=True)) for mark in _SEPARATORS}

    def fit(mark: str) -> tuple[bool, int]:
        rows = [row for row in splits[mark] if len(row) > 1]
        agreeing = max(Counter(map(len, rows)).values(), default=0)
        if mark == " ":  # any text has spaces
            return False, agreeing // 2
        return any(header_key(cell) in wanted for row in rows for cell in row), agreeing

    separator = max(_SEPARATORS, key=fit)
    return separator, splits[separator]


def _header_row(rows: Sequence[Sequence[str]], wanted: set[str]) -> int:
    """The row with most expected names, or else the first that is nearly full. A title fills few cells."""
    filled = np.array([sum(map(bool, row)) for row in rows])
    expected = np.array(
        [len(wanted & {header_key(cell) for cell in row if cell[:1] not in "-0123456789"}) for row in rows]
    )
    expected[filled <= filled.max() / 2] = 0
    return int(expected.argmax() if expected.any() else (filled >= 0.75 * filled.max()).argmax())


def _read_text(path: Path, wanted: set[str]) -> tuple[pa.Table, np.ndarray]:
    """The cells, and the number of each row."""
    text = _decode(path, path.read_bytes())
    separator, head = _split_head(text, wanted)
    width = mode([len(row) for row in head if len(row) > 1] or [1])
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
    )
    rows = np.delete(np.arange(1, len(cells) + len(ragged) + 1), np.array(list(ragged), int) - 1)
    for number, row in ragged.items():
        if row and "\n" in row[-1].strip("\r\n"):
            raise InputError(f'{path}, row {number}: a quotation mark (") is never closed. Close or remove it.')
    if not ragged:
        return cells, rows
    odd_columns = list(zip_longest(*(row or [""] for row in ragged.values())))
    _limit(path, "cells", len(odd_columns) * (len(cells) + len(ragged)), MAX_CELLS)
    odd_rows = pa.table({str(place): column for place, column in enumerate(odd_columns)})
    rows = np.append(rows, list(ragged))
    return pa.concat_tables([cells, odd_rows], promote_options="default").take(np.argsort(rows)), np.sort(rows)


def _name_columns(path: Path, cells: pa.Table, rows: np.ndarray, wanted: set[str]) -> pd.DataFrame:
    """It stays in Arrow to the end, because pandas spends a millisecond on each of a wide table's columns."""
    columns = [pc.utf8_trim(column.fill_null(_EMPTY), " \t\r\n\u00a0\u200b") for column in cells.columns]
    filled = np.array([pc.not_equal(column, _EMPTY).to_numpy() for column in columns]).reshape(len(columns), len(rows))
    kept = np.flatnonzero(filled.any(axis=1))
    columns, filled = [columns[place] for place in kept], filled[kept]
    used = np.flatnonzero(filled.any(axis=0))
    if len(used) < 2:
        raise InputError(f"{path} has no rows of data. It needs a header row with at least one row below it.")
    cells = pa.table(columns, [str(place) for place in range(len(columns))])
    head = list(zip(*cells.take(used[:_HEAD_ROWS]).to_pydict().values(), strict=True))
    start = _header_row(head, wanted)
    names = [" ".join(name.split()) for name in head[start]]
    repeated_header = pc.and_(*(pc.equal(columns[end], head[start][end]) for end in (0, -1))).to_numpy()
    body = used[start:][~repeated_header[used[start:]]]
    faults = [
        f"{path}, row {rows[used[start]]}: there are two columns called '{name}'. Rename or remove one."
        for name, count in Counter(names).items()
        if name and count > 1
    ]
    # A first column without a name is a saved row index.
    for place in (place for place, name in enumerate(names) if place and not name):
        faults += [
            f"{path}, row {rows[row]}: '{columns[place][row]}' is in a column with no name. "
            "Name the column, or put quotes around a cell that holds the separator."
            for row in body[filled[place, body]][:1]
        ]
    if faults or not len(body):
        raise InputError(*faults or [f"{path} has no rows of data below its header."])
    named = pa.table({name: column for name, column in zip(names, columns, strict=True) if name})
    table = named.take(body).to_pandas()
    table.index = pd.Index(rows[body])
    return table
