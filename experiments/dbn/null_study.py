"""The DBN on simulated cohorts whose features identify the subject and say nothing about the label."""

import numpy as np

import vfml

COHORTS = 80

print("| Cases : controls | Mean AUC | SE |\n|---|---|---|")
for cases, controls in ((20, 20), (12, 28)):
    cohorts = (vfml.read_features(vfml.simulated_table(cases, controls, rows=6, seed=seed)) for seed in range(COHORTS))
    aucs = [vfml.evaluate(cohort, "dbn", cv=vfml.CV(folds=5), search="none", permutations=0).auc for cohort in cohorts]
    print(f"| {cases} : {controls} | {np.mean(aucs):.3f} | {np.std(aucs) / COHORTS**0.5:.3f} |", flush=True)
