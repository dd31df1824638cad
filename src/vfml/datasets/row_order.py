"""The order of a cohort's rows, which does not depend on that of the input."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from vfml.store.keys import row_hashes

_MOST_DIGITS = 32  # of a number within an id, for sorting: a whole UUID


def in_order(
    rows: pd.DataFrame, table: pd.DataFrame | None
) -> tuple[pd.DataFrame, pd.DataFrame | None, pd.Series | None]:
    """Both, and a table's row numbers, indexed by recording id and sorted as people count, so that S2 precedes S10.

    A subject's rows of a table are sorted by content, so that shuffling them changes nothing. Sessions play no part,
    since they are often dates, whose spelling must not change the result.
    """

    def rank(column: str) -> np.ndarray:
        codes, values = pd.factorize(rows[column].fillna(""))
        ranks = np.argsort(_natural_order(values))
        return ranks.astype(np.min_scalar_type(len(ranks)))[codes]  # NumPy sorts small types far faster

    if table is None:
        ordered = rows.iloc[np.lexsort([rank("id"), rank("subject")])]  # lexsort takes its main key last
        return ordered.set_index("id").rename_axis("recording"), None, None
    table = table if table.index.equals(rows.index) else table.loc[rows.index]
    by_content = np.argsort(row_hashes(table))
    keys = [rank(column)[by_content] for column in ("label", "subject") if column in rows]
    order = by_content[np.lexsort(keys)]
    ids = "row" + pd.Index(pa.array(np.arange(len(rows))).cast(pa.string()), dtype=str, name="recording")
    ordered = rows.drop(columns="id", errors="ignore").take(order)
    return ordered.set_axis(ids), table.take(order).set_axis(ids), ordered.index.to_series(index=ids)


def _natural_order(names: pd.Index) -> np.ndarray:
    """The order that natsort gives, which itself takes 50 microseconds a name. Numbers are padded to one length."""
    text = pa.array(names.astype(str).str.casefold().str.normalize("NFD"))
    padded = pc.replace_substring_regex(text, r"\d+", "\x01" + "0" * _MOST_DIGITS + r"\0")  # \x01 precedes any letter
    return np.asarray(pc.sort_indices(pc.replace_substring_regex(padded, rf"\x010*(\d{{{_MOST_DIGITS}}})", "\x01\\1")))
