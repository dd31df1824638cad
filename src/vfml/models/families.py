"""Five families of classifier behind one parameter, so that tuning chooses among them inside the folds."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from vfml.errors import InputError, suggest
from vfml.models.bagging import BaggedSVM
from vfml.models.batch import check_training, class_of
from vfml.models.classic import perceptron
from vfml.models.forest import Forest
from vfml.models.resampling import balance_classes
from vfml.models.svm import SVM
from vfml.search.space import Space

FAMILIES = {
    "svm": "SVM",
    "bagged_svm": "Bagged SVMs",
    "bagged_trees": "Bagged trees",
    "rf": "Random forest",
    "mlp": "Perceptron",
}


class Families(ClassifierMixin, BaseEstimator):
    """The candidates of Fagherazzi and colleagues (2022).

    ``C`` serves the SVMs, ``n_estimators`` and ``min_samples_leaf`` the trees, and ``alpha`` the perceptron. Folds that
    choose different families are pooled, so every decision value lies between -1 and 1 with the boundary at 0: it is
    2p - 1 for a probability, and the hyperbolic tangent of an SVM's margin. The classes weigh equally, so that 0
    means the same in every family.
    """

    description: ClassVar[str] = "choice among five model families"
    search_space: ClassVar[Space] = {
        "family": list(FAMILIES),
        "C": {"low": 0.3, "high": 30.0, "log": True},
        "n_estimators": {"low": 50, "high": 150},
        "min_samples_leaf": {"low": 1, "high": 5},
        "alpha": {"low": 0.3, "high": 10.0, "log": True},
    }

    def __init__(
        self,
        *,
        family: str = "svm",
        C: float = 1.0,
        n_estimators: int = 100,
        min_samples_leaf: int = 1,
        alpha: float = 1.0,
        random_state: int | None = None,
    ) -> None:
        self.family = family
        self.C = C
        self.n_estimators = n_estimators
        self.min_samples_leaf = min_samples_leaf
        self.alpha = alpha
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, labels, weights = check_training(self, X, y, sample_weight)
        # Checked above. On a few dozen rows, each bagged machine's own checks would cost more than its fit.
        with config_context(assume_finite=True):
            self.model_ = self._member().fit(X, labels, sample_weight=balance_classes(weights, labels))
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        if hasattr(self.model_, "decision_function"):
            return np.tanh(self.model_.decision_function(X))
        margins = 2 * self.model_.predict_proba(X) - 1
        return margins[:, 1] if len(self.classes_) == 2 else margins

    def predict(self, X: Any) -> np.ndarray:
        return class_of(self.decision_function(X), self)

    def _member(self) -> Any:
        match self.family:
            case "svm":
                return SVM(C=self.C)
            case "bagged_svm":
                return BaggedSVM(self.C, n_estimators=10, random_state=self.random_state)
            case "rf" | "bagged_trees":
                tried = "sqrt" if self.family == "rf" else 1.0
                return Forest(self.n_estimators, tried, self.min_samples_leaf, self.random_state)
            case "mlp":
                return perceptron(alpha=self.alpha, max_iter=30, random_state=self.random_state)
        raise InputError(f"model.family is '{self.family}'. {suggest(str(self.family), FAMILIES)}")
