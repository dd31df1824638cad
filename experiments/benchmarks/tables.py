"""Reading a very wide and a very long simulated CSV into a validated cohort, against pandas' read_csv alone."""

import tempfile
import time
from pathlib import Path

import pandas as pd
from harness import figure

from vfml import read_features, simulated_table

TABLES = {
    "20,000 columns x 400 rows": {"cases": 100, "controls": 100, "rows": 2, "columns": 20_000},
    "1,000,000 rows x 20 columns": {"cases": 2500, "controls": 2500, "rows": 200, "columns": 20},
}
ROUNDS = 3


def timed(read, path):
    """Wall and CPU seconds."""
    wall, cpu = time.perf_counter(), time.process_time()
    read(path)
    return time.perf_counter() - wall, time.process_time() - cpu


def main(folder):
    for name, shape in TABLES.items():
        path = folder / "table.csv"
        simulated_table(**shape).round(6).to_csv(path, index=False)
        rounds = [(*timed(read_features, path), *timed(pd.read_csv, path)) for _ in range(ROUNDS)]
        wall_s, cpu_s, pandas_wall_s, pandas_cpu_s = map(min, zip(*rounds, strict=True))
        ratios = f"{wall_s / pandas_wall_s:.1f}x read_csv's time and {cpu_s / pandas_cpu_s:.1f}x its CPU time"
        figure(f"{name}, CSV to cohort", f"{wall_s:.1f} s, {ratios}", "2x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
