"""A seeded table of simulated features, for examples, tests and validation studies."""

import numpy as np
import pandas as pd

_SD_WITHIN_SUBJECT = 0.4  # well below the SD of 1 between subjects, so that rows give their subject away
_SHIFTED_COLUMNS = 3


def simulated_table(
    cases: int = 10,
    controls: int = 10,
    rows: int = 4,
    columns: int = 8,
    effect: float = 0.0,
    paired: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """Simulate features that identify the subject, as real ones do.

    A split by row therefore scores high on this table even without an effect, and an honest one does not.

    Parameters
    ----------
    cases, controls
        The number of subjects labelled ``patient`` and ``control``.
    rows
        Rows for each subject.
    columns
        The number of features, named ``x0``, ``x1`` and so on.
    effect
        How far the patients' first three features are moved, in SDs between subjects.
    paired
        Whether to add the column ``pair``, which joins the n-th patient to the n-th control.
    seed
        Decides every value.

    Returns
    -------
    pandas.DataFrame
        ``subject``, ``label``, ``simulated`` and the features, ready for ``read_features``.

    Examples
    --------
    >>> simulated_table(cases=3, controls=3, rows=2, columns=2).columns.tolist()
    ['subject', 'label', 'simulated', 'x0', 'x1']
    """
    random = np.random.default_rng(seed)
    subjects = cases + controls
    is_case = np.arange(subjects) < cases
    centres = random.normal(size=(subjects, columns))
    centres[is_case, :_SHIFTED_COLUMNS] += effect
    values = np.repeat(centres, rows, axis=0) + _SD_WITHIN_SUBJECT * random.normal(size=(subjects * rows, columns))
    people = pd.DataFrame({"subject": [f"s{number}" for number in random.permutation(subjects)]})
    people["label"] = np.where(is_case, "patient", "control")
    if paired:
        people["pair"] = np.r_[:cases, :controls]
    table = people.loc[people.index.repeat(rows)].reset_index(drop=True)
    return table.assign(simulated=True).join(pd.DataFrame(values).add_prefix("x"))
