"""The simulated study of the paper's size, from 714 frame tables on disk (1.5 GB) to its report.

Permutations all cost the same, so the time for 1,000 is scaled from a few. Writing the tables is not timed.
"""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from harness import command, figure, seconds

from vfml.datasets.manifest import read_manifest
from vfml.datasets.sim_nodules import SimulatedNodules
from vfml.evaluation.result import evaluate
from vfml.features.ambulatory.extractor import Ambulatory
from vfml.features.extraction import extract
from vfml.store.workspace import Workspace

PERMUTATIONS = 8


def main(folder):
    study = SimulatedNodules(pairs=51, days=7, minutes=685, waveform=False)
    with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts from this process's
        manifest = pool.submit(study.write, folder).result()
    dataset = ["dataset=manifest", f"dataset.path={manifest}"]
    wall_s, peak_mb = command("experiment=lasso_nodules", *dataset, "permutations=0", f"workspace={folder / 'work'}")
    job = "51 pairs x 80 h, frame tables to report, nested tuning, empty cache"
    figure(job, f"{wall_s:.0f} s, {peak_mb:.0f} MB", "300 s, 4 GB")
    examples = extract(read_manifest(manifest), Ambulatory(), cache=Workspace(folder / "work").cache)
    result = evaluate(examples, "lasso", score="vote", permutations=0)
    each_s = seconds(lambda: result.permute(PERMUTATIONS), 1, warm=False) / PERMUTATIONS
    figure(f"1,000 permutations of it, scaled from {PERMUTATIONS}", f"{1000 * each_s / 60:.0f} min")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
