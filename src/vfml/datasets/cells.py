"""What a cell means: the one list of missing values, the one number parser, and how messages cite rows."""

import re
import shlex
import unicodedata
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

DITTO = ("", '"', "''", "\u3003")  # what people leave in a cell that repeats the one above
MISSING = frozenset(
    {
        *("", "na", "n/a", "n.a.", "n.a", "<na>", "nan", "null", "none", "unknown", "missing", "not available"),
        *DITTO,
        *("?", ".", "-", "--", "\u2013", "\u2014"),
        *("--undefined--", "undefined"),  # Praat
        *("-nan", "-nan(ind)", "1.#qnan", "-1.#ind", "-1.#ind00e+000"),  # C programs, such as openSMILE
        *("#n/a", "#div/0!", "#null!", "#num!", "#value!", "#ref!", "#name?", "#nv", "#zahl!", "#wert!"),  # Excel
    }
)
DECIMAL_MARKS = ("point", "comma", "both")
TEXT = pa.large_string()

_UNITS = (
    "%",
    r"years?( old)?|yrs?\.?|y\.?|y/?o|y\.o\.|jahre|ans|años|anos|anni|jaar",
    "hz",
    "khz",
    r"db ?(spl|a|\(a\))?",
    r"s|secs?|seconds?",
    "ms",
)
_EXPONENT = r"(e[+-]?\d+)?"
_WITH_POINT = rf"(\d*\.\d+|\d+\.){_EXPONENT}|[1-9]\d{{0,2}}(,\d{{3}})+(\.\d*|,\d{{3}})"
_WITH_COMMA = rf"(\d*,\d+|\d+,){_EXPONENT}|[1-9]\d{{0,2}}(\.\d{{3}})+(,\d*|\.\d{{3}})"
_BLOCK_CELLS = 20_000  # short columns are parsed together, since each call to Arrow costs as much as 500 cells
_PROBED_CELLS = 200  # these are tried first, since Arrow takes 15 times as long over a cell that is no number
_HUGE = 1e300  # beyond it lie infinity, and the most negative float, which is SPSS's missing value
_LONGEST_NUMBER = 400  # bytes; no float needs more
_MOST_CITED = 5


@lru_cache(2**16)
def header_key(name: str) -> str:
    """A column name without the case, spaces and punctuation that people vary."""
    return re.sub(r"[\s_\-.]+", "_", unicodedata.normalize("NFKC", str(name)).strip()).casefold()


def setting(name: str, value: str | Iterable[str]) -> str:
    """``dataset.NAME=VALUE``, ready to paste into a shell. Several values make a list."""
    if isinstance(value, str):
        return f"dataset.{name}={shlex.quote(value)}"
    values = [f'"{text}"' if re.search(r",|^\[|^null$", text) else text for text in dict.fromkeys(value)]
    return setting(name, values[0] if len(values) == 1 else f"[{','.join(values)}]")


def some(values: Sequence[object] | pd.Index, quote: str = "'", most: int = _MOST_CITED) -> str:
    """The first few values, and how many others there are."""
    cited = ", ".join(f"{quote}{value}{quote}" for value in islice(values, most))
    return cited if len(values) <= most else f"{cited} and {len(values) - most:,} more"


def rows_named(rows: Sequence[object] | pd.Index) -> str:
    """``row 5``, or ``rows 5, 6, ...``."""
    return f"{'row' if len(rows) == 1 else 'rows'} {some(rows, quote='')}"


def row_fault(source: object, rows: Sequence[object] | pd.Index, fault: str, remedy: str) -> str:
    """One message for all the rows that have a fault. ``fault`` describes the first of them."""
    others = f" Likewise {rows_named(rows[1:])}." if len(rows) > 1 else ""
    return f"{source}, row {rows[0]}: {fault}.{others} {remedy}"


