"""From a cohort to examples: inspect every file, measure in parallel, and list all faults at once."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from natsort import natsorted

from vfml.datasets.cohort import Cohort, Recording
from vfml.engine import Engine
from vfml.errors import InputError, Unusable
from vfml.features.base import Examples, Extractor, Measured
from vfml.features.cache import Cache
from vfml.store.keys import row_digests


@dataclass(eq=False)
class Extraction:
    """One feature set at work on one cohort. Build it with ``start``."""

    extractor: Extractor
    cohort: Cohort
    cache: Path | None = None
    engine: Engine = field(default_factory=Engine)
    unusable: dict[str, str] = field(default_factory=dict)
    """After ``measure``: why a recording was excluded, by id."""
    fingerprints: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def start(
        cls, extractor: Extractor, cohort: Cohort, cache: Path | None = None, engine: Engine | None = None
    ) -> "Extraction":
        """Inspect every recording, then settle the extractor on the cohort."""
        if faults := file_faults(extractor, cohort):
            raise InputError(*faults)
        return cls(extractor.settle(cohort), cohort, cache, engine or Engine())

    def measure(self) -> dict[str, Measured]:
        """Every usable recording's measures, by id."""
        recordings = self.cohort.rows()
        cache, threads = Cache(self.cache), self.extractor.threads
        outcomes: dict[str, tuple[Any, str]] = {}
        if self.cache and not threads:  # so that a cached cohort starts no processes
            found = ((item.id, cache.measure(self.extractor, item, only_cached=True)) for item in recordings)
            outcomes = dict(takewhile(lambda entry: entry[1][0] is not None, found))
        left = recordings[len(outcomes) :]
        work = partial(_measure, self.extractor, cache)
        done = self.engine.map(work, left, label="Measuring recordings", threads=threads) if left else []
        outcomes |= zip((item.id for item in left), done, strict=True)
        measured, faults = {}, []
        for recording, (outcome, content) in zip(recordings, outcomes.values(), strict=True):
            if isinstance(outcome, InputError):
                faults += _located(recording, outcome)
            elif isinstance(outcome, Unusable):
                self.unusable[recording.id] = str(outcome)
            else:
                measured[recording.id] = outcome
                self.fingerprints[recording.id] = (content, outcome.fingerprint) if outcome.fingerprint else (content,)
        if faults:
            raise InputError(*faults, *self.shared_signals())
        return measured

    def shared_signals(self) -> list[str]:
        """A fault for each signal that appears under two subjects."""
        holders = defaultdict(list)
        for recording in self.cohort.rows():
            for kind, key in enumerate(self.fingerprints.get(recording.id, ())):
                holders[kind, key].append(recording)
        faults = {}
        for (kind, _), same in holders.items():
            for a, b in combinations(same, 2):
                if a.subject != b.subject and b.id not in faults and (kind == 0 or self.extractor.confirms_copy(a, b)):
                    faults[b.id] = (
                        f"{b.origin}: '{b.id}' (subject '{b.subject}') holds the same signal as '{a.id}' "
                        f"(subject '{a.subject}'). Remove the copy, or give both rows the same subject."
                    )
        return list(faults.values())

    def examples(self) -> Examples:
        measured = self.measure()
        tables = self.extractor.assemble(measured, self.cohort) if measured else {}
        tables = {id_: tables[id_] for id_ in self.cohort.recordings.index if id_ in tables and len(tables[id_])}
        reasons = {id_: "no rows to model" for id_ in measured if id_ not in tables} | self.unusable
        excluded = self.cohort.recordings.reindex(index=list(reasons), columns=["subject", "label"])
        return Examples(
            features=_stack(tables),
            cohort=self.cohort.subset(list(tables)),
            facts=pd.DataFrame([measured[id_].facts for id_ in tables], index=list(tables), dtype=float),
            excluded=excluded.assign(reason=list(reasons.values())),
            extractor=self.extractor,
            measured=measured,
            fingerprints=self.fingerprints,
            cache=self.cache,
        )


def extract(
    cohort: Cohort, extractor: Extractor | None = None, *, cache: Path | str | None = None, engine: Engine | None = None
) -> Examples:
    """Measure a cohort's recordings, reusing what ``cache`` holds. A cohort of ready features needs no extractor."""
    if cohort.table is not None:
        empty = np.isnan(cohort.table.to_numpy()).all(axis=1)
        excluded = (
            cohort.recordings[empty].reindex(columns=["subject", "label"]).assign(reason="every feature is missing")
        )
        table = cohort.table[~empty]
        keys = {id_: (key,) for id_, key in zip(table.index.tolist(), row_digests(table), strict=True)}
        return Examples(table, cohort.subset(table.index), excluded=excluded, fingerprints=keys)
    if extractor is None:
        raise InputError(f"The cohort '{cohort.name}' lists recordings. Choose a feature set, such as features=voice.")
    extraction = Extraction.start(extractor, cohort, None if cache is None else Path(cache).absolute(), engine)
    examples = extraction.examples()
    if faults := extraction.shared_signals():
        raise InputError(*faults)
    return examples


def cohort_of_files(target: Path, suffixes: Sequence[str]) -> Cohort:
    """A cohort without subjects or labels: one file, or the files below a folder that end in one of ``suffixes``."""
    if not target.exists():
        raise InputError(f"{target} does not exist. Check input=; it is relative to {Path.cwd()}.")
    below = (path for path in target.rglob("*") if path.suffix.lower() in suffixes and not path.name.startswith("."))
    # A feature set that lists "/" takes a folder with none of its files, such as an image sequence, as one recording.
    paths = natsorted(below) if target.is_dir() else [target]
    if not paths and "/" in suffixes:
        paths = [target]
    if not paths:
        raise InputError(f"{target} holds no {', '.join(suffixes)} files. Point input= at a recording or their folder.")
    index = pd.Index([str(path) for path in paths], name="recording")
    return Cohort(
        pd.DataFrame({"path": [path.absolute() for path in paths], "subject": None, "origin": ""}, index), target.stem
    )


def file_faults(extractor: Extractor, cohort: Cohort) -> list[str]:
    """What a quick look finds wrong with each recording."""
    faults = []
    for recording in cohort.rows():
        try:
            extractor.inspect(recording)
        except InputError as error:
            faults += _located(recording, error)
        except Unusable:
            continue  # measuring meets it again, and counts it
    return faults


def _located(recording: Recording, error: InputError) -> list[str]:
    return [f"{recording.origin}: {fault}" if recording.origin else fault for fault in error.faults]


def _measure(extractor: Extractor, cache: Cache, recording: Recording) -> tuple[Any, str]:
    try:
        return cache.measure(extractor, recording)
    except InputError as error:
        return error, ""


def _stack(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    if not tables:
        return pd.DataFrame()
    index = pd.Index(list(tables), name="recording").repeat([len(table) for table in tables.values()])
    stacked = pd.concat(tables.values(), ignore_index=True).set_axis(index)
    return stacked.mask(np.isinf(stacked))
