"""A cohort's faults and confounders, found without training anything."""

from dataclasses import dataclass, field
from pathlib import Path

from vfml.datasets.cohort import Cohort
from vfml.engine import Engine
from vfml.errors import InputError
from vfml.evaluation.confounders import Matching, covariates, separately
from vfml.evaluation.leaks import table_faults
from vfml.evaluation.units import Units
from vfml.features.base import Examples, Extractor
from vfml.features.extraction import Extraction, extract, file_faults
from vfml.reporting.page import SIMULATED
from vfml.reporting.sections import class_table
from vfml.reporting.wording import matching

_WORTH_A_WARNING = 0.7


@dataclass
class Check:
    lines: list[str] = field(default_factory=list)
    """A description of the sound part of the cohort."""
    faults: list[str] = field(default_factory=list)


def check_cohort(
    cohort: Cohort, extractor: Extractor | None = None, *, cache: Path | None = None, engine: Engine | None = None
) -> Check:
    """Go as far as the faults allow. What is measured on the way stays in ``cache`` for the study."""
    found, rows = Check([SIMULATED] * cohort.simulated), cohort.recordings
    try:
        if extractor is not None:
            wrong = (
                {id_: file_faults(extractor, cohort.subset([id_])) for id_ in rows.index}
                if file_faults(extractor, cohort)
                else {}
            )
            found.faults += [fault for faults in wrong.values() for fault in faults]
            rows = rows.drop([id_ for id_, faults in wrong.items() if faults])
        sound = cohort.subset(rows.dropna(subset=rows.columns.intersection(["subject", "label"])).index)
        if sound.recordings.empty:
            return found
        if extractor is None:
            examples = extract(sound)
        else:
            extraction = Extraction.start(extractor, sound, cache, engine)
            examples = extraction.examples()
            found.faults += extraction.shared_signals()
        if sound.classes:
            _describe(examples, found)
    except InputError as error:
        found.faults += error.faults
    return found


def _describe(examples: Examples, found: Check) -> None:
    found.lines += [f"Excluded: {id_} ({row.label}): {row.reason}" for id_, row in examples.excluded.iterrows()]
    units = Units.of(examples)
    found.faults += table_faults(examples, units)
    found.lines += [class_table(examples, units).to_string(index=False), ""]
    found.lines += [f"Not used as a feature: {name} ({why})" for name, why in examples.cohort.left_out.items()]
    each = separately(covariates(examples, units), units)
    found.lines.append(
        "Confounders, each one's own AUC:"
        if len(each)
        else "No age, sex or device is given, so confounders cannot be checked."
    )
    found.lines += [
        f"  {name:<18}{value:.2f}{'  differs between the classes' * (value >= _WORTH_A_WARNING)}"
        for name, value in each.items()
    ]
    if (pairs := Matching(units)).on:
        found.lines.append(
            f"Comparisons {matching(pairs.on)}: {pairs.count:,}{'' if pairs.enough else ', too few for a matched AUC'}"
        )
