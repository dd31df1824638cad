"""The DBN with and without pre-training beside the SVM, on the Saarbrücken vowels. Needs VFML_DATA."""

import os
from pathlib import Path

import numpy as np

import vfml
from vfml.datasets.svd import read_svd
from vfml.features.voice import VoiceFeatures
from vfml.models.dbn import DBN
from vfml.progress import console
from vfml.studies.demographics import age_and_sex_auc

console.quiet = True
examples = vfml.extract(read_svd(Path(os.environ["VFML_DATA"]) / "svd"), VoiceFeatures())
models = {"DBN": DBN(), "DBN without pre-training": DBN(pretrain_epochs=0), "SVM": vfml.SVM()}
print(f"{examples.features.shape[0]} vowels, {examples.features.shape[1]} features\n")
print("| Model | AUC, mean of 3 seeds | Range | Matched AUC |\n|---|---|---|---|")
for name, model in models.items():
    if isinstance(model, DBN):
        model.set_params(random_state=None)  # follow the run's seed
    results = [vfml.evaluate(examples, model, search="none", permutations=0, seed=seed) for seed in range(3)]
    aucs = [result.auc for result in results]
    matched = np.mean([result.confounders.matched_auc.value for result in results])
    print(f"| {name} | {np.mean(aucs):.3f} | {min(aucs):.3f} to {max(aucs):.3f} | {matched:.3f} |", flush=True)
print(f"| Age and sex alone | {np.mean([age_and_sex_auc(result).value for result in results]):.3f} | | |")
