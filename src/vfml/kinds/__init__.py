"""The kinds of study. This is the only place that asks which kind a model, or a stored run, belongs to.

Each is imported when it is first needed, so that no command waits for another kind's libraries.
"""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vfml.kinds.base import Study

_KINDS = {
    "classification": "vfml.kinds.features:FeatureStudy",
    "external": "vfml.kinds.features:ExternalStudy",
    "segmentation": "vfml.kinds.segmentation:SegmentationStudy",
}


def kind_of_task(task: str) -> type[Study]:
    """The kind of a finished run, from the ``task`` in its record."""
    return resolve_name(_KINDS[task])


def kind_of_model(model: Any) -> type[Study]:
    """The kind of study that trains this model. Any scikit-learn classifier predicts from features."""
    task = getattr(model, "task", "")
    return kind_of_task(task if task in _KINDS else "classification")
