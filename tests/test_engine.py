import os
import signal
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from cohorts import feature_table

import vfml


def study(engine, model):
    cohort = vfml.read_features(feature_table(effect=0.9))
    return vfml.evaluate(cohort, model, cv=vfml.CV(folds=3), permutations=12, engine=engine)


def assert_identical(first, second):
    pd.testing.assert_frame_equal(first.predictions, second.predictions, check_exact=True)
    np.testing.assert_array_equal(first.permutations.null, second.permutations.null)


def test_results_do_not_depend_on_the_engine():
    with closing(vfml.DaskEngine(jobs=2)) as dask:
        for model in ("lasso", "svm", "rf"):
            alone = study(vfml.Engine(1), model)
            assert_identical(alone, study(vfml.Engine(2), model))
            assert_identical(alone, study(dask, model))


def test_a_worker_killed_mid_run_changes_nothing(monkeypatch):
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=0, host="127.0.0.1", protocol="tcp", processes=False, dashboard_address=None
    ) as cluster:
        command = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address, "--nthreads", "1", "--no-nanny"]
        workers = [subprocess.Popen([*command, "--host", "127.0.0.1", "--no-dashboard"]) for _ in range(2)]

        def kill_after_first(results, label, total):
            for result in results:
                os.kill(workers[0].pid, signal.SIGKILL)
                yield result

        try:
            while len(cluster.scheduler.workers) < 2:
                assert all(worker.poll() is None for worker in workers)
                time.sleep(0.1)
            expected = study(vfml.Engine(1), "rf")
            monkeypatch.setattr("vfml.evaluation.permutation.track", kill_after_first)
            with closing(vfml.DaskEngine(address=cluster.scheduler_address)) as engine:
                assert_identical(expected, study(engine, "rf"))
            assert workers[0].wait() == -signal.SIGKILL
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_a_bad_number_of_jobs_is_named():
    with pytest.raises(vfml.InputError, match="jobs is 0"):
        vfml.Engine(0)
