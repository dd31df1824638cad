"""Simulated feature tables for the tests and the validation studies."""

import numpy as np
import pandas as pd


def feature_table(cases=10, controls=10, rows=4, columns=8, effect=0.0, paired=False, seed=0):
    """Features that identify the subject. ``effect`` moves the cases' first three, in SDs between subjects."""
    random = np.random.default_rng(seed)
    n = cases + controls
    case = np.arange(n) < cases
    centres = random.normal(size=(n, columns))
    centres[case, :3] += effect
    values = np.repeat(centres, rows, axis=0) + 0.4 * random.normal(size=(n * rows, columns))
    table = pd.DataFrame(values, columns=[f"x{k}" for k in range(columns)])
    table.insert(0, "subject", np.repeat([f"s{k}" for k in random.permutation(n)], rows))
    table.insert(1, "label", np.repeat(np.where(case, "patient", "control"), rows))
    if paired:
        table.insert(2, "pair", np.repeat(np.r_[:cases, :controls], rows))
    return table
