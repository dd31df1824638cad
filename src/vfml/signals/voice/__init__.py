"""Measures of sustained vowels and speech, as plain functions on arrays."""
