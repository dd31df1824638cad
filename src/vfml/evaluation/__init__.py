"""Splits, nested fitting, calibration, permutation, metrics and confounders."""
