"""The waits that have a stated limit, from the shell."""

import os
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pandas as pd
from harness import command, compare, data_folder, figure, seconds, windows

import vfml
from vfml.progress import console


def shell(*words):
    return seconds(lambda: subprocess.run([sys.executable, "-m", "vfml", *words], capture_output=True))


if __name__ == "__main__":
    figure("`vfml --help`", f"{shell('--help'):.2f} s", "1 s")
    figure("A mistyped option", f"{shell('model=lasso', 'model.alpah=1'):.2f} s", "1 s")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        main_job = ["experiment=lasso_nodules", f"workspace={folder / 'main'}"]
        os.environ["NUMBA_CACHE_DIR"] = str(folder / "compiled")
        figure("The main job, first time: nothing compiled or cached", f"{command(*main_job)[0]:.0f} s", "90 s")
        figure("The main job again, with another seed", f"{command(*main_job, 'seed=1')[0]:.0f} s", "30 s")
        figure("The main job again, unchanged", f"{command(*main_job)[0]:.1f} s", "30 s")
        del os.environ["NUMBA_CACHE_DIR"]

        vowels = data_folder() / "svd"
        study = ["dataset=manifest", f"dataset.path={vowels / 'vowels.csv'}", "permutations=0"]
        command(*study, f"workspace={folder / 'new'}", f"out={folder / 'run'}")
        spent = command(
            "predict", f"run={folder / 'run'}", f"input={vowels / 'vowels/1-a_n.flac'}", f"workspace={folder / 'empty'}"
        )[0]
        figure("Predicting one vowel", f"{spent:.1f} s", "4 s")

    console.quiet = True
    X, y, _ = windows(100, 1, 88)
    cohort = vfml.read_features(pd.DataFrame(X).add_prefix("x").assign(subject=range(200), label=y))
    spent = []
    for jobs in (1, 2):
        with closing(vfml.DaskEngine(jobs)) as engine:
            result = vfml.evaluate(cohort, "rf", permutations=2, engine=engine)
            spent.append(seconds(lambda result=result: result.permute(24), 1, warm=False))
    compare("24 permutations of a forest on two Dask workers", spent[1], "one worker", spent[0], "1.7x")
