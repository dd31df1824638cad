"""Which features mattered, and how far the folds agree on it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from vfml.evaluation.result import Result

TOP = 10


@dataclass(frozen=True, eq=False)
class Importance:
    kind: str
    """``coefficient`` of a standardised feature, a forest's ``importance``, or ``correlation`` with the score."""
    by_fold: pd.DataFrame
    """(folds, features); 0 where a fold did not use the feature."""

    @classmethod
    def of(cls, result: Result) -> "Importance":
        by_fold = [weights for weights in result.fits.weights if weights]
        kinds = {weights.kind for weights in by_fold}
        every_fold_tells = len(by_fold) == len(result.folds)
        if every_fold_tells and kinds in ({"coefficient"}, {"importance"}):
            rows = [pd.Series(weights.values, weights.names, dtype=float) for weights in by_fold]
            return cls(kinds.pop(), pd.DataFrame(rows).fillna(0.0))
        correlations = _correlations(result)
        if every_fold_tells and set(by_fold[0].names) <= set(correlations.columns):
            correlations *= np.array([correlations.columns.isin(weights.names) for weights in by_fold])
        return cls("correlation", correlations)

    @property
    def table(self) -> pd.DataFrame:
        """One row per feature that any fold used, the strongest first."""
        values = self.by_fold.loc[:, self.by_fold.ne(0).any()]
        leading = values.abs().rank(axis=1, ascending=False, method="min").le(TOP) & values.ne(0)
        table = pd.DataFrame(
            {
                "mean": values.mean(),
                "lowest": values.min(),
                "highest": values.max(),
                "folds_positive": values.gt(0).sum(),
                "folds_negative": values.lt(0).sum(),
                f"folds_in_top_{TOP}": leading.sum(),
            }
        )
        return table.sort_values("mean", key=np.abs, ascending=False, kind="stable").reset_index(names="feature")


def _correlations(result: Result) -> pd.DataFrame:
    """Of each feature with the inner out-of-fold score, over each fold's training units (Haufe et al. 2014).

    With more than two classes, the class for which it is strongest.
    """
    units = result.units
    X = units.mean(result.nested.moments.centred[:, : len(result.nested.names)])  # (units, features)
    shares = result.folds.train * units.weights  # (folds, units)
    shares /= shares.sum(axis=1, keepdims=True)
    scores = result.fits.inner.transpose(2, 0, 1)  # (columns, folds, units)
    scores = scores - (shares * scores).sum(axis=-1, keepdims=True)
    feature_variance = np.maximum(shares @ X**2 - (shares @ X) ** 2, 0)
    score_variance = (shares * scores**2).sum(axis=-1, keepdims=True)
    spread = np.sqrt(feature_variance * score_variance)
    correlations = (shares * scores) @ X / np.where(spread > 1e-12, spread, np.inf)  # (columns, folds, features)
    strongest_column = np.abs(correlations.mean(axis=1)).argmax(axis=0)
    return pd.DataFrame(correlations[strongest_column, :, np.arange(X.shape[1])].T, columns=result.nested.names)
