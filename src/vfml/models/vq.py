"""Classification of frames by their distortion under vector quantisation (Costa and colleagues, 2008)."""

from typing import ClassVar, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from vfml.errors import InputError, suggest
from vfml.models.batch import check_training, class_of
from vfml.models.lbg import design_codebook, quantize
from vfml.models.resampling import draw_by_weight
from vfml.search.space import Space

FRAMES_PER_WORD = 64
"""A codebook is designed on at most this many frames for each word, drawn evenly by weight."""
MAX_WORDS = 1024


class VQ(ClassifierMixin, BaseEstimator):
    """LBG codebooks of ``words`` words. A row's distortion is its Euclidean distance from the nearest word.

    With ``codebooks="per_class"`` a row's score is its distortion under the other class's codebook less that under
    the positive class's. With ``"positive"`` there is one codebook, as in the paper, and the score is the negative
    distortion plus ``offset_``, the point midway between the two classes' mean distortions in training.
    ``standardize`` asks validation to scale the columns first, which the paper does not do.

    >>> X = np.array([[0.0], [1.0], [10.0], [11.0]])
    >>> VQ(words=2).fit(X, [0, 0, 1, 1]).decision_function([[2.0], [10.0]])
    array([-7.,  9.])
    """

    description: ClassVar[str] = "vector quantiser"
    search_space: ClassVar[Space] = {"words": [16, 64]}

    def __init__(
        self, *, words: int = 64, codebooks: Literal["per_class", "positive"] = "per_class", standardize: bool = True
    ) -> None:
        self.words = words
        self.codebooks = codebooks
        self.standardize = standardize

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        X, labels, weights = check_training(self, X, y, sample_weight)
        self._check_settings()
        members = [np.flatnonzero((labels == label) & (weights > 0)) for label in range(len(self.classes_))]
        most = FRAMES_PER_WORD * self.words
        samples = [X[rows[draw_by_weight(weights[rows], min(most, 4 * len(rows)))]] for rows in members]
        modelled = samples if self.codebooks == "per_class" else samples[1:]
        self.codebooks_ = [design_codebook(sample, words=self.words) for sample in modelled]
        if self.codebooks == "positive":
            self.offset_ = float(np.mean([self.distortion(sample).mean() for sample in samples]))
        return self

    def distortion(self, X: np.ndarray) -> np.ndarray:
        """Each row's distance from each codebook, (rows, codebooks)."""
        check_is_fitted(self, "codebooks_")
        X = validate_data(self, X, dtype=np.float32, reset=False)
        return np.sqrt(np.column_stack([quantize(X, codebook)[1] for codebook in self.codebooks_]), dtype=float)

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        distortion = self.distortion(X)
        if self.codebooks == "positive":
            return self.offset_ - distortion[:, 0]
        return distortion[:, 0] - distortion[:, 1] if len(self.classes_) == 2 else -distortion

    def predict(self, X: np.ndarray) -> np.ndarray:
        return class_of(self.decision_function(X), self)

    def _check_settings(self) -> None:
        if self.codebooks not in (kinds := ("per_class", "positive")):
            raise InputError(f"model.codebooks is '{self.codebooks}'. {suggest(str(self.codebooks), kinds)}")
        if not (isinstance(self.words, int | np.integer) and 1 <= self.words <= MAX_WORDS):
            raise InputError(f"model.words is {self.words!r}. Give a whole number from 1 to {MAX_WORDS}.")
        if self.codebooks == "positive" and len(self.classes_) > 2:
            raise InputError(
                "Only binary classification is supported by model.codebooks=positive. Set dataset.positive."
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.codebooks == "per_class"
        return tags
