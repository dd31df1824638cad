"""Which rows meet the conditions of ``dataset.where``."""

import operator
from collections.abc import Callable

import numpy as np
import pandas as pd

from vfml.datasets import columns
from vfml.datasets.cells import MISSING, to_number
from vfml.datasets.criteria import Comparison, Condition
from vfml.datasets.other_columns import as_numbers, as_years
from vfml.errors import InputError, suggest

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def rows_meeting(test: Condition | Comparison, column_named: Callable[[str], pd.Series]) -> np.ndarray:
    """A mask of the rows. A missing value meets nothing but a comparison with ``NA``."""
    if isinstance(test, Condition):
        met = [np.all([rows_meeting(part, column_named) for part in parts], axis=0) for parts in test.alternatives]
        return np.asarray(np.any(met, axis=0))
    column = column_named(test.column)
    if test.operator in _ORDERS:
        values, limit = _on_one_scale(column, test)
        return np.asarray(_ORDERS[test.operator](values, limit))
    is_given = (column.notna() & (column != "")).to_numpy()
    is_equal = np.any([_rows_with(column, value, test.column, is_given) for value in test.values], axis=0)
    return np.asarray(is_equal if test.operator == "==" else ~is_equal & is_given)


def _on_one_scale(column: pd.Series, test: Comparison) -> tuple[pd.Series, float]:
    """The column and the value that it is compared with, both as numbers or both as dates."""
    value = test.values[0]
    numbers, years = as_numbers(column), as_years(column)
    if numbers is not None and not np.isnan(to_number(value)):
        return numbers, to_number(value)
    if years is not None and (year := as_years(pd.Series([value]))) is not None:
        return years, year[0]
    if numbers is None and years is None:
        raise InputError(
            f"dataset.where compares '{test.column}' by size, but that column holds no numbers or dates. "
            f"Name its values, as in '{test.column} in [A,B]'."
        )
    needed = "a date such as 2024-12-31" if numbers is None else "a number"
    raise InputError(f"dataset.where compares '{test.column}' with '{value}'. Give {needed}.")


def _rows_with(column: pd.Series, value: str, name: str, is_given: np.ndarray) -> np.ndarray:
    """The rows that have a value, in any spelling that the readers accept."""
    if pd.api.types.is_numeric_dtype(column) and not np.isnan(to_number(value)):
        return np.asarray(column == to_number(value))
    cells = columns.clean_text(column, vouched=True)
    written = pd.Series([value])
    spellings = [columns.clean_text(written, vouched=True).fillna("")[0]]
    if column.name == "sex":
        spellings += columns.clean_sex(written, name)[0].dropna().tolist()
    has_value = _plain(cells).isin(_plain(pd.Series(spellings))).to_numpy()
    if has_value.any():
        return has_value
    if value.lower() in MISSING:
        return ~is_given
    hint = (
        "It holds numbers."
        if pd.api.types.is_numeric_dtype(column)
        else suggest(value, sorted(cells.dropna().unique()))
    )
    raise InputError(f"dataset.where: no row has '{value}' in column '{name}'. {hint}")


def _plain(cells: pd.Series) -> pd.Series:
    return cells.str.casefold().str.replace("_", " ")
