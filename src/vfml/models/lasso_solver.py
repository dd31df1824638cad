"""L1-penalised logistic regression for many row weightings of one matrix, solved as one problem.

Standardising a column within a fold equals weighting its penalty by that fold's SD, and imputing it equals one more
column that flags the gaps. So all folds share one design matrix, and folds that overlap share one Hessian.
"""

import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from vfml.models import lasso_kernels as kernels

_ALL_COLUMNS_UP_TO = 200  # wider problems work on the columns that matter so far
_SHARED_ROUNDS, _ROUNDS = 12, 200


@dataclass(frozen=True)
class Problem:
    design: np.ndarray
    """(rows, 1 + columns + gaps) float32: ones, the columns with missing values at 0, and flags for those."""
    y: np.ndarray
    """(rows,) float32."""
    weights: np.ndarray
    """(fits, rows) float32, each summing to 1."""
    gaps: np.ndarray
    """Which columns of the design have flags."""
    fill: np.ndarray
    """(fits, gaps): the value that a missing one stands for."""
    scale: np.ndarray
    """(fits, 1 + columns): each column's SD; 1 for the intercept, and huge for a column to leave out."""

    def fits(self, chosen: np.ndarray) -> "Problem":
        if len(chosen) == len(self.weights):
            return self
        return replace(self, weights=self.weights[chosen], fill=self.fill[chosen], scale=self.scale[chosen])

    def used_rows(self) -> "Problem":
        rows = np.flatnonzero(self.weights.any(axis=0))
        if len(rows) > 0.85 * len(self.y):
            return self
        return replace(self, design=self.design[rows], y=self.y[rows], weights=self.weights.take(rows, axis=1))

    def columns(self, chosen: np.ndarray) -> "Problem":
        flagged = np.flatnonzero(np.isin(self.gaps, chosen))
        return replace(
            self,
            design=self.design.take(np.concatenate([chosen, self.scale.shape[1] + flagged]), axis=1),
            gaps=np.searchsorted(chosen, self.gaps[flagged]),
            fill=self.fill.take(flagged, axis=1),
            scale=self.scale.take(chosen, axis=1),
        )

    def restandardised(self, squares: np.ndarray) -> "Problem":
        """With each fit's own SDs, as a single fit on an inner fold would take them. ``squares`` is of the design."""
        sums, second = (self.weights @ self.design).astype(float), (self.weights @ squares).astype(float)
        first, gone = np.hsplit(sums, [squares.shape[1]])
        first[:, self.gaps] += gone * self.fill
        second[:, self.gaps] += gone * self.fill**2
        variance = second - first**2
        scale = np.where((variance > 1e-5 * second) & (self.scale < 1e20), np.sqrt(np.abs(variance)), 1e30)
        scale[:, 0] = 1.0
        return replace(self, scale=scale)

    def pooled(self) -> "Problem":
        """The one fit in the middle of these."""
        weights, fill, scale = (part.mean(axis=0, keepdims=True) for part in (self.weights, self.fill, self.scale))
        return replace(self, weights=weights, fill=fill, scale=scale)

    def margins(self, coef: np.ndarray) -> np.ndarray:
        """(fits, rows) log-odds. The intercept is added in float64, so that models without weights tie exactly."""
        wide = np.hstack([np.zeros((len(coef), 1)), coef[:, 1:], coef[:, self.gaps] * self.fill]).astype(np.float32)
        return wide @ self.design.T + coef[:, :1]

    @property
    def data(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        return self.design, self.y, self.weights, self.gaps, self.fill


def solve_path(problem: Problem, alphas: list[float], tolerance: float, threads: int = 1) -> np.ndarray:
    """Coefficients (alphas, fits, 1 + columns), solved from the strongest penalty down with warm starts."""
    count, width = problem.scale.shape
    path = np.empty((len(alphas), count, width))
    problem = problem.used_rows()
    pooled = problem.pooled()
    middle, hessian = np.zeros((1, width)), None
    shares = np.array_split(np.arange(count), max(1, min(threads, count // 8, problem.weights.size // 500_000)))
    for index in np.argsort(alphas)[::-1]:
        alpha = alphas[index]
        if count == 1:
            path[index], hessian = _solve(problem, alpha, middle, tolerance, hessian)
            middle = path[index]
            continue
        middle, hessian = _solve(pooled, alpha, middle, max(tolerance, 3e-3), hessian)
        if count >= 40 and hessian is not None:  # a fresh one costs less than the steps that it saves
            hessian = _hessian(pooled, middle)
        start = np.where(problem.scale < 1e20, middle, 0.0)
        jobs = [(problem.fits(own), alpha, start[own], tolerance, hessian) for own in shares]
        if len(jobs) == 1:
            path[index] = _solve(*jobs[0])[0]
        else:
            with ThreadPoolExecutor(len(jobs)) as pool:
                path[index] = np.vstack([solved for solved, _ in pool.map(_solve, *zip(*jobs, strict=True))])
    for index, fit in np.argwhere(~path[:, :, 1:].any(axis=2)):
        share = np.average(problem.y, weights=problem.weights[fit].astype(float))
        path[index, fit, 0] = np.round(np.log(share / (1 - share)), 5)
    return path


def _solve(
    problem: Problem, alpha: float, start: np.ndarray, tolerance: float, hessian: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """The solutions, and the last Hessian if it covers all columns. A given one serves the first round."""
    solved = start.copy()
    wide = start.shape[1] > _ALL_COLUMNS_UP_TO
    open_, coef = np.arange(len(start)), start.copy()
    gradient, loss, violation = np.empty_like(coef), np.empty(len(coef)), np.empty(len(coef))
    for round_ in range(_ROUNDS):
        penalty = alpha * problem.scale
        penalty[:, 0] = 0.0
        if wide or round_ == 0:
            kernels.evaluate(*problem.data, np.arange(len(coef)), coef, gradient, loss)
        if wide:
            excess = np.where(coef == 0, np.abs(gradient) - penalty, np.abs(gradient + np.sign(coef) * penalty))
            excess /= problem.scale
            violation = excess.max(axis=1)
            if violation.max() > tolerance:
                used = _working_set(coef, excess.max(axis=0), tolerance)
                part, state = problem.columns(used), [array.take(used, axis=1) for array in (penalty, coef, gradient)]
                curvature = _hessian(part, state[1])
                scratch = np.empty(len(coef))
                kernels.descend(
                    *part.data, state[0], part.scale, curvature, tolerance / 2, 8, *state[1:], loss, scratch
                )
                coef[:, used] = state[1]
        else:
            hessian = _hessian(problem, coef) if round_ or hessian is None else hessian
            steps = 3 + round_ if len(start) == 1 else 8
            kernels.descend(
                *problem.data, penalty, problem.scale, hessian, tolerance, steps, coef, gradient, loss, violation
            )
        solved[open_] = coef
        left = np.flatnonzero(violation > tolerance)
        if not len(left):
            return solved, hessian
        problem = problem.fits(left)
        open_, coef, gradient, loss, violation = open_[left], coef[left], gradient[left], loss[left], violation[left]
        if round_ >= _SHARED_ROUNDS and len(left) > 1:  # these fits are too unlike to share a Hessian
            for k, fit in enumerate(open_):
                solved[fit] = _solve(problem.fits(np.array([k])), alpha, coef[k : k + 1], tolerance, None)[0][0]
            return solved, hessian
    if violation.max() > 1e-3:
        warnings.warn(f"The LASSO did not converge at alpha={alpha:g}. Raise alpha.", ConvergenceWarning, stacklevel=2)
    return solved, hessian


def _working_set(coef: np.ndarray, excess: np.ndarray, tolerance: float) -> np.ndarray:
    """The columns in use, and up to as many again of those that most want to enter."""
    used = np.count_nonzero(coef, axis=0) > 0
    used[0] = True
    wanting = np.flatnonzero(~used & (excess > tolerance))
    used[wanting[np.argsort(-excess[wanting])[: max(64, used.sum())]]] = True
    return np.flatnonzero(used)


def _hessian(problem: Problem, coef: np.ndarray) -> np.ndarray:
    """The loss's Hessian at the fits' mean, with missing values at 0. It steers the steps, not the optimum."""
    width = coef.shape[1]
    design, middle = problem.design[:, :width], coef.mean(axis=0).astype(np.float32)
    shares = problem.weights.mean(axis=0)
    padded = np.zeros((width, -(-width // 32) * 32), np.float32)  # whole vectors, with no slow remainder loop
    hessian = padded[:, :width]
    for start in range(0, len(design), 2048):
        block = design[start : start + 2048]
        spread = 0.25 * (1.0001 - np.tanh(0.5 * (block @ middle)) ** 2)
        scaled = block * np.sqrt(spread * shares[start : start + 2048])[:, None]
        hessian += scaled.T @ scaled
    np.fill_diagonal(hessian, hessian.diagonal() * (1 + 1e-6) + 1e-20)
    return padded
