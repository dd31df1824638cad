"""A fitted model with its feature settings, calibrator and threshold. Loading it runs no code from its files."""

import dataclasses
import sys
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd

from vfml.errors import InputError
from vfml.evaluation.calibration import Calibration, decide
from vfml.evaluation.predictions import prediction_table
from vfml.evaluation.recipe import row_scores
from vfml.features.base import Examples, Extractor
from vfml.prediction.novelty import Familiar
from vfml.store.files import read_versioned, write_json

FORMAT_VERSION = 1
EVERYONE = ""
"""The stratum of the model that serves a recording whose sex or device is not known."""
NOT_A_RISK = (
    "A probability reflects the share of patients in the training cohort. "
    "It is not a clinical risk, and vfml is not a medical device."
)
_OWN_CODE = ("vfml.", "sklearn.", "numpy.", "scipy.")


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    classes: tuple[str, ...]
    features: list[str]
    extractor: Extractor | None
    score: str
    by: str | None
    strata: list[str]
    steps: list[list[Any]]
    """For each stratum, the fitted steps from raw features to the classifier."""
    calibration: Calibration
    familiar: Familiar
    fingerprints: list[str]
    """Of the training recordings, so that an external test can refuse them."""
    simulated: bool

    def scores(self, features: pd.DataFrame, unit: np.ndarray, strata: Collection[Any]) -> tuple[np.ndarray, ...]:
        """Scores, probabilities and class numbers. ``unit`` numbers each row's unit; ``strata`` is per unit."""
        X = features.reindex(columns=self.features).to_numpy(float)
        model = pd.Index(self.strata).get_indexer([str(value) for value in strata])
        model[model < 0] = self.strata.index(EVERYONE)
        rows = np.zeros((len(X), 1 if len(self.classes) == 2 else len(self.classes)))
        for number in np.unique(model):
            rows[model[unit] == number] = row_scores(self.steps[number], X[model[unit] == number], self.score)
        score = pd.DataFrame(rows).groupby(unit).mean().to_numpy()
        probability, evidence = (values[model, np.arange(len(score))] for values in self.calibration.apply(score[None]))
        return score, probability, decide(evidence)

    def predict(self, examples: Examples) -> pd.DataFrame:
        """By recording id: ``score``, ``probability``, ``prediction``, and ``flags`` for unfamiliar input."""
        unit, ids = pd.factorize(examples.features.index)
        known = examples.cohort.recordings.reindex(index=ids, columns=[self.by or "stratum"]).iloc[:, 0]
        table = prediction_table(self.classes, *self.scores(examples.features, unit, known)).set_axis(ids)
        means = examples.features.reindex(columns=self.features).groupby(unit).mean().set_axis(ids)
        flags = self.familiar.flags(means, examples.facts)
        for row in np.flatnonzero(~known.astype(str).isin(self.strata)) if self.by else []:
            flags[row].append(f"no model for this {self.by}, so one fitted on everyone was used")
        return table.assign(flags=["; ".join(raised) for raised in flags])

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        _skops().dump(self.steps, folder / "estimator.skops")
        about = {item.name: getattr(self, item.name) for item in dataclasses.fields(self) if item.name != "steps"}
        if self.extractor is not None:
            kind = type(self.extractor)
            path = f"{kind.__module__}.{kind.__qualname__}"
            about["extractor"] = {"class": path, "version": kind.version, "settings": self.extractor}
        write_json(folder / "model.json", {"format_version": FORMAT_VERSION, **about})

    @classmethod
    def load(cls, folder: Path | str, trust: Collection[str] = ()) -> "Model":
        """From a run's folder or its ``model`` folder. ``trust`` names the classes of your own that it may import."""
        folder = Path(folder) / "model" if (Path(folder) / "model").is_dir() else Path(folder)
        about = read_versioned(folder / "model.json", FORMAT_VERSION)
        stored = about["extractor"]
        try:
            needed = _skops().get_untrusted_types(file=folder / "estimator.skops")
            _require_trust([*needed, *([stored["class"]] if stored else [])], trust, folder)
            steps = _skops().load(folder / "estimator.skops", trusted=needed)
        except InputError:
            raise
        except Exception as error:  # an archive can be damaged in many ways
            raise InputError(f"{folder / 'estimator.skops'} cannot be loaded ({error}). Run the study again.") from None
        about |= {
            "steps": steps,
            "classes": tuple(about["classes"]),
            "extractor": stored and _extractor(stored, folder),
            "calibration": Calibration(**{name: np.array(values) for name, values in about["calibration"].items()}),
            "familiar": Familiar(**about["familiar"]),
        }
        return cls(**{item.name: about[item.name] for item in dataclasses.fields(cls)})


def _skops() -> Any:
    """On import skops walks all of scikit-learn, whose array adapters would spend seconds loading torch."""
    adapters = [f"sklearn.externals.array_api_compat.{name}" for name in ("torch", "dask", "cupy")]
    hidden: dict[str, Any] = {name: None for name in adapters if name not in sys.modules}
    sys.modules.update(hidden)
    try:
        import skops.io
    finally:
        for name in hidden:
            del sys.modules[name]
    return skops.io


def _require_trust(names: list[str], trust: Collection[str], folder: Path) -> None:
    """Only classes that are defined in these libraries pass unasked: a function could be made to do anything."""

    def harmless(name: str) -> bool:
        if not name.startswith(_OWN_CODE) or "__main__" in name:
            return False
        found = resolve_name(name)
        return isinstance(found, type) and found.__module__.startswith(_OWN_CODE)

    if unknown := [name for name in names if name not in trust and name != "numpy.dtype" and not harmless(name)]:
        raise InputError(
            f"The model in {folder} needs {', '.join(unknown)}, which vfml does not import unasked. "
            f"If that is your own code, add trust={','.join(unknown)}."
        )


def _extractor(stored: dict[str, Any], folder: Path) -> Extractor:
    kind = resolve_name(stored["class"])
    if not issubclass(kind, Extractor) or kind.version != stored["version"]:
        raise InputError(
            f"The model in {folder} was trained on version {stored['version']} of {stored['class']}, "
            "which measures differently from the installed one. Run the study again."
        )
    return kind(
        **{name: tuple(value) if isinstance(value, list) else value for name, value in stored["settings"].items()}
    )
