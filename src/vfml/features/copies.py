"""Recordings that appear again under another subject."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import combinations

from vfml.datasets.cohort import Cohort
from vfml.features.base import Extractor, Measured


def copied_signals(
    cohort: Cohort, extractor: Extractor, fingerprints: Mapping[str, tuple[str, ...]], measured: Mapping[str, Measured]
) -> list[str]:
    """A fault for each signal that appears under two subjects. Both mappings are by recording id."""
    holders = defaultdict(list)
    for recording in cohort.rows():
        for kind, key in enumerate(fingerprints.get(recording.id, ())):
            holders[kind, key].append(recording)
    faults = {}
    for (kind, _), same in holders.items():
        for a, b in combinations(same, 2):
            if a.subject != b.subject and b.id not in faults and (kind == 0 or extractor.confirms_copy(a, b)):
                faults[b.id] = (
                    f"{b.origin}: '{b.id}' (subject '{b.subject}') holds the same signal as '{a.id}' "
                    f"(subject '{a.subject}'). Remove the copy, or give both rows the same subject."
                )
    return list(faults.values())
