"""The built-in classifiers by name, for the Python API."""

from pkgutil import resolve_name
from typing import Any

from vfml.errors import InputError, suggest

MODELS = {
    "lasso": "vfml.models.lasso.Lasso",
    "svm": "vfml.models.svm.SVM",
    "rf": "vfml.models.forest.Forest",
    "knn": "vfml.models.classic.neighbours",
    "mlp": "vfml.models.classic.perceptron",
    "bagged_svm": "vfml.models.bagging.BaggedSVM",
    "bagged_trees": "vfml.models.classic.bagged_trees",
    "vq": "vfml.models.vq.VQ",
    "dbn": "vfml.models.dbn.DBN",
}
_WORDS = {
    "Lasso": "L1-penalised logistic regression (LASSO)",
    "SVM": "support vector machine",
    "SVC": "support vector machine",
    "RandomForestClassifier": "random forest",
    "DecisionTreeClassifier": "decision tree",
    "KNeighborsClassifier": "k-nearest-neighbours classifier",
    "MLPClassifier": "multilayer perceptron",
}


class WrongFeatures(InputError):
    """The model cannot use this kind of features."""


def make_model(name: str, **params: Any) -> Any:
    if name not in MODELS:
        raise InputError(f"There is no model '{name}'. {suggest(name, MODELS)}")
    return resolve_name(MODELS[name])(**params)


def model_name(model: Any) -> str:
    """What a methods section calls it: the estimator's own ``description`` if it has one."""
    kind = type(model).__name__
    return str(getattr(model, "description", _WORDS.get(kind, kind)))


def check_features(model: Any, features: str) -> None:
    """Stop if the model cannot use the feature set of this name."""
    if features not in (needs := getattr(model, "needs_features", (features,))):
        raise WrongFeatures(
            f"The {model_name(model)} cannot use '{features}' features. Choose features={needs[0]}, or another model."
        )
