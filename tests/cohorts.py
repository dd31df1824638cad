"""Feature tables for the tests."""

from vfml.datasets.simulated_table import simulated_table


def feature_table(*sizes, **options):
    """A simulated table without its mark, so that it meets the checks that a user's table does."""
    return simulated_table(*sizes, **options).drop(columns="simulated")
