"""The permutation test: labels move between subjects, and everything that affects the score is fitted again."""

import math
import time
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from vfml.engine import Engine
from vfml.evaluation.nested import Nested
from vfml.evaluation.units import Units
from vfml.progress import track
from vfml.stats.ranks import macro_auc
from vfml.store.files import load_arrays, save_arrays

ALPHA = 0.05


@dataclass(frozen=True, eq=False)
class Permutations:
    observed: float
    null: np.ndarray
    planned: int
    scheme: str

    @property
    def n(self) -> int:
        return len(self.null)

    @property
    def exceeded(self) -> int:
        """A permutation that could not be split counts against the result."""
        return int(self.n - (self.null < self.observed - 1e-9).sum())

    @property
    def p(self) -> float:
        return (1 + self.exceeded) / (1 + self.n)

    @property
    def at_floor(self) -> bool:
        return self.exceeded == 0

    @property
    def hopeless(self) -> bool:
        """Besag and Clifford's (1991) stopping rule, set so that it only ends a test whose p would exceed 0.1."""
        return self.exceeded >= max(10, math.ceil(0.1 * (self.planned + 1)))


class Shuffler:
    """Draws labellings under which the voice says nothing about the label, and which keep the cohort's design."""

    def __init__(self, units: Units) -> None:
        self.units = units
        self.first = units.first_units
        group = units.group[self.first]
        in_pair = np.bincount(group)[group] > 1
        # Subjects trade labels only with their pair or, if they have none, with others of the same make-up.
        shapes = np.split(units.stratum, self.first[1:])
        keys = [
            (pair if paired else -1, tuple(sorted(shape) if units.changing else sorted(set(shape))))
            for pair, paired, shape in zip(group, in_pair, shapes, strict=True)
        ]
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        self.block = np.array([numbers[key] for key in keys])
        # Pairs that never differ in label, such as twins, trade as wholes in place of their members.
        labels = np.unique(units.group * len(units.classes) + units.y)
        self.whole_groups = units.paired and len(labels) == units.group.max() + 1

    @property
    def scheme(self) -> str:
        units = self.units
        if self.whole_groups:
            return "labels permuted between whole pairs"
        within = f" of the same {units.by}" if units.by else ""
        if units.changing:
            partners = "the members of a pair" if units.paired else f"subjects{within}"
            return f"labels shuffled among a subject's sessions and traded between {partners} with as many sessions"
        return "labels swapped within pairs" if units.paired else f"labels permuted between subjects{within}"

    def draw(self, seed: int, index: int) -> np.ndarray:
        units, random = self.units, np.random.default_rng([seed, 1, index])
        if self.whole_groups:
            return random.permutation(units.y[np.unique(units.group, return_index=True)[1]])[units.group]
        donor = np.empty_like(self.block)
        donor[np.argsort(self.block, kind="stable")] = np.lexsort([random.random(len(donor)), self.block])
        if not units.changing:
            return units.y[self.first[donor]][units.subject]
        y = np.empty_like(units.y)
        takers = np.lexsort([random.random(len(y)), units.stratum, donor[units.subject]])
        y[takers] = units.y[np.lexsort([units.stratum, units.subject])]
        return y


def permutation_test(
    nested: Nested,
    observed: float,
    count: int,
    engine: Engine,
    *,
    checkpoints: Path | None = None,
    seconds_each: float = 1.0,
) -> Permutations:
    """Up to ``count`` permutations, taken in a fixed order so that neither the engine nor a restart changes p.

    ``seconds_each`` is a guess that only sizes the jobs.
    """
    shuffler = Shuffler(nested.units)
    saved = checkpoints and load_arrays(checkpoints / "permutations.arrays")
    null = list(saved[0]["null"][:count]) if saved else []

    def so_far() -> Permutations:
        return Permutations(observed, np.array(null), count, shuffler.scheme)

    if nested.threads and len(null) < count and not so_far().hopeless:  # that guess may include compiling
        start = time.perf_counter()
        null += _null_aucs(nested, shuffler, range(len(null), len(null) + 1))
        seconds_each = time.perf_counter() - start
    size = int(np.clip(0.5 / seconds_each, 1, 8))
    jobs = [range(start, min(start + size, count)) for start in range(len(null), count, size)]
    if so_far().hopeless or not jobs:
        return so_far()
    # Small fits spend much of their time in Python, so a long test of them repays starting processes.
    threads = nested.threads and (seconds_each > 0.3 or seconds_each * count < 10)
    last_save = time.monotonic()
    with closing(engine.map(partial(_null_aucs, nested, shuffler), jobs, threads=threads)) as results:
        for value in track(chain.from_iterable(results), "Permutation test", count - len(null)):
            null.append(value)
            if so_far().hopeless:
                break
            if checkpoints and time.monotonic() - last_save > 1:
                save_arrays(checkpoints / "permutations.arrays", {"null": np.array(null)})
                last_save = time.monotonic()
    return so_far()


def shuffle_test(units: Units, score: np.ndarray, count: int, seed: int) -> Permutations:
    """For scores that no label of this cohort helped to make, so that nothing needs fitting again."""
    shuffler = Shuffler(units)
    aucs = [
        float(macro_auc(score, y, units.weights)) for y in (units.y, *(shuffler.draw(seed, k) for k in range(count)))
    ]
    return Permutations(aucs[0], np.array(aucs[1:]), count, shuffler.scheme)


def _null_aucs(nested: Nested, shuffler: Shuffler, indices: range) -> list[float]:
    return [nested.auc(shuffler.draw(nested.recipe.seed, index)) for index in indices]
