"""Files as grids of text, before anything is known about their header: delimited text, ARFF and workbooks."""

import csv
import datetime
import re
import zipfile
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, zip_longest
from pathlib import Path, PurePosixPath
from statistics import mode
from typing import Any
from xml.etree import ElementTree

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from vfml.datasets.cells import TEXT, header_key, rows_named
from vfml.errors import InputError

MAX_BYTES = 2_000_000_000
MAX_COLUMNS = 50_000
MAX_CELLS = 200_000_000
MAX_UNPACKED_TEXT = 150_000_000  # bytes; a small Parquet file or workbook can repeat one long text in every row
HEAD_ROWS = 60  # the separator and the header are looked for in these

_SEPARATORS = "\t;|, "
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_BLOCK_BYTES = 2**20  # fits the processor's cache; a wide table needs more, to hold many rows
_MOST_NULS = 10  # in the first 1,000 characters; more are a binary file's
_THREADED_BYTES = 2**24
_HEAD_CHARACTERS = 3_000_000
_MOST_EMPTY_CELLS = 5_000_000  # the workbook reader keeps 32 bytes for each cell up to the farthest filled one
_NOT_TABLES = {
    r"\s*<(!doctype|html|table|\?xml)": "is HTML or XML, whatever its name. Open it in Excel and save it as XLSX.",
    r'File type = "ooTextFile': "is a Praat object. In Praat, choose Save as tab-separated file.",
    r"\s*(\[\s*)?\{\s*\"": "is JSON. Save it as CSV, or pass vfml.read_features a DataFrame.",
}


@dataclass(frozen=True)
class Grid:
    """A rectangle of stripped text."""

    cells: pa.Array
    """One column after the other."""
    rows: np.ndarray
    """The number that a spreadsheet shows for each row."""
    separator: str = ""
    """Empty for a workbook."""
    fields: np.ndarray | None = None
    """How many cells each line of a text file has. Shorter ones were padded."""
    quoted: bool = False
    """Whether the text starts with a quotation mark, as R's does."""
    complete: bool = True
    """Whether the last line has its end."""
    notes: tuple[str, ...] = ()

    @cached_property
    def filled(self) -> np.ndarray:
        """Columns x rows."""
        return np.asarray(pc.binary_length(self.cells)).reshape(-1, max(1, len(self.rows))) > 0

    def row(self, place: int) -> list[str]:
        """The cells of the row at a position."""
        return self.cells.take(np.arange(place, len(self.cells), len(self.rows))).to_pylist()

    def column(self, place: int) -> pa.Array:
        """The cells of the column at a position."""
        return self.cells.slice(place * len(self.rows), len(self.rows))


def limit(source: object, what: str, count: int, most: int) -> None:
    """Stop before a table takes all memory."""
    if count > most:
        raise InputError(f"{source} has {count:,} {what}, and the limit is {most:,}. Split it, or leave columns out.")


def _stripped(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim(cells, " \t\r\n\u00a0\u200b\ufeff")


def text_grid(content: bytes, source: object, wanted: Collection[str]) -> Grid:
    """Delimited text or ARFF. ``wanted`` holds the keys of expected columns, which help to find the separator."""
    decoded = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=1.0).best()
    text = str(decoded or "").lstrip("\ufeff").rstrip("\x1a")
    if decoded is None or text[:1000].count("\0") > _MOST_NULS:
        raise InputError(f"{source} is not text in a known encoding, nor a workbook. Save it as CSV UTF-8, or as XLSX.")
    for start, cause in _NOT_TABLES.items():
        if re.match(start, text[:1000], re.IGNORECASE):
            raise InputError(f"{source} {cause}")
    if re.match(r"(?i)(?:\s*+%[^\r\n]*+)*+\s*+@relation\s", text):
        return _arff_grid(text, source)
    if re.match(r"# ?[^\W\d]", text):  # NumPy writes the header as a comment
        text = text[1:].lstrip(" ")
    lines = [line[0] for line in islice(re.finditer(r"[^\r\n]+", text[:_HEAD_CHARACTERS]), HEAD_ROWS)]
    head = "\n".join(lines)
    # openSMILE puts names in single quotes.
    is_single_quoted = '"' not in head and all(re.search(r"(^|[;,\t])'[^']*'([;,\t]|$)", line) for line in lines[1:])
    quote = "'" if is_single_quoted else '"'
    unquoted = re.sub(rf"{quote}(?<![^{_SEPARATORS}\n]{quote})[^{quote}]*{quote}", "x", head).split("\n")
    separator = max(_SEPARATORS, key=lambda mark: _fit(mark, lines, unquoted, wanted))
    if separator == " ":
        text = re.sub(r"(?m)^ +| +(?= |\r?$)", "", text)
    return _split(text, source, separator, quote, mode(_widths(unquoted, separator) or [1]), content)


def _widths(lines: list[str], mark: str) -> list[int]:
    """How many cells each line has, for the lines with more than one."""
    widths = (len(line.split()) if mark == " " else line.count(mark) + 1 for line in lines if mark in line)
    return [width for width in widths if width > 1]