def is_missing(cells: pa.Array) -> np.ndarray:
    """For each cell of text, whether it is one of ``MISSING``, in any case."""
    return np.asarray(pc.is_in(pc.ascii_lower(cells), pa.array(MISSING, TEXT)))


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    """For each cell of text, whether the whole of it matches a regular expression, in any case."""
    return np.asarray(pc.match_substring_regex(cells, f"^(?:{pattern})$", ignore_case=True).fill_null(False))


@dataclass(frozen=True)
class Numbers:
    """Parsed cells. Each array is columns x rows."""

    values: np.ndarray
    """NaN where the cell is missing, infinite or at fault."""
    unreadable: np.ndarray
    ambiguous: np.ndarray
    """Its point or comma could be a decimal mark, or could separate thousands."""


def read_numbers(columns: Sequence[pa.Array], decimal: str | None = None) -> Numbers:
    """Parse columns of one length, with decimal points or commas, thousands separators and a unit.

    The columns of a table are best given together, since one may show what another's ``1,234`` means.
    ``decimal``, one of ``DECIMAL_MARKS``, settles the columns that are still ambiguous.
    """
    height = len(columns[0]) if columns else 0
    shape = len(columns), height
    numbers = Numbers(np.empty(shape), np.zeros(shape, bool), np.zeros(shape, bool))
    text = []
    for place, column in enumerate(columns):
        if column.type == TEXT:
            text.append(place)
        else:
            numbers.values[place] = column.to_numpy(zero_copy_only=False)
    step = max(1, _BLOCK_CELLS // max(1, height))
    blocks = [text[first : first + step] for first in range(0, len(text), step)]

    def read_plain(block: list[int]) -> bool:
        plain = _plain_numbers(
            pa.concat_arrays([columns[place] for place in block]) if len(block) > 1 else columns[block[0]]
        )
        if plain is not None:
            numbers.values[block] = plain.reshape(len(block), height)
        return plain is not None

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        is_read = list(pool.map(read_plain, blocks))
    spelled = [place for block, done in zip(blocks, is_read, strict=True) if not done for place in block]
    has_commas = spelled and matches(_joined(columns, spelled), r"\PL*\d,\d.*").any()
    if has_commas:  # then even 1.234 is in doubt
        spelled = text
    if spelled:
        parsed = _spelled_numbers(_joined(columns, spelled), len(spelled), decimal)
        numbers.values[spelled] = parsed.values
        numbers.unreadable[spelled] = parsed.unreadable
        numbers.ambiguous[spelled] = parsed.ambiguous
    numbers.values[(numbers.values > _HUGE) | (numbers.values < -_HUGE)] = np.nan
    return numbers


def _joined(columns: Sequence[pa.Array], places: list[int]) -> pa.Array:
    """Some columns, one after the other. Long text is cut out: it is no number, and each step would copy it."""
    cells = pa.concat_arrays([columns[place] for place in places])
    is_long = np.asarray(pc.binary_length(cells)) > _LONGEST_NUMBER
    return pc.if_else(is_long, "text", cells) if is_long.any() else cells


def _plain_numbers(cells: pa.Array) -> np.ndarray | None:
    """The fast way, for cells that are all numbers as a program writes them, or missing."""
    if len(cells) > _BLOCK_CELLS and _plain_numbers(cells[:_PROBED_CELLS]) is None:
        return None
    if not is_missing(cells[:_PROBED_CELLS]).any():
        with suppress(pa.ArrowInvalid):
            return np.asarray(cells.cast(pa.float64()))
    with suppress(pa.ArrowInvalid):
        return np.asarray(pc.if_else(is_missing(cells), None, cells).cast(pa.float64()))
    return None


def _spelled_numbers(cells: pa.Array, width: int, decimal: str | None) -> Numbers:
    """``cells`` holds ``width`` columns, one after the other."""
    missing = is_missing(cells).reshape(width, -1)
    text = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "\u2212", "-")
    text = pc.replace_substring_regex(_without_units(text, width), "[ '\u2019](\\d{3})", r"\1")

    def has_form(pattern: str) -> np.ndarray:
        return matches(text, f"[+-]?(?:{pattern})").reshape(width, -1)

    point, comma = has_form(_WITH_POINT), has_form(_WITH_COMMA)
    valid = point | comma | has_form(rf"\d+{_EXPONENT}|inf(inity)?")
    as_comma = pc.replace_substring(pc.replace_substring(text, ".", ""), ",", ".")
    digits = pc.if_else(comma.ravel(), as_comma, pc.replace_substring(text, ",", ""))
    values = np.array(pc.if_else(valid.ravel(), digits, None).cast(pa.float64())).reshape(width, -1)

    # So far 1.234 and 1,234 were read as decimals. Other cells of the column, or else of the table, may say otherwise.
    either_way = has_form(r"[1-9]\d{0,2}[.,]\d{3}")
    shows_point, shows_comma = (point & ~either_way).any(axis=1), (comma & ~either_way).any(axis=1)
    unsettled = ~shows_point & ~shows_comma
    uses_comma = shows_comma | (unsettled & (shows_comma.sum() > shows_point.sum()))
    thousands = either_way & np.where(uses_comma[:, None], point, comma)
    size = np.abs(np.nan_to_num(values))
    largest_other = np.where(either_way, 0, size).max(axis=1)
    fits_as_thousands = np.where(thousands, size, np.inf).min(axis=1) < largest_other / np.sqrt(1000)
    # A column of nothing but 1,234 beside decimal points is plain. One of 1.234 beside commas may be pasted from Praat.
    fits_as_thousands |= (largest_other == 0) & ~uses_comma
    in_doubt = thousands.any(axis=1) & (~fits_as_thousands | ~(shows_point | shows_comma).any())
    in_doubt = (in_doubt | (shows_point & shows_comma))[:, None]

    other_mark = {"point": comma, "comma": point}.get(str(decimal), np.zeros_like(valid))
    ambiguous = in_doubt & (thousands | (comma & shows_point[:, None])) & (decimal is None)
    thousands = np.where(in_doubt, either_way & other_mark, thousands)
    valid &= ~(in_doubt & other_mark & ~either_way)
    values[thousands] = np.rint(1000 * values[thousands])
    values[~valid | ambiguous] = np.nan
    return Numbers(values, ~valid & ~missing, ambiguous)


