"""Machine-learning studies of voice disorders, validated by subject.

The names below load on first use, so that importing vfml costs nothing.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_API = {
    "read_manifest": "datasets.manifest",
    "read_features": "datasets.manifest",
    "simulated_table": "datasets.simulated_table",
    "extract": "features.extraction",
    "check_cohort": "reporting.check",
    "evaluate": "evaluation.result",
    "CV": "evaluation.splits",
    "Search": "search.tuning",
    "by_rank": "models.preprocessing",
    "by_elimination": "models.preprocessing",
    "Lasso": "models.lasso",
    "SVM": "models.svm",
    "save": "study",
    "Model": "prediction.model",
    "predict": "prediction.apply",
    "validate": "prediction.external",
    "leaderboard": "reporting.leaderboard",
    "Engine": "engine",
    "DaskEngine": "engine",
    "InputError": "errors",
}
__all__ = list(_API)


def __getattr__(name: str) -> Any:
    if name not in _API:
        raise AttributeError(f"module 'vfml' has no attribute '{name}'")
    return getattr(import_module(f"vfml.{_API[name]}"), name)