def _fit(mark: str, lines: list[str], unquoted: list[str], wanted: Collection[str]) -> tuple[bool, int]:
    """Whether a separator reveals an expected column, and how many lines agree on their width."""
    agreeing = max(Counter(_widths(unquoted, mark)).values(), default=0)
    if mark == " ":  # any text has spaces
        return False, agreeing // 2
    ends = (cell for line in lines for end in (line[:500], line[-500:]) for cell in end.split(mark))
    return any(header_key(cell.strip("\"' ")) in wanted for cell in ends), agreeing


def _arff_grid(text: str, source: object) -> Grid:
    """The attributes' names take the place of the line ``@data``, so that rows keep their line numbers."""
    parts = re.split(r"(?im)^[ \t]*@data[ \t]*\r?$", text, maxsplit=1)
    if len(parts) < 2 or re.match(r"\s*\{", parts[1]):
        raise InputError(f"{source} is ARFF with sparse rows, or with no line @data. Save it as CSV.")
    declarations, rows = parts
    names = re.findall(r"""(?im)^[ \t]*@attribute[ \t]+('[^'\n]*'|"[^"\n]*"|\S+)""", declarations)
    quote = '"' if '"' in rows and "'" not in rows else "'"
    header = ",".join(quote + name.strip("'\"") + quote for name in names)
    rows = re.sub(r"(?m)^%.*", "", rows).replace(f"\\{quote}", 2 * quote)
    return _split("\n" * declarations.count("\n") + header + rows, source, ",", quote, max(1, len(names)))


def _split(text: str, source: object, separator: str, quote: str, width: int, original: bytes = b"") -> Grid:
    """``width`` is that of most lines. Arrow reads those, and hands over the others. ``text`` is from ``original``."""
    limit(source, "columns", width, MAX_COLUMNS)
    if width * len(text) > MAX_CELLS:
        limit(source, "cells", width * text.count("\n"), MAX_CELLS)
    has_quotes, is_complete = quote in text, text.endswith(("\n", "\r"))
    if has_quotes and separator != " ":
        text = text.replace(f"{separator} {quote}", separator + quote)
    is_as_stored = is_complete and text.isascii() and len(text) == len(original)  # every edit so far only removes
    content = original if is_as_stored else (text if is_complete else text + "\n").encode()
    table, odd_lines = _parse(content, separator, quote, width)
    rows = np.arange(1, len(table) + len(odd_lines) + 1)
    fields = np.full(len(rows), width)
    if odd_lines:
        odd_rows = [_split_line(line, separator, quote) for line in odd_lines.values()]
        places = np.array(list(odd_lines)) - 1
        fields[places] = [len(row) for row in odd_rows]
        limit(source, "columns", fields.max(), MAX_COLUMNS)
        limit(source, "cells", fields.max() * len(rows), MAX_CELLS)
        odd_table = pa.table({str(place): pa.array(cells, TEXT) for place, cells in enumerate(zip_longest(*odd_rows))})
        order = np.argsort(np.append(np.delete(rows - 1, places), places))
        table = pa.concat_tables([table, odd_table], promote_options="default").take(order)
    cells = pa.concat_arrays([chunk for column in table.columns for chunk in column.chunks]).fill_null("")
    # Most large tables hold only visible ASCII, which their bytes show far sooner than a look at each cell would.
    lowest_byte = np.frombuffer(cells.buffers()[2] or b"", np.int8).min(initial=127)  # negative beyond ASCII
    if has_quotes and lowest_byte <= ord("\r"):
        _check_quotes(cells, rows, source, separator, width)
    if lowest_byte <= ord(" "):
        cells = _stripped(cells)
    return Grid(cells, rows, separator, fields, text.startswith('"'), is_complete)


def _parse(content: bytes, separator: str, quote: str, width: int) -> tuple[pa.Table, dict[int, str]]:
    """The lines with ``width`` cells, and the others by their row number."""
    names = [str(place) for place in range(width)]
    reading = pyarrow.csv.ReadOptions(column_names=names, block_size=max(_BLOCK_BYTES, 3000 * width))
    parsing = pyarrow.csv.ParseOptions(
        delimiter=separator, quote_char=quote, newlines_in_values=quote.encode() in content, ignore_empty_lines=False
    )
    as_text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT), check_utf8=False)
    if len(content) > _THREADED_BYTES:
        with suppress(pa.ArrowInvalid):  # a line of another width, whose number Arrow knows only on one thread
            return pyarrow.csv.read_csv(pa.BufferReader(content), reading, parsing, as_text), {}
    odd_lines = {}

    def set_aside(line: Any) -> str:
        odd_lines[line.number] = line.text
        return "skip"

    reading.use_threads, parsing.invalid_row_handler = False, set_aside
    return pyarrow.csv.read_csv(pa.BufferReader(content), reading, parsing, as_text), odd_lines


