"""Tuning inside the training folds."""
