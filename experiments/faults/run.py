"""Stop each kind of run at random moments, run it again, and compare the result with an undisturbed run's.

Usage: python experiments/faults/run.py [KIND ...]
"""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

KINDS = {
    "ambulatory": "experiment=lasso_nodules dataset=sim_nodules_small permutations=99",
    "vowels": "dataset=sim_vowels model=rf cv.folds=4 permutations=9",
    "sweep": "-m dataset=sim_vowels model=lasso,svm,knn cv.folds=4 permutations=0",
    "extract": "extract dataset=sim_vowels dataset.subjects=200",
    "segmenter": "experiment=cnn_glottis model.steps=60",
}
STOPS = [signal.SIGKILL, signal.SIGKILL, signal.SIGKILL, signal.SIGINT]
RESULTS = ("predictions.csv", "metrics.json", "features.csv")


def start(words, folder):
    return subprocess.Popen(
        [sys.executable, "-m", "vfml", *words.split(), "out=out"],
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def finish(words, folder):
    """The seconds taken, and the results."""
    began, process = time.perf_counter(), start(words, folder)
    errors = process.communicate()[1]
    if process.returncode:
        sys.exit(errors)
    files = sorted(path for name in RESULTS for path in Path(folder, "out").rglob(name))
    return time.perf_counter() - began, {
        path.relative_to(folder): path.read_text().replace(folder, "") for path in files
    }


chance, failures = random.Random(0), 0
for kind in sys.argv[1:] or KINDS:
    with tempfile.TemporaryDirectory() as folder:
        whole_s, expected = finish(KINDS[kind], folder)
    for stop in STOPS:
        with tempfile.TemporaryDirectory() as folder:
            process, after_s = start(KINDS[kind], folder), chance.uniform(0.1, 0.9) * whole_s
            time.sleep(after_s)
            os.killpg(process.pid, stop)
            quiet = "Traceback" not in process.communicate()[1]
            again_s, found = finish(KINDS[kind], folder)
        failures += not (found == expected and found and quiet)
        verdict = ("same" if found == expected else "DIFFERENT") + ("" if quiet else ", TRACEBACK")
        print(
            f"| {kind} | {stop.name} at {after_s:.1f} of {whole_s:.1f} s | again in {again_s:.1f} s | {verdict} |",
            flush=True,
        )
sys.exit(failures)
