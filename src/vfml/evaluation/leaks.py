"""Signs that a user's feature table gives the labels away, or holds one recording under two subjects."""

from math import comb

import numpy as np
import pandas as pd

from vfml.datasets.tables import find_column
from vfml.evaluation.units import Units
from vfml.features.base import Examples

_CHANCE = 0.01  # the share of sound tables that may be refused
_LEAST_DIGITS = 12  # of information in a row, before two equal rows cannot be a coincidence


def table_faults(examples: Examples, units: Units) -> list[str]:
    """Measured features are not checked: they never saw a label, and a perfect one is a finding."""
    if examples.cohort.table is None or not examples.fingerprints or examples.cohort.simulated:
        return []
    return [*_giveaways(examples, units), *_copies(examples)]


def _giveaways(examples: Examples, units: Units) -> list[str]:
    """Columns on which the classes do not overlap, or which only one class has, beyond what chance allows."""
    X, reasons = examples.features.to_numpy(float)[units.order], {}
    missing = np.isnan(X)
    for truth in units.target.truths(units.y):
        in_class = units.to_rows(truth > 0)
        inside, outside = X[in_class], X[~in_class]
        # fmin and fmax pass over missing values.
        above = np.fmin.reduce(inside) > np.fmax.reduce(outside)
        below = np.fmax.reduce(inside) < np.fmin.reduce(outside)
        one_sided = (missing == in_class[:, None]).all(axis=0) | (missing != in_class[:, None]).all(axis=0)
        for column in np.flatnonzero(above | below | one_sided):
            counted = np.logical_or.reduceat(~missing[:, column], units.first_rows) | one_sided[column]  # (units,)
            cases, controls = (len(np.unique(units.subject[counted & (truth == side)])) for side in (1, 0))
            # Of all orders of these subjects, two part the classes; and any of the columns could have.
            if 2 * X.shape[1] / comb(cases + controls, cases) < _CHANCE:
                reason = "is filled in for one class only" if one_sided[column] else "separates the classes perfectly"
                reasons[examples.features.columns[column]] = reason
    return [
        f"Column '{name}' of '{examples.cohort.name}' {reason}, which chance cannot explain. "
        f"If it is a clinical score or follows from the label, leave it out with dataset.ignore={name}. "
        f"If it is a real voice measure, add dataset.keep={name}."
        for name, reason in reasons.items()
        if find_column(examples.cohort.keep, name) is None
    ]


def _copies(examples: Examples) -> list[str]:
    features, subjects = examples.features, examples.cohort.recordings["subject"]
    keys = [examples.fingerprints[id_][0] for id_ in features.index.tolist()]
    if len(set(keys)) == len(keys):
        return []
    rows = pd.DataFrame({"key": keys, "subject": subjects})
    shared = rows.drop_duplicates().loc[lambda frame: frame.duplicated("key", keep=False)]
    if shared.empty:
        return []
    # How unlikely each value is, judged by how often its column repeats it.
    common = features.apply(lambda column: column.map(column.value_counts()) - 1) / len(features)
    digits = -np.log10(common.loc[shared.index].clip(lower=1e-9)).sum(axis=1)
    return [
        f"Subjects '{same.iloc[0]}' and '{same.iloc[1]}' of '{examples.cohort.name}' have a row with the very same "
        "values, so one recording is probably listed under both. "
        "Remove the copy, or give both rows the same subject."
        for _, same in shared[digits > _LEAST_DIGITS].groupby("key")["subject"]
    ]
