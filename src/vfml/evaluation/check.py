"""A cohort's faults and confounders, found without training anything."""

from dataclasses import dataclass, field
from pathlib import Path

from vfml.datasets.cohort import Cohort
from vfml.datasets.simulation import SIMULATED
from vfml.datasets.sources import CohortLike, as_cohort
from vfml.engine import Engine
from vfml.errors import InputError
from vfml.evaluation.covariates import Covariates
from vfml.evaluation.description import class_table, column_roles
from vfml.evaluation.leaks import table_faults
from vfml.evaluation.matching import Matching, matched_in_words
from vfml.evaluation.units import Units
from vfml.features.base import Examples, Extractor
from vfml.features.extraction import Extraction, extract, extractor_for, file_faults

_WORTH_A_WARNING = 0.7  # an AUC that is commonly called acceptable for a diagnostic test


@dataclass(repr=False)
class Check:
    """What ``check_cohort`` found. Printing it gives both parts.

    Attributes
    ----------
    lines : list of str
        A description of the sound part of the cohort.
    faults : list of str
        What would stop a study, each with its remedy.

    Examples
    --------
    >>> Check(["12 files"], [])
    12 files
    No faults found.
    """

    lines: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        return "\n".join([*self.lines, str(InputError(*self.faults)) if self.faults else "No faults found."])


def check_cohort(
    cohort: CohortLike,
    extractor: Extractor | str | None = None,
    *,
    cache: Path | str | None = None,
    engine: Engine | None = None,
) -> Check:
    """List a cohort's faults, each class's make-up, and how far each confounder separates the classes.

    It goes as far as the faults allow, and trains nothing.

    Parameters
    ----------
    cohort, extractor, engine
        As for ``extract``.
    cache
        A folder that keeps what is measured on the way, for the study.

    Returns
    -------
    Check

    Examples
    --------
    >>> import vfml
    >>> vfml.check_cohort(vfml.simulated_table()).faults
    []
    """
    cohort = as_cohort(cohort)
    extractor = extractor_for(cohort, extractor)
    check = Check([SIMULATED, *cohort.notes] if cohort.simulated else [*cohort.notes])
    try:
        sound = _sound_part(cohort, extractor, check)
        if sound.recordings.empty:
            return check
        if extractor is None:
            examples = extract(sound)
        else:
            extraction = Extraction.start(extractor, sound, cache, engine)
            examples = extraction.examples()
            check.faults += extraction.shared_signals(examples.measured)
        if sound.classes:
            _describe(examples, check)
    except InputError as error:
        check.faults += error.faults
    return check


def _sound_part(cohort: Cohort, extractor: Extractor | None, check: Check) -> Cohort:
    """The recordings that have a subject, a label and a file without faults."""
    faults = file_faults(extractor, cohort) if extractor else {}
    check.faults += [fault for listed in faults.values() for fault in listed]
    rows = cohort.recordings.drop(list(faults))
    return cohort.subset(rows.dropna(subset=rows.columns.intersection(["subject", "label"])).index)


def _describe(examples: Examples, check: Check) -> None:
    check.lines += [f"Excluded: {id_} ({row.label}): {row.reason}" for id_, row in examples.excluded.iterrows()]
    units = Units.of(examples)
    covariates = Covariates.of(examples, units)
    check.faults += table_faults(examples, units)
    check.lines += [class_table(examples, covariates).to_string(index=False), ""]
    check.lines += [f"{role}: {names}" for role, names in column_roles(examples, covariates).items()]
    if covariates.separation.empty:
        check.lines.append("No age, sex or device is given, so confounders cannot be checked.")
    else:
        check.lines.append("Confounders, each one's own AUC:")
    for name, auc in covariates.separation.items():
        warning = "  differs between the classes" if auc >= _WORTH_A_WARNING else ""
        check.lines.append(f"  {name:<18}{auc:.2f}{warning}")
    matching = Matching(covariates)
    if matching.on:
        too_few = "" if matching.enough else ", too few for a matched AUC"
        check.lines.append(f"Comparisons {matched_in_words(matching.on)}: {matching.count:,}{too_few}")
