"""From scores to probabilities and decisions, learned on a training fold's inner out-of-fold scores."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from vfml.models.batch import against_rest


def logistic_line(
    x: np.ndarray, target: np.ndarray, weights: np.ndarray, *, slope: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The slope and intercept of a weighted logistic regression along the last axis; leading axes broadcast.

    It is many two-parameter fits at once (folds, or bootstrap draws), by Newton's method with bounded steps.
    """
    shares = weights / weights.sum(-1, keepdims=True)
    centre = (shares * x).sum(-1, keepdims=True)
    spread = np.sqrt((shares * (x - centre) ** 2).sum(-1, keepdims=True))
    spread = np.where(spread > 1e-9, spread, np.inf) if slope is None else np.ones_like(spread)
    z = (x - centre) / spread
    a, b = np.full_like(centre, slope or 0.0), np.zeros_like(centre)
    for _ in range(40):
        chance = expit(a * z + b)
        residual, curve = shares * (target - chance), shares * chance * (1 - chance)
        g0, h00 = residual.sum(-1, keepdims=True), curve.sum(-1, keepdims=True) + 1e-12
        step_a = np.zeros_like(a)
        if slope is None:
            h01, h11 = (curve * z).sum(-1, keepdims=True), (curve * z * z).sum(-1, keepdims=True) + 1e-9
            step_a = ((residual * z).sum(-1, keepdims=True) - h01 * g0 / h00) / (h11 - h01**2 / h00)
            g0 = g0 - h01 * step_a
        longest = np.maximum(np.abs(step_a), np.abs(g0 / h00))
        a, b = a + step_a / np.maximum(1, longest), b + g0 / h00 / np.maximum(1, longest)
        if longest.max() < 1e-7:
            break
    return (a / spread)[..., 0], (b - a * centre / spread)[..., 0]


@dataclass(frozen=True)
class Calibration:
    """Platt scaling that never reverses the order of scores. Arrays are (folds, columns)."""

    slope: np.ndarray
    intercept: np.ndarray
    threshold: np.ndarray
    """The score whose probability equals the class's share in training, which maximises balanced accuracy."""
    share: np.ndarray

    @classmethod
    def fit(cls, scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> "Calibration":
        """``scores`` is (folds, units, columns), and ``weights`` (folds, units) is 0 outside a fold's training set."""
        x, w = scores.transpose(0, 2, 1), weights[:, None]
        positive = np.array(against_rest(y)) > 0
        cases, controls = (w * positive).sum(-1, keepdims=True), (w * ~positive).sum(-1, keepdims=True)
        # Platt's softened targets keep the slope finite when the classes separate.
        slope, intercept = logistic_line(x, np.where(positive, (cases + 1) / (cases + 2), 1 / (controls + 2)), w)
        share = (cases / (cases + controls))[..., 0]
        middle = ((w * positive * x).sum(-1) / cases[..., 0] + (w * ~positive * x).sum(-1) / controls[..., 0]) / 2
        rising = slope > 1e-9
        slope, intercept = np.where(rising, slope, 0.0), np.where(rising, intercept, logit(share))
        crossing = (logit(share) - intercept) / np.where(rising, slope, 1.0)
        inside = (crossing > np.where(w > 0, x, np.inf).min(-1)) & (crossing < np.where(w > 0, x, -np.inf).max(-1))
        return cls(slope, intercept, np.where(rising & inside, crossing, middle), share)

    def apply(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Probabilities, and the evidence that ``decide`` takes, shaped like ``scores`` (folds, units, columns)."""
        chance = expit(self.slope[:, None] * scores + self.intercept[:, None])
        if scores.shape[-1] == 1:
            return chance, scores - self.threshold[:, None]
        chance /= chance.sum(-1, keepdims=True)
        return chance, chance / self.share[:, None]


def decide(evidence: np.ndarray) -> np.ndarray:
    """Class numbers from (units, columns) of evidence."""
    return (evidence[:, 0] > 0).astype(int) if evidence.shape[1] == 1 else evidence.argmax(axis=1)
