"""Signs that a cohort's subject ids do not say who is who. Each would let one person reach both sides of a split."""

import re

import pandas as pd

_NUMBERED = (
    r"^(.+)[_\-. ][^_\-. ]+$",  # S01_2, S01-take2
    r"^(.*\d)[A-Za-z]+\d*$",  # S01r2, S01b
    r"^(.+)[_\-. ][^_\-. ]+[_\-. ][^_\-. ]+$",  # S01_a_2
)


def identity_faults(rows: pd.DataFrame, source: object, *, check_numbering: bool) -> list[str]:
    rows = rows[rows["subject"].notna()]
    faults = []
    spellings = rows["subject"].drop_duplicates()
    unpadded = spellings.map(lambda name: re.sub(r"(?<!\d)0+(?=\d)", "", name))
    for _, same in spellings[unpadded.duplicated(keep=False)].groupby(unpadded):
        faults.append(
            f"{source}, rows {same.index[0]} and {same.index[1]}: subjects '{same.iloc[0]}' and '{same.iloc[1]}' "
            "differ only in leading zeros. If they are one person, spell the id one way; if not, rename one."
        )
    if "pair" in rows:
        paired = rows.dropna(subset="pair").drop_duplicates(["subject", "pair"])
        for subject, own in paired[paired.duplicated("subject", keep=False)].groupby("subject"):
            faults.append(
                f"{source}, rows {own.index[0]} and {own.index[1]}: subject '{subject}' is in pairs "
                f"'{own['pair'].iloc[0]}' and '{own['pair'].iloc[1]}'. Give each subject one pair."
            )
    if "label" in rows:
        visit = ["subject", "session"] if "session" in rows else ["subject"]
        labelled = rows.dropna(subset="label").drop_duplicates([*visit, "label"])
        for _, own in labelled[labelled.duplicated(visit, keep=False)].groupby(visit, dropna=False):
            faults.append(
                f"{source}, rows {own.index[0]} and {own.index[1]}: subject '{own['subject'].iloc[0]}' is both "
                f"'{own['label'].iloc[0]}' and '{own['label'].iloc[1]}'. Correct the label or, if it changed between "
                "visits, tell them apart in a 'session' column."
            )
    if check_numbering and len(spellings) == len(rows):
        faults += _numbered_recordings(rows, source)
    return faults


def _numbered_recordings(rows: pd.DataFrame, source: object) -> list[str]:
    """Every id is unique, yet many share a stem after which the same few endings repeat."""
    ids = rows["subject"].str.replace(r"\.[A-Za-z][A-Za-z0-9]{2,3}$", "", regex=True)
    for pattern in _NUMBERED:
        stems = ids.str.extract(pattern, expand=False).dropna()
        sizes = stems.value_counts()
        if len(sizes) < 5 or sizes[sizes > 1].sum() < 0.5 * len(rows) or sizes.median() > 3 * len(sizes):
            continue
        if "pair" in rows and rows["pair"].notna().all() and rows.groupby(stems)["pair"].nunique().eq(1).all():
            continue
        endings = {name[len(stem) :] for name, stem in zip(ids[stems.index], stems, strict=True)}
        restarts = len(endings) <= len(stems) / 2
        one_label = "label" in rows and rows.groupby(stems)["label"].nunique()[sizes > 1].eq(1).all()
        if (restarts and (one_label or sizes.median() <= 12)) or (one_label and len(sizes) >= 12):
            first, second = rows.loc[stems.index[stems == sizes.index[0]][:2], "subject"]
            return [
                f"{source}: each of the {len(rows)} rows has its own subject, but ids such as '{first}' and '{second}' "
                f"look like recordings of {len(sizes)} people. Take the person from the id with "
                f"dataset.subject_pattern='{pattern}', or add dataset.keep=subject if they really are different people."
            ]
    return []
