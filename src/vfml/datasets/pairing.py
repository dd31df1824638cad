"""Matched pairs of subjects for ``dataset.match``: categories exactly, and numbers to the nearest within a caliper."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from vfml.datasets import columns
from vfml.errors import InputError

AGE_CALIPER_YEARS = 5
CALIPER_SD = 0.5
"""For other numbers. It is about what five years are among adults' ages."""

_NEGLIGIBLE_SD = 0.05  # half the standardised difference of 0.1 that is commonly accepted as balance
_BETWEEN_STRATA = 10.0  # in calipers, so that no pair reaches from one stratum to another
_FIRST_NEIGHBOURS, _MOST_NEIGHBOURS, _MOST_CANDIDATES = 8, 512, 250_000  # they bound one round's time and memory
_SLACK = 1e-9  # a difference of exactly one caliper is within it


@dataclass(frozen=True)
class Pairing:
    """The outcome of matching. Both series are indexed by subject."""

    pairs: pd.Series
    reasons: pd.Series
    """Why each of the others has no pair."""
    note: str


def pair_subjects(rows: pd.DataFrame, values: Mapping[str, pd.Series], calipers: Mapping[str, float | None]) -> Pairing:
    """Pair subjects of the two labels in ``rows``. ``values`` has a column of those rows for each of ``calipers``."""
    labels = rows.groupby("subject", sort=False)["label"].first()
    people = pd.DataFrame({name: _by_subject(column, rows["subject"]) for name, column in values.items()})
    widths = {name: _caliper(people[name], calipers[name], is_age=values[name].name == "age") for name in people}
    reasons = pd.Series("has no match in the other class", labels.index)
    for name in people:
        reasons[people.index[people[name].isna()]] = f"has no {name} to match on"
    # Among subjects who are alike, a hash chooses: the order of ids often tells when or where they were recorded.
    people = people.dropna()
    people = people.iloc[np.argsort(pd.util.hash_array(people.index.to_numpy(object)), kind="stable")]

    near = [name for name in people if widths[name] > 0]
    exact = [name for name in people if name not in near]
    strata = people.groupby(exact).ngroup().to_numpy() if exact else np.zeros(len(people))
    numbers = people[near].to_numpy(float)  # (subjects, numbers)
    places = np.column_stack([_BETWEEN_STRATA * strata, numbers / [widths[name] for name in near]])
    names = labels.value_counts().sort_index().sort_values(kind="stable").index  # the smaller class first
    few, many = (np.flatnonzero(labels[people.index] == name) for name in names)
    chosen_few, chosen_many = _nearest_pairs(places[few], places[many])
    pairs = np.column_stack([few[chosen_few], many[chosen_many]])  # (pairs, 2)

    differences = numbers[pairs[:, 0]] - numbers[pairs[:, 1]]
    is_kept = _balanced(differences, numbers.std(axis=0)) if len(pairs) else np.zeros(0, bool)
    reasons[people.index[pairs[~is_kept].ravel()]] = "has only a match that would leave the classes unlike"
    members = people.index[pairs[is_kept].ravel()]
    pair_of = pd.Series(np.repeat(np.arange(is_kept.sum()), 2), members).reindex(labels.index).dropna()
    pair_names = pd.Series(pd.factorize(pair_of)[0] + 1, pair_of.index).astype(str)

    criteria = [f"{name} within {widths[name]:.3g}" if name in near else f"the same {name}" for name in people]
    note = f"Matching on {' and '.join(criteria)} gave {is_kept.sum():,} pairs from {len(labels):,} subjects."
    if near and is_kept.any():
        means = differences[is_kept].mean(axis=0)
        gaps = ", ".join(f"{mean:+.2g} in {name}" for name, mean in zip(near, means, strict=True))
        note += f" On average '{names[0]}' differs from '{names[1]}' by {gaps}."
    return Pairing(pair_names, reasons.drop(pair_names.index), note)


def _by_subject(column: pd.Series, subjects: pd.Series) -> pd.Series:
    """A number's mean over each subject's recordings, or all of her values of a category as one text."""
    if pd.api.types.is_numeric_dtype(column):
        return column.groupby(subjects).mean()
    cells = pd.DataFrame({"subject": subjects, "value": columns.clean_text(column)}).dropna().drop_duplicates()
    if cells["subject"].is_unique:
        return cells.set_index("subject")["value"].reindex(subjects.unique())
    return (cells["value"] + "\n").sort_values().groupby(subjects).sum().reindex(subjects.unique())


