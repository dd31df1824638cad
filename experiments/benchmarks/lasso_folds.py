"""51 leave-pair-out LASSO fits on 51,000 x 100, beside glum, liblinear and skglm. All may use every core."""

import time
import warnings

import numpy as np
from glum import GeneralizedLinearRegressor
from harness import compare, figure, seconds, windows
from skglm import SparseLogisticRegression
from sklearn.linear_model import LogisticRegression

from vfml import Lasso
from vfml.models.batch import Batch

ALPHA, PAIRS, PEER_FOLDS = 0.01, 51, 6
X, y, pair = windows()
train = pair != np.arange(PAIRS)[:, None]


def ours():
    fits, weights = Lasso(ALPHA).fit_many(X), train.astype(np.float32)
    batch = Batch(y, weights, ~train, np.arange(PAIRS), fits.moments.scaling(weights), np.zeros(PAIRS, int))
    return fits.coefficients(batch, {})


def objective(Z, labels, intercept, coef):
    margins = Z @ np.ravel(coef) + intercept
    return np.mean(np.logaddexp(0, margins) - labels * margins) + ALPHA * np.abs(coef).sum()


peers = {
    "glum": GeneralizedLinearRegressor(family="binomial", alpha=ALPHA, l1_ratio=1, gradient_tol=1e-4),
    "liblinear": LogisticRegression(
        l1_ratio=1, C=1 / (ALPHA * train[0].sum()), solver="liblinear", intercept_scaling=100, tol=1e-4
    ),
    "skglm": SparseLogisticRegression(alpha=ALPHA, tol=1e-4),
}
warnings.simplefilter("ignore")
ours_s, solved = seconds(ours, 5), ours()
times, excess = {name: [] for name in peers}, []
for fold in range(PAIRS):
    rows, labels = X[train[fold]], y[train[fold]]
    Z = np.asfortranarray((rows - rows.mean(axis=0)) / rows.std(axis=0))  # not charged to the peers
    found = []
    for name, peer in peers.items():
        # The fastest peer fits every fold; the others are timed on the first few.
        if fold <= PEER_FOLDS or name == min(times, key=lambda name: np.median(times[name])):
            start = time.perf_counter()
            peer.fit(Z, labels)
            times[name].append(time.perf_counter() - start)
            found.append(objective(Z, labels, peer.intercept_, peer.coef_))
    excess.append(objective(Z, labels, solved[fold, 0], solved[fold, 1:]) - min(found))
for name, spent in times.items():
    compare("51 LASSO fits, 51,000 x 100", ours_s, name, np.median(spent) * PAIRS, "50x")
figure("Our objective less the best peer's, over the folds", f"{min(excess):.1e} to {max(excess):.1e}", "under 1e-6")
