"""Many logistic regressions on one predictor at once: for every fold, or every bootstrap draw."""

import numpy as np
from scipy.special import expit

_MOST_STEPS = 40
_SETTLED_STEP = 1e-7


def logistic_line(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, *, slope: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The slope and intercept of a weighted logistic regression, by Newton's method.

    The arguments are (..., units) and broadcast; ``y`` lies between 0 and 1. If ``slope`` is given, only the intercept
    is fitted. A constant ``x`` gets the slope 0.
    """
    shares = weights / weights.sum(axis=-1, keepdims=True)

    def total(values: np.ndarray) -> np.ndarray:
        return values.sum(axis=-1, keepdims=True)

    # The line is fitted to standardised x, on which steps of at most 1 neither crawl nor overshoot.
    centre = total(shares * x)
    spread = np.sqrt(total(shares * (x - centre) ** 2))
    spread = np.where(spread > 1e-9, spread, np.inf) if slope is None else np.ones_like(spread)
    z = (x - centre) / spread
    rise, level = np.full_like(centre, slope or 0.0), np.zeros_like(centre)
    for _ in range(_MOST_STEPS):
        chance = expit(rise * z + level)
        residual, curvature = shares * (y - chance), shares * chance * (1 - chance)
        level_gradient, level_hessian = total(residual), total(curvature) + 1e-12
        rise_step = np.zeros_like(rise)
        if slope is None:  # the 2 x 2 system, solved by eliminating the level
            cross_hessian, rise_hessian = total(curvature * z), total(curvature * z * z) + 1e-9
            rise_gradient = total(residual * z) - cross_hessian * level_gradient / level_hessian
            rise_step = rise_gradient / (rise_hessian - cross_hessian**2 / level_hessian)
            level_gradient = level_gradient - cross_hessian * rise_step
        level_step = level_gradient / level_hessian
        longest = np.maximum(np.abs(rise_step), np.abs(level_step))
        rise = rise + rise_step / np.maximum(1, longest)
        level = level + level_step / np.maximum(1, longest)
        if longest.max() < _SETTLED_STEP:
            break
    return (rise / spread)[..., 0], (level - rise * centre / spread)[..., 0]
