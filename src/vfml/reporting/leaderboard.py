"""The workspace's runs, ranked among those that share a cohort, labels and folds."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from vfml.errors import InputError
from vfml.progress import say
from vfml.stats.intervals import MISSING, Estimate, groups_of, percentile_interval, subject_draws
from vfml.stats.ranks import macro_auc
from vfml.store.runs import read_run
from vfml.store.workspace import Workspace

BASELINE = "confounders"
_AS_TEXT = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(["subject", "label", "pair"], pa.string()))


@dataclass(frozen=True, eq=False)
class Board:
    """Runs that can be compared, the best first."""

    title: str
    metric: str
    """``auc``, or ``iou`` for segmenters."""
    rows: pd.DataFrame
    corrected: Estimate
    """What picking the best of these runs is worth on subjects that had no part in the pick."""
    simulated: bool


@dataclass(frozen=True, eq=False)
class _Entry:
    folder: Path
    record: dict[str, Any]
    metrics: dict[str, Any]
    predictions: pa.Table

    def scores(self, name: str) -> np.ndarray | None:
        classes = self.metrics.get("classes", ())
        columns = [name] if len(classes) <= 2 else [f"{name}_{label}" for label in classes]
        if columns[0] not in self.predictions.column_names:
            return None
        return np.column_stack([self.predictions[column].to_numpy() for column in columns]).astype(float)


def leaderboard(workspace: Workspace | Path | str) -> list[Board]:
    """One board for each set of comparable runs, the largest first."""
    workspace = workspace if isinstance(workspace, Workspace) else Workspace(Path(workspace))
    comparable = defaultdict(list)
    for stored, folder in workspace.runs().items():
        try:
            record, metrics = read_run(stored)
            predictions = pyarrow.csv.read_csv(stored / "predictions.csv", convert_options=_AS_TEXT)
        except (InputError, OSError, pa.ArrowInvalid) as error:
            say(f"Left out {stored}: {error}")
            continue
        comparable[record["task"], record["data_key"], len(predictions)].append(
            _Entry(folder, record, metrics, predictions)
        )
    if not comparable:
        raise InputError(
            f"{workspace.folder} holds no finished runs. Run a study first, or name another workspace=DIR."
        )
    return [_board(entries) for entries in sorted(comparable.values(), key=len, reverse=True)]


def corrected_leader(scores: list[np.ndarray], in_bag: np.ndarray, draws: np.ndarray, statistic: Any) -> Estimate:
    """Bootstrap bias correction (Tsamardinos et al. 2018): pick on each draw, and score the pick on those left out.

    ``in_bag`` is (runs, 1 + draws), each run's ``statistic(score, weights)`` under ``draws``.
    """
    picks, left_out = np.nan_to_num(in_bag[:, 1:]).argmax(axis=0), (draws[1:] == 0) * draws[0]
    values = np.concatenate([statistic(scores[run], left_out[picks == run]) for run in np.unique(picks)])
    values = values[np.isfinite(values)]
    if not len(values):
        return MISSING
    return Estimate(
        min(float(values.mean()), float(in_bag[:, 0].max())), *map(float, np.quantile(values, [0.025, 0.975]))
    )


def _board(entries: list[_Entry]) -> Board:
    task = entries[0].record["task"]
    metric = "iou" if task == "segmentation" else "auc"
    entries = sorted(entries, key=lambda entry: -(entry.metrics[metric]["value"] or 0))
    leader, known = entries[0], entries[0].predictions.to_pandas()
    subject = pd.factorize(known["subject"])[0]
    if metric == "iou":
        draws = subject_draws(subject, np.arange(len(known)), 0 * subject)

        def statistic(score: np.ndarray, weights: np.ndarray) -> np.ndarray:
            return weights @ score[:, 0] / np.where(weights.any(axis=1), weights.sum(axis=1), np.nan)
    else:
        # A label that could pass for a formula is stored behind an apostrophe.
        y = pd.Index([name.lstrip("'") for name in leader.metrics["classes"]]).get_indexer(
            known["label"].str.lstrip("'")
        )
        pairs = known["pair"].replace("", None) if "pair" in known else None
        draws = subject_draws(groups_of(subject, pairs), subject, y)

        def statistic(score: np.ndarray, weights: np.ndarray) -> np.ndarray:
            return macro_auc(score, y, weights)

    scores: list[Any] = [entry.scores("iou" if metric == "iou" else "score") for entry in entries]
    resampled = np.array([statistic(score, draws) for score in scores])
    corrected = corrected_leader(scores, resampled, draws, statistic) if len(entries) > 1 else MISSING
    rows = [
        {"rank": rank, **_row(entry, metric), **_difference(values - resampled[0])}
        for rank, (entry, values) in enumerate(zip(entries, resampled, strict=True), 1)
    ]
    if metric == "auc":
        baseline, found = leader.scores("confounder_score"), leader.metrics["confounders"]
        row: dict[str, Any] = {
            "run": "no voice" if baseline is not None else "no covariates given",
            "model": BASELINE,
            "features": "",
        }
        row |= _spread("auc", found["auc"]) | {"matched_auc": found["baseline_matched_auc"]["value"]}
        rows.append(row | ({} if baseline is None else _difference(statistic(baseline, draws) - resampled[0])))
    simulated = any(entry.metrics["simulated"] for entry in entries)
    table = (
        pd.DataFrame(rows).astype({"rank": "Int64", metric: float}).sort_values(metric, ascending=False, kind="stable")
    )
    table = table.assign(
        simulated=simulated, corrected_leader=np.where(table["rank"].eq(1).fillna(False), corrected.value, np.nan)
    )
    folds = {
        "classification": f"{known['fold'].nunique()} folds" if "fold" in known else "",
        "external": "external test",
    }
    title = f"{leader.record['dataset']}: {subject.max() + 1} subjects, {folds.get(task, 'hold-out')}"
    return Board(title + " (simulated)" * simulated, metric, table.reset_index(drop=True), corrected, simulated)


def _row(entry: _Entry, metric: str) -> dict[str, Any]:
    record, metrics = entry.record, entry.metrics
    row = {"run": entry.folder.name, "name": record["name"], "model": record["model"], "features": record["features"]}
    row |= _spread(metric, metrics[metric])
    if metric == "iou":
        row["dice"] = metrics["dice"]["value"]
    else:
        row |= {"p": metrics["permutation"]["p"], "brier": metrics["brier"]["value"]}
        row |= {"matched_auc": metrics["confounders"]["matched_auc"]["value"], "finding": metrics["finding"]}
    return row | {"seconds": record["seconds"], "folder": str(entry.folder)}


def _spread(name: str, estimate: dict[str, float]) -> dict[str, float]:
    return {name: estimate["value"], f"{name}_low": estimate["low"], f"{name}_high": estimate["high"]}


def _difference(values: np.ndarray) -> dict[str, Any]:
    difference = percentile_interval(values, bounds=(-1, 1))
    return {**_spread("difference", difference._asdict()), "tied_with_leader": difference.low <= 0 <= difference.high}
