"""The final model of a run, and its use on new recordings."""
