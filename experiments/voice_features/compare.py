"""features=voice beside eGeMAPS, ComParE and other measures and models, on the same folds. It needs VFML_DATA."""

import argparse
import os
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.linear_model import RidgeClassifier

from vfml import evaluate, extract
from vfml.datasets.manifest import read_manifest
from vfml.datasets.parkinson_ah import read_parkinson_ah
from vfml.datasets.svd import read_svd
from vfml.datasets.voiced import read_voiced
from vfml.engine import Engine
from vfml.features.opensmile import Compare, Egemaps
from vfml.features.voice import VoiceFeatures
from vfml.models.svm import SVM
from vfml.progress import console

SEEDS = range(3)
CLINICAL = r"^(f0_(mean|sd)|jitter_|shimmer_|hnr_db|cpps_db)"


@dataclass(frozen=True, kw_only=True)
class LevelledCompare(Compare):
    """ComParE without the recording level, which is a confounder."""

    def analyse(self, samples, rate_hz):
        return super().analyse(samples * (0.05 / samples.std()), rate_hz)


def four_cohorts(data):
    return {
        "Vowels": read_manifest(data / "svd/vowels.csv"),
        "Sentences": read_manifest(data / "svd/sentences.csv"),
        "Parkinson": read_parkinson_ah(data / "parkinson_ah"),
        "VOICED": read_voiced(data / "voiced"),
    }


def single_diagnoses(data):
    """Each diagnosis against the 90 oldest healthy recordings, which narrows the gap in age."""
    cohorts = {}
    for diagnosis in ("Laryngitis", "Polyp", "Reinke", "Rekurrensparese"):
        cohort = read_svd(data / "svd", diagnoses=diagnosis)
        rows = cohort.recordings
        young = rows[rows["label"] == "healthy"].sort_values("age", kind="stable").index[:-90]
        cohorts[diagnosis] = cohort.subset(rows.index.difference(young))
    return cohorts


def columns(pattern, examples):
    return replace(examples, features=examples.features.filter(regex=pattern))


def natural_units(examples):
    values = np.vstack([examples.measured[id_].values for id_ in examples.features.index])
    return replace(examples, features=examples.features * 0 + values)


def strong_linear(examples):
    return SVM(kernel="linear", C=1 / examples.features.shape[1])


def ridge(examples):
    return RidgeClassifier(alpha=examples.features.shape[1], class_weight="balanced")


def row(name, sets, engine, model="svm", change=None, **options):
    """AUC / matched AUC for each cohort and their mean, over the seeds. Folds depend only on subjects and seed."""
    figures = []
    for examples in map(change or (lambda same: same), sets):
        chosen = model(examples) if callable(model) else model
        results = (evaluate(examples, chosen, permutations=0, seed=seed, engine=engine, **options) for seed in SEEDS)
        figures.append(np.mean([(result.auc, result.confounders.matched_auc.value) for result in results], axis=0))
    show(name, figures)


def baseline(sets, engine):
    def one(examples, seed):
        found = evaluate(examples, search="none", permutations=0, seed=seed, engine=engine).confounders
        return found.auc.value, found.baseline_matched_auc.value

    show("No voice: confounders", [np.mean([one(examples, seed) for seed in SEEDS], axis=0) for examples in sets])


def show(name, figures):
    cells = (f"{auc:.3f} / {matched:.3f}" for auc, matched in (*figures, np.mean(figures, axis=0)))
    print("|", " | ".join((name, *cells)), "|", flush=True)


def table(cohorts, cache, engine, variations):
    print(f"\n| | {' | '.join(cohorts)} | Mean |\n{'|---' * (len(cohorts) + 2)}|")
    voice, egemaps, compare = (
        [extract(cohort, extractor, cache=cache, engine=engine) for cohort in cohorts.values()]
        for extractor in (VoiceFeatures(), Egemaps(), Compare())
    )
    row("`voice`, default SVM", voice, engine)
    for name, sets in (("eGeMAPS", egemaps), ("ComParE", compare)):
        row(f"{name}, default SVM", sets, engine)
        row(f"{name}, linear SVM", sets, engine, strong_linear, search="none")
    baseline(voice, engine)
    if variations:
        levelled = [extract(cohort, LevelledCompare(), cache=cache, engine=engine) for cohort in cohorts.values()]
        row("ComParE at one level, default SVM", levelled, engine)
        row("Only f0, jitter, shimmer, HNR and CPPS", voice, engine, change=partial(columns, CLINICAL))
        row("Natural units, no logarithms", voice, engine, change=natural_units)
        row("Kernel twice as narrow", voice, engine, SVM(gamma_scale=2 * SVM().gamma_scale))
        row("Kernel twice as wide", voice, engine, SVM(gamma_scale=SVM().gamma_scale / 2))
        row("Linear SVM", voice, engine, strong_linear, search="none")
        row("Ridge regression", voice, engine, ridge, search="none")
        row("LASSO", voice, engine, "lasso")
        row("Random forest", voice, engine, "rf", search="none")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, default="vfml_workspace/cache")
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    console.quiet = True
    folder, workers = Path(os.environ["VFML_DATA"]), Engine(arguments.jobs)
    table(four_cohorts(folder), arguments.cache, workers, variations=True)
    table(single_diagnoses(folder), arguments.cache, workers, variations=False)
