"""Signs that a cohort's subject ids do not say who is who. Each would let one person reach both sides of a split."""

import re
from collections.abc import Iterator

import pandas as pd

_NUMBERED = (
    r"^(.+)[_\-. ][^_\-. ]+$",  # S01_2, S01-take2
    r"^(.*\d)[A-Za-z]+\d*$",  # S01r2, S01b
    r"^(.+)[_\-. ][^_\-. ]+[_\-. ][^_\-. ]+$",  # S01_a_2
)
# When unique ids look like numbered recordings. Set by trial, on id schemes like those in the tests.
_LEAST_PEOPLE = 5  # fewer stems are groups or sites
_LEAST_SHARE = 0.5  # of the rows, whose stem another row shares
_MOST_TAKES_PER_STEM_COUNT = 3  # a few stems with very many ids each are groups or sites too
_MOST_TAKES = 12  # for one person, where the labels give no support
_MANY_PEOPLE = 12  # this many stems with one label each are people, whatever their endings


def identity_faults(rows: pd.DataFrame, source: object, *, check_numbering: bool) -> list[str]:
    """A message for each doubt about the ``subject`` column of ``rows``, whose index gives the row numbers."""
    rows = rows[rows["subject"].notna()]
    faults = []
    subjects = rows["subject"].drop_duplicates()
    unpadded = subjects.map(lambda name: re.sub(r"(?<!\d)0+(?=\d)", "", name))
    for _, alike in subjects[unpadded.duplicated(keep=False)].groupby(unpadded):
        faults.append(
            f"{source}, rows {alike.index[0]} and {alike.index[1]}: subjects '{alike.iloc[0]}' and '{alike.iloc[1]}' "
            "differ only in leading zeros. If they are one person, spell the id one way; if not, rename one."
        )
    for where, first, second in _conflicts(rows, "pair", ["subject"]):
        faults.append(f"{source}, {where} is in pairs '{first}' and '{second}'. Give each subject one pair.")
    for where, first, second in _conflicts(rows, "label", ["subject", "session"] if "session" in rows else ["subject"]):
        faults.append(
            f"{source}, {where} is both '{first}' and '{second}'. Correct the label or, if it changed between "
            "visits, tell them apart in a 'session' column."
        )
    if check_numbering and len(subjects) == len(rows):
        faults += _numbered_recordings(rows, source)
    return faults


def _conflicts(rows: pd.DataFrame, column: str, within: list[str]) -> Iterator[tuple[str, str, str]]:
    """For each group of rows that should agree on ``column`` and does not: where it is, and two of its values."""
    if column not in rows:
        return
    distinct = rows.dropna(subset=column).drop_duplicates([*within, column])
    for _, group in distinct[distinct.duplicated(within, keep=False)].groupby(within, dropna=False):
        where = f"rows {group.index[0]} and {group.index[1]}: subject '{group['subject'].iloc[0]}'"
        yield where, group[column].iloc[0], group[column].iloc[1]


def _numbered_recordings(rows: pd.DataFrame, source: object) -> list[str]:
    """Every id is unique, yet many share a stem after which the same few endings repeat."""
    ids = rows["subject"].str.replace(r"\.[A-Za-z][A-Za-z0-9]{2,3}$", "", regex=True)  # without a file's suffix
    for pattern in _NUMBERED:
        stems = ids.str.extract(pattern, expand=False).dropna()
        takes = stems.value_counts()
        people = len(takes)
        if people < _LEAST_PEOPLE or takes[takes > 1].sum() < _LEAST_SHARE * len(rows):
            continue
        if takes.median() > _MOST_TAKES_PER_STEM_COUNT * people:
            continue
        if "pair" in rows and rows["pair"].notna().all() and rows.groupby(stems)["pair"].nunique().eq(1).all():
            continue  # the stem names the pair, which stays together anyway
        endings = {name.removeprefix(stem) for name, stem in zip(ids[stems.index], stems, strict=True)}
        restarts = len(endings) <= len(stems) / 2
        one_label = "label" in rows and rows.groupby(stems)["label"].nunique()[takes > 1].eq(1).all()
        if (restarts and (one_label or takes.median() <= _MOST_TAKES)) or (one_label and people >= _MANY_PEOPLE):
            first, second = rows.loc[stems.index[stems == takes.idxmax()][:2], "subject"]
            return [
                f"{source}: each of the {len(rows)} rows has its own subject, but ids such as '{first}' and '{second}' "
                f"look like recordings of {people} people. Take the person from the id with "
                f"dataset.subject_pattern='{pattern}', or add dataset.keep=subject if they really are different people."
            ]
    return []
