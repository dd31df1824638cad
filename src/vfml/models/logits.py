"""What networks share: everything that a classifier answers follows from its logits."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin

from vfml.models.batch import class_of


class LogitClassifier(ClassifierMixin, BaseEstimator, ABC):
    @abstractmethod
    def _logits(self, X: np.ndarray) -> np.ndarray:
        """(rows, classes)"""

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        """The log-odds of the second class; with more classes, each one's logit."""
        logits = self._logits(X)
        return logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return softmax(self._logits(X), axis=1)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return class_of(self.decision_function(X), self)
