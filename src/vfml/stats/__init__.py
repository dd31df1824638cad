"""Statistics as plain functions on arrays. They know no cohort."""
