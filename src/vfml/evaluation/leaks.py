"""Signs that a user's feature table gives the labels away, or holds one recording under two subjects."""

from math import comb

import numpy as np

from vfml.datasets.tables import find_column
from vfml.evaluation.units import Units
from vfml.features.base import Examples
from vfml.features.copies import copied_rows

_CHANCE = 0.01  # the share of sound tables that may be refused


def table_faults(examples: Examples, units: Units) -> list[str]:
    """Measured features are not checked: they never saw a label, and a perfect one is a finding."""
    if examples.cohort.table is None or not examples.fingerprints or examples.cohort.simulated:
        return []
    return [*_giveaways(examples, units), *copied_rows(examples)]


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
