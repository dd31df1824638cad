"""Cohorts: corpus layouts, table and media readers, and simulations."""
