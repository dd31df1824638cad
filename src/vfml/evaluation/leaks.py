"""Signs that a user's feature table gives the labels away, or holds one recording under two subjects."""

import numpy as np
import pandas as pd
from scipy.special import gammaln

from vfml.datasets.tables import find_column
from vfml.evaluation.units import Units
from vfml.features.base import Examples
from vfml.models.batch import against_rest

_CHANCE = 0.01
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
    for own in against_rest(units.y):
        rows = np.repeat(own > 0, units.sizes)
        extremes = [(np.fmin.reduce(X[side]), np.fmax.reduce(X[side])) for side in (rows, ~rows)]
        apart = (extremes[0][0] > extremes[1][1]) | (extremes[0][1] < extremes[1][0])
        one_sided = (missing == rows[:, None]).all(axis=0) | (missing != rows[:, None]).all(axis=0)
        for column in np.flatnonzero(apart | one_sided):
            present = np.logical_or.reduceat(~missing[:, column], units.starts) | one_sided[column]
            cases, controls = (len(np.unique(units.subject[present & (own == side)])) for side in (1, 0))
            orders = gammaln(cases + controls + 1) - gammaln(cases + 1) - gammaln(controls + 1)
            if 2 * X.shape[1] * np.exp(-orders) < _CHANCE:
                reasons[examples.features.columns[column]] = (
                    "is filled in for one class only" if one_sided[column] else "separates the classes perfectly"
                )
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