def _split_line(line: str, separator: str, quote: str) -> list[str]:
    if quote not in line:
        return line.split(separator)
    if len(line) > csv.field_size_limit() and line.count(quote) % 2:
        return [line]
    return next(csv.reader([line], delimiter=separator, quotechar=quote))


def _check_quotes(cells: pa.Array, rows: np.ndarray, source: object, separator: str, width: int) -> None:
    """A quotation mark that is never closed swallows the rows below it into one cell."""
    for place in np.flatnonzero(pc.match_substring_regex(cells, r"[\r\n]")):
        later_lines = cells[place].as_py().splitlines()[1:]
        if any(line.count(separator) >= max(1, width - 1) for line in later_lines):
            row = rows[place % len(rows)]
            raise InputError(f'{source}, row {row}: a quotation mark (") is never closed. Close or remove it.')


class Workbook:
    """An Excel or OpenDocument file, whose sheets are read one at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._parts = self._sheet_parts() if zipfile.is_zipfile(path) else {}
        with path.open("rb") as file:  # given a name, the library would trust its suffix
            self._tells_merges = b"opendocument" not in file.read(100)
            file.seek(0)
            self._book = CalamineWorkbook.from_filelike(file)
        sheets = [sheet for sheet in self._book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        self.sheets = [sheet.name for sheet in sheets]
        self.visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]

    def grid(self, name: str) -> Grid:
        """One sheet. A cell that is merged downwards gives its value to each of its rows, and an error is empty."""
        notes = self._inspect(name) if name in self._parts else []
        sheet = self._book.get_sheet_by_name(name, load_merged_cells=self._tells_merges)
        top, left = sheet.start or (0, 0)
        columns = [[_as_text(cell) for cell in column] for column in zip(*sheet.to_python(), strict=True)]
        for (first, column), (last, _) in sheet.merged_cell_ranges if self._tells_merges else []:
            if 0 <= column - left < len(columns) and 0 <= first - top < sheet.height:
                cells = columns[column - left]
                for row in range(first - top, min(last - top + 1, len(cells))):
                    cells[row] = cells[first - top]
        flat = pa.array([cell for column in columns for cell in column], TEXT)
        return Grid(_stripped(flat), np.arange(sheet.height) + top + 1, notes=tuple(notes))

    def _sheet_parts(self) -> dict[str, str]:
        """The XML file of each sheet, if this is XLSX."""
        with zipfile.ZipFile(self.path) as archive:
            limit(self.path, "bytes unpacked", sum(part.file_size for part in archive.infolist()), MAX_BYTES)
            if "xl/workbook.xml" not in archive.namelist():
                return {}
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).findall(".//{*}sheet")
        targets = {link.get("Id"): str(PurePosixPath("/xl", link.attrib["Target"]))[1:] for link in links}
        return {
            sheet.attrib["name"]: targets[link]
            for sheet in sheets
            for attribute, link in sheet.items()
            if attribute.endswith("}id") and link in targets
        }

    def _inspect(self, name: str) -> list[str]:
        """Refuse a sheet that would take all memory, and note what it hides. The library tells neither."""
        with zipfile.ZipFile(self.path) as archive:
            xml = archive.read(self._parts[name])
            shared = archive.read("xl/sharedStrings.xml") if "xl/sharedStrings.xml" in archive.namelist() else b""
        source = f"{self.path}, sheet '{name}'"
        lengths = [len(text) for text in shared.split(b"</si>")]
        uses = Counter(re.findall(rb' t="s"[^<>]*><v>(\d+)<', xml))
        text_bytes = sum(lengths[int(index)] * count for index, count in uses.items())
        limit(source, "bytes of text", text_bytes, MAX_UNPACKED_TEXT)
        if filled := re.findall(rb' r="([A-Z]+)(\d+)"[^<>/]*>', xml):
            lowest = max(filled, key=lambda cell: int(cell[1]))
            rightmost = max(filled, key=lambda cell: (len(cell[0]), cell[0]))
            area = int(lowest[1]) * _column_number(rightmost[0])
            if area - 2 * len(filled) > _MOST_EMPTY_CELLS:
                strays = " and ".join(dict.fromkeys(b"".join(cell).decode() for cell in (lowest, rightmost)))
                raise InputError(
                    f"{source} spans {area:,} cells, mostly empty, because it reaches to {strays}. "
                    "Delete what lies outside the table."
                )
        tags = re.findall(rb'<(?:\w+:)?(row|col) ([^<>]*hidden="(?:1|true)"[^<>]*)>', xml)
        hidden_rows = [row.decode() for tag, rest in tags if tag == b"row" for row in re.findall(rb'\br="(\d+)', rest)]
        notes = [f"Sheet '{name}' hides {rows_named(hidden_rows)}. Hidden rows are read too."] if hidden_rows else []
        if any(tag == b"col" for tag, _ in tags):
            notes.append(f"Sheet '{name}' hides columns. Hidden columns are read too.")
        return notes


def _column_number(letters: Sequence[int]) -> int:
    """A is 1, and AA is 27."""
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number


def _as_text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return f"{cell} 00:00:00" if type(cell) is datetime.date else str(cell)
