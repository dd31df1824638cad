"""Farmland fertility against random search and TPE at equal budgets, over 10 seeds. Prints Markdown tables.

Run ``python experiments/ffa_search/compare.py functions`` or, with VFML_DATA set, ``... models``.
"""

import os
import sys
from pathlib import Path

import numpy as np
import optuna

import vfml
from vfml.datasets.svd import read_svd
from vfml.features.voice import VoiceFeatures
from vfml.progress import console
from vfml.search.ffa import FarmlandSampler

SEEDS = range(10)
SAMPLERS = {"ffa": FarmlandSampler, "random": optuna.samplers.RandomSampler, "tpe": optuna.samplers.TPESampler}
# The optima lie off the centre of the box, which some samplers favour.
FUNCTIONS = {
    "sphere": (lambda x: np.sum((x - 1.5) ** 2), (24, 200, 800)),
    "Rastrigin": (lambda x: np.sum((x - 1.5) ** 2 + 10 - 10 * np.cos(2 * np.pi * (x - 1.5))), (24, 200)),
}


def best_so_far(function, sampler, trials):
    study = optuna.create_study(sampler=sampler)
    study.optimize(lambda trial: function(np.array([trial.suggest_float(name, -5, 5) for name in "abcde"])), trials)
    return np.minimum.accumulate([trial.value for trial in study.trials])


def functions():
    print("| Function | Trials | FFA | Random | TPE | FFA beats random | FFA beats TPE |\n" + "|---" * 7 + "|")
    for name, (function, budgets) in FUNCTIONS.items():
        curves = np.array(
            [[best_so_far(function, kind(seed=seed), budgets[-1]) for seed in SEEDS] for kind in SAMPLERS.values()]
        )
        for budget in budgets:
            best = curves[:, :, budget - 1]
            medians = " | ".join(f"{value:.3g}" for value in np.median(best, axis=1))
            wins = " | ".join(f"{(best[0] < other).sum()} of {len(SEEDS)}" for other in best[1:])
            print(f"| {name} | {budget} | {medians} | {wins} |", flush=True)


def models():
    data = Path(os.environ["VFML_DATA"])
    table = data / "tables" / "parkinsons.data"
    problems = {
        "svm": vfml.extract(read_svd(data / "svd"), VoiceFeatures()),
        "dbn": vfml.read_features(table, subject="name", subject_pattern=r"(.*)_\d+", label="status"),
    }
    print("| Model | Search | Best inner AUC | Held-out AUC | Held-out, less FFA's (SE) |\n" + "|---" * 5 + "|")
    for model, examples in problems.items():
        held_out = {}
        for name in (*SAMPLERS, "none"):
            search, cv = vfml.Search(name, trials=24), vfml.CV(folds=3)
            results = [vfml.evaluate(examples, model, cv=cv, search=search, permutations=0, seed=n) for n in SEEDS]
            inner = np.mean([max(value for _, value in fold) for result in results for fold in result.fits.trials])
            held_out[name] = np.array([result.auc for result in results])
            gap = held_out[name] - held_out["ffa"]
            paired = "" if name == "ffa" else f"{gap.mean():+.3f} ({gap.std(ddof=1) / len(gap) ** 0.5:.3f})"
            print(f"| {model} | {name} | {inner:.3f} | {held_out[name].mean():.3f} | {paired} |", flush=True)


if __name__ == "__main__":
    console.quiet = True
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    for part in sys.argv[1:] or ("functions", "models"):
        {"functions": functions, "models": models}[part]()