def _without_units(cells: pa.Array, width: int) -> pa.Array:
    """``45 years`` as ``45``, in columns with one unit. Beside ``1.2%``, a bare number could be a fraction."""
    if not matches(cells, rf".*\d ?({'|'.join(_UNITS)})").any():
        return cells
    marked = np.array([matches(cells, rf"\PL*\d ?({unit})").reshape(width, -1) for unit in _UNITS])  # units first
    bare = matches(cells, r"[\d.,+-]*[1-9][\d.,]*").reshape(width, -1)
    one_unit = (marked.any(axis=2).sum(axis=0) == 1) & ~(marked[0].any(axis=1) & bare.any(axis=1))
    stripped = pc.replace_substring_regex(cells, r"^(\PL*\d) ?[\pL%].*$", r"\1")
    return pc.if_else((marked.any(axis=0) & one_unit[:, None]).ravel(), stripped, cells)


def as_array(column: pd.Series) -> pa.Array:
    """A column for ``read_numbers``: numbers stay, and the rest is stripped text, with ``""`` for an empty cell."""
    if pd.api.types.is_float_dtype(column):
        return pa.array(column.to_numpy(float, na_value=np.nan))
    cells = pa.array(column if pd.api.types.is_integer_dtype(column) else column.astype(str).fillna("").str.strip())
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    return cells if pa.types.is_integer(cells.type) else cells.cast(TEXT)


def to_number(cell: object) -> float:
    """One cell as a float. NaN if it is missing, no number, or ambiguous like ``2,000``."""
    return float(read_numbers([pa.array([str(cell).strip()], TEXT)]).values[0, 0])
