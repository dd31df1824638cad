"""Which columns of a user's table are features, and their numbers."""

import re

import numpy as np
import pandas as pd

from vfml.datasets.cells import Numbers, header_key, read_numbers, setting, some
from vfml.datasets.column_kinds import no_measures, possible_measures
from vfml.datasets.missing_codes import Declared, find_codes
from vfml.datasets.named_cells import Table
from vfml.datasets.other_columns import as_years
from vfml.datasets.roles import UserTable
from vfml.datasets.vocabulary import Kind, kind_by_name
from vfml.store.keys import table_digest

_NEARLY_A_NUMBER = r"[(<>~+-]? ?\d[\d.,]* ?([)%-]|(?!days)[A-Za-z]{1,4})?"  # (1.5), 1.5-, 3 Hz beside 3 kHz
_LONG_FORM = {"variable", "name", "measure", "parameter", "feature", "key", "metric"}
_MOST_LISTED_VALUES = 10


def read_feature_columns(user: UserTable) -> tuple[pd.DataFrame, list[str]]:
    """The features, indexed by row, and the faults."""
    kept = {header_key(name) for name in user.keep}
    possible = possible_measures(user.rest)
    names = [name for name in user.rest if name in possible or header_key(name) in kept]
    of_roles = {role: user.roles[role] for role in ("age", "sex") if role in user.roles}  # these stay covariates too
    names += [name for role, name in of_roles.items() if kept & {role, header_key(name)}]
    names = [name for name in names if name not in user.covariates]
    numbers = declared_numbers(user.table, names, user.declared, user.options.decimal)
    readable = np.count_nonzero(~np.isnan(numbers.values) | numbers.ambiguous, axis=1)
    unreadable = np.count_nonzero(numbers.unreadable, axis=1)
    is_text = unreadable > np.maximum(1, readable)
    is_feature = ~is_text & (readable + unreadable > 0)
    subjects = pd.factorize(user.standard["subject"])[0]
    unlike = no_measures(names, numbers.values, is_feature, subjects)
    is_feature &= np.array([name not in unlike or header_key(name) in kept for name in names], bool)
    faults = _nearly_numbers(user, [names[place] for place in np.flatnonzero(is_text)])
    if not is_feature.all():
        names = [names[place] for place in np.flatnonzero(is_feature)]
        numbers = Numbers(*(cells[is_feature] for cells in (numbers.values, numbers.unreadable, numbers.ambiguous)))
    faults += _unreadable_cells(user, names, numbers) + _ambiguous_cells(user, names, numbers)
    faults += _undeclared_codes(user, names, numbers.values, kept)
    if not names and not faults:
        faults.append(
            f"{user.source} has no numeric column to use as a feature. For a list of files use dataset=manifest. "
            "A column named like an id, a covariate or a clinical score is a feature only with dataset.keep=NAME."
        )
    if "value" in set(map(header_key, names)) - kept and _LONG_FORM & set(map(header_key, {*user.rest} - {*names})):
        faults.append(
            f"{user.source} seems to have one row for each measure, with all of them in the column 'value'. "
            f"Give each measure a column. If 'value' is one measure, add {user.options.adding('keep', 'value')}."
        )
    values = numbers.values.reshape(len(names), len(user.table.rows))
    features = pd.DataFrame(values.T, user.table.rows, pd.Index(names, dtype=str), copy=False)
    if user.is_redcap and not faults:
        is_unmeasured = features.isna().all(axis=1).to_numpy()
        user.leave_out(is_unmeasured, "a REDCap row with no measure")
        features = features[~is_unmeasured]
    return features, faults


def table_key(user: UserTable, features: pd.DataFrame) -> str:
    """Stands for the table's numbers, in any order of rows and columns, and whichever of them are features."""
    unused = [name for name in user.rest if name not in features and kind_by_name(name) is not Kind.IDENTIFIER]
    unused += user.ignored
    numbers = declared_numbers(user.table, unused, user.declared, user.options.decimal).values
    columns = dict(zip(features.columns, features.to_numpy().T, strict=True))
    columns |= {name: values for name, values in zip(unused, numbers, strict=True) if not np.isnan(values).all()}
    with np.errstate(over="ignore"):
        return table_digest(np.array([columns[name] for name in sorted(columns, key=header_key)], np.float32).T)


