"""Machine-learning studies of voice disorders, validated by subject."""

__version__ = "0.1.0"
