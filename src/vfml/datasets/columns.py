"""The meaning of a cohort's columns, and the spellings that people use for their values."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from vfml.datasets.tables import MISSING, to_numbers

NUMBERS = {
    "age": (0.0, 125.0),
    "channel": (0.0, 255.0),
    "fps": (1.0, 1e6),
    "spl_slope": (0.05, 20.0),
    "spl_offset_db": (-500.0, 500.0),
}
TEXT = ("subject", "label", "pair", "session", "device")
KNOWN = ("path", *TEXT, "sex", *NUMBERS, "simulated")
ALIASES = {"sex": r"gender|geschlecht|sexe|(sex|gender)_?\(.*\)", "age": r"alter|age_?\(?(in_)?(years?|yrs?|y)\)?"}

_ALSO_NAMES = {"na", "none", "unknown", "missing"}  # missing as a number, but possible as initials or a class
_SEXES = {
    **dict.fromkeys(
        ["f", "female", "w", "woman", "women", "fem", "weiblich", "frau", "femme", "feminine", "girl"], "f"
    ),
    **dict.fromkeys(["m", "male", "man", "men", "masc", "männlich", "mann", "homme", "masculine", "boy"], "m"),
    **dict.fromkeys(["x", "d", "o", "other", "diverse", "divers", "non-binary", "nonbinary", "intersex"], "other"),
}
_CONTROL = (
    r"0|-1|n|no|false|neg(ative)?|hc|co?n?tro?ls?|healthy.*|.*controls?|norm(al)?|gesund|asymptomatic|(non?|not)[ _-].*"
)
_CASE = r"1|y|yes|true|pos(itive)?|patients?|cases?|path(ol.*)?|disease.*|disorder.*|sick|pd|symptomatic"


def as_list(choice: object) -> list[str]:
    """One value or several, as text: the command line turns ``1`` into a number and ``null`` into ``None``."""
    values = choice if isinstance(choice, Sequence) and not isinstance(choice, str) else [choice]
    return [str(value) for value in values if value is not None]


def clean_text(column: pd.Series) -> pd.Series:
    """Text with empty cells missing, ``3.0`` as ``3``, and one spelling for values that differ only in case."""
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    spellings = ["" if pd.isna(value) else _plain(str(value)) for value in distinct]
    counts: Counter[str] = Counter()
    for spelling, count in zip(spellings, np.bincount(codes).tolist(), strict=True):
        counts[spelling] += count
    rarest_first = sorted(counts, key=lambda spelling: (counts[spelling], spelling))
    commonest: dict[str, str | None] = {spelling.casefold(): spelling for spelling in rarest_first}
    commonest |= dict.fromkeys(MISSING - _ALSO_NAMES)
    cleaned = np.array([commonest[spelling.casefold()] for spelling in spellings], object)
    return pd.Series(cleaned[codes], column.index, dtype=str)


def _plain(text: str) -> str:
    """Without what a reader would not notice: invisible characters, another code for the same letter, a full stop."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFKC", text)
        text = "".join(char for char in text if char.isspace() or unicodedata.category(char) not in ("Cc", "Cf"))
    return re.sub(r"^(-?\d+)[.,]0$", r"\1", " ".join(text.split())).removesuffix(".")


def clean_sex(column: pd.Series, source: object) -> tuple[pd.Series, list[str]]:
    """``f``, ``m`` or ``other``. Number codes stay as they are: nothing says which is which."""
    text = clean_text(column).str.casefold()
    text = text.mask(text.isin([*MISSING, "u"]))
    sex = text.map(_SEXES).astype(str).fillna(text.where(text.str.fullmatch(r"\d|true|false").fillna(False)))
    wrong = column[text.notna() & sex.isna()]
    return sex, [
        f"{source}, row {row}: sex is '{cell}'. Write f, m or other, or nothing." for row, cell in wrong.items()
    ]


def clean_number(column: pd.Series, source: object) -> tuple[pd.Series, list[str]]:
    """A column named in ``NUMBERS`` as floats, with a fault for each cell outside its range."""
    low, high = NUMBERS[column.name]
    numbers, faults = to_numbers(column, source)
    wrong = (numbers < low) | (numbers > high) | ((column.name == "channel") & (numbers % 1 > 0))
    remedy = f"Give a number from {low:g} to {high:g}, or leave the cell empty."
    faults += [f"{source}, row {row}: {column.name} is {value:g}. {remedy}" for row, value in numbers[wrong].items()]
    return numbers.mask(wrong), faults


def usual_positive(labels: Sequence[str]) -> str:
    """Of two sorted labels, the one that names the disorder; the last if their names do not tell."""
    first, last = (bool(re.fullmatch(_CASE, name, re.I)) - bool(re.fullmatch(_CONTROL, name, re.I)) for name in labels)
    return labels[0] if first > last else labels[1]
