"""The segmenter's study: train on some subjects, score the others, and write a run's folder."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from vfml.datasets.cohort import Cohort
from vfml.datasets.tables import write_table
from vfml.datasets.video import read_image, read_mask
from vfml.engine import Engine
from vfml.errors import InputError, require_extra
from vfml.models.unet import UNet
from vfml.progress import say, track
from vfml.reporting.segmentation import SCORES, Outcome, findings, write_page
from vfml.segmentation.frames import Frame, collect_frames, hold_out
from vfml.segmentation.scores import score_mask
from vfml.stats.intervals import MISSING, Estimate, mean_interval
from vfml.store.files import write_json
from vfml.store.keys import digest
from vfml.store.runs import FORMAT_VERSION, Run

if TYPE_CHECKING:
    from vfml.models.segmenter import Segmenter


def run_segmentation(
    cohort: Cohort,
    model: UNet,
    run: Run,
    *,
    seed: int = 0,
    engine: Engine | None = None,
    holdout: float = 0.2,
    frames_per_video: int = 40,
    fps: float | None = None,
) -> None:
    """Train `model` and score it on subjects that hold about `holdout` of the frames.

    A video gives `frames_per_video` frames. If it has no masks, the classical path draws them, and needs its capture
    rate: from the manifest, a sidecar or `fps`. The saved model is the one that was scored.
    """
    if not 0 < holdout < 1:
        raise InputError(f"segmentation.holdout is {holdout}. Give the share of frames to hold out, such as 0.2.")
    if frames_per_video < 1:
        raise InputError(f"segmentation.frames_per_video is {frames_per_video}. Give 1 or more.")
    require_extra("torch", "torch", "model=unet")
    engine = engine or Engine()
    frames, excluded = collect_frames(
        cohort, run.checkpoints, frames_per_video=frames_per_video, fps=fps, engine=engine
    )
    for name, reason in excluded.items():
        say(f"Left out {name}: {reason}")
    held = hold_out(frames, holdout, seed)
    training, tested = ([frame for frame in frames if (frame.subject in held) == side] for side in (False, True))
    if not any(frame.box[2] for frame in training):
        raise InputError("Every training mask is empty. Draw the glottis white on black, and check the mask column.")

    from vfml.models.segmenter import WEIGHTS, Segmenter
    from vfml.segmentation.training import train

    say(f"Training on {len(training)} frames; holding out {len(tested)} frames of {len(held)} subject(s)")
    # The key covers the pixels, so a checkpoint is never continued on other data.
    checkpoint = run.checkpoints / f"training-{digest([frame.keys for frame in training], model, seed)[:16]}.pt"
    net, losses = train(training, model, seed=seed, jobs=engine.workers, checkpoint=checkpoint)
    segmenter = Segmenter(net, engine.workers)
    scores = score_frames(segmenter, tested)
    estimates = {name: _estimate(scores, name, seed) for name in SCORES}
    estimates["iou_by_subject"] = _estimate(scores.groupby("subject", as_index=False)["iou"].mean(), "iou", seed)
    estimates["iou_open_frames"] = _estimate(scores[scores["reference_area_px"] > 0], "iou", seed)
    outcome = Outcome(cohort, training, tested, scores, estimates, losses, excluded)
    metrics = {
        "format_version": FORMAT_VERSION,
        "simulated": cohort.simulated,
        "n_subjects": len(held),
        "n_frames": len(tested),
        "n_training_frames": len(training),
        "model_labelled_frames": sum(frame.model_labelled for frame in tested),
        **{name: estimate._asdict() for name, estimate in estimates.items()},
    }
    with run.stage() as scratch:
        segmenter.save(scratch / WEIGHTS)
        write_table(scores, scratch / "predictions.csv")
        write_json(scratch / "metrics.json", metrics)
        write_page(scratch / "report.html", outcome, segmenter)
    run.finish(
        task=model.task,
        model="unet",
        features="frames",
        dataset=cohort.name,
        data_key=digest([frame.keys for frame in tested]),
        summary=findings(outcome),
    )


def score_frames(segmenter: Segmenter, frames: list[Frame]) -> pd.DataFrame:
    """One row of scores for each frame."""
    masks = segmenter(read_image(frame.image, grey=True) for frame in frames)
    rows = [
        {"subject": frame.subject, "path": frame.name, **score_mask(mask, read_mask(frame.mask))}
        for frame, mask in zip(frames, track(masks, "Scoring held-out frames", len(frames)), strict=True)
    ]
    return pd.DataFrame(rows)


def _estimate(scores: pd.DataFrame, column: str, seed: int) -> Estimate:
    if scores["subject"].nunique() < 2:  # one subject says nothing of how subjects differ
        return MISSING._replace(value=scores[column].mean())
    return mean_interval(scores[column].to_numpy(), scores["subject"].to_numpy(), seed=seed, widening=1)