def declared_numbers(table: Table, names: list[str], declared: Declared, decimal: str | None) -> Numbers:
    """Columns as numbers, with what the user has declared missing as NaN and no fault."""
    numbers = read_numbers([table.columns[name] for name in names], decimal)
    declared.blank(numbers.values, names)
    if not declared.entries:
        return numbers
    for place in np.flatnonzero(numbers.unreadable.any(axis=1)):
        codes = [code.lower() for code in declared.codes(names[place])]
        numbers.unreadable[place] &= ~table.text(names[place]).str.lower().isin(codes).to_numpy()
    return numbers


def _nearly_numbers(user: UserTable, text_columns: list[str]) -> list[str]:
    """A measure written in an odd way must not pass for a column of text."""
    odd = {}
    for name in text_columns:
        cells = user.table.text(name)
        is_odd = cells.str.fullmatch(_NEARLY_A_NUMBER)
        if is_odd.mean() > 0.5 and as_years(cells) is None:
            odd[name] = cells[is_odd & ~cells.str.fullmatch(r"[\d.]+")].iloc[:1]
    if not odd:
        return []
    name, cell = next(iter(odd.items()))
    place, example = (f", row {cell.index[0]}", f"'{cell.iloc[0]}'") if len(cell) else ("", "a cell")
    others = f" Likewise {some(list(odd)[1:])}." if len(odd) > 1 else ""
    return [
        f"{user.source}{place}: {example} in column '{name}' is not a number, nor are most of its cells.{others} "
        f"Write plain numbers in one unit or, if it is no feature, add {user.options.adding('ignore', *odd)}."
    ]


def _unreadable_cells(user: UserTable, names: list[str], numbers: Numbers) -> list[str]:
    places = np.flatnonzero(numbers.unreadable.any(axis=1))
    if not len(places):
        return []
    cells = (user.table.columns[names[place]].filter(numbers.unreadable[place]) for place in places)
    texts = list(dict.fromkeys(text for column in cells for text in column.unique().to_pylist()))
    if len(texts) <= _MOST_LISTED_VALUES and not any("," in text for text in texts):
        offer = f"If {some(texts)} means no value, add {user.declared.adding(texts)}."
    else:
        offer = f"To do without the column, add {user.options.adding('ignore', *(names[place] for place in places))}."
    remedy = f"Correct it or leave the cell empty. {offer}"
    return [user.table.fault(names, numbers.unreadable, "{} is not a number", remedy)]


def _ambiguous_cells(user: UserTable, names: list[str], numbers: Numbers) -> list[str]:
    if not numbers.ambiguous.any():
        return []
    column, row = np.argwhere(numbers.ambiguous)[0]
    cell = user.table.text(names[column]).iloc[row]
    mark = "comma" if "," in cell else "point"
    offer = f"If points and commas are both decimal marks, add {setting('decimal', 'both')}."
    if re.match(r"[+-]?[1-9]\d{0,2}[.,]\d{3}(\D|$)", cell):
        other_mark = "point" if mark == "comma" else "comma"
        offer = (
            f"If it is a decimal mark, add {setting('decimal', 'both')}. "
            f"If it separates thousands, add {setting('decimal', other_mark)}."
        )
    return [user.table.fault(names, numbers.ambiguous, f"the {mark} in {{}} is ambiguous", offer)]


def _undeclared_codes(user: UserTable, names: list[str], values: np.ndarray, kept: set[str]) -> list[str]:
    is_coded = np.zeros(values.shape, bool)
    codes, entries = [], []
    for code, (places, plausible) in find_codes(values).items():
        suspects = [place for place in places if header_key(names[place]) not in kept]
        if header_key(f"{code:g}") in kept or not suspects:
            continue
        is_coded[suspects] |= values[suspects] == code
        codes.append(f"{code:g}")
        is_real_elsewhere = plausible or suspects != places
        entries += [f"{names[place]}:{code:g}" for place in suspects] if is_real_elsewhere else codes[-1:]
    if not codes:
        return []
    fault = "{} is unlike the column's other values, and looks like a code for a missing one"
    remedy = (
        f"If so, add {user.declared.adding(entries)}. If it was measured, add {user.options.adding('keep', *codes)}."
    )
    return [user.table.fault(names, is_coded, fault, remedy)]
