"""Outer and inner splits by subject, whose training sets all have the same class counts.

Holding out a patient leaves a training set with one patient fewer, so its model leans towards the controls, against the
very subject that it must score. Dropping a few subjects of the other classes from training removes that lean
(Austin, Pe'er and Korem 2025).
"""

from dataclasses import dataclass, fields, replace

import numpy as np

from vfml.errors import InputError, suggest
from vfml.evaluation.units import Units

SCHEMES = ("auto", "loso", "leave_pair_out", "kfold")
_LOSO_UP_TO = 100


class TooFewSubjects(InputError):
    """Some training set would lack a class."""


@dataclass(frozen=True, eq=False)
class Folds:
    """One entry per model that is fitted. Masks are over units."""

    number: np.ndarray
    repeat: np.ndarray
    stratum: np.ndarray
    test: np.ndarray
    """(folds, units)"""
    train: np.ndarray
    inner_test: np.ndarray
    """(folds, inner folds, units)"""
    inner_train: np.ndarray
    overlapping: bool = False
    """Whether the outer folds' inner splits are nearly the same."""

    def __len__(self) -> int:
        return len(self.number)

    def __getitem__(self, chosen: slice | np.ndarray) -> "Folds":
        return replace(self, **{item.name: getattr(self, item.name)[chosen] for item in fields(self)[:-1]})


@dataclass(frozen=True)
class CV:
    """``auto`` is k-fold if ``folds`` is given; else pairs if there are any, one subject out up to 100, or 10-fold."""

    scheme: str = "auto"
    folds: int | None = None
    repeats: int = 1
    inner_folds: int = 3

    def __post_init__(self) -> None:
        if self.scheme not in SCHEMES:
            raise InputError(f"There is no cv '{self.scheme}'. {suggest(self.scheme, SCHEMES)}")
        for name, least in (("folds", 2), ("repeats", 1), ("inner_folds", 2)):
            if getattr(self, name) is not None and getattr(self, name) < least:
                raise InputError(f"cv.{name} is {getattr(self, name)}. Give {least} or more.")

    def resolve(self, units: Units) -> "CV":
        """The scheme and number of folds for this cohort. A pair always stays together."""
        scheme, groups = self.scheme, int(units.group.max()) + 1
        if scheme == "auto":
            scheme = "kfold" if self.folds or (groups > _LOSO_UP_TO and not units.paired) else "loso"
        if scheme == "loso" and units.paired:
            scheme = "leave_pair_out"
        if scheme == "kfold":
            folds = min(self.folds or 10, groups)
        else:  # without given pairs, each fold holds one subject of the rarest class and its share of the others
            folds = groups if scheme == "loso" or units.paired else units.smallest_class
        return replace(self, scheme=scheme, folds=folds)

    def split(self, units: Units, y: np.ndarray, seed: int) -> Folds:
        """The folds for the labels ``y``, which are the units' own or a permutation."""
        count = self.resolve(units).folds or 0
        parts = []
        for repeat in range(self.repeats):
            random = np.random.default_rng([seed, repeat])
            place = _stratified_places(units, y, random)
            one_out = count == len(place)
            held = (units.group if one_out else place[units.group] % count) == np.arange(count)[:, None]
            for stratum in range(len(units.strata)):
                test = held & (units.stratum == stratum)
                number = np.flatnonzero(test.any(axis=1))
                train = _level(~held[number] & (units.stratum == stratum), y, random)
                inner = self._inner(units, y, train, place, one_out, random)
                parts.append(
                    (number, np.full(len(number), repeat), np.full(len(number), stratum), test[number], train, *inner)
                )
        number, repeats, strata, test, train, inner_test, inner_train = map(np.concatenate, zip(*parts, strict=True))
        return Folds(number, repeats, strata, test, train, inner_test, inner_train, one_out)

    def whole(self, units: Units, seed: int) -> Folds:
        """For the final models: each stratum trains on all its units, and only has inner folds."""
        random = np.random.default_rng([seed, 0])
        strata = np.arange(len(units.strata))
        train = units.stratum == strata[:, None]
        inner = self._inner(units, units.y, train, _stratified_places(units, units.y, random), False, random)
        return Folds(strata, 0 * strata, strata, np.zeros_like(train), train, *inner)

    def _inner(
        self,
        units: Units,
        y: np.ndarray,
        train: np.ndarray,
        place: np.ndarray,
        one_out: bool,
        random: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        turn = place[units.group]
        if not one_out:  # deal out only the groups that this fold trains on
            present = np.zeros((len(train), len(place)), bool)
            fold, unit = np.nonzero(train)
            present[fold, turn[unit]] = True
            turn = present.cumsum(axis=1)[:, None, turn]
        held = turn % self.inner_folds == np.arange(self.inner_folds)[:, None]
        inner_train = _level(train[:, None] & ~held, y, random)
        for label, name in enumerate(units.classes):
            if not inner_train[..., y == label].any(axis=-1).all():
                raise TooFewSubjects(
                    f"Class '{name}' has too few subjects for these folds: an inner training set would have none. "
                    "Use cv=loso or more folds, or add subjects."
                )
        return train[:, None] & held, inner_train


def _stratified_places(units: Units, y: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Each group's place in a random order that keeps like groups together, so that dealing them out stratifies."""
    make_up = np.zeros((len(units.strata) * len(units.classes), units.group.max() + 1))
    np.add.at(make_up, (units.stratum * len(units.classes) + y, units.group), 1)
    keys = [random.random(make_up.shape[1]), make_up.sum(axis=0), *(make_up / make_up.sum(axis=0))]
    return np.lexsort(keys).argsort()


def _level(train: np.ndarray, y: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Drop units at random until the sets along the second-last axis have equal counts of each class."""
    for label in range(y.max() + 1):
        own = np.flatnonzero(y == label)
        members = train[..., own]
        counts = members.sum(axis=-1, keepdims=True)
        surplus = counts - counts.min(axis=-2, keepdims=True)
        if surplus.any():
            lots = np.where(members, random.random(members.shape), 2.0)
            train[..., own] = members & (lots >= np.take_along_axis(np.sort(lots), surplus, -1))
    return train
