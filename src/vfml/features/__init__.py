"""From a cohort to examples, cached."""
