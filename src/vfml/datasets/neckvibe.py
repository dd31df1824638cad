"""The NeckVibe 2026 release: one MAT file of frames for each subject and day."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from vfml.datasets.cohort import Cohort, make_cohort
from vfml.datasets.tables import find_column, read_table
from vfml.errors import InputError
from vfml.store.settings import remembered


@remembered
def read_neckvibe(
    path: Path | str, *, positive: str | None = "PVH", labels: Sequence[str] | str = "Train.csv"
) -> Cohort:
    """``Features/NV001_20130101.mat`` with ``Labels/Train.csv``. Files of subjects without a label are left out.

    As in the release's tasks, ``positive`` (PVH or NPVH) stands against all the others; ``None`` keeps every group.
    The column ``group`` holds the release's own label in any case.
    """
    root = Path(path)
    if not (root / "Features").is_dir():
        raise InputError(f"{root} has no folder Features. Point dataset.path at the folder with Features and Labels.")
    days = defaultdict(list)
    for file in sorted((root / "Features").glob("[!.]*_*.mat")):
        days[file.stem.partition("_")[0].casefold()].append(file)
    rows, faults = [], []
    for name in [labels] if isinstance(labels, str) else labels:
        source = root / "Labels" / name
        table = read_table(source, expect=["subjectID", "groupLabel"])
        subject, group = (find_column(table, column) for column in ("subjectID", "groupLabel"))
        if subject is None or group is None:
            raise InputError(f"{source} needs the columns subjectID and groupLabel, and has {', '.join(table)}.")
        known = {column: role for role in ("age", "sex") if (column := find_column(table, role))}
        # The release may list a subject once for each day.
        for number, row in table.drop_duplicates([subject, group]).iterrows():
            if not (files := days.get(row[subject].casefold())):
                faults.append(
                    f"{source}, row {number}: Features has no file for '{row[subject]}'. Add one or remove the row."
                )
            for file in files or []:
                own = {"subject": row[subject], "label": row[group], "group": row[group]}
                own |= {"path": f"Features/{file.name}", "session": file.stem.partition("_")[2]}
                rows.append(own | {role: row[column] for column, role in known.items()})
    if not rows:
        raise InputError(*faults[:20])
    frame = pd.DataFrame(rows)
    return make_cohort(frame, name="neckvibe", positive=positive, folder=root.absolute(), source=root, faults=faults)