def _caliper(values: pd.Series, given: float | None, *, is_age: bool) -> float:
    if not pd.api.types.is_numeric_dtype(values):
        if given:
            raise InputError(
                f"dataset.match gives '{values.name}' a caliper of {given:g}, but it is a category. Give 0."
            )
        return 0.0
    if given is not None:
        return given
    return AGE_CALIPER_YEARS if is_age else CALIPER_SD * float(np.nan_to_num(values.std()))


class _Side:
    """One class's subjects, gathered by their place, since thousands may share an age."""

    def __init__(self, places: np.ndarray) -> None:
        self.places, place_of_subject, self.free = np.unique(places, axis=0, return_inverse=True, return_counts=True)
        self.subjects = np.argsort(place_of_subject, kind="stable")
        self.ends = self.free.cumsum()

    def take(self, place: int, count: int) -> np.ndarray:
        """The next few subjects at a place."""
        start = self.ends[place] - self.free[place]
        self.free[place] -= count
        return self.subjects[start : start + count]


def _nearest_pairs(few: np.ndarray, many: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of both (subjects, axes) that make pairs no more than 1 apart on any axis, the closest first.

    Each round looks up some neighbours of those who are still free, and makes what pairs it can of them.
    """
    from scipy.spatial import KDTree

    seekers, partners = _Side(few), _Side(many)
    taken: list[np.ndarray] = [np.zeros((0, 2), int)]
    random = np.random.default_rng(0)
    within = {"p": np.inf, "distance_upper_bound": 1 + _SLACK}
    seeking, neighbours = np.arange(len(seekers.places)), _FIRST_NEIGHBOURS
    while len(seeking) and partners.free.any():
        offered = np.flatnonzero(partners.free)
        tree = KDTree(partners.places[offered])
        nearest = tree.query(seekers.places[seeking], **within)[0]
        seeking = seeking[np.argsort(nearest, kind="stable")[: np.isfinite(nearest).sum()]]
        asking = seeking[: _MOST_CANDIDATES // neighbours]
        distances, found = tree.query(seekers.places[asking], k=neighbours, **within)  # (asking, neighbours)
        rows, ranks = np.nonzero(np.isfinite(distances))
        # Chance breaks ties, or else the younger of two equally near partners would always be taken.
        order = np.lexsort([random.random(len(rows)), distances[rows, ranks].round(9)])
        for seeker, partner in np.column_stack([asking[rows], offered[found[rows, ranks]]])[order].tolist():
            if seekers.free[seeker] and partners.free[partner]:
                count = min(seekers.free[seeker], partners.free[partner])
                taken.append(np.column_stack([seekers.take(seeker, count), partners.take(partner, count)]))
        seeking = seeking[seekers.free[seeking] > 0]
        neighbours = min(2 * neighbours, _MOST_NEIGHBOURS)
    pairs = np.concatenate(taken)
    return pairs[:, 0], pairs[:, 1]


def _balanced(differences: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """A mask of the pairs to keep, from their ``differences`` (pairs, numbers) and each number's SD.

    Where one class is the older, the last pairs to be made all lean that way. The most leaning go until the mean
    difference is negligible, or within its standard error. If half of the pairs would not be enough, all stay.
    """
    is_kept = np.ones(len(differences), bool)
    while 2 * is_kept.sum() >= len(differences):
        kept = np.flatnonzero(is_kept)
        totals = differences[kept].sum(axis=0)
        allowed = np.maximum(_NEGLIGIBLE_SD * spreads * len(kept), np.sqrt((differences[kept] ** 2).sum(axis=0)))
        excess = np.abs(totals) / (allowed + _SLACK)
        if not (excess > 1).any():
            return is_kept
        worst = excess.argmax()
        leaning = np.argsort(-np.sign(totals[worst]) * differences[kept, worst], kind="stable")
        is_kept[kept[leaning[: max(1, len(kept) // 500)]]] = False  # a few at a time keeps a large cohort quick
    return np.ones(len(differences), bool)
