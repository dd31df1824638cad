"""The simulated study at the paper's size: are the planted features found, and which way of labelling does better?"""

import sys
import tempfile

import numpy as np
import pandas as pd

from vfml.datasets.sim_nodules import SimulatedNodules
from vfml.engine import Engine
from vfml.evaluation.importance import Importance
from vfml.evaluation.result import evaluate
from vfml.features.ambulatory.extractor import Ambulatory
from vfml.features.extraction import extract
from vfml.signals.ambulatory.behaviour import PLANTED
from vfml.studies.voice_use import baselines

# The effect's size, and the share of a patient's windows that carry it.
CONDITIONS = [(1, 1), (1, 0.2), (3, 0.2)]


def main(cache, engine):
    for effect, share in CONDITIONS:
        study = SimulatedNodules(pairs=51, days=7, minutes=685, waveform=False, effect=effect, affected_share=share)
        examples = extract(study.cohort(), Ambulatory(), cache=cache, engine=engine)
        result = evaluate(examples, "lasso", score="vote", permutations=0, engine=engine)
        print(f"\nSimulated: effect {effect} in {share:.0%} of a patient's windows; {len(examples.features):,} windows")
        print(baselines(result).blocks[-1].frame.to_string(index=False))
        betas = Importance.of(result).by_fold
        ranks = betas.mean().abs().rank(ascending=False, method="min")
        table = pd.DataFrame({"planted": pd.Series(PLANTED), "beta": betas.mean(), "rank": ranks})
        table["folds_with_that_sign"] = (np.sign(betas) == np.sign(betas.mean())).sum().where(betas.mean() != 0)
        print(table[table["planted"].notna() | (ranks <= 6)].sort_values("rank").round(2).to_string(), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1] if len(sys.argv) > 1 else folder, Engine())
