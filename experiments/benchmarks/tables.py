"""A very wide and a very long simulated CSV, read as numbers and as a validated cohort, against pandas' read_csv."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import figure

from vfml import read_features, simulated_table
from vfml.datasets.cells import read_numbers
from vfml.datasets.tables import open_table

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


def as_numbers(path):
    """As much as read_csv does: no check of ids or codes, no sorting and no keys."""
    columns = open_table(path, expect=["subject", "label"]).columns
    read_numbers([cells for name, cells in columns.items() if name.startswith("x")])


def main(folder):
    readers = {"pandas": pd.read_csv, "numbers": as_numbers, "a validated cohort": read_features}
    for name, shape in TABLES.items():
        path = folder / "table.csv"
        simulated_table(**shape).round(6).to_csv(path, index=False)
        rounds = [[timed(read, path) for read in readers.values()] for _ in range(ROUNDS)]
        best = dict(zip(readers, np.min(rounds, axis=0), strict=True))
        pandas_wall_s, pandas_cpu_s = best.pop("pandas")
        for result, (wall_s, cpu_s) in best.items():
            ratios = f"{wall_s / pandas_wall_s:.1f}x read_csv's time and {cpu_s / pandas_cpu_s:.1f}x its CPU time"
            figure(f"CSV of {name}, to {result}", f"{wall_s:.1f} s, {ratios}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
