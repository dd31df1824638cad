"""The Saarbrücken Voice Database (Pützer and Barry)."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from vfml.datasets.cohort import Cohort
from vfml.datasets.columns import as_list
from vfml.datasets.corpus import HEALTHY, PATHOLOGICAL, clinical_cohort, files_below, read_columns
from vfml.errors import InputError, suggest
from vfml.store.settings import remembered

_TABLES = ("voice_data.csv", "overview.csv")
_COLUMNS = {
    "AufnahmeID": "session",
    "AufnahmeTyp": "label",
    "AufnahmeDatum": "recorded",
    "SprecherID": "subject",
    "Geburtsdatum": "born",
    "Geschlecht": "sex",
    "Pathologien": "diagnosis",
}
_FILE = re.compile(r"(\d+)-([aiu]_(?:n|l|h|lhl)|iau|phrase)\.(?:nsp|wav|flac)")


@remembered
def read_svd(
    path: Path | str,
    *,
    vowel: Sequence[str] | str = "a_n",
    diagnoses: Sequence[str] | str = (),
    label: str = "label",
    positive: str | None = None,
) -> Cohort:
    """Files such as ``1580-a_n.nsp`` anywhere below ``path``, with the database's table.

    The number in a file's name is a session, so speakers come from the table. ``vowel`` names one or more tasks:
    ``a``, ``i`` or ``u`` with a pitch (``_n``, ``_l``, ``_h``, ``_lhl``; normal by default), ``iau`` or ``phrase``.
    """
    folder = Path(path)
    files = files_below(folder)
    tables = [file for file in files if file.name.lower() in _TABLES]
    if not tables:
        raise InputError(
            f"{folder} holds no {' or '.join(_TABLES)}. That table says which sessions belong to one speaker; "
            "download it with the recordings."
        )
    # The download repeats a session under each of its diagnoses, perhaps in several formats.
    matches = {file: _FILE.fullmatch(file.name.lower()) for file in files}
    recordings = {(match[1], match[2]): file for file, match in matches.items() if match}
    if not recordings:
        raise InputError(f"{folder} holds no recording named like 1580-a_n.nsp (or .wav, .flac). Unpack them there.")
    tasks = [f"{task}_n" if len(task) == 1 else task.lower() for task in as_list(vowel)]
    present = sorted({task for _, task in recordings})
    if absent := [task for task in tasks if task not in present]:
        raise InputError(*(f"{folder} has no '{task}' (dataset.vowel). {suggest(task, present)}" for task in absent))
    chosen = [(session, task, file) for (session, task), file in recordings.items() if task in tasks]
    rows = pd.DataFrame(chosen, columns=["session", "task", "path"])
    sessions = pd.concat([_read_sessions(table) for table in tables]).drop_duplicates("session")
    if unlisted := rows.loc[~rows["session"].isin(sessions["session"]), "path"].tolist():
        remedy = "so its speaker is unknown. Use the complete table, or move the file away."
        raise InputError(*(f"{file}: the session is not in {tables[0].name}, {remedy}" for file in unlisted))
    rows = sessions.reset_index(names="row").merge(rows, on="session")
    # Messages cite the table's row, which is unique only with one table and one task.
    table_rows = rows.pop("row")
    rows = rows.set_index(table_rows if table_rows.is_unique else rows.index + 1)
    source = tables[0] if len(tables) == len(tasks) == 1 else folder
    return clinical_cohort(rows, folder, name="svd", diagnoses=diagnoses, label=label, positive=positive, source=source)


def _read_sessions(path: Path) -> pd.DataFrame:
    table = read_columns(path, _COLUMNS)
    recorded, born = (pd.to_datetime(table.pop(x), format="ISO8601", errors="coerce") for x in ("recorded", "born"))
    before_birthday = recorded.dt.strftime("%m-%d") < born.dt.strftime("%m-%d")
    age = recorded.dt.year - born.dt.year - before_birthday
    labels = table["label"].str.lower().map({"n": HEALTHY, "p": PATHOLOGICAL})
    return table.assign(age=age.where(age.between(1, 120)), label=labels)
