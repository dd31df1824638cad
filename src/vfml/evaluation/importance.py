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
        own = [weights for weights in result.scores.weights if weights]
        kinds = {weights["kind"] for weights in own}
        if len(own) == len(result.folds) and kinds in ({"coefficient"}, {"importance"}):
            rows = [pd.Series(weights["values"], weights["names"], dtype=float) for weights in own]
            return cls(kinds.pop(), pd.DataFrame(rows).fillna(0.0))
        correlations = _correlations(result)
        if len(own) == len(result.folds) and set(own[0]["names"]) <= set(correlations.columns):
            correlations *= np.array([correlations.columns.isin(weights["names"]) for weights in own])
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
    units, moments = result.units, result.nested.moments
    X = units.mean(moments.centred)
    shares = result.folds.train * units.weights
    shares /= shares.sum(axis=1, keepdims=True)
    scores = result.scores.inner.transpose(2, 0, 1)
    scores = scores - (shares * scores).sum(axis=-1, keepdims=True)
    spread = np.sqrt(
        np.maximum(shares @ X**2 - (shares @ X) ** 2, 0) * (shares * scores**2).sum(axis=-1, keepdims=True)
    )
    values = (shares * scores) @ X / np.where(spread > 1e-12, spread, np.inf)
    strongest = np.abs(values.mean(axis=1)).argmax(axis=0)
    return pd.DataFrame(values[strongest, :, np.arange(X.shape[1])].T, columns=result.nested.names)
